//! Layers whose results are known by heart, and calls that must be refused.

use runtime::backend::{Backend, Choice, Selection};
use runtime::op::{Kind, Op, Plannable, Tensor};
use runtime::ops::linear::{Activation, Call, Variant};
use runtime::{Card, DType, Result};

const BF16: Kind = Kind::Float(DType::Bf16);

/// Each way in which a small layer can run.
const WAYS: [(&str, Variant); 3] = [("sm_70", Variant::Auto), ("sm_90", Variant::Unfused), ("sm_90", Variant::Fused)];

#[repr(align(16))]
struct Halves([u16; 64]);

impl Halves {
    /// These values as bf16, and then zeros.
    fn of(values: &[f32]) -> Self {
        Self(std::array::from_fn(|i| values.get(i).map_or(0, |value| (value.to_bits() >> 16) as u16)))
    }

    fn from(&self, first: usize, shape: &[u64]) -> Tensor {
        Tensor::dense(self.0[first..].as_ptr() as u64, BF16, shape).unwrap()
    }
}

fn floats(values: &mut [f32], shape: &[u64]) -> Tensor {
    Tensor::dense(values.as_mut_ptr() as u64, Kind::F32, shape).unwrap()
}

fn run(call: Call, (target, variant): (&str, Variant)) -> Result<()> {
    let backend =
        Backend::open(&Selection { choice: Choice::Emulator, target: Some(target.into()), ..Selection::default() })?;
    // SAFETY: every tensor here lies within an array that outlives the call.
    unsafe { backend.call_on_host(&call, variant, false) }.map(drop)
}

#[test]
fn a_zero_product_leaves_the_bias_in_every_row_wherever_that_starts() {
    let (zeros, bias) = (Halves::of(&[]), Halves::of(&[9.0, 1.0, 2.0, 3.0, 4.0, 9.0]));
    for (way, k) in WAYS.map(|way| (way, 8)).into_iter().chain([(WAYS[0], 0), (WAYS[1], 0)]) {
        let layer = |out| Call::new(zeros.from(0, &[8, k]), zeros.from(0, &[4, k]), out).bias(bias.from(1, &[4]));
        let (mut by_rows, mut by_columns) = ([f32::NAN; 32], [f32::NAN; 32]);
        run(layer(floats(&mut by_rows, &[8, 4])), way).unwrap();
        run(layer(floats(&mut by_columns, &[4, 8]).t()), way).unwrap();
        assert_eq!(by_rows, std::array::from_fn(|i| (i % 4 + 1) as f32), "{way:?}");
        assert_eq!(by_columns, std::array::from_fn(|i| (i / 8 + 1) as f32), "{way:?}");
    }
}

#[test]
fn activations_saturate_and_keep_a_nan() {
    let (zeros, huge) = (Halves::of(&[]), 2f32.powi(100));
    let bias = Halves::of(&[12.0, -14.0, huge, -huge, f32::INFINITY, f32::NAN]);
    for (way, &activation) in WAYS.into_iter().flat_map(|way| Activation::ALL.iter().map(move |it| (way, it))) {
        let mut out = [1.0; 6];
        let call = Call::new(zeros.from(0, &[1, 8]), zeros.from(0, &[6, 8]), floats(&mut out, &[1, 6]));
        run(call.bias(bias.from(0, &[6])).activation(activation), way).unwrap();
        assert!(out[2..5] == [huge, 0.0, f32::INFINITY] && out[5].is_nan(), "{activation}: {out:?}");
        if activation == Activation::GeluTanh {
            assert_eq!(out[..2], [12.0, 0.0]);
        }
    }
}

#[test]
fn a_wrong_operand_is_refused_with_both_shapes_and_the_output_is_untouched() {
    let (some, mut out) = (Halves::of(&[]), [7.0; 16]);
    let (whole, shifted) = (floats(&mut out, &[3, 4]), floats(&mut out[1..], &[3, 4]));
    let (x, weight) = (some.from(0, &[3, 8]), some.from(0, &[4, 8]));
    let (call, mut f16) = (Call::new(x, weight, whole), some.from(0, &[4]));
    f16.kind = Kind::Float(DType::F16);
    let refused = [
        (call.bias(some.from(0, &[5])), ["the bias is [5] of bf16", "must be [4] of bf16 or f32"]),
        (call.bias(f16), ["the bias is [4] of f16", "must be [4] of bf16 or f32"]),
        (call.residual(some.from(0, &[4, 3])), ["the residual is [4, 3]", "must be [3, 4]"]),
        (call.residual(shifted), ["the output overlaps", "the residual"]),
        (call.gated(some.from(0, &[4, 7])), ["the up weight is [4, 7]", "must be [4, 8] of bf16"]),
        (call.keep(whole), ["the output overlaps", "the kept value"]),
        (call.keep_up(some.from(32, &[3, 4])), ["only a gated pair", "up weight"]),
        (Call::new(x, weight.t(), whole), ["the weight is [8, 4]", "x of [3, 8]"]),
        (Call::new(some.from(0, &[8]), weight, whole), ["x is [8]", "[m, k]"]),
    ];
    for (call, words) in refused {
        let error = run(call, WAYS[1]).unwrap_err();
        assert!(error.exit_code() == 2 && words.iter().all(|words| error.to_string().contains(words)), "{error}");
        assert_eq!(out, [7.0; 16]);
    }
}

#[test]
fn the_layers_of_models_take_one_launch_on_hopper() {
    let matrix = |rows, cols| Tensor::dense(0, BF16, &[rows, cols]).unwrap();
    for [m, n, k] in [[8192, 3072, 768], [8192, 4096, 14336], [8192, 14336, 4096], [1, 14336, 4096], [16, 14336, 4096]]
    {
        let call = Call::new(matrix(m, k), matrix(n, k), matrix(m, n));
        for call in [call.activation(Activation::Gelu), call.residual(matrix(m, n)), call.gated(matrix(n, k))] {
            let plan = call.problem_anywhere().unwrap().plan(Variant::Auto, &Card::default(), u64::MAX).unwrap();
            assert_eq!((plan.launches.len(), plan.scratch_bytes), (1, 0), "{m}x{n}x{k}: {}", plan.label);
        }
    }
}

#[test]
fn extreme_shapes_are_planned_or_refused() {
    const MOST: u64 = i32::MAX as u64;
    let matrix = |rows, cols| Tensor::dense(0, BF16, &[rows, cols]).unwrap();
    for [m, n, k] in [[MOST, 1, 8], [1, MOST - 7, 8], [8, 8, MOST - 7], [1 << 29, 1 << 29, 8], [MOST, 1 << 29, 0]] {
        let call = Call::new(matrix(m, k), matrix(n, k), matrix(m, n)).gated(matrix(n, k));
        for card in ["sm_70", "sm_90"].map(|target| Card::named(target).unwrap()) {
            let plans = call.problem_anywhere().unwrap().candidates(Variant::Auto, &card);
            assert_eq!(plans.is_ok(), m * n < 1 << 34, "{m}x{n}x{k} on the {}", card.name);
        }
    }
}
