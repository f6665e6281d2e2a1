//! Rung 1, `naive`: the definition, as three passes through memory.
//!
//! Each pass has a block for each query. The first writes its scores, the second turns them into weights, and the
//! third adds up the values. The scores take memory that grows with the square of the length, and each of them
//! crosses the memory bus five times.

use core::f32::consts::{LN_2, LOG2_E};

use super::{Heads, Side, Tile, Tiles, every};
use crate::device::float::{exp2, fma, log2};
use crate::device::{thread, warp};
use crate::{KernelInfo, Needs, kernel};

/// A tile is one query, and a step one key.
pub const TILE: [u32; 2] = [1, 1];
const THREADS: u32 = 128;

/// The parameter of all three passes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Naive {
    /// The problem.
    pub tiles: Tiles,
    /// Scratch memory with an f32 for each query and key.
    pub scores: Heads,
}

impl Naive {
    fn query(&self) -> Option<Tile> {
        self.tiles.order.own_tile(&self.tiles.problem, Side::Queries, TILE)
    }
}

fn scores(n: &Naive) {
    let (p, Some(tile)) = (&n.tiles.problem, n.query()) else { return };
    let q = tile.sequence.rows(Side::Queries, &p.q, tile.head);
    let k = tile.sequence.rows(Side::Keys, &p.k, p.key_head(tile.head));
    for key in every(THREADS, thread::thread_idx_x(), k.count) {
        let product = (0..p.size).fold(0.0, |sum, col| fma(q.get(tile.row, col), k.get(key, col), sum));
        tile.results(&n.scores).set(0, key, p.score(&tile.sequence, tile.head, [tile.row, key], product));
    }
}

fn softmax(n: &Naive) {
    let (p, Some(tile)) = (&n.tiles.problem, n.query()) else { return };
    let (row, keys) = (tile.results(&n.scores), || every(32, warp::lane_id(), tile.sequence.count[1]));
    // Taking the largest score off all of them changes no weight, and keeps the exponentials finite.
    let top = warp::reduce(keys().fold(f32::MIN, |top, key| top.max(row.get(0, key))), f32::max);
    let weight = |key| exp2((row.get(0, key) - top) * LOG2_E);
    let sum = warp::reduce(keys().map(weight).sum::<f32>(), |a, b| a + b);
    for key in keys() {
        row.set(0, key, if sum == 0.0 { 0.0 } else { weight(key) / sum });
    }
    if p.lse.address != 0 && warp::lane_id() == 0 {
        tile.results(&p.lse).set(0, 0, top + log2(sum) * LN_2);
    }
}

fn product(n: &Naive) {
    let (p, Some(tile)) = (&n.tiles.problem, n.query()) else { return };
    let (weights, v) = (tile.results(&n.scores), tile.sequence.rows(Side::Keys, &p.v, p.key_head(tile.head)));
    for col in every(THREADS, thread::thread_idx_x(), p.size) {
        let sum = (0..v.count).fold(0.0, |sum, key| fma(weights.get(0, key), v.get(key, col), sum));
        tile.results(&p.out).set(0, col, sum);
    }
}

kernel! {
    /// A thread for each key.
    pub static SCORES: Kernel<Naive> = scores, "attention_naive_scores", Needs::threads(THREADS)
}

kernel! {
    /// A warp for the whole row.
    pub static SOFTMAX: Kernel<Naive> = softmax, "attention_naive_softmax", Needs::threads(32)
}

kernel! {
    /// A thread for each column of the output.
    pub static PRODUCT: Kernel<Naive> = product, "attention_naive_product", Needs::threads(THREADS)
}

pub(crate) static KERNELS: &[&KernelInfo] = &[&SCORES.info, &SOFTMAX.info, &PRODUCT.info];
