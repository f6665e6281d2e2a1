//! f32 as two tf32 pieces, which have its range and so need no scaling.
//!
//! An element that two pieces can't be trusted with gets a NaN for its low piece. That spoils the step's partial sums
//! which it is part of, and the threads that have those do the step again with fused multiply-adds.

use super::build::Build;
use super::sums::{self, Slice};
use super::words::{self, Fragments};
use crate::device::float::fma;
use crate::device::{Shared, thread, wgmma};
use crate::layout::swizzle::{Descriptor, ROW};

/// Two pieces are trusted with zeros and with magnitudes in this range, 2⁻⁶⁰ to 2⁶⁰. Then a step's sums can't overflow,
/// and what underflows in them doesn't count.
const TRUSTED: [f32; 2] = [1.0 / (1u64 << 60) as f32, (1u64 << 60) as f32];

/// Whether that holds for all these. A NaN may pass: its low piece is a NaN by itself.
pub fn are_trusted<const N: usize>(values: [f32; N]) -> bool {
    // This drops the sign, and makes zero the largest.
    let rank = |value: f32| (value.to_bits() << 1).wrapping_sub(1);
    let (mut least, mut most) = (u32::MAX, 0f32);
    for value in values {
        (least, most) = (least.min(rank(value)), most.max(value.abs()));
    }
    least >= rank(TRUSTED[0]) && most < TRUSTED[1]
}

/// The nearest tf32, and the exact rest. That has at most 12 bits, of which tensor cores read 11.
pub fn of(value: f32) -> [f32; 2] {
    let high = f32::from_bits(value.to_bits().wrapping_add(0x1000) & !0x1fff);
    [high, value - high]
}

/// A's high and low pieces.
pub fn cut(whole: Fragments) -> [Fragments; 2] {
    let value = |k: usize, i: usize| f32::from_bits(whole[k][i]);
    let piece = |which: usize| core::array::from_fn(|k| core::array::from_fn(|i| of(value(k, i))[which].to_bits()));
    let [high, mut low]: [Fragments; 2] = [piece(0), piece(1)];
    for row in 0..2 {
        if !are_trusted::<8>(core::array::from_fn(|i| value(i / 2, i % 2 * 2 + row))) {
            low[0][row] = f32::NAN.to_bits();
        }
    }
    [high, low]
}

/// Starts one stage's products. The small ones go first, since truncation is relative to the sum so far.
pub fn start<B: Build>(
    build: B,
    partial: &mut Slice,
    [a_high, a_low]: [Fragments; 2],
    [b_high, b_low]: [Descriptor; 2],
) {
    wgmma::fence();
    for k in 0..4 {
        sums::multiply_from_registers(build, partial, a_low[k], b_high.at(k as u32, false), k > 0);
        sums::multiply_from_registers(build, partial, a_high[k], b_low.at(k as u32, false), true);
    }
    for k in 0..4 {
        sums::multiply_from_registers(build, partial, a_high[k], b_high.at(k as u32, false), true);
    }
    wgmma::commit();
}

/// Whether a lane has a NaN within the `rows` and `cols` that C has from its first sum on. Beyond them lies anything.
pub fn is_spoilt(n: u32, partial: &Slice, [rows, cols]: [u32; 2]) -> bool {
    // A spoils whole rows, and B whole columns.
    let mut spoilt = (rows > 8) & (cols > 0) & partial[2].is_nan();
    for i in 0..n / 4 {
        spoilt |= (i / 2 * 8 + i % 2 < cols) & partial[(i / 2 * 4 + i % 2) as usize].is_nan();
    }
    spoilt & (rows > 0)
}

/// Adds a stage's products to the sums of a lane whose first is at `row` and `col`, without the tensor cores.
pub fn plainly(n: u32, sums: &mut Slice, [a, high, low]: [Shared<u8>; 3], mn_major: bool, [row, col]: [u32; 2]) {
    for k in 0..thread::opaque(ROW / 4) {
        thread::keep_rolled();
        let a = [0, 8].map(|down| words::element(a, mn_major, row + down, k));
        for i in 0..n / 4 {
            let [high, low] = [high, low].map(|b| words::element(b.at(i / 2 * 8 * ROW), false, col + i % 2, k));
            let b = if low.is_nan() { high } else { high + low };
            for half in 0..2 {
                let sum = &mut sums[(i / 2 * 4 + i % 2) as usize + 2 * half];
                *sum = fma(a[half], b, *sum);
            }
        }
    }
}

#[test]
fn pieces_add_up_and_only_safe_magnitudes_are_trusted() {
    for value in [1.0, -1.000_244_3, 0.333_333_34, 1.999_999_9, TRUSTED[0], 0.0] {
        let [high, low] = of(value);
        assert!(high + low == value && high.to_bits() & 0x1fff == 0 && low.abs() <= value.abs() / 2048.0, "{value}");
        assert!(are_trusted([value, -0.0]), "{value}");
    }
    for value in [TRUSTED[0].next_down(), -TRUSTED[1], f32::from_bits(1), f32::MAX, f32::NEG_INFINITY] {
        assert!(!are_trusted([1.0, value]), "{value}");
    }
}
