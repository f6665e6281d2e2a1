//! Rung 2, `coalesced`: neighbouring threads read neighbouring addresses.
//!
//! **Before:** memory is served in sectors of 32 bytes. In `naive` a warp reads one element from each of 32 rows of A,
//! so each load fetches 32 sectors and uses an eighth of them.
//!
//! **Now:** a warp lies along a row of C. Its threads all read the same element of A, which is one sector, and 32
//! neighbours in B, which are four. The arithmetic is the same.
//!
//! ```text
//! oxgemm --variant coalesced
//! oxgemm explain --variant coalesced    # compare the sectors with naive's
//! ```

use super::naive::dot;
use super::{Blocks, Tiling};
use crate::device::thread;
use crate::{Needs, kernel};

/// Rows and columns of C per block.
const TILE: [u32; 2] = [32, 32];

fn coalesced(p: &Blocks<f32>) {
    let ((a, b), t) = (p.inputs(TILE), thread::thread_idx_x());
    // The 32 threads of a warp take 32 columns of one row.
    let (row, col) = (t / 32, t % 32);
    if row < a.rows && col < b.cols {
        p.output(TILE).store(row, col, dot(&a, row, &b, col));
    }
}

kernel! {
    /// The kernel.
    pub static KERNEL: Kernel<Blocks<f32>> = coalesced, "coalesced", Needs::threads(TILE[0] * TILE[1])
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: TILE, step: 1 };
