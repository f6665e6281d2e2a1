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

mod ring;

use self::ring::Ring;
use super::warp_tile::{WarpTile, pitch};
use super::{Blocks, Tiling, bands};
use crate::device::{async_copy, thread};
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
    let mut ring = Ring::<FROM_A, FROM_B>::new(&a, &b, tile);

    // Start to fill all buffers but one, and wait for the first alone.
    for turn in 0..STAGES - 1 {
        ring.fill(turn);
    }
    async_copy::wait::<{ STAGES - 2 }>();
    thread::sync_threads();

    let mut sums = WarpTile::<ROWS, COLS>::new(tile, ring.first_tiles);
    let mut factors = sums.load(0);
    for turn in 0..ring.turns {
        // The last turn's buffer is free. Its copies have three turns in which to arrive.
        ring.fill(turn + STAGES - 1);
        for k in 0..STEP {
            if k == STEP - 1 {
                // This buffer's last factors are in registers. Past the barrier it is free, and the next one is whole.
                async_copy::wait::<{ STAGES - 2 }>();
                thread::sync_threads();
                sums.advance(ring.onward(turn));
            }
            // The factors for the next k travel while these are multiplied.
            let coming = sums.load((k + 1) % STEP);
            sums.multiply(&factors);
            factors = coming;
        }
    }
    // The buffers are about to hold C, and copies are still on their way to them.
    async_copy::wait::<0>();
    sums.store(&p.output(tile));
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
