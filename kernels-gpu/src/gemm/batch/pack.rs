//! Copies many matrices into rows that start at multiples of 16 bytes, as TMA and `cp.async` need.

use core::array::from_fn;

use super::{Cursor, Stacks};
use crate::device::float::{Element, F16};
use crate::device::thread;
use crate::gemm::Tiling;
use crate::{Needs, kernel};

/// A block copies 128 bytes of each of so many rows, and a thread 16 bytes of every 32nd.
const ROWS: u32 = 64;

/// Copies A to C, whose rows have room for whole vectors of `COUNT` elements.
fn pack<T: Element, const COUNT: usize>(p: &Stacks) {
    let Some(work) = Cursor::default().seek(&p.scheduler, thread::block_idx_x()) else { return };
    let (product, t) = (p.product::<T>(&work), thread::thread_idx_x());
    let (from, to) = (product.a.beyond([0, work.origin[1]]), product.c.matrix.cast::<T>());
    // Lanes follow the memory that they read, but two always fill a sector of what they write.
    let (row, vector) = if from.is_by_rows() { (t / 8, t % 8) } else { (t / 2 % 32, t / 64 * 2 + t % 2) };
    let corners: [_; ROWS as usize / 32] = from_fn(|i| [row + 32 * i as u32, vector * COUNT as u32]);
    let vectors = corners.map(|corner| {
        let from = from.beyond(corner);
        from_fn::<T, COUNT, _>(|e| from.get_or_zero(0, e as u32))
    });
    for i in 0..corners.len() {
        if to.contains(corners[i][0], corners[i][1]) {
            to.at(corners[i][0], corners[i][1]).cast().write(0, vectors[i]);
        }
    }
}

macro_rules! tiling {
    ($type:ty, $count:literal, $name:literal) => {{
        kernel! { static KERNEL: Kernel<Stacks> = pack::<$type, $count>, $name, Needs::threads(256) }
        Tiling { kernel: &KERNEL, tile: [ROWS, 8 * $count], step: 1 }
    }};
}

/// For any elements of two bytes, and of four.
pub static TILINGS: [Tiling<Stacks>; 2] = [tiling!(F16, 8, "batch_pack_halves"), tiling!(f32, 4, "batch_pack_words")];
