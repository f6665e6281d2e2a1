//! A copy, in which only the width of an access and the distance between neighbours' accesses vary.
//!
//! `oxgemm primitives bandwidth`

use super::THREADS;
use crate::device::{Global, Plain, thread};
use crate::{Needs, kernel};

/// Two arrays of `len` elements.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Arrays<T> {
    pub from: Global<T>,
    pub to: Global<T>,
    pub len: u64,
}

/// Neighbouring threads are as many elements apart as the grid is high, and each row of blocks starts one element on.
/// Memory moves in sectors of 32 bytes, so with a stride a warp fetches bytes that it has no use for.
fn copy<T: Plain>(p: &Arrays<T>) {
    let i = thread::index_1d() * u64::from(thread::grid_dim_y()) + u64::from(thread::block_idx_y());
    if i < p.len {
        p.to.write(i, p.from.read(i));
    }
}

kernel! {
    /// Four bytes for each thread.
    pub static SCALAR: Kernel<Arrays<f32>> = copy, "copy_scalar", Needs::threads(THREADS)
}

kernel! {
    /// Sixteen bytes for each thread.
    pub static WIDE: Kernel<Arrays<[f32; 4]>> = copy, "copy_wide", Needs::threads(THREADS)
}
