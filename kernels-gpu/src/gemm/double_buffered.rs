//! Rung 6, `double-buffered`: `cp.async` hides the loads, and launch bounds spend the registers.
//!
//! **Before:** a block of `vectorized` loads, waits, computes, and waits again. Only another block can fill the gaps,
//! and few fit on an SM.
//!
//! **Now:** shared memory is a ring of buffers. While the block multiplies out of one, `cp.async` fills the others
//! straight from global memory, and one barrier a turn is enough. The factors in registers are doubled too: those for
//! the next k are loaded before this k's are used. Nothing then needs a second block to hide behind, so the launch
//! bounds give one block all of the SM's registers, and its tile grows to 128×256.
//!
//! ```text
//! oxgemm --variant double-buffered
//! oxgemm profile --variant double-buffered    # compare the stalls with vectorized's
//! ```

use core::array::from_fn;

use super::warp_tile::{WarpTile, pitch};
use super::{Blocks, Matrix, Tiling, bands};
use crate::device::{Global, Shared, async_copy, thread};
use crate::{Needs, kernel};

/// How much of k a buffer holds: one 32-byte sector of a row of A.
pub(super) const STEP: u32 = 8;
/// Buffers in the ring. Two would do if a load took no longer than a turn.
const STAGES: u32 = 4;

/// A lane has `ROWS`×`COLS` sums, and copies `FROM_A` and `FROM_B` elements a turn.
pub(super) fn double_buffered<const ROWS: usize, const COLS: usize, const FROM_A: usize, const FROM_B: usize>(
    p: &Blocks<f32>,
    tile: [u32; 2],
) {
    let (a, b) = p.inputs(tile);
    // A buffer is a tile of A and a tile of B. Both have k as their row.
    let (a_tile, buffer) = (Shared::<f32>::base(), STEP * (pitch(tile[0]) + pitch(tile[1])));
    let b_tile = a_tile.at(STEP * pitch(tile[0]));
    let onward = |turn: u32| if turn % STAGES == STAGES - 1 { ((STAGES - 1) * buffer).wrapping_neg() } else { buffer };
    let mut a_feed = Feed::<FROM_A>::new(&a.transposed(), tile[0], a_tile);
    let mut b_feed = Feed::<FROM_B>::new(&b, tile[1], b_tile);
    let turns = b.rows.div_ceil(STEP);

    // Each turn commits a group, even an empty one, so that "all but the last two groups" always means the same.
    let mut fill = |turn: u32, is_first: bool| {
        if turn < turns {
            a_feed.copy(is_first, onward(turn));
            b_feed.copy(is_first, onward(turn));
        }
        async_copy::commit();
    };
    for turn in 0..STAGES - 1 {
        fill(turn, turn == 0);
    }
    async_copy::wait::<{ STAGES - 2 }>();
    thread::sync_threads();

    let mut sums = WarpTile::<ROWS, COLS>::new(tile, [a_tile, b_tile]);
    for turn in 0..turns {
        fill(turn + STAGES - 1, false);
        for k in 0..STEP {
            sums.multiply(&sums.load(k));
        }
        // Past the barrier this buffer is free, and the next one is whole.
        async_copy::wait::<{ STAGES - 2 }>();
        thread::sync_threads();
        sums.advance(onward(turn));
    }
    sums.store(&p.output(tile));
}

/// A thread's `N` elements of each tile of one operand, all of the same k.
///
/// Each is a copy of four bytes. That lets it transpose on the way, and take any stride and alignment.
struct Feed<const N: usize> {
    /// Where they were in the turn before.
    from: [Global<f32>; N],
    /// Elements from one turn to the next.
    stride: u64,
    /// Where the first goes.
    to: Shared<f32>,
    /// Columns from one to the next.
    apart: u32,
    /// Whether the first turn has this k.
    starts_inside: bool,
}

impl<const N: usize> Feed<N> {
    /// `operand` has k as its row, and at most `extent` columns.
    fn new(operand: &Matrix<f32>, extent: u32, tile: Shared<f32>) -> Self {
        let (t, apart) = (thread::thread_idx_x(), extent / N as u32);
        // Neighbouring threads follow the operand's memory, whichever way it runs.
        let (k, first) = if operand.is_by_rows() { (t / apart, t % apart) } else { (t % STEP, t / STEP) };
        // The turn that k doesn't fill comes first, so that the main loop needs no test for it.
        let missing = operand.rows.wrapping_neg() % STEP;
        let back = (u64::from(missing + STEP) * operand.row_stride).wrapping_neg();
        // Nor for the other edge: columns beyond it repeat the last, and their sums are never stored.
        let from = from_fn(|i| operand.at(k, (first + i as u32 * apart).min(operand.cols - 1)).at(back));
        let (stride, to) = (u64::from(STEP) * operand.row_stride, tile.at(k * pitch(extent) + first));
        Self { from, stride, to, apart, starts_inside: k >= missing }
    }

    /// Starts to copy the next tile, and turns to the buffer that lies `onward`.
    fn copy(&mut self, is_first: bool, onward: u32) {
        let bytes = if is_first && !self.starts_inside { 0 } else { 4 };
        for i in 0..N {
            self.from[i] = self.from[i].at(self.stride);
            async_copy::copy(self.to.at(i as u32 * self.apart), self.from[i], bytes);
        }
        self.to = self.to.at(onward);
    }
}

/// Elements that a thread copies each turn, of a tile that is `extent` long in m or n.
pub(super) const fn copies(extent: u32, threads: u32) -> usize {
    assert!((extent * STEP).is_multiple_of(threads));
    (extent * STEP / threads) as usize
}

/// What a block needs for a `tile` of C, with `lane` sums in each thread.
pub(super) const fn needs(tile: [u32; 2], lane: [u32; 2], min_blocks: u32) -> Needs {
    let (threads, ring) =
        (tile[0] / lane[0] * tile[1] / lane[1], STAGES * STEP * (pitch(tile[0]) + pitch(tile[1])) * 4);
    Needs { arch: 80, threads, min_blocks, shared_bytes: bands::shared_bytes(threads, 8 * lane[1], ring) }
}

const TILE: [u32; 2] = [128, 256];
const LAUNCH: Needs = needs(TILE, [16, 8], 1);

fn rung(p: &Blocks<f32>) {
    double_buffered::<16, 8, { copies(TILE[0], LAUNCH.threads) }, { copies(TILE[1], LAUNCH.threads) }>(p, TILE);
}

kernel! {
    /// The kernel. [`simt`](super::simt) has the same code with other tiles.
    pub static KERNEL: Kernel<Blocks<f32>> = rung, "double_buffered", LAUNCH
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: TILE, step: STEP };
