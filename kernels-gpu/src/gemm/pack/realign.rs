//! Moves rows that start at multiples of 16 bytes to the starts of cache lines.

use core::array::from_fn;

use super::{Pack, STRAIGHT_TILE};
use crate::device::float::F16;
use crate::device::{isa, thread};
use crate::gemm::Vector;

/// Each warp takes four rows of 16-bit elements, 16 bytes to a lane. The rows also end at such multiples.
pub(super) fn realign(p: &Pack) {
    let (from, [top, left], t) = (p.from.cast::<F16>(), p.origin(STRAIGHT_TILE), thread::thread_idx_x());
    let (top, col) = (top + t / 32 * 4, left + t % 32 * 8);
    let rows = [0, 1, 2, 3].map(|i| top + i);
    // Memory can work while the previous kernel ends: L2 never holds stale data.
    for row in rows {
        if from.contains(row, col) {
            isa::prefetch_global(from.at(row, col).address());
        }
    }
    thread::follow_previous_kernel();
    // All loads come before the first store, so that they are in flight together.
    let vectors: [Vector; 4] =
        from_fn(|i| if from.contains(rows[i], col) { from.at(rows[i], col).cast().read(0) } else { [0; 4] });
    for i in 0..4 {
        if from.contains(rows[i], col) {
            p.to.cast::<F16>().at(u64::from(rows[i]) * p.stride + u64::from(col)).cast().write(0, vectors[i]);
        }
    }
}
