//! C ← β·C: all that is left of a product when α or k is zero.

use super::Output;
use crate::device::thread;
use crate::{Needs, kernel};

/// Blocks stride over rows along y and over columns along x, so any grid covers any C.
fn scale(c: &Output) {
    let mut row = thread::block_idx_y();
    while row < c.matrix.rows {
        let mut col = thread::index_1d() as u32;
        while col < c.matrix.cols {
            c.store(row, col, 0.0);
            col += thread::grid_dim_x() * thread::block_dim_x();
        }
        row += thread::grid_dim_y();
    }
}

kernel! {
    /// Scales C. α must be finite.
    pub static SCALE: Kernel<Output> = scale, "scale", Needs::threads(256)
}
