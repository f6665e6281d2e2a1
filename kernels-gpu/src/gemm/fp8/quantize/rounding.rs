//! The arithmetic of quantising.

use crate::device::float::{fma, pack_fp8};
use crate::gemm::fp8::Format;

/// `x`, or a NaN if it is infinite. A maximum then passes over it, and the block's other values keep their digits.
pub fn finite(x: f32) -> f32 {
    fma(x, 0.0, x)
}

/// The scale that makes `most` the format's largest number. It is never so small that it has no reciprocal.
pub fn scale_for(most: f32, format: Format) -> f32 {
    let (largest, reciprocal) = if format == Format::E4m3 { (448.0, 1.0 / 448.0) } else { (57344.0, 1.0 / 57344.0) };
    divide(most, largest, reciprocal).max(f32::MIN_POSITIVE)
}

/// `x / scale`, in three instructions. The correction matters: quotients of 16-bit numbers often lie exactly between
/// two FP8s. It also makes a NaN of an infinity, which would otherwise saturate unnoticed.
pub fn divide(x: f32, scale: f32, reciprocal: f32) -> f32 {
    let guess = x * reciprocal;
    fma(-fma(guess, scale, -x), reciprocal, guess)
}

/// Rounds eight numbers, none beyond the format's range, to nearest with ties to even.
pub fn to_fp8(numbers: [f32; 8], format: Format, on_hopper: bool) -> [u32; 2] {
    let pairs: [u32; 4] = match format {
        _ if !on_hopper => {
            core::array::from_fn(|i| code(numbers[2 * i], format) | code(numbers[2 * i + 1], format) << 8)
        }
        Format::E4m3 => core::array::from_fn(|i| pack_fp8::<4>(numbers[2 * i], numbers[2 * i + 1]).into()),
        Format::E5m2 => core::array::from_fn(|i| pack_fp8::<5>(numbers[2 * i], numbers[2 * i + 1]).into()),
    };
    [pairs[0] | pairs[1] << 16, pairs[2] | pairs[3] << 16]
}

/// Has the adder do the rounding: beside a large enough power of two, only the format's digits of `x` are left.
fn code(x: f32, format: Format) -> u32 {
    let (digits, least_exponent) = if format == Format::E4m3 { (3, 127 - 6) } else { (2, 127 - 14) };
    let exponent = (x.to_bits() >> 23 & 0xff).max(least_exponent);
    let large = (exponent + 23 - digits) << 23;
    let steps = (x.abs() + f32::from_bits(large)).to_bits().wrapping_sub(large);
    if x.is_nan() { 0x7f } else { (((exponent - least_exponent) << digits) + steps) | (x.to_bits() >> 24 & 0x80) }
}
