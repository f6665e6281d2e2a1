//! Copies an operand whose layout, alignment or type an instruction can't take into one that it can.

mod kernels;
mod realign;

pub use self::kernels::*;
use super::Matrix;
use crate::Needs;
use crate::device::float::Element;
use crate::device::{Global, Shared, thread};
use crate::layout::Divisor;

/// A copy into contiguous rows. A block takes one tile.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pack {
    /// Any layout. Its elements are really of the kernel's type.
    pub from: Matrix<u8>,
    /// Aligned to 16 bytes.
    pub to: Global<u8>,
    /// Elements from one row of `to` to the next: a multiple of 8. Rows are padded to that multiple with zeros.
    pub stride: u64,
    /// Tiles in a row of them.
    pub across: Divisor,
}

const THREADS: u32 = 256;

/// Rows and columns of a tile that is read along its rows.
pub const STRAIGHT_TILE: [u32; 2] = [32, 256];

/// Rows and columns of a tile that is read down its columns.
pub const TURNED_TILE: [u32; 2] = [64, 64];

/// Shared memory holds a tile with one word of padding per column, so that both directions are free of conflicts.
const PITCH: u32 = TURNED_TILE[0] + 1;

impl Pack {
    fn origin(&self, [rows, cols]: [u32; 2]) -> [u32; 2] {
        let (row, col) = self.across.divide(thread::block_idx_x());
        [row * rows, col * cols]
    }

    /// Writes `N` neighbours in a row, at a multiple of `N`.
    #[track_caller]
    pub(super) fn put<U: Element, const N: usize>(&self, [row, col]: [u32; 2], values: [U; N]) {
        if row < self.from.rows && col < self.from.cols.next_multiple_of(8) {
            self.to.cast::<U>().at(u64::from(row) * self.stride + u64::from(col)).cast().write(0, values);
        }
    }
}

/// Each warp takes four rows. A lane gathers `N` elements and writes them as one word, so that both its reads and its
/// writes are next to its neighbours'.
pub(super) fn straight<T: Element, const N: usize, const OVERLAPS: bool>(
    p: &Pack,
    put: impl Fn(&Pack, [u32; 2], [T; N]),
) {
    if OVERLAPS {
        thread::follow_previous_kernel();
    }
    let (from, [top, left], t) = (p.from.cast::<T>(), p.origin(STRAIGHT_TILE), thread::thread_idx_x());
    let (top, left) = (top + t / 32 * 4, left + t % 32 * N as u32);
    let place = |i: usize| (top + (i * N / 8) as u32, left + (i * N % 8) as u32 * 32);
    // All loads come before the first store, so that they are in flight together.
    let mut values = [[T::default(); N]; 32];
    for i in 0..32 / N {
        let (row, col) = place(i);
        values[i] = core::array::from_fn(|j| from.get_or_zero(row, col + j as u32));
    }
    for i in 0..32 / N {
        let (row, col) = place(i);
        put(p, [row, col], values[i]);
    }
}

/// Transposes through shared memory.
pub(super) fn turned<T: Element, const OVERLAPS: bool>(p: &Pack, put: impl Fn(&Pack, [u32; 2], [f32; 1])) {
    if OVERLAPS {
        thread::follow_previous_kernel();
    }
    let (from, [top, left], t) = (p.from.cast::<T>(), p.origin(TURNED_TILE), thread::thread_idx_x());
    let (tile, along, line) = (Shared::<f32>::base(), t % 64, t / 64);
    let values: [_; 16] = core::array::from_fn(|i| from.get_or_zero(top + along, left + line + 4 * i as u32));
    for i in 0..16 {
        tile.write((line + 4 * i as u32) * PITCH + along, values[i].to_f32());
    }
    thread::sync_threads();
    for i in 0..16 {
        put(p, [top + line + 4 * i, left + along], [tile.read(along * PITCH + line + 4 * i)]);
    }
}

pub(super) const fn needs(arch: u32, is_turned: bool) -> Needs {
    Needs {
        arch,
        threads: THREADS,
        min_blocks: 4,
        shared_bytes: if is_turned { TURNED_TILE[1] * PITCH * 4 } else { 0 },
    }
}
