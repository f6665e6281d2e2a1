//! Products too small or too thin for a block's tile. A thread keeps 4×4 sums and loads its own factors, which its
//! neighbours then find in L1.
//!
//! It takes every type, size and stride on every card, with no scratch memory, and so is also the last resort.

use core::array::from_fn;

use super::{Cursor, Stacks};
use crate::device::float::{Bf16, Element, F16, Tf32, fma};
use crate::device::{thread, warp};
use crate::gemm::{Matrix, Output, Tiling};
use crate::{Needs, kernel};

/// Rows and columns of C per thread.
pub const SIDE: u32 = 4;

/// The kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Small {
    /// The products.
    pub stacks: Stacks,
    /// A tile's threads are 2 to the power of these along m, n and k. Among groups they are a warp.
    pub team_bits: [u32; 3],
}

/// `STEP` elements along k, from `k` on, of the first four `lines`. Zeros lie beyond their edges.
fn load<T: Element, const STEP: usize>(lines: &Matrix<T>, k: u32) -> [[f32; STEP]; 4] {
    // The strides are hidden, or all their multiples would be worked out ahead of the loop, into registers.
    let (zero, is_whole) = (u64::from(thread::opaque(0)), k + STEP as u32 <= lines.cols);
    let (row_stride, col_stride) = (lines.row_stride | zero, lines.col_stride | zero);
    let (is_along, is_across) =
        (lines.has_aligned_rows(16), lines.transposed().has_aligned_rows(size_of::<[T; 4]>() as u64));
    let lines = Matrix { row_stride, col_stride, ..lines.beyond([0, k]) };
    let mut values = [[T::default(); STEP]; 4];
    if is_whole && is_along {
        for i in 0..4 {
            if (i as u32) < lines.rows {
                values[i] = lines.at(i as u32, 0).cast().read(0);
            }
        }
    } else if is_whole && lines.rows == SIDE && is_across {
        for j in 0..STEP {
            let four: [T; 4] = lines.at(0, j as u32).cast().read(0);
            (0..4).for_each(|i| values[i][j] = four[i]);
        }
    } else {
        for i in 0..4 {
            if (i as u32) < lines.rows {
                let mut place = lines.at(i as u32, 0);
                for j in 0..STEP {
                    if (j as u32) < lines.cols {
                        values[i][j] = place.read(0);
                    }
                    place = place.at(lines.col_stride);
                }
            }
        }
    }
    from_fn(|i| from_fn(|j| values[i][j].to_f32()))
}

fn small<T: Element, const STEP: usize>(p: &Small) {
    let ([m_bits, n_bits, k_bits], thread) = (p.team_bits, thread::index_1d());
    let seat = |skipped: u32, bits: u32| (thread >> skipped) as u32 & ((1 << bits) - 1);
    let (row, col, part) = (SIDE * seat(k_bits + n_bits, m_bits), SIDE * seat(k_bits, n_bits), seat(0, k_bits));
    // A thread with no work stays, since its warp's shuffles need all lanes.
    let work = Cursor::default().seek(&p.stacks.scheduler, (thread >> (m_bits + n_bits + k_bits)) as u32);
    let product = p.stacks.product::<T>(&work.unwrap_or_default());
    let c = product.c.window([row, col], [SIDE; 2]);
    let a = product.a.window([row, 0], [SIDE, u32::MAX]);
    let b = product.b.transposed().window([col, 0], [SIDE, u32::MAX]);

    let (mut sums, mut k) = ([[0.0; 4]; 4], part * STEP as u32);
    while k < a.cols && c.matrix.contains(0, 0) {
        thread::keep_rolled();
        let (a, b) = (load::<T, STEP>(&a, k), load::<T, STEP>(&b, k));
        for e in 0..STEP {
            for i in 0..4 {
                for j in 0..4 {
                    sums[i][j] = fma(a[i][e], b[j][e], sums[i][j]);
                }
            }
        }
        k += (STEP as u32) << k_bits;
    }
    for bit in 0..k_bits {
        thread::keep_rolled();
        sums = from_fn(|i| from_fn(|j| sums[i][j] + warp::shuffle_xor(sums[i][j], 1 << bit)));
    }
    if part == 0 {
        if size_of::<T>() == 2 && c.dtype == T::DTYPE { store::<T>(&c, sums) } else { store::<f32>(&c, sums) }
    }
}

fn store<T: Element>(c: &Output, mut sums: [[f32; 4]; 4]) {
    for row in 0..c.matrix.rows {
        thread::keep_rolled();
        c.store4_as::<T>(row, 0, sums[0]);
        // Registers can't be indexed, so the rows move up.
        sums = [sums[1], sums[2], sums[3], sums[3]];
    }
}

macro_rules! kernels {
    ($($type:ty, $name:literal;)*) => {
        /// One for each `DType`, in its order.
        pub static TILINGS: [Tiling<Small>; 4] = [$({
            kernel! {
                static KERNEL: Kernel<Small> = small::<$type, { 16 / size_of::<$type>() }>, $name,
                    Needs { min_blocks: if size_of::<$type>() == 2 { 3 } else { 5 }, ..Needs::threads(128) }
            }
            Tiling { kernel: &KERNEL, tile: [SIDE; 2], step: 16 / size_of::<$type>() as u32 }
        }),*];
    };
}

kernels! {
    f32, "batch_small_f32";
    Tf32, "batch_small_tf32";
    F16, "batch_small_f16";
    Bf16, "batch_small_bf16";
}
