//! Strided matrices over plain bytes, ready to be copied to a device as they are.

use crate::Element;
use rayon::prelude::*;

/// Elements that are converted at a time, on the stack.
pub(crate) const RUN: usize = 512;

/// Why a matrix could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The allocator refused.
    #[error("a {rows}×{cols} matrix needs {bytes} bytes, more than this machine's memory can give")]
    #[allow(missing_docs)]
    TooLarge { rows: usize, cols: usize, bytes: u128 },
    /// The bytes end before the last element.
    #[error("the matrix spans {needed} bytes, but only {given} are there")]
    #[allow(missing_docs)]
    TooShort { needed: u128, given: usize },
}

/// Where a matrix's elements lie, all counted in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Number of rows.
    pub rows: usize,
    /// Number of columns.
    pub cols: usize,
    /// From one row to the next.
    pub row_stride: usize,
    /// From one column to the next.
    pub col_stride: usize,
    /// From the start of the bytes to the first element.
    pub offset: usize,
}

impl Layout {
    /// Rows one after another, with no padding.
    pub const fn row_major(rows: usize, cols: usize) -> Self {
        Self { rows, cols, row_stride: cols, col_stride: 1, offset: 0 }
    }

    /// Columns one after another, with no padding.
    pub const fn col_major(rows: usize, cols: usize) -> Self {
        Self::row_major(cols, rows).transposed()
    }

    /// The same elements with rows and columns exchanged.
    pub const fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// The place of an element.
    #[inline(always)]
    pub const fn index(&self, row: usize, col: usize) -> usize {
        self.offset + row * self.row_stride + col * self.col_stride
    }

    /// Bytes from the start to the end of the last element.
    pub fn span(&self, element: Element) -> u128 {
        let reach = |count: usize, stride: usize| (count as u128 - 1) * stride as u128;
        let body = if self.is_empty() {
            0
        } else {
            reach(self.rows, self.row_stride).saturating_add(reach(self.cols, self.col_stride) + 1)
        };
        body.saturating_add(self.offset as u128).saturating_mul(element.size() as u128)
    }

    fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    /// Whether walking along a row is the short way through memory.
    pub(crate) fn rows_are_lines(&self) -> bool {
        self.rows == 1 || (self.cols != 1 && self.col_stride <= self.row_stride)
    }
}

/// A borrowed matrix.
#[derive(Clone, Copy)]
pub struct View<'a> {
    bytes: &'a [u8],
    element: Element,
    layout: Layout,
}

impl<'a> View<'a> {
    /// Sees `bytes`, which need no alignment, as a matrix.
    pub fn new(element: Element, layout: Layout, bytes: &'a [u8]) -> Result<Self, Error> {
        let needed = layout.span(element);
        if needed > bytes.len() as u128 {
            return Err(Error::TooShort { needed, given: bytes.len() });
        }
        Ok(Self { bytes, element, layout })
    }

    /// The type of the elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The transpose, without copying.
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// One element, as stored.
    pub fn get(&self, row: usize, col: usize) -> f32 {
        assert!(row < self.layout.rows && col < self.layout.cols, "({row}, {col}) is outside the matrix");
        let mut value = [0.0];
        self.read_row(row, col, &mut value);
        value[0]
    }

    /// A row-major copy, rounded to another type.
    pub fn convert(&self, element: Element) -> Result<Matrix, Error> {
        let mut copy = Matrix::zeros(element, Layout::row_major(self.layout.rows, self.layout.cols))?;
        copy.copy_from(*self);
        Ok(copy)
    }

    /// How many elements are NaN or infinite.
    pub fn count_non_finite(&self) -> usize {
        let lines = if self.layout.rows_are_lines() { *self } else { self.transposed() };
        (0..lines.layout.rows).into_par_iter().map(|row| lines.non_finite_in_row(row).len()).sum()
    }

    /// The columns where a row is NaN or infinite.
    pub(crate) fn non_finite_in_row(&self, row: usize) -> Vec<usize> {
        let (mut found, mut run) = (Vec::new(), [0.0; RUN]);
        for start in (0..self.layout.cols).step_by(RUN) {
            let run = &mut run[..RUN.min(self.layout.cols - start)];
            self.read_row(row, start, run);
            // A fold has no early exit, so it vectorises.
            if run.iter().fold(false, |any, x| any | !x.is_finite()) {
                found.extend((start..).zip(run).filter(|(_, x)| !x.is_finite()).map(|(col, _)| col));
            }
        }
        found
    }

    /// Reads part of a row, from `col` on.
    #[inline(always)]
    pub(crate) fn read_row(&self, row: usize, col: usize, out: &mut [f32]) {
        let start = self.layout.index(row, col) * self.element.size();
        self.element.load(&self.bytes[start..], self.layout.col_stride, out);
    }
}

/// A matrix that owns its bytes.
#[derive(Clone)]
pub struct Matrix {
    bytes: Vec<u8>,
    element: Element,
    layout: Layout,
}

impl Matrix {
    /// All zeros. Pages that are never written cost no memory, so strides may be huge.
    pub fn zeros(element: Element, layout: Layout) -> Result<Self, Error> {
        let span = layout.span(element);
        let bytes = usize::try_from(span).ok().and_then(try_zeroed);
        let bytes = bytes.ok_or(Error::TooLarge { rows: layout.rows, cols: layout.cols, bytes: span })?;
        Ok(Self { bytes, element, layout })
    }

    /// Takes over `bytes`, which may go on past the last element.
    pub fn from_bytes(element: Element, layout: Layout, bytes: Vec<u8>) -> Result<Self, Error> {
        View::new(element, layout, &bytes)?;
        Ok(Self { bytes, element, layout })
    }

    /// Borrows the matrix.
    pub fn view(&self) -> View<'_> {
        View { bytes: &self.bytes, element: self.element, layout: self.layout }
    }

    /// The type of the elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// All the storage, the offset and padding included.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// All the storage, the offset and padding included.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// Gives up the storage.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The transpose, without copying.
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// One element, as stored.
    pub fn get(&self, row: usize, col: usize) -> f32 {
        self.view().get(row, col)
    }

    /// Rounds `value` and stores it.
    pub fn set(&mut self, row: usize, col: usize, value: f64) {
        assert!(row < self.layout.rows && col < self.layout.cols, "({row}, {col}) is outside the matrix");
        let start = self.layout.index(row, col) * self.element.size();
        self.element.store(&mut self.bytes[start..], 1, &[self.element.round(value)]);
    }

    /// Sets each element to `value(row, col)`, rounded once, in parallel. Padding stays as it is.
    pub fn fill_with(&mut self, value: &(dyn Fn(usize, usize) -> f64 + Sync)) {
        let element = self.element;
        self.write_each(|row, col| element.round(value(row, col)));
    }

    /// Sets every element to `value`. Padding stays as it is.
    pub fn fill_constant(&mut self, value: f32) {
        self.write_each(|_, _| value);
    }

    /// Copies a matrix of the same shape and any type and layout, rounding to this one's type.
    pub fn copy_from(&mut self, source: View) {
        assert_eq!((source.layout.rows, source.layout.cols), (self.layout.rows, self.layout.cols), "shapes differ");
        let source = if self.layout.rows_are_lines() { source } else { source.transposed() };
        self.write_lines(&|line, start, run| source.read_row(line, start, run));
    }

    pub(crate) fn write_each(&mut self, value: impl Fn(usize, usize) -> f32 + Sync) {
        if self.layout.rows_are_lines() {
            self.write_lines(&|row, start, run| run.iter_mut().zip(start..).for_each(|(x, col)| *x = value(row, col)));
        } else {
            self.write_lines(&|col, start, run| run.iter_mut().zip(start..).for_each(|(x, row)| *x = value(row, col)));
        }
    }

    /// Walks memory in order, asking `produce(line, start, run)` for runs of a row, or of a column if column-major.
    fn write_lines(&mut self, produce: &(dyn Fn(usize, usize, &mut [f32]) + Sync)) {
        if self.layout.is_empty() {
            return;
        }
        let lines = if self.layout.rows_are_lines() { self.layout } else { self.layout.transposed() };
        let (element, size) = (self.element, self.element.size());
        let write = |(line, bytes): (usize, &mut [u8])| {
            let mut run = [0.0; RUN];
            for start in (0..lines.cols).step_by(RUN) {
                let run = &mut run[..RUN.min(lines.cols - start)];
                produce(line, start, run);
                element.store(&mut bytes[start * lines.col_stride * size..], lines.col_stride, run);
            }
        };
        let bytes = &mut self.bytes[lines.offset * size..];
        if lines.rows > 1 && lines.row_stride > (lines.cols - 1) * lines.col_stride {
            bytes.par_chunks_mut(lines.row_stride * size).take(lines.rows).enumerate().for_each(write);
        } else {
            (0..lines.rows).for_each(|line| write((line, &mut bytes[line * lines.row_stride * size..])));
        }
    }
}

impl std::fmt::Debug for Matrix {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Matrix({:?}, {:?})", self.element, self.layout)
    }
}

/// `vec![0; len]`, which would abort when memory runs out.
fn try_zeroed(len: usize) -> Option<Vec<u8>> {
    if len == 0 {
        return Some(Vec::new());
    }
    let layout = std::alloc::Layout::array::<u8>(len).ok()?;
    // SAFETY: the size is not zero, and the vector takes over `len` initialised bytes from the global allocator,
    // with the layout that it will free them with.
    unsafe {
        let start = std::alloc::alloc_zeroed(layout);
        (!start.is_null()).then(|| Vec::from_raw_parts(start, len, len))
    }
}
