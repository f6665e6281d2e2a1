//! The online softmax on a fragment of scores.

use core::array::from_fn;
use core::f32::consts::LN_2;

use super::fragment::{along_row, half, lane_col, lane_row};
use super::{Problem, Tile};
use crate::device::float::{exp2, fma, reciprocal};
use crate::device::warp;

/// Weights may reach 2⁸, which f16 has room for. It saves a twentieth of the time, and adds a few percent to the
/// error, because the largest weight is no longer exactly one.
const SLACK: f32 = 8.0;

/// What a lane knows of its two rows. `rate` is everywhere the positive factor that makes a score a power of two.
#[derive(Clone, Copy)]
pub struct Softmax {
    /// The score whose weight is one: the largest so far, or nearly.
    top: [f32; 2],
    /// Of this lane's weights alone.
    sum: [f32; 2],
}

impl Softmax {
    pub const EMPTY: Self = Self { top: [f32::NEG_INFINITY; 2], sum: [0.0; 2] };

    /// Turns a tile's first scores into weights.
    #[inline]
    pub fn first<const N: usize>(scores: &mut [f32; N], rate: f32) -> Self {
        let mut softmax = Self { top: largest(scores).map(|mine| along_row(mine, f32::max)), ..Self::EMPTY };
        softmax.exponentiate(scores, rate);
        softmax
    }

    /// Turns further scores into weights. If the top moved, returns the factors that shrink the earlier sums.
    ///
    /// It moves only once some weight of the warp would exceed 2^[`SLACK`], which soon becomes rare.
    #[inline]
    pub fn next<const N: usize>(&mut self, scores: &mut [f32; N], rate: f32) -> (bool, [f32; 2]) {
        let (mine, mut shrink) = (largest(scores), [1.0; 2]);
        let moves = warp::any((mine[0] - self.top[0]).max(mine[1] - self.top[1]) * rate > SLACK);
        if moves {
            for row in 0..2 {
                let top = along_row(mine[row], f32::max).max(self.top[row]);
                shrink[row] = exp2((self.top[row] - finite(top)) * rate);
                (self.top[row], self.sum[row]) = (top, self.sum[row] * shrink[row]);
            }
        }
        self.exponentiate(scores, rate);
        (moves, shrink)
    }

    /// One fused instruction scales a score and takes off the scaled top, whose rounding then stays in the exponent.
    /// For a huge top that could overflow, so the rate gives way to a power of two, whose product is exact. Scores of
    /// that size are equal or far apart, and the weights hardly change.
    #[inline]
    fn exponentiate<const N: usize>(&mut self, scores: &mut [f32; N], rate: f32) {
        const HUGE: f32 = (1 << 27) as f32;
        let (top, power) = (self.top.map(finite), f32::from_bits(rate.to_bits() >> 23 << 23));
        let rates = top.map(|top| if (top * rate).abs() < HUGE { rate } else { power });
        let offsets = [-top[0] * rates[0], -top[1] * rates[1]];
        for i in 0..N {
            scores[i] = exp2(fma(scores[i], rates[half(i)], offsets[half(i)]));
            self.sum[half(i)] += scores[i];
        }
    }

    /// Writes the log-sum-exp of the tile's rows from `first` on, and returns the factors that finish the output.
    #[inline]
    pub fn finish(self, p: &Problem, tile: &Tile, first: u32, rate: f32) -> [f32; 2] {
        let sum = self.sum.map(|sum| along_row(sum, |a, b| a + b));
        if p.lse.address != 0 && lane_col() == 0 {
            let to = tile.results(&p.lse).skip(first);
            for row in (0..2).filter(|&row| lane_row(row) < to.count) {
                to.set_total(lane_row(row), self.top[row] * (rate * LN_2), sum[row]);
            }
        }
        sum.map(|sum| if sum == 0.0 { 0.0 } else { reciprocal(sum) })
    }
}

/// A row that has seen no key yet takes zero off its scores, since −∞ less −∞ is NaN.
#[inline]
fn finite(top: f32) -> f32 {
    if top == f32::NEG_INFINITY { 0.0 } else { top }
}

/// Among this lane's scores in each row.
#[inline]
fn largest<const N: usize>(scores: &[f32; N]) -> [f32; 2] {
    from_fn(|row| (1..N / 2).fold(scores[2 * row], |top, j| top.max(scores[j / 2 * 4 + 2 * row + j % 2])))
}
