//! The library's own epilogue, and its activations. Each keeps a NaN, and is within a few roundings of f32.

use core::array::from_fn;
use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::{Element, Epilogue, Span};
use crate::device::float::{exp2, fma, reciprocal};

/// max(x, 0).
#[inline]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// x·Φ(x), where Φ is the normal distribution.
#[inline]
pub fn gelu(x: f32) -> f32 {
    // A minimax fit of log₂Φ(−t), from the highest power down. Φ and t·Φ are then within 7e-8.
    const TAIL: [f32; 9] = [
        -9.400158e-7,
        1.6260581e-5,
        -7.6184384e-5,
        -3.977015e-4,
        7.389127e-3,
        -0.052703902,
        -0.45914856,
        -1.1511106,
        -1.0,
    ];
    let (t, mut power) = (x.abs().min(16.0), TAIL[0]);
    for i in 1..TAIL.len() {
        power = fma(power, t, TAIL[i]);
    }
    fma(-t, exp2(power), relu(x))
}

/// x·(1 + tanh(√(2/π)·(x + 0.044715·x³))) / 2.
#[inline]
pub fn gelu_tanh(x: f32) -> f32 {
    // (1 + tanh u) / 2 is the sigmoid of 2u. `tanh.approx` would save an instruction, but has only 11 bits.
    const LINEAR: f32 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * LOG2_E;
    x * reciprocal(1.0 + exp2(x * fma(x * x, 0.044715 * LINEAR, LINEAR)))
}

/// x / (1 + e⁻ˣ).
#[inline]
pub fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

/// 1 / (1 + e⁻ˣ).
#[inline]
pub fn sigmoid(x: f32) -> f32 {
    reciprocal(1.0 + exp2(-LOG2_E * x))
}

/// activation(sum + bias)·up + residual. The setting names the activation, so that one kernel serves all.
#[doc(hidden)]
pub struct Layer;

#[allow(missing_docs)]
impl Layer {
    pub const RELU: u32 = 1;
    pub const GELU: u32 = 2;
    pub const GELU_TANH: u32 = 3;
    pub const SILU: u32 = 4;
}

impl Epilogue for Layer {
    const OPERANDS: &[Span] = &[Span::Columns, Span::Elements];
    const IS_BUILT_IN: bool = true;

    #[inline]
    fn apply(element: Element) -> f32 {
        fma(element.sum, element.up, element.operands[1])
    }

    #[inline]
    fn prepare<const N: usize>(setting: u32, elements: &[Element; N]) -> [f32; N] {
        let biased: [f32; N] = from_fn(|i| elements[i].sum + elements[i].operands[0]);
        match setting {
            Self::RELU => from_fn(|i| relu(biased[i])),
            Self::GELU => from_fn(|i| gelu(biased[i])),
            Self::GELU_TANH => from_fn(|i| gelu_tanh(biased[i])),
            Self::SILU => from_fn(|i| silu(biased[i])),
            _ => biased,
        }
    }
}
