//! Rung 3, `tiled`: tiles in shared memory.
//!
//! **Before:** `coalesced` makes two loads from global memory for each multiply-add, and waits for them. The 32 warps
//! of a block all fetch the same elements of B.
//!
//! **Now:** the block copies a 32×32 tile of A and one of B into shared memory, an element per thread, and then every
//! thread reads them from there. Global loads fall 32-fold.
//!
//! ```text
//! oxgemm --variant tiled
//! oxgemm explain --variant tiled
//! ```

use super::{Blocks, Tiling};
use crate::device::float::fma;
use crate::device::{Shared, thread};
use crate::{Needs, kernel};

/// The side of every tile.
const SIDE: u32 = 32;

fn tiled(p: &Blocks<f32>) {
    let ((a, b), t) = (p.inputs([SIDE; 2]), thread::thread_idx_x());
    let (row, col) = (t / SIDE, t % SIDE);
    let a_tile = Shared::<f32>::base();
    let b_tile = a_tile.at(SIDE * SIDE);

    // A thread beyond the edge of C stays: the others need its loads, and wait for it at the barriers.
    let mut sum = 0.0;
    for turn in 0..a.cols.div_ceil(SIDE) {
        let from_a = a.get_or_zero(row, turn * SIDE + col);
        let from_b = b.get_or_zero(turn * SIDE + row, col);
        a_tile.write(row * SIDE + col, from_a);
        b_tile.write(row * SIDE + col, from_b);
        // Nobody reads the tiles until everybody has written them...
        thread::sync_threads();
        for k in 0..SIDE {
            sum = fma(a_tile.read(row * SIDE + k), b_tile.read(k * SIDE + col), sum);
        }
        // ...and nobody overwrites them until everybody has read them.
        thread::sync_threads();
    }
    p.output([SIDE; 2]).store(row, col, sum);
}

kernel! {
    /// Two blocks share an SM, so that one computes while the other waits for its tiles.
    pub static KERNEL: Kernel<Blocks<f32>> = tiled, "tiled",
        Needs { arch: 70, threads: SIDE * SIDE, min_blocks: 2, shared_bytes: 2 * SIDE * SIDE * 4 }
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: [SIDE; 2], step: SIDE };
