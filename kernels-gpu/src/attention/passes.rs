//! The small kernels around attention.

use core::array::from_fn;
use core::f32::consts::{LN_2, LOG2_E};

use super::{Gradients, Heads, Integers, Problem, Side, Tiles, every};
use crate::device::float::{DType, exp2, fma, log2};
use crate::device::{Global, Shared, thread, warp};
use crate::layout::Divisor;
use crate::{KernelInfo, Needs, kernel};

/// Threads in a block of any of them.
pub const THREADS: u32 = 128;
/// Rows that a block of [`COPY`] or [`CLEAR`] takes at a time: one for each warp.
pub const WARPS: u32 = THREADS / 32;

/// The parameter of [`PREPARE`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Prepare {
    /// The caller's offsets of queries and of keys.
    pub offsets: [Integers; 2],
    /// Becomes [`Problem::starts`], with two more entries than there are offsets. Zero if there are none.
    pub starts: Global<[u32; 2]>,
    /// Two counters to set to zero, for kernels that deal out tiles.
    pub counters: Global<[u32; 2]>,
    /// How many offsets each side has.
    pub count: u32,
    /// The rows of Q and of K.
    pub rows: [u32; 2],
}

/// An offset that falls counts as the greatest before it, so that whatever the caller gave, no row has two owners.
fn prepare<const OVERLAPS: bool>(p: &Prepare) {
    if OVERLAPS {
        thread::follow_previous_kernel();
    }
    let me = thread::thread_idx_x();
    if me == 0 {
        p.counters.write(0, [0; 2]);
    }
    if p.starts.address() == 0 {
        return;
    }
    let greater = |a: [u32; 2], b: [u32; 2]| [a[0].max(b[0]), a[1].max(b[1])];
    let offsets = |index| [p.offsets[0].get(index, p.rows[0]), p.offsets[1].get(index, p.rows[1])];
    let each = p.count.div_ceil(THREADS);
    let mine = me * each..((me + 1) * each).min(p.count);
    let greatest = Shared::<[u32; 2]>::base();
    let mut start = [0; 2];
    for index in mine.clone() {
        start = greater(start, offsets(index));
    }
    greatest.write(me, start);
    thread::sync_threads();
    start = [0; 2];
    for earlier in 0..me.min(p.count) {
        start = greater(start, greatest.read(earlier));
    }
    for index in mine {
        start = greater(start, offsets(index));
        p.starts.write(u64::from(index) + 1, start);
    }
    if me == 0 {
        p.starts.write(0, [0; 2]);
        p.starts.write(u64::from(p.count) + 1, [p.rows[0], p.rows[1]]);
    }
}

/// The parameter of [`COMBINE`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Combine {
    /// The undivided problem, in tiles of one query. It has no offsets or lengths, so finding a tile reads nothing.
    pub tiles: Tiles,
    /// The outputs of the parts, in f32.
    pub outs: Heads,
    /// In two columns, their top scores and the sums of their weights.
    pub lses: Heads,
    /// How many parts.
    pub parts: u32,
}

/// The online softmax once more: a part's top is its score, counted as often as its sum says, and its output its value.
fn combine<const OVERLAPS: bool>(c: &Combine) {
    const AT_ONCE: usize = 16;
    let p = &c.tiles.problem;
    let tile = c.tiles.order.own_tile(p, Side::Queries, [1, 1]);
    if OVERLAPS {
        thread::follow_previous_kernel();
    }
    let Some(tile) = tile else { return };
    // The parts of one query, as rows.
    let [outs, lses] = [&c.outs, &c.lses].map(|of| {
        let [by_part, by_head, by_row, by_col] = of.strides;
        let of = Heads { strides: [by_row, by_head, by_part, by_col], dtype: DType::F32, ..*of };
        of.rows([tile.sequence.first[0] + tile.row, tile.head, tile.sequence.batch * c.parts], c.parts)
    });
    for col in every(THREADS, thread::thread_idx_x(), p.size) {
        let (mut top, mut sum, mut out) = (f32::MIN, 0.0, 0.0);
        for first in every(AT_ONCE as u32, 0, c.parts) {
            let [tops, sums] = [0, 1].map(|col| lses.get_every::<AT_ONCE>(first, 1, col));
            let outs = outs.get_every::<AT_ONCE>(first, 1, col);
            let tops: [f32; AT_ONCE] = from_fn(|i| if sums[i] == 0.0 { f32::NEG_INFINITY } else { tops[i] });
            let new_top = tops.into_iter().fold(top, f32::max);
            let shrink = exp2((top - new_top) * LOG2_E);
            (top, sum, out) = (new_top, sum * shrink, out * shrink);
            for i in 0..AT_ONCE {
                let weight = sums[i] * exp2((tops[i] - top) * LOG2_E);
                (sum, out) = (sum + weight, fma(weight, outs[i], out));
            }
        }
        tile.results(&p.out).set(0, col, if sum == 0.0 { 0.0 } else { out / sum });
        if p.lse.address != 0 && col == 0 {
            tile.results(&p.lse).set(0, 0, top + log2(sum) * LN_2);
        }
    }
}

/// The parameter of [`COPY`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Transfer {
    /// What is read.
    pub from: Heads,
    /// What is written.
    pub to: Heads,
    /// Heads in a batch.
    pub heads: Divisor,
    /// Blocks for each head.
    pub blocks: Divisor,
    /// Rows in a head.
    pub rows: u32,
    /// Columns in a row.
    pub size: u32,
}

fn copy(p: &Transfer) {
    let (head, block) = p.blocks.divide(thread::block_idx_x());
    let ((batch, head), row) = (p.heads.divide(head), block * WARPS + thread::thread_idx_x() / 32);
    let [from, to] = [&p.from, &p.to].map(|of| of.rows([batch, head, 0], p.rows));
    every(32, warp::lane_id(), p.size).for_each(|col| to.set(row, col, from.get(row, col)));
}

/// The parameter of [`CLEAR`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Clear {
    /// The problem.
    pub problem: Problem,
    /// Its gradients.
    pub d: Gradients,
    /// Heads of keys. The grid's x counts those of each sequence, and the blocks along y share their rows.
    pub key_heads: Divisor,
}

fn clear(Clear { problem: p, d, key_heads }: &Clear) {
    let (index, head) = key_heads.divide(thread::block_idx_x());
    let (all, seen) = (p.extent(index), p.sequence(index));
    let before = seen.first[1] - all.first[1];
    let mut unseen = thread::block_idx_y() * WARPS + thread::thread_idx_x() / 32;
    while unseen < all.count[1] - seen.count[1] {
        let row = if unseen < before { unseen } else { unseen + seen.count[1] };
        for col in every(32, warp::lane_id(), p.size) {
            all.rows(Side::Keys, &d.k, head).set(row, col, 0.0);
            all.rows(Side::Keys, &d.v, head).set(row, col, 0.0);
        }
        unseen += thread::grid_dim_y() * WARPS;
    }
}

const NEEDS: Needs = Needs::threads(THREADS);
const PREPARE_NEEDS: Needs = Needs { shared_bytes: THREADS * 8, ..NEEDS };

kernel! {
    /// One block, before any other kernel: puts the offsets in order, and sets the counters to zero.
    pub static PREPARE: Kernel<Prepare> = prepare::<false>, "attention_prepare", PREPARE_NEEDS
}

kernel! {
    /// The same, overlapping its neighbours in the stream.
    pub static PREPARE_SM90: Kernel<Prepare> = prepare::<true>, "attention_prepare_sm90", Needs { arch: 90, ..PREPARE_NEEDS }
}

kernel! {
    /// Joins the parts into which the keys were divided, always in the same order.
    pub static COMBINE: Kernel<Combine> = combine::<false>, "attention_combine", NEEDS
}

kernel! {
    /// The same, overlapping its neighbours in the stream.
    pub static COMBINE_SM90: Kernel<Combine> = combine::<true>, "attention_combine_sm90", Needs { arch: 90, ..NEEDS }
}

kernel! {
    /// Copies an operand to or from the aligned rows that the tensor cores' kernels need.
    pub static COPY: Kernel<Transfer> = copy, "attention_copy", NEEDS
}

kernel! {
    /// Sets dK and dV to zero for the keys that no query sees, which belong to no tile.
    pub static CLEAR: Kernel<Clear> = clear, "attention_clear", NEEDS
}

pub(crate) static KERNELS: &[&KernelInfo] =
    &[&PREPARE.info, &PREPARE_SM90.info, &COMBINE.info, &COMBINE_SM90.info, &COPY.info, &CLEAR.info];
