//! A product of matrices at known addresses, and every check on it.

use kernels_gpu::device::tma::TensorMap;

use super::ALIGNMENT;
use super::overlap::Footprint;
use crate::plan::{Bindings, TensorSpec};
use crate::{DType, Error, Problem, Result, Storage};

const LARGEST_SIZE: u64 = i32::MAX as u64;

/// No machine has so much memory, and two such spans add up without overflow.
const LARGEST_SPAN: u128 = 1 << 62;

/// A matrix in some memory. Strides count elements.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Operand {
    pub address: u64,
    pub rows: u64,
    pub cols: u64,
    pub row_stride: u64,
    pub col_stride: u64,
    pub dtype: DType,
}

impl Operand {
    const NONE: Self = Self { address: 0, rows: 0, cols: 0, row_stride: 0, col_stride: 0, dtype: DType::F32 };

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    /// The same memory with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// Bytes from its address to the end of its last element.
    pub fn span(&self) -> u128 {
        if self.is_empty() {
            return 0;
        }
        let reach = |count: u64, stride: u64| u128::from(count - 1) * u128::from(stride);
        let last = reach(self.rows, self.row_stride).saturating_add(reach(self.cols, self.col_stride) + 1);
        last.saturating_mul(self.dtype.size() as u128)
    }

    /// `None` without elements. Its span must have been checked.
    fn footprint(&self) -> Option<Footprint> {
        let size = self.dtype.size() as u64;
        let axis = |count: u64, stride: u64| (count, if count > 1 { stride * size } else { 0 });
        (!self.is_empty()).then(|| Footprint {
            start: self.address,
            axes: [axis(self.rows, self.row_stride), axis(self.cols, self.col_stride)],
            element_bytes: size,
        })
    }

    /// Refuses a C in which two elements are in one place. Its span must have been checked.
    pub(crate) fn require_distinct_elements(&self) -> Result<()> {
        let Self { rows, cols, row_stride, col_stride, .. } = self;
        if self.footprint().is_some_and(|footprint| footprint.overlaps_itself()) {
            return Err(Error::input(format!(
                "C overlaps itself: strides of {row_stride} and {col_stride} put two of its {rows}×{cols} elements in \
                 one place"
            )));
        }
        Ok(())
    }

    fn check(&self, name: &str) -> Result<()> {
        let (Self { address, rows, cols, row_stride, col_stride, dtype }, span) = (*self, self.span());
        if rows.max(cols) > LARGEST_SIZE {
            return Err(Error::input(format!("{name} is {rows}×{cols}, but no size may exceed {LARGEST_SIZE}")));
        }
        if span > LARGEST_SPAN || address.checked_add(span as u64).is_none() {
            return Err(Error::input(format!(
                "{name}, {rows}×{cols} with strides {row_stride} and {col_stride}, overflows the address space"
            )));
        }
        if span > 0 && !address.is_multiple_of(dtype.size() as u64) {
            return Err(Error::input(format!("{name} at {address:#x} is not aligned to its {dtype} elements")));
        }
        Ok(())
    }

    fn storage(&self) -> Storage {
        Storage::new(self.address, self.row_stride, self.col_stride)
    }
}

/// C ← α·A·B + β·C.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Call {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub alpha: f32,
    pub beta: f32,
}

impl Call {
    /// For launches that aren't part of a product.
    pub const NONE: Self = Self { a: Operand::NONE, b: Operand::NONE, c: Operand::NONE, alpha: 0.0, beta: 0.0 };

    /// Whether A and B are read.
    pub fn reads_inputs(&self) -> bool {
        self.alpha != 0.0 && !self.a.is_empty() && !self.c.is_empty()
    }

    /// The matrices whose memory is used, with their names.
    pub(super) fn touched(&self) -> impl Iterator<Item = (&Operand, &'static str)> {
        let count = if self.reads_inputs() { 3 } else { usize::from(!self.c.is_empty()) };
        [(&self.c, "C"), (&self.a, "A"), (&self.b, "B")].into_iter().take(count)
    }

    /// Checks everything, and keeps what the planner may know.
    pub fn problem(&self) -> Result<Problem> {
        let problem = self.problem_anywhere()?;
        if let Some((_, name)) = self.touched().find(|(matrix, _)| matrix.address == 0) {
            return Err(Error::input(format!("the data of {name} is a null pointer")));
        }
        for (input, name) in [(&self.a, "A"), (&self.b, "B")] {
            if input.address != 0
                && input.footprint().zip(self.c.footprint()).is_some_and(|(input, c)| c.overlaps(&input))
            {
                return Err(Error::input(format!("C overlaps {name}; give the result memory of its own")));
            }
        }
        Ok(problem)
    }

    /// The same for matrices that have no memory yet: of their addresses, only the alignment counts.
    pub fn problem_anywhere(&self) -> Result<Problem> {
        let Self { a, b, c, alpha, beta } = self;
        [(a, "A"), (b, "B"), (c, "C")].into_iter().try_for_each(|(matrix, name)| matrix.check(name))?;
        let (m, n, k, dtype) = (a.rows, b.cols, a.cols, a.dtype);
        if b.rows != k {
            return Err(Error::input(format!("the inner sizes differ: A is {m}×{k} and B is {}×{n}", b.rows)));
        }
        if (c.rows, c.cols) != (m, n) {
            return Err(Error::input(format!("C is {}×{}, but the product is {m}×{n}", c.rows, c.cols)));
        }
        if b.dtype != dtype {
            return Err(Error::input(format!("A is {dtype} and B is {}; convert one to the other's type", b.dtype)));
        }
        let in_memory = |dtype| if dtype == DType::Tf32 { DType::F32 } else { dtype };
        let out_dtype = in_memory(c.dtype);
        if out_dtype != dtype && out_dtype != DType::F32 {
            let allowed = if in_memory(dtype) == DType::F32 { "f32".to_owned() } else { format!("{dtype} or f32") };
            return Err(Error::input(format!("with {dtype} inputs C must be {allowed}, not {out_dtype}")));
        }
        c.require_distinct_elements()?;
        let ([m, n, k], [a, b, c]) = ([m, n, k].map(|size| size as u32), [a, b, c].map(Operand::storage));
        Ok(Problem { m, n, k, dtype, out_dtype, a, b, c, alpha_is_zero: *alpha == 0.0, beta_is_zero: *beta == 0.0 })
    }

    /// Refuses a workspace that is misaligned or shares memory with a matrix. The call must have been checked.
    pub(super) fn check_workspace(&self, address: u64, bytes: u64) -> Result<()> {
        if !address.is_multiple_of(ALIGNMENT as u64) {
            return Err(Error::input(format!("the workspace at {address:#x} is not aligned to {ALIGNMENT} bytes")));
        }
        if u128::from(bytes) > LARGEST_SPAN || address.checked_add(bytes).is_none() {
            return Err(Error::input(format!("a workspace of {bytes} bytes overflows the address space")));
        }
        let workspace = Footprint { start: address, axes: [(1, 0); 2], element_bytes: bytes };
        let overlaps = |matrix: &Operand| bytes > 0 && matrix.footprint().is_some_and(|it| it.overlaps(&workspace));
        match self.touched().find(|(matrix, _)| overlaps(matrix)) {
            Some((_, name)) => Err(Error::input(format!("the workspace overlaps {name}"))),
            None => Ok(()),
        }
    }

    /// What a plan needs to make its kernels' parameters.
    pub fn bindings<'a>(&self, scratch: u64, encode: &'a dyn Fn(&TensorSpec) -> Result<TensorMap>) -> Bindings<'a> {
        let Self { a, b, c, alpha, beta } = *self;
        Bindings { a: a.address, b: b.address, c: c.address, scratch, alpha, beta, encode }
    }
}

/// The bytes that a problem's elements take, without padding or repeats.
pub(super) fn least_bytes(problem: &Problem) -> u64 {
    let Problem { m, n, k, dtype, out_dtype, a, b, c, .. } = *problem;
    let stored = |count: u32, stride: u64| u64::from(if stride == 0 { count.min(1) } else { count });
    [(m, k, a, dtype), (k, n, b, dtype), (m, n, c, out_dtype)].into_iter().fold(
        0,
        |sum, (rows, cols, storage, dtype)| {
            let elements = stored(rows, storage.row_stride) * stored(cols, storage.col_stride);
            elements.saturating_mul(dtype.size() as u64).saturating_add(sum)
        },
    )
}
