//! How a product is shared out: each block takes one tile of C, and all or a part of k.
//!
//! A block sees its share as a small product of its own, which starts at row 0 and column 0. Its matrices are smaller
//! than the tile at the edges of C, so a kernel needs no other test for them than [`Matrix::contains`].

use core::array::from_fn;

use super::{Gemm, Matrix, Output};
use crate::Kernel;
use crate::device::float::DType;
use crate::device::{Global, Plain, thread};
use crate::layout::TileOrder;

/// The 16 bytes that one instruction can move.
pub type Vector = [u32; 4];

/// A product and its division. The grid's x counts tiles, and its y counts parts of k.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Blocks<T> {
    /// The whole product.
    pub gemm: Gemm<T>,
    /// Where tiles lie in C.
    pub order: TileOrder,
    /// The tile that the first block takes.
    pub first_tile: u32,
    /// How much of k a block takes. No part is empty, and each starts at a multiple of the kernel's step.
    pub depth: u32,
    /// Where the parts' sums go, for [`reduce`](super::reduce) to finish. Null if k is whole.
    pub partials: Global<f32>,
}

/// The blocks of a launch, laid out over C.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Grid {
    order: TileOrder,
    first_tile: u32,
}

impl Grid {
    /// This block's row and column: a textbook's `blockIdx.y` and `blockIdx.x`.
    ///
    /// The launch itself is one long row of blocks, since CUDA's y ends at 65,535.
    #[inline]
    pub fn block_idx(&self) -> [u32; 2] {
        self.order.tile(self.first_tile + thread::block_idx_x())
    }
}

/// A kernel, and what the planner must know to launch it.
#[derive(Debug)]
pub struct Tiling<P: 'static> {
    /// The kernel.
    pub kernel: &'static Kernel<P>,
    /// Rows and columns of C per block.
    pub tile: [u32; 2],
    /// How much of k one turn of its loop takes.
    pub step: u32,
}

impl<T: Plain> Blocks<T> {
    /// Which tile this block takes.
    #[inline]
    pub fn tile(&self) -> u32 {
        self.first_tile.wrapping_add(thread::block_idx_x())
    }

    /// The same product, with another type for the elements of A and B.
    #[inline]
    pub fn cast<U: Plain>(&self) -> Blocks<U> {
        let Self { gemm: Gemm { a, b, c }, order, first_tile, depth, partials } = *self;
        Blocks { gemm: Gemm { a: a.cast(), b: b.cast(), c }, order, first_tile, depth, partials }
    }

    /// Calls a kernel in a textbook's form, which is given all rows and columns of A, B and C and finds its own `tile`.
    /// If k is in parts, it is given this block's part.
    #[inline]
    pub fn pass_to(&self, kernel: impl Fn(Matrix<T>, Matrix<T>, Output, Grid), tile: [u32; 2]) {
        let (Gemm { a, b, mut c }, k) = (self.gemm, thread::block_idx_y() * self.depth);
        let grid = Grid { order: self.order, first_tile: self.first_tile };
        if self.partials.address() != 0 {
            // The part's sums lie in a matrix of the tile's size, whose corner stands for the tile's.
            let (part, [down, across]) = (self.output(tile), grid.block_idx());
            let skipped = 4 * (u64::from(down * tile[0]) + u64::from(across)) * u64::from(tile[1]);
            let data = part.matrix.data.at(skipped.wrapping_neg());
            c = Output { matrix: Matrix { data, rows: c.matrix.rows, cols: c.matrix.cols, ..part.matrix }, ..part };
        }
        kernel(a.window([0, k], [a.rows, self.depth]), b.window([k, 0], [self.depth, b.cols]), c, grid);
    }

    /// This block's rows of A and columns of B.
    #[inline]
    pub fn inputs(&self, [rows, cols]: [u32; 2]) -> (Matrix<T>, Matrix<T>) {
        let ([down, across], k) = (self.order.tile(self.tile()), thread::block_idx_y() * self.depth);
        let Gemm { a, b, .. } = &self.gemm;
        (a.window([down * rows, k], [rows, self.depth]), b.window([k, across * cols], [self.depth, cols]))
    }

    /// Where this block's sums go.
    #[inline]
    pub fn output(&self, [rows, cols]: [u32; 2]) -> Output {
        let [down, across] = self.order.tile(self.tile());
        let c = self.gemm.c.window([down * rows, across * cols], [rows, cols]);
        if self.partials.address() == 0 {
            return c;
        }
        let slab = self.tile() * thread::grid_dim_y() + thread::block_idx_y();
        let data = self.partials.at(u64::from(slab) * u64::from(rows * cols)).cast();
        let matrix = Matrix { data, rows: c.matrix.rows, cols, row_stride: cols.into(), col_stride: 1 };
        Output { matrix, dtype: DType::F32, alpha: 1.0, beta: 0.0 }
    }
}

impl<T: Plain> Matrix<T> {
    /// What exists of the block of `size` rows and columns that starts at `corner`. It may be empty.
    #[inline]
    pub fn window(&self, corner: [u32; 2], size: [u32; 2]) -> Self {
        Self {
            data: self.at(corner[0], corner[1]),
            rows: self.rows.saturating_sub(corner[0]).min(size[0]),
            cols: self.cols.saturating_sub(corner[1]).min(size[1]),
            ..*self
        }
    }

    /// What is left from `corner` on. It may be empty.
    #[inline]
    pub fn beyond(&self, corner: [u32; 2]) -> Self {
        self.window(corner, [u32::MAX; 2])
    }

    /// Whether memory runs along the rows, as in C, rather than down the columns, as in Fortran.
    #[inline]
    pub fn is_by_rows(&self) -> bool {
        self.col_stride == 1 || (self.row_stride != 1 && self.col_stride <= self.row_stride)
    }

    /// Whether each row starts with 16 bytes that one instruction can load.
    #[inline]
    fn has_vectors(&self) -> bool {
        self.has_aligned_rows(16) && self.cols >= 16 / size_of::<T>() as u32
    }

    /// Loads the first 16 bytes of `COUNT` rows that lie `apart` apart. It gives zeros beyond the last row, and also
    /// at a ragged edge or in a layout without vectors: [`patch_vectors`](Self::patch_vectors) sees to those.
    #[inline]
    #[track_caller]
    #[doc(hidden)]
    pub fn get_vectors<const COUNT: usize>(&self, apart: u32) -> [Vector; COUNT] {
        let rows = if self.has_vectors() { self.rows } else { 0 };
        let mut next = self.data;
        from_fn(|i| {
            let vector = if i as u32 * apart < rows { next.cast().read(0) } else { [0; 4] };
            next = next.at(u64::from(apart) * self.row_stride);
            vector
        })
    }

    /// Loads, one by one, the elements that `get_vectors` left out, and calls `put(vector, place in it, element)`.
    #[inline]
    #[track_caller]
    #[doc(hidden)]
    pub fn patch_vectors<const COUNT: usize>(&self, apart: u32, put: impl Fn(u32, u32, T)) {
        let cols = if self.has_vectors() { 0 } else { self.cols.min(16 / size_of::<T>() as u32) };
        // One loop, of no fixed length, so that this rare case takes few registers from the common one.
        for index in 0..cols * COUNT as u32 {
            let (i, col) = (index % COUNT as u32, index / COUNT as u32);
            if i * apart < self.rows {
                put(i, col, self.at(i * apart, col).read(0));
            }
        }
    }
}

impl Output {
    /// As [`Matrix::window`].
    #[inline]
    pub fn window(&self, corner: [u32; 2], size: [u32; 2]) -> Self {
        let mut matrix = self.matrix.window(corner, size);
        // `matrix` counts its strides in elements, but takes an element for one byte.
        let elements = matrix.data.address().wrapping_sub(self.matrix.data.address());
        matrix.data = self.matrix.data.at(elements.wrapping_mul(self.dtype.size() as u64));
        Self { matrix, ..*self }
    }
}
