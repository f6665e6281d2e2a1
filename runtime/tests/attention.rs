//! What attention refuses, and what it plans for problems too large to run here. The lab has its conformance cases.

use runtime::DType::{self, Bf16, F16, F32, Tf32};
use runtime::op::{Kind, Op, Plannable, Tensor};
use runtime::ops::attention::{Call, Variant};
use runtime::{Card, Error};

/// The `place`th of some dense arrays that lie far apart.
fn dense<const RANK: usize>(place: u64, dtype: DType, shape: [u64; RANK]) -> Tensor {
    Tensor::dense((place + 1) << 44, Kind::Float(dtype), &shape).unwrap()
}

fn call<const RANK: usize>(dtype: DType, q: [u64; RANK], k: [u64; RANK]) -> Call {
    Call::new(dense(0, dtype, q), dense(1, dtype, k), dense(2, dtype, k), dense(3, dtype, q))
}

fn backward(dtype: DType, q: [u64; 4]) -> Call {
    let call = call(dtype, q, q).lse(dense(4, F32, [q[0], q[1], q[2]]));
    call.backward(dense(5, dtype, q), [6, 7, 8].map(|place| dense(place, dtype, q)))
}

#[test]
fn operands_that_dont_go_together_are_refused_with_the_cause() {
    let (q, k) = ([1, 4, 10, 64], [1, 2, 20, 64]);
    let (good, integers) = (call(F16, q, k), |place: u64, count| Tensor::new(place << 44, Kind::I32, [count], [1]));
    let tokens = call(F16, [10, 4, 64], [20, 2, 64]);
    let with_v = |v| Call::new(dense(0, F16, q), dense(1, F16, k), v, dense(3, F16, q));
    for (call, cause) in [
        (call(F16, q, [1, 3, 20, 64]), "Q's 4 heads are no multiple of K's 3"),
        (call(F16, q, [1, 0, 20, 64]), "Q's 4 heads are no multiple of K's 0"),
        (
            call(F16, q, [1, 2, 20, 32]),
            "K is [1, 2, 20, 32], but must be [1, 2, 20, 64] to go with Q of [1, 4, 10, 64]",
        ),
        (call(F16, [1, 4, 10, 60], [1, 2, 20, 60]), "the head size is 60"),
        (call(F16, [1, 4, 10, 264], [1, 2, 20, 264]), "the head size is 264"),
        (call(F16, q, [1, 2, 1 << 29, 64]), "neither may exceed"),
        (call(Tf32, q, k), "not tf32"),
        (with_v(dense(2, Bf16, k)), "V is bf16, but must be f16"),
        (with_v(dense(3, F16, k)), "the output overlaps V"),
        (good.scale(f32::NAN), "the scale is NaN"),
        (good.mask(dense(4, F32, [1, 2, 10, 20])), "the mask is [1, 2, 10, 20], but must broadcast to [1, 4, 10, 20]"),
        (good.key_lengths(integers(9, 2)), "key_lengths is [2], but must be [1]"),
        (tokens.packed(integers(9, 3), integers(10, 4)), "key_offsets is [4], but must be [3] to go with 2 sequences"),
        (tokens.packed(integers(9, 0), integers(10, 0)), "query_offsets is [0] of i32"),
        (tokens, "must be [batch, heads, length, size], or come with offsets"),
        (good.packed(integers(9, 2), integers(10, 2)), "must be [tokens, heads, size]"),
        (good.lse(dense(4, F32, [1, 4, 10, 1])), "the log-sum-exp is [1, 4, 10, 1], but must be [1, 4, 10]"),
        (good.key_lengths(Tensor::new(9 << 44, Kind::I32, [1, 1], [1, 1])), "key_lengths is [1, 1]"),
        (good.key_lengths(dense(9, F32, [1])), "key_lengths is f32, but must be i32"),
        (good.backward(dense(5, F16, q), [dense(6, F16, q), dense(7, F16, k), dense(8, F16, k)]), "log-sum-exp"),
    ] {
        let error = call.problem().unwrap_err();
        assert!(matches!(error, Error::Input(_)) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_variant_names_the_way_out() {
    let refusal = |dtype, variant, target| {
        let problem = call(dtype, [1, 1, 8, 8], [1, 1, 8, 8]).problem().unwrap();
        problem.plan(variant, &Card::named(target).unwrap(), u64::MAX).unwrap_err().to_string()
    };
    assert_eq!(refusal(F32, Variant::Mma, "sm_90"), "`mma` doesn't take f32; for f32 use naive, flash, auto");
    assert_eq!(
        refusal(F16, Variant::Hopper, "sm_80"),
        "`hopper` needs sm_90, but the A100 is sm_80; use flash, mma, auto"
    );
    assert!(Variant::ALL.iter().all(|&variant| variant.name().parse::<Variant>().unwrap() == variant));
}

#[test]
fn every_card_has_plans_whose_scratch_is_linear_in_the_length() {
    for card in Card::targets().map(|target| Card::named(&target).unwrap()) {
        for (dtype, size) in [(F32, 256), (F16, 64), (Bf16, 128), (Bf16, 256)] {
            let shape = [2, 8, 1 << 20, size];
            for call in [call(dtype, shape, shape), backward(dtype, shape), backward(dtype, shape).repeatable(true)] {
                for plan in call.causal(true).problem().unwrap().candidates(Variant::Auto, &card).unwrap() {
                    assert!(plan.scratch_bytes <= 5 * shape.iter().product::<u64>(), "{}: {plan:?}", card.name);
                }
            }
        }
    }
}

#[test]
fn decoding_fills_the_card_unless_there_is_no_memory_for_parts() {
    let problem = call(Bf16, [1, 32, 1, 128], [1, 8, 32768, 128]).problem().unwrap();
    let blocks = |limit| problem.plan(Variant::Auto, &Card::default(), limit).unwrap().main_launch().unwrap().grid[0];
    assert!(blocks(u64::MAX) > 100);
    assert_eq!(blocks(0), 8);
}
