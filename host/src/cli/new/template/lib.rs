//! A GEMM kernel to edit. This file is compiled twice: to PTX for the GPU, and to ordinary code for the emulator.
//!
//! A block computes one square tile of C, a thread for each element. Some things to try: several outputs for each
//! thread, 16-byte loads, and loading the next tiles while these are in use.

#![no_std]

use kernels_gpu::device::float::fma;
use kernels_gpu::device::{Shared, thread};
use kernels_gpu::gemm::Gemm;
use kernels_gpu::{Needs, kernel};

/// The side of a tile, and of a block.
pub const TILE: u32 = 16;

fn gemm(Gemm { a, b, c }: &Gemm<f32>) {
    let tile_a = Shared::<f32>::base();
    let tile_b = tile_a.at(TILE * TILE);

    // The grid is one long row of blocks: its other axes end at 65,535. `max` spares a check for zero.
    let tiles_across = b.cols.div_ceil(TILE).max(1);
    let (x, y) = (thread::thread_idx_x(), thread::thread_idx_y());
    let row = thread::block_idx_x() / tiles_across * TILE + y;
    let col = thread::block_idx_x() % tiles_across * TILE + x;

    let mut sum = 0.0;
    for step in 0..a.cols.div_ceil(TILE) {
        // Threads beyond the edges load zeros and go on, since every thread must reach the barriers.
        tile_a.write(y * TILE + x, a.get_or_zero(row, step * TILE + x));
        tile_b.write(y * TILE + x, b.get_or_zero(step * TILE + y, col));
        thread::sync_threads(); // Both tiles are whole.
        for i in 0..TILE {
            sum = fma(tile_a.read(y * TILE + i), tile_b.read(i * TILE + x), sum);
        }
        thread::sync_threads(); // Nobody reads them any more.
    }
    // Applies α and β, and does nothing beyond the edges.
    c.store(row, col, sum);
}

const NEEDS: Needs = Needs { shared_bytes: 2 * TILE * TILE * 4, ..Needs::threads(TILE * TILE) };

kernel! {
    /// C ← α·A·B + β·C, in blocks of `TILE` × `TILE` threads.
    pub static GEMM: Kernel<Gemm<f32>> = gemm, "own_gemm", NEEDS
}
