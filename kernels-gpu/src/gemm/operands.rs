//! What a kernel is told about its problem.

use super::Output;
use crate::device::float::Element;
use crate::device::{Global, Plain};

/// C ← α·A·B + β·C. No size is zero, and α is not zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Gemm<T> {
    /// m × k.
    pub a: Matrix<T>,
    /// k × n.
    pub b: Matrix<T>,
    /// m × n, with α and β.
    pub c: Output,
}

/// A matrix in global memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Matrix<T> {
    /// Element (0, 0).
    pub data: Global<T>,
    /// Rows.
    pub rows: u32,
    /// Columns.
    pub cols: u32,
    /// Elements from one row to the next.
    pub row_stride: u64,
    /// Elements from one column to the next.
    pub col_stride: u64,
}

impl<T: Plain> Matrix<T> {
    /// Where an element is.
    #[inline]
    pub fn at(&self, row: u32, col: u32) -> Global<T> {
        self.data.at(u64::from(row) * self.row_stride + u64::from(col) * self.col_stride)
    }

    /// Whether there is such an element.
    #[inline]
    pub fn contains(&self, row: u32, col: u32) -> bool {
        row < self.rows && col < self.cols
    }

    /// The same memory with rows and columns exchanged.
    #[inline]
    pub fn transposed(&self) -> Self {
        let Self { data, rows, cols, row_stride, col_stride } = *self;
        Self { data, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    /// The same elements as another type of the same size.
    #[inline]
    pub fn cast<U: Plain>(&self) -> Matrix<U> {
        let Self { data, rows, cols, row_stride, col_stride } = *self;
        Matrix { data: data.cast(), rows, cols, row_stride, col_stride }
    }

    /// Whether rows are contiguous and each starts at a multiple of `bytes`, a power of two.
    #[inline]
    pub fn has_aligned_rows(&self, bytes: u64) -> bool {
        self.col_stride == 1 && (self.data.address() | (self.row_stride * size_of::<T>() as u64)) & (bytes - 1) == 0
    }
}

impl<T: Element> Matrix<T> {
    /// An element, which must exist.
    #[inline]
    #[track_caller]
    pub fn get(&self, row: u32, col: u32) -> T {
        self.at(row, col).read(0)
    }

    /// An element, or zero beyond the edges. Nothing is read there: a NaN times zero would be a NaN.
    #[inline]
    #[track_caller]
    pub fn get_or_zero(&self, row: u32, col: u32) -> T {
        if self.contains(row, col) { self.get(row, col) } else { T::default() }
    }
}

/// Lets an earlier kernel decide whether this one runs, so that the host needn't wait to find out.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Gate(pub Global<u32>);

impl Gate {
    /// No condition.
    pub const OPEN: Self = Self(Global::new(0));

    /// Whether the kernel should run. It is the same for all threads.
    #[inline]
    #[track_caller]
    pub fn is_open(self) -> bool {
        self.0.address() == 0 || self.0.read(0) != 0
    }
}
