//! Takes a warp's sums to C by way of shared memory, in bands of 16 rows.
//!
//! Whatever the lanes' places were during the product, they then lie along rows of C and store four neighbours each.
//! And since shared memory can be indexed, as registers can't, the code for edges, types and β is a short loop.

use core::array::from_fn;

use super::Output;
use crate::device::float::Element;
use crate::device::{Shared, thread, warp};
use crate::with_output_type;

/// Rows in a band.
pub const ROWS: u32 = 16;

/// Elements from one row of a band to the next. The padding moves each row to other banks.
pub const fn pitch(cols: u32) -> u32 {
    cols + 8
}

/// The shared memory that a block needs, if each warp has `cols` columns and the main loop uses `tile_bytes`.
pub const fn shared_bytes(threads: u32, cols: u32, tile_bytes: u32) -> u32 {
    let band_bytes = threads / 32 * ROWS * pitch(cols) * 4;
    if band_bytes > tile_bytes { band_bytes } else { tile_bytes }
}

/// Stores a warp's tile of `size` into `c`. `stage(i, to)` writes band `i` to shared memory. The whole block calls this,
/// and its tiles in shared memory are overwritten.
#[inline]
pub fn store(c: &Output, corner: [u32; 2], size: [u32; 2], stage: impl Fn(usize, Shared<f32>)) {
    let (c, cols) = (c.window(corner, size), size[1]);
    let band = Shared::<f32>::base().at(thread::thread_idx_x() / 32 * ROWS * pitch(cols));
    thread::sync_threads();
    let mut this_band = 1;
    for turn in 0..c.matrix.rows.div_ceil(ROWS) {
        // This loop is unrolled, so that `i` names registers. Given `i == turn`, the compiler would index the sums by
        // `turn` instead, and move them to local memory.
        for i in 0..size[0] / ROWS {
            if this_band & (1 << i) != 0 {
                stage(i as usize, band);
            }
        }
        warp::sync_warp();
        let c = c.window([turn * ROWS, 0], [ROWS, cols]);
        with_output_type!(c, T => store_band::<T>(&c, band, cols));
        warp::sync_warp();
        this_band *= 2;
    }
}

/// Stores in flight per lane.
const BATCH: usize = 4;

#[inline]
fn store_band<T: Element>(c: &Output, band: Shared<f32>, cols: u32) {
    let (matrix, lane) = (c.matrix.cast::<T>(), warp::lane_id());
    if matrix.rows == ROWS && matrix.cols == cols && matrix.has_aligned_rows(size_of::<[T; 4]>() as u64) {
        let (row, col, down) = (lane * 4 / cols, lane * 4 % cols, 32 * 4 / cols);
        for batch in 0..ROWS / down / BATCH as u32 {
            let row = |i: usize| row + (batch * BATCH as u32 + i as u32) * down;
            let place = |i: usize| matrix.at(row(i), col).cast::<[T; 4]>();
            let old = if c.beta == 0.0 { [[T::default(); 4]; BATCH] } else { from_fn(|i| place(i).read(0)) };
            for i in 0..BATCH {
                let sums: [f32; 4] = band.at(row(i) * pitch(cols) + col).cast().read(0);
                place(i).write(0, from_fn(|j| T::from_f32(c.scale(sums[j], old[i][j].to_f32()))));
            }
        }
    } else {
        for row in 0..matrix.rows {
            for i in 0..cols / 32 {
                c.store_as::<T>(row, lane + 32 * i, band.read(row * pitch(cols) + lane + 32 * i));
            }
        }
    }
}
