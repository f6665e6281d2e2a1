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

    // Turns past the end copy the last tile again. A branch would keep the assembler from spreading the copies among
    // the multiply-adds, and all at once they fill their queue and stall the warp.
    let mut fill = |turn: u32, is_first: bool| {
        a_feed.copy(is_first, turn + 1 < turns, onward(turn));
        b_feed.copy(is_first, turn + 1 < turns, onward(turn));
        async_copy::commit();
    };
    for turn in 0..STAGES - 1 {
        fill(turn, turn == 0);
    }
    async_copy::wait::<{ STAGES - 2 }>();
    thread::sync_threads();

    let mut sums = WarpTile::<ROWS, COLS>::new(tile, [a_tile, b_tile]);
    let mut factors = sums.load(0);
    for turn in 0..turns {
        for k in 0..STEP {
            if k == 0 {
                fill(turn + STAGES - 1, false);
            }
            if k == STEP - 1 {
                // This buffer's last factors are in registers. Past the barrier it is free, and the next one is whole.
                async_copy::wait::<{ STAGES - 2 }>();
                thread::sync_threads();
                sums.advance(onward(turn));
            }
            let coming = sums.load((k + 1) % STEP);
            sums.multiply(&factors);
            factors = coming;
        }
    }
    // The buffers are about to hold C, and copies are still on their way to them.
    async_copy::wait::<0>();
    sums.store(&p.output(tile));
}

/// A thread's `N` elements of each tile of one operand, all of the same k.
///
/// Each is a copy of four bytes. That lets it transpose on the way, and take any stride and alignment.
struct Feed<const N: usize> {
    /// Where they are in the first tile.
    from: [Global<f32>; N],
    /// Bytes from there to the next tile, and from one tile to another.
    offset: u64,
    stride: u64,
    /// Where the first goes.
    to: Shared<f32>,
    /// Columns from one to the next.
    apart: u32,
    /// Whether the first tile has this k.
    starts_inside: bool,
}

impl<const N: usize> Feed<N> {
    /// `operand` has k as its row, and at most `extent` columns.
    fn new(operand: &Matrix<f32>, extent: u32, tile: Shared<f32>) -> Self {
        let (t, apart) = (thread::thread_idx_x(), extent / N as u32);
        // Neighbouring threads follow the operand's memory, whichever way it runs.
        let (k, first) = if operand.is_by_rows() { (t / apart, t % apart) } else { (t % STEP, t / STEP) };
        // The tile that k doesn't fill comes first, so that the main loop needs no test for it. If it is also the
        // last it will be copied again, and must then point at elements that exist.
        let missing = operand.rows.wrapping_neg() % STEP;
        let row = if operand.rows < STEP { k.max(missing) } else { k };
        let back = (u64::from(missing) * operand.row_stride).wrapping_neg();
        // The other edge needs no test either: columns beyond it repeat the last, and their sums are never stored.
        let from = from_fn(|i| operand.at(row, (first + i as u32 * apart).min(operand.cols - 1)).at(back));
        let (stride, to) = (u64::from(4 * STEP) * operand.row_stride, tile.at(k * pitch(extent) + first));
        Self { from, offset: 0, stride, to, apart, starts_inside: k >= missing }
    }

    /// Starts to copy a tile. Then turns to the next, if there is one, and to the buffer that lies `onward`.
    fn copy(&mut self, is_first: bool, has_next: bool, onward: u32) {
        let bytes = if is_first && !self.starts_inside { 0 } else { 4 };
        for i in 0..N {
            let from = self.from[i].cast::<u8>().at(self.offset).cast();
            async_copy::copy(self.to.at(i as u32 * self.apart), from, bytes);
        }
        self.offset += if has_next { self.stride } else { 0 };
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
