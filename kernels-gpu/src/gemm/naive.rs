//! Rung 1, `naive`: a thread per output.
//!
//! This is the definition of a matrix product, with its two outer loops turned into threads. It is right, and it
//! leaves the card almost idle. The next rung changes one line.
//!
//! ```text
//! oxgemm --variant naive
//! oxgemm explain --variant naive
//! ```

use super::{Blocks, Matrix, Tiling};
use crate::device::float::fma;
use crate::device::thread;
use crate::{Needs, kernel};

/// Rows and columns of C per block.
const TILE: [u32; 2] = [32, 32];

fn naive(p: &Blocks<f32>) {
    let ((a, b), t) = (p.inputs(TILE), thread::thread_idx_x());
    // The 32 threads of a warp take 32 rows of one column.
    let (row, col) = (t % 32, t / 32);
    if row < a.rows && col < b.cols {
        p.output(TILE).store(row, col, dot(&a, row, &b, col));
    }
}

/// A row of `a` times a column of `b`, straight from global memory.
pub(super) fn dot(a: &Matrix<f32>, row: u32, b: &Matrix<f32>, col: u32) -> f32 {
    let mut sum = 0.0;
    for k in 0..a.cols {
        // Rust never fuses `x * y + sum`, because that changes the rounding. Ask for it.
        sum = fma(a.get(row, k), b.get(k, col), sum);
    }
    sum
}

kernel! {
    /// The kernel.
    pub static KERNEL: Kernel<Blocks<f32>> = naive, "naive", Needs::threads(TILE[0] * TILE[1])
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: TILE, step: 1 };
