//! Rung 2, `flash`: the online softmax.
//!
//! **Before:** `naive` writes every score to memory, because a weight needs the largest score and the sum of its whole
//! row.
//!
//! **Now:** a block takes 64 queries and walks over the keys, 64 at a step. It weighs them by the largest score *so
//! far*, and when a larger one comes it shrinks what it has added up. The division by the sum waits until the end. So
//! a score lives in a register for one step, and steps that the window hides are never taken.

mod backward;
mod products;

use core::array::from_fn;
use core::f32::consts::LOG2_E;

pub use self::backward::{Backward, KEYS, QUERIES};
use self::products::{NEEDS, Patch, SIDE, Wide, add_weighted, along_row, col, dots, row, store};
use super::{Side, Tiles};
use crate::device::float::exp2;
use crate::{KernelInfo, kernel};

/// The rows of a tile and of a step.
pub const TILE: [u32; 2] = [SIDE; 2];

fn flash(Tiles { problem: p, order }: &Tiles) {
    let Some(tile) = order.own_tile(p, Side::Queries, TILE) else { return };
    let q = tile.sequence.rows(Side::Queries, &p.q, tile.head).skip(tile.row);
    let [k, v] = [&p.k, &p.v].map(|of| tile.sequence.rows(Side::Keys, of, p.key_head(tile.head)));

    // The largest score starts finite, so that a step whose keys are all hidden subtracts no −∞ from −∞.
    let (mut top, mut sum, mut out) = ([f32::MIN; 4], [0.0; 4], Wide::default());
    for first in (0..tile.steps).map(|step| tile.from + step * SIDE) {
        let mut weights: Patch = dots(q, k.skip(first), p.size);
        for i in 0..4 {
            let score = |j| p.score(&tile.sequence, tile.head, [tile.row + row(i), first + col(j)], weights[i][j]);
            let scores: [f32; 4] = from_fn(score);
            let new_top = along_row(scores.into_iter().fold(top[i], f32::max), f32::max);
            let shrink = exp2((top[i] - new_top) * LOG2_E);
            weights[i] = scores.map(|score| exp2((score - new_top) * LOG2_E));
            (top[i], sum[i]) = (new_top, sum[i] * shrink + weights[i].iter().sum::<f32>());
            out.iter_mut().for_each(|patch| patch[i] = patch[i].map(|value| value * shrink));
        }
        add_weighted(&mut out, weights, v.skip(first), p.size);
    }

    let sum = sum.map(|sum| along_row(sum, |a, b| a + b));
    store(tile.results(&p.out), &mut out, sum.map(|sum| if sum == 0.0 { 0.0 } else { 1.0 / sum }), p.size);
    if p.lse.address != 0 && col(0) == 0 {
        let to = tile.results(&p.lse);
        (0..4).filter(|&i| row(i) < to.count).for_each(|i| to.set_total(row(i), top[i], sum[i]));
    }
}

kernel! {
    /// One kernel serves every type and head size, since it works on f32 copies of 64 columns at a time.
    pub static FORWARD: Kernel<Tiles> = flash, "attention_flash", NEEDS
}

pub(crate) static KERNELS: &[&KernelInfo] = &[&FORWARD.info, &QUERIES.info, &KEYS.info];
