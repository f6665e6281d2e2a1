//! Matrices whose addresses aren't known yet.

use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::device::{Global, Plain};
use kernels_gpu::gemm::{Gate, Gemm, Matrix, Output};
use kernels_gpu::layout::swizzle::ROW;

use super::{Bindings, Problem, Storage, TensorSpec};
use crate::{DType, Result};

/// An address, once there are [`Bindings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A's first element.
    A,
    /// B's.
    B,
    /// C's.
    C,
    /// So many bytes into the scratch memory.
    Scratch(u64),
}

impl Place {
    /// The address in one call.
    pub fn bind<T: Plain>(self, bindings: &Bindings) -> Global<T> {
        Global::new(match self {
            Self::A => bindings.a,
            Self::B => bindings.b,
            Self::C => bindings.c,
            Self::Scratch(offset) => bindings.scratch + offset,
        })
    }

    /// A gate on the word at `place`, or an open one.
    pub fn gate(place: Option<Self>, bindings: &Bindings) -> Gate {
        place.map_or(Gate::OPEN, |place| Gate(place.bind(bindings)))
    }
}

/// A matrix at a [`Place`].
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// Its first element.
    pub place: Place,
    /// Its elements' type.
    pub dtype: DType,
    /// Rows.
    pub rows: u32,
    /// Columns.
    pub cols: u32,
    /// Elements from one row to the next.
    pub row_stride: u64,
    /// Elements from one column to the next.
    pub col_stride: u64,
    /// The largest power of two, up to 16, that is known to divide its address.
    pub alignment: u32,
}

impl View {
    /// The stride along a side of one element is never used, so it is replaced by the most convenient one.
    fn new(place: Place, dtype: DType, [rows, cols]: [u32; 2], storage: Storage) -> Self {
        let Storage { mut row_stride, mut col_stride, alignment } = storage;
        let across = |length: u32, stride: u64| if stride == 1 { u64::from(length).next_multiple_of(8) } else { 1 };
        match (rows, cols) {
            (1, 1) => (row_stride, col_stride) = (8, 1),
            (1, _) => row_stride = across(cols, col_stride),
            (_, 1) => col_stride = across(rows, row_stride),
            _ => {}
        }
        Self { place, dtype, rows, cols, row_stride, col_stride, alignment }
    }

    /// The same memory with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// Whether neighbours in a row are no farther apart than neighbours in a column.
    pub fn is_by_rows(&self) -> bool {
        self.col_stride == 1 || (self.row_stride != 1 && self.col_stride <= self.row_stride)
    }

    /// Whether rows are contiguous, apart, and start at multiples of 16 bytes, as TMA and vector loads need.
    pub fn has_aligned_rows(&self) -> bool {
        let row_bytes = self.row_bytes();
        let apart = self.row_stride >= self.cols.into();
        self.col_stride == 1 && self.alignment == 16 && row_bytes.is_multiple_of(16) && row_bytes < 1 << 40 && apart
    }

    /// Whether they also end at such multiples.
    pub fn has_whole_vectors(&self) -> bool {
        self.has_aligned_rows() && (u64::from(self.cols) * self.dtype.size() as u64).is_multiple_of(16)
    }

    /// Whether rows are whole cache lines apart.
    pub fn has_whole_lines(&self) -> bool {
        self.row_bytes().is_multiple_of(ROW.into())
    }

    /// Bytes from one row to the next.
    pub fn row_bytes(&self) -> u64 {
        self.row_stride.saturating_mul(self.dtype.size() as u64)
    }

    /// The bytes of its elements.
    pub fn bytes(&self) -> f64 {
        f64::from(self.rows) * f64::from(self.cols) * self.dtype.size() as f64
    }

    /// As a kernel takes it.
    pub fn bind<T: Plain>(&self, bindings: &Bindings) -> Matrix<T> {
        let Self { rows, cols, row_stride, col_stride, .. } = *self;
        Matrix { data: self.place.bind(bindings), rows, cols, row_stride, col_stride }
    }

    /// As a kernel takes C.
    pub fn output(&self, bindings: &Bindings) -> Output {
        Output { matrix: self.bind(bindings), dtype: self.dtype, alpha: bindings.alpha, beta: bindings.beta }
    }

    /// The elements in the 128 bytes that are a row of TMA's box: a step's k, and a slab's side.
    pub(super) fn box_width(&self) -> u32 {
        128 / self.dtype.size() as u32
    }

    /// As TMA takes it, in boxes of 128 bytes by `box_rows`. It must [have aligned rows](Self::has_aligned_rows).
    pub fn tensor_map(&self, box_rows: u32, bindings: &Bindings) -> Result<TensorMap> {
        (bindings.encode)(&TensorSpec {
            address: self.place.bind::<u8>(bindings).address(),
            dtype: self.dtype,
            size: [self.cols, self.rows],
            row_bytes: self.row_bytes(),
            box_size: [self.box_width(), box_rows],
        })
    }
}

/// The three matrices of a product.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// m × k.
    pub a: View,
    /// k × n.
    pub b: View,
    /// m × n. Its type is never `Tf32`.
    pub c: View,
    /// Whether β is not zero.
    pub reads_c: bool,
    /// Whether a planner may save itself the making of all plans but its fastest.
    pub best_only: bool,
}

impl Product {
    pub(crate) fn of(problem: &Problem) -> Self {
        let Problem { m, n, k, dtype, .. } = *problem;
        let out_dtype = if problem.out_dtype == DType::Tf32 { DType::F32 } else { problem.out_dtype };
        Self {
            a: View::new(Place::A, dtype, [m, k], problem.a),
            b: View::new(Place::B, dtype, [k, n], problem.b),
            c: View::new(Place::C, out_dtype, [m, n], problem.c),
            reads_c: !problem.beta_is_zero,
            best_only: false,
        }
    }

    /// m, n and k.
    pub fn shape(&self) -> [u32; 3] {
        [self.c.rows, self.c.cols, self.a.cols]
    }

    /// The fewest parts in which tensor cores may add up k. They truncate as they add, and a sum of over a million
    /// positive terms would fall short by more than the check's widest tolerance.
    pub(super) fn least_parts(&self) -> u32 {
        self.a.cols.div_ceil(1 << 20)
    }

    /// 2·m·n·k.
    pub fn flops(&self) -> f64 {
        self.shape().into_iter().map(f64::from).product::<f64>() * 2.0
    }

    /// The bytes that must cross the memory bus.
    pub fn bytes(&self) -> f64 {
        self.a.bytes() + self.b.bytes() + self.c.bytes() * if self.reads_c { 2.0 } else { 1.0 }
    }

    /// Cᵀ = Bᵀ·Aᵀ: the same work with the operands' roles exchanged.
    pub fn transposed(self) -> Self {
        Self { a: self.b.transposed(), b: self.a.transposed(), c: self.c.transposed(), ..self }
    }

    /// Itself or its transpose, whichever has C by rows.
    pub fn with_c_by_rows(self) -> Self {
        if self.c.is_by_rows() { self } else { self.transposed() }
    }

    /// As a kernel takes it.
    pub fn bind<T: Plain>(&self, bindings: &Bindings) -> Gemm<T> {
        Gemm { a: self.a.bind(bindings), b: self.b.bind(bindings), c: self.c.output(bindings) }
    }
}
