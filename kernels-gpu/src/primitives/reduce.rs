//! A sum. Each block leaves one partial sum, and the kernel is launched again on those until one is left.
//!
//! The three kernels differ only in how a block adds up its threads' values.
//!
//! `oxgemm primitives reduce`

use super::THREADS;
use crate::device::warp::{self, WARP_SIZE};
use crate::device::{Global, Shared, thread};
use crate::{Needs, kernel};

/// Values that a thread reads in a wide pass, in loads of 16 bytes.
pub const WIDE: u32 = 16;
const LEVELS: u32 = THREADS.ilog2();
const WARPS: u32 = THREADS / WARP_SIZE;

/// One pass.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pass {
    /// Starts at a multiple of 16 bytes.
    pub values: Global<f32>,
    /// One for each block.
    pub sums: Global<f32>,
    /// The number of values.
    pub len: u64,
    /// Values for each thread. With 1 the block's sum takes most of the time; with [`WIDE`], memory does.
    pub per_thread: u64,
}

/// The sum of this thread's share of the values.
fn own_sum(p: &Pass) -> f32 {
    let value = |i: u64| if i < p.len { p.values.read(i) } else { 0.0 };
    if p.per_thread == 1 {
        return value(thread::index_1d());
    }
    let (t, threads, share) = (u64::from(thread::thread_idx_x()), u64::from(THREADS), u64::from(THREADS * WIDE));
    let first = u64::from(thread::block_idx_x()) * share;
    let mut sum = 0.0;
    if first + share <= p.len {
        let quads = p.values.at(first).cast::<[f32; 4]>();
        for load in 0..WIDE / 4 {
            let [x, y, z, w] = quads.read(u64::from(load) * threads + t);
            sum += (x + y) + (z + w);
        }
    } else {
        for load in 0..WIDE {
            sum += value(first + u64::from(load) * threads + t);
        }
    }
    sum
}

/// Halves the values in shared memory level by level. `partner(level, t)` is whose value thread t adds, if any.
fn tree_sum(p: &Pass, partner: impl Fn(u32, u32) -> Option<u32>) {
    let (values, t) = (Shared::<f32>::base(), thread::thread_idx_x());
    let mut sum = own_sum(p);
    values.write(t, sum);
    for level in 0..LEVELS {
        thread::sync_threads();
        if let Some(other) = partner(level, t) {
            sum += values.read(other);
            values.write(t, sum);
        }
    }
    if t == 0 {
        p.sums.write(thread::block_idx_x().into(), sum);
    }
}

/// Every second thread adds, then every fourth: all warps stay busy, with ever fewer of their lanes.
fn divergent(p: &Pass) {
    tree_sum(p, |level, t| (t % (2 << level) == 0).then_some(t + (1 << level)));
}

/// The lower half adds the upper half: the threads at work lie together, so whole warps have nothing to do.
fn tree(p: &Pass) {
    tree_sum(p, |level, t| (t < THREADS >> (level + 1)).then_some(t + (THREADS >> (level + 1))));
}

/// A warp sums in its registers, with no barrier. Only the warps' sums pass through shared memory: one barrier, not eight.
fn shuffle(p: &Pass) {
    let (sums, t) = (Shared::<f32>::base(), thread::thread_idx_x());
    let sum = warp::reduce(own_sum(p), |a, b| a + b);
    if warp::lane_id() == 0 {
        sums.write(t / WARP_SIZE, sum);
    }
    thread::sync_threads();
    if t == 0 {
        let mut total = 0.0;
        for quad in 0..WARPS / 4 {
            let [x, y, z, w] = sums.cast::<[f32; 4]>().read(quad);
            total += (x + y) + (z + w);
        }
        p.sums.write(thread::block_idx_x().into(), total);
    }
}

const NEEDS_TREE: Needs = Needs { shared_bytes: 4 * THREADS, ..Needs::threads(THREADS) };

kernel! {
    /// A tree whose warps diverge.
    pub static DIVERGENT: Kernel<Pass> = divergent, "sum_divergent", NEEDS_TREE
}

kernel! {
    /// A tree with no divergence and no bank conflicts.
    pub static TREE: Kernel<Pass> = tree, "sum_tree", NEEDS_TREE
}

kernel! {
    /// Warp shuffles.
    pub static SHUFFLE: Kernel<Pass> = shuffle, "sum_shuffle", Needs { shared_bytes: 4 * WARPS, ..Needs::threads(THREADS) }
}
