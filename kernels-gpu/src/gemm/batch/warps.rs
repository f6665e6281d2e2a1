//! Tiny 16-bit products on tensor cores. A warp takes 16×16 of C, and loads its fragments straight from global memory.
//!
//! `mma` doesn't mind in which order k comes, nor which row or column is which. So lane `4r + q` takes lines `2r` and
//! `2r + 1` of both operands and the `q`th four of k, which are neighbours in either layout. Its sums are then the
//! `q`th four columns of those two rows.

use core::array::from_fn;

use super::{Cursor, Stacks};
use crate::device::float::{Bf16, Element, F16};
use crate::device::mma::mma;
use crate::device::{thread, warp};
use crate::gemm::{Matrix, Output, Tiling};
use crate::{Needs, kernel};

/// A tile's side, and a step of k.
const SIDE: u32 = 16;

/// The first four elements of the first two `lines`, in pairs. Zeros lie beyond their edges.
fn load(lines: &Matrix<u16>) -> [[u32; 2]; 2] {
    let is_whole = lines.contains(1, 3);
    if is_whole && lines.has_aligned_rows(8) {
        return from_fn(|line| lines.at(line as u32, 0).cast().read(0));
    }
    let values: [[u16; 2]; 4] = if is_whole && lines.transposed().has_aligned_rows(4) {
        from_fn(|k| lines.at(0, k as u32).cast().read(0))
    } else {
        // The strides are hidden, or this rare case's offsets would be worked out ahead of the loop, into registers.
        let zero = u64::from(thread::opaque(0));
        let lines = Matrix { row_stride: lines.row_stride | zero, col_stride: lines.col_stride | zero, ..*lines };
        let get = |line: u32, k: u32| if lines.contains(line, k) { lines.at(line, k).read(0) } else { 0 };
        from_fn(|k| from_fn(|line| get(line as u32, k as u32)))
    };
    from_fn(|line| from_fn(|pair| u32::from(values[2 * pair][line]) | u32::from(values[2 * pair + 1][line]) << 16))
}

fn warps<T: Element>(p: &Stacks) {
    let index = warp::shuffle_idx((thread::index_1d() / 32) as u32, 0);
    let Some(work) = Cursor::default().seek(&p.scheduler, index) else { return };
    let (product, line, four) = (p.product::<u16>(&work), warp::lane_id() / 4 * 2, warp::lane_id() % 4 * 4);
    let mut lines = [product.a, product.b.transposed()].map(|lines| lines.beyond([line, four]));
    let mut sums = [[0.0; 4]; 2];
    for _ in 0..work.depth.div_ceil(SIDE) {
        thread::keep_rolled();
        let (a, b) = (load(&lines[0]), load(&lines[1]));
        for j in 0..2 {
            mma::<T>(&mut sums[j], [a[0][0], a[1][0], a[0][1], a[1][1]], b[j]);
        }
        lines = lines.map(|lines| lines.beyond([0, SIDE]));
    }
    if product.c.dtype == T::DTYPE { store::<T>(&product.c, sums) } else { store::<f32>(&product.c, sums) }
}

fn store<T: Element>(c: &Output, sums: [[f32; 4]; 2]) {
    for i in 0..2 {
        let (row, col) = (warp::lane_id() / 4 * 2 + i as u32, warp::lane_id() % 4 * 4);
        c.store4_as::<T>(row, col, from_fn(|e| sums[e % 2][2 * i + e / 2]));
    }
}

macro_rules! tiling {
    ($type:ty, $name:literal) => {{
        kernel! {
            static KERNEL: Kernel<Stacks> = warps::<$type>, $name, Needs { arch: 80, min_blocks: 6, ..Needs::threads(128) }
        }
        Tiling { kernel: &KERNEL, tile: [SIDE; 2], step: SIDE }
    }};
}

/// For f16 and for bf16.
pub static TILINGS: [Tiling<Stacks>; 2] = [tiling!(F16, "batch_warps_f16"), tiling!(Bf16, "batch_warps_bf16")];
