//! Rung 5, `vectorized`: 16-byte accesses, padding against bank conflicts, warp tiles.
//!
//! **Before:** `register-tiled` spends too many of its instructions on moving data, four bytes at a time from global
//! memory. In shared memory its threads read 32 bytes apart, so several ask one bank for different words, and queue.
//!
//! **Now:** a load moves 16 bytes, along whichever way the operand is stored. Both tiles are kept with k as the row,
//! so that a thread's factors are neighbours, and rows are padded so that transposing into them causes no queue.
//! Each warp takes a compact tile of its own, and reads contiguous bytes: see `warp_tile.rs`.
//!
//! ```text
//! oxgemm --variant vectorized
//! oxgemm explain --variant vectorized    # compare the bank conflicts with register-tiled's
//! ```

use super::warp_tile::{WarpTile, pitch};
use super::{Blocks, Matrix, Tiling, Vector, bands};
use crate::device::{Shared, thread};
use crate::{Needs, kernel};

/// Rows and columns of C per block.
const SIDE: u32 = 128;
/// How much of k shared memory holds.
const STEP: u32 = 16;
/// Four warps, each with 64×64 of C.
type Sums = WarpTile<16, 8>;
const THREADS: u32 = 32 * (SIDE / Sums::SIZE[0]) * (SIDE / Sums::SIZE[1]);
const PITCH: u32 = pitch(SIDE);
/// Vectors of each tile that a thread copies.
const COPIES: usize = (SIDE * STEP / 4 / THREADS) as usize;

fn vectorized(p: &Blocks<f32>) {
    let (a, b) = p.inputs([SIDE; 2]);
    // With A transposed, both operands have k as the row, and the same code copies either.
    let operands = [a.transposed(), b];
    let tiles = [Shared::<f32>::base(), Shared::base().at(STEP * PITCH)];

    let mut sums = Sums::new(SIDE);
    for turn in 0..b.rows.div_ceil(STEP) {
        let vectors = operands.map(|operand| fetch(&operand.window([turn * STEP, 0], [STEP, SIDE])));
        // The barrier comes after the loads: a warp that is early starts to wait for its data early.
        thread::sync_threads();
        for i in 0..2 {
            place(tiles[i], operands[i].is_by_rows(), &vectors[i]);
        }
        thread::sync_threads();
        for k in 0..STEP {
            sums.multiply(&sums.load(tiles[0].at(k * PITCH), tiles[1].at(k * PITCH)));
        }
    }
    sums.store(&p.output([SIDE; 2]));
}

/// Row and column where this thread's `i`th vector starts, if vectors lie along rows. A warp takes a whole row.
fn along_row(i: usize) -> (u32, u32) {
    let t = thread::thread_idx_x();
    (t / 32 + i as u32 * THREADS / 32, t % 32 * 4)
}

/// The same if vectors run down columns. Two threads share a sector, and a warp takes 16 columns: with the padding,
/// the 32 words that it stores at once lie in 32 banks.
fn down_column(i: usize) -> (u32, u32) {
    let (t, per_sweep) = (thread::thread_idx_x(), SIDE * 2 / THREADS);
    (t % 2 * 4 + i as u32 / per_sweep * 8, t / 2 + i as u32 % per_sweep * THREADS / 2)
}

/// Loads this thread's vectors of a `STEP`×`SIDE` tile.
fn fetch(tile: &Matrix<f32>) -> [Vector; COPIES] {
    if tile.is_by_rows() {
        tile.get_vectors([STEP, SIDE], along_row)
    } else {
        tile.transposed().get_vectors([SIDE, STEP], |i| (down_column(i).1, down_column(i).0))
    }
}

/// Writes what [`fetch`] loaded into shared memory.
fn place(tile: Shared<f32>, by_rows: bool, vectors: &[Vector; COPIES]) {
    if by_rows {
        for i in 0..COPIES {
            let (row, col) = along_row(i);
            tile.at(row * PITCH + col).cast().write(0, vectors[i]);
        }
    } else {
        for i in 0..COPIES {
            let (row, col) = down_column(i);
            for e in 0..4 {
                tile.cast().write((row + e as u32) * PITCH + col, vectors[i][e]);
            }
        }
    }
}

kernel! {
    /// Two blocks share an SM, so that one computes while the other waits for its tiles.
    pub static KERNEL: Kernel<Blocks<f32>> = vectorized, "vectorized", Needs {
        arch: 70,
        threads: THREADS,
        min_blocks: 2,
        shared_bytes: bands::shared_bytes(THREADS, Sums::SIZE[1], 2 * STEP * PITCH * 4),
    }
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: [SIDE; 2], step: STEP };
