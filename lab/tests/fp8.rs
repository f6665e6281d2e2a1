//! That the checks for FP8 can fail, and that operands of the wrong shape are refused.

use cpu_ref::fp8::{Scaled, check_quantized, quantize, tolerance};
use cpu_ref::tensor::{Format, Tensor};
use cpu_ref::{Coverage, Element};
use runtime::op::{self, Kind, Op};
use runtime::ops::{quantize as quantizing, scaled};

const SHAPE: [usize; 3] = [8, 256, 1024];

/// Whether a product by block passes, if it is summed with `term(k, value)` and B's scale at `scale_at(step, block)`.
fn passes(term: impl Fn(usize, f64) -> f64, scale_at: impl Fn(usize, usize) -> [usize; 2]) -> bool {
    let [m, n, k] = SHAPE;
    let [a, a_scale] = quantize(&Tensor::random([1, 1, m, k], Element::F32, 1), [1, 128], Format::E4m3);
    let b = Tensor::random([1, 1, k, n], Element::F32, 2).map(|[.., i, col], x| x * (8 + i / 128 + col / 128) as f32);
    let [b, b_scale] = quantize(&b, [128, 128], Format::E5m2);
    let out = Tensor::from_fn([1, 1, m, n], |[.., row, col]| {
        let product = |i: usize| {
            let [step, block] = scale_at(i / 128, col / 128);
            let scale = a_scale.get([0, 0, row, i / 128]) * b_scale.get([0, 0, step, block]);
            term(i, f64::from(a.get([0, 0, row, i]) * b.get([0, 0, i, col]) * scale))
        };
        Element::Bf16.round((0..k).map(product).sum())
    });
    let inputs = Scaled { a: &a, b: &b, a_scale: &a_scale, b_scale: &b_scale, bias: None, ends: None };
    let passes = |fast| inputs.check(&out, Element::Bf16, tolerance(k, fast), Coverage::Full).unwrap().passed();
    assert_eq!(passes(true), passes(false));
    passes(false)
}

#[test]
fn the_check_catches_a_dropped_term_and_a_swapped_scale() {
    assert!(passes(|_, x| x, |step, block| [step, block]));
    assert!(!passes(|k, x| if k == 777 { 0.0 } else { x }, |step, block| [step, block]));
    assert!(!passes(|_, x| x, |step, block| [if step < 2 { 1 - step } else { step }, block]));
    assert!(!passes(|_, x| x, |step, block| [step, 1 - block]));
}

#[test]
fn rows_after_the_last_group_must_be_zero() {
    let ones = |extents| Tensor::from_fn(extents, |_| 1.0);
    let (a, b, one) = (ones([1, 1, 3, 4]), ones([1, 2, 4, 1]), ones([1; 4]));
    let inputs = Scaled { a: &a, b: &b, a_scale: &one, b_scale: &one, bias: Some(&one), ends: Some(&[2, 1]) };
    let check =
        |out: [f32; 3]| inputs.check(&Tensor::new([1, 1, 3, 1], out.into()), Element::F32, 2e-3, Coverage::Full);
    assert!(check([5.0, 5.0, 0.0]).unwrap().passed());
    assert_eq!(check([5.0, 5.0, 1.0]).unwrap().worst.unwrap().row, 2);
}

#[test]
fn quantising_keeps_zeros_tiny_numbers_and_nans() {
    let x = Tensor::new([1, 1, 4, 2], vec![0.0, 0.0, 6e-38, 0.0, 1.0, f32::NAN, f32::INFINITY, -896.0]);
    let [values, scales] = quantize(&x, [1, 128], Format::E4m3);
    assert_eq!(format!("{:?}", values.values()), "[0.0, 0.0, 5.0, 0.0, 448.0, NaN, NaN, -448.0]");
    assert_eq!(scales.values(), [f32::MIN_POSITIVE, f32::MIN_POSITIVE, 1.0 / 448.0, 2.0]);
    let check = |values: &Tensor, scales: &Tensor| check_quantized(&x, [1, 128], Format::E4m3, [values, scales]);
    assert!(check(&values, &scales).is_none());
    assert_eq!(check(&values.map(|_, x| x.min(448.0)), &scales).unwrap().place, [0, 0, 2, 1]);
    assert_eq!(check(&values, &scales.clone().times(2.0)).unwrap().name, "scales");
}

#[test]
fn a_wrong_operand_is_refused_with_both_shapes() {
    let dense = |kind, shape: &[u64]| op::Tensor::dense(0, kind, shape).unwrap();
    let floats = |shape: &[u64]| dense(Kind::F32, shape);
    let (a, b) = (dense(Kind::E4m3, &[5, 300]), dense(Kind::E5m2, &[300, 200]));
    let good = scaled::Call::new(a, b, floats(&[5, 3]), floats(&[3, 2]), floats(&[5, 200]));
    good.problem_anywhere().unwrap();
    let grouped = scaled::Call { b: dense(Kind::E4m3, &[4, 300, 200]), offsets: Some(dense(Kind::I32, &[4])), ..good };
    for (call, given, needed) in [
        (scaled::Call { a_scale: floats(&[3, 5]), ..good }, "[3, 5] of f32", "[5, 3]"),
        (scaled::Call { a_scale: dense(Kind::I32, &[]), ..good }, "[] of i32", "f32"),
        (scaled::Call { b_scale: floats(&[200, 1]), ..good }, "[200, 1] of f32", "[1, 200]"),
        (scaled::Call { b_scale: floats(&[1, 200]), ..good }, "[1, 200] of f32", "[3, 2]"),
        (scaled::Call { bias: Some(floats(&[5])), ..good }, "[5] of f32", "[200]"),
        (scaled::Call { out: floats(&[200, 5]), ..good }, "[200, 5] of f32", "[5, 200]"),
        (scaled::Call { b: b.t(), ..good }, "[200, 300] of e5m2", "[5, 300]"),
        (scaled::Call { a: floats(&[5, 300]), ..good }, "[5, 300] of f32", "e4m3"),
        (scaled::Call { b_scale: floats(&[3, 3, 2]), ..grouped }, "[3, 3, 2] of f32", "[4, 3, 2]"),
        (scaled::Call { offsets: Some(dense(Kind::I32, &[5])), ..grouped }, "[5] of i32", "[4]"),
    ] {
        let message = call.problem_anywhere().unwrap_err().to_string();
        assert!(message.contains(given) && message.contains(needed), "{message}");
    }
    let quantize = |scales, block| quantizing::Call::new(floats(&[5, 300]), a, scales, block).problem_anywhere();
    quantize(floats(&[5, 3]), [1, 128]).unwrap();
    let message = quantize(floats(&[5, 2]), [1, 128]).unwrap_err().to_string();
    assert!(message.contains("[5, 2] of f32") && message.contains("[5, 3]"), "{message}");
    assert!(quantize(floats(&[5, 3]), [0, 128]).is_err());
}
