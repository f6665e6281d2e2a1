//! Matrices that own their device memory.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use cust::memory::{DeviceBuffer, DeviceCopy, DevicePointer};
use driver::{DeviceMemory, stand_in};
use runtime::backend::{Allocation, Buffer};

use super::element::{as_bytes, as_bytes_mut};
use super::view::require_len;
use super::{Element, Handle, MatMut, MatRef};
use crate::{Error, Result};

/// A row-major matrix on the card. Reading, overwriting or dropping it first waits for the calls that use it.
///
/// The borrow checker keeps C apart from A and B:
///
/// ```compile_fail,E0502
/// let gpu = oxgemm::Handle::new()?;
/// let mut a = gpu.zeros::<f32>(2, 2)?;
/// gpu.gemm(1.0, a.view(), a.view(), 0.0, a.view_mut())?;
/// # Ok::<(), oxgemm::Error>(())
/// ```
pub struct Matrix<T> {
    storage: Allocation,
    rows: usize,
    cols: usize,
    element: PhantomData<T>,
}

impl Handle {
    /// A matrix of zeros.
    pub fn zeros<T: Element>(&self, rows: usize, cols: usize) -> Result<Matrix<T>> {
        let bytes = rows.checked_mul(cols).and_then(|len| len.checked_mul(size_of::<T>()));
        let bytes = bytes.ok_or_else(|| Error::input(format!("the size of a {rows}×{cols} matrix overflows")))?;
        Ok(self.adopt(self.zeroed(bytes)?, rows, cols))
    }

    pub(super) fn zeroed(&self, bytes: usize) -> Result<Buffer> {
        let mut buffer = self.backend().allocate(bytes)?;
        // The emulator's memory starts as zeros, and costs nothing until it is touched.
        if !self.is_emulated() {
            buffer.fill(0)?;
        }
        Ok(buffer)
    }

    /// Copies a row-major matrix to the card.
    pub fn upload<T: Element>(&self, data: &[T], rows: usize, cols: usize) -> Result<Matrix<T>> {
        require_len(data.len(), rows, cols)?;
        Ok(self.adopt(self.backend().upload(as_bytes(data))?, rows, cols))
    }

    /// Takes over a cust buffer of this handle's context as a row-major matrix, after waiting for the context's work.
    ///
    /// The buffer's own element type is ignored, since cust's may not know `f16`; its size in bytes must fit.
    pub fn adopt_cust<T: Element>(
        &self,
        buffer: DeviceBuffer<impl DeviceCopy>,
        rows: usize,
        cols: usize,
    ) -> Result<Matrix<T>> {
        if let Some(stand_in) = stand_in::active() {
            require_len(bytes_in(&buffer) / size_of::<T>(), rows, cols)?;
            let Some(memory) = stand_in.take(buffer.as_device_ptr().as_raw()) else {
                let empty = (rows * cols == 0).then(|| self.zeros(rows, cols));
                return empty.unwrap_or_else(|| Err(Error::input("the buffer is not an allocation of device memory")));
            };
            std::mem::forget(buffer);
            return Ok(self.adopt(Buffer::Host(memory), rows, cols));
        }
        let context = self.backend().require_gpu()?.context();
        let memory = DeviceMemory::from_cust(context, buffer);
        require_len(memory.bytes() / size_of::<T>(), rows, cols)?;
        if memory.bytes() > 0 && driver::card_holding(memory.address())? != Some(context.ordinal()) {
            return Err(Error::input("the buffer is on another card than the handle"));
        }
        context.synchronize()?;
        Ok(self.adopt(Buffer::Device(memory), rows, cols))
    }

    fn adopt<T>(&self, buffer: Buffer, rows: usize, cols: usize) -> Matrix<T> {
        Matrix { storage: Allocation::new(buffer, self.context()), rows, cols, element: PhantomData }
    }
}

impl<T: Element> Matrix<T> {
    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// The device address of the first element. Work that reaches the matrix through it is not waited for.
    pub fn address(&self) -> u64 {
        self.storage.address()
    }

    /// For a kernel of yours to read, as elements of any type `U`. It first waits for the calls that write the matrix.
    /// Wait for your kernel before the matrix is next written or dropped.
    pub fn device_ptr<U: DeviceCopy>(&self) -> Result<DevicePointer<U>> {
        pointer_to(self.storage.for_reading()?)
    }

    /// For a kernel of yours to write. It first waits for all calls that use the matrix. Wait for your kernel before the
    /// matrix is next used.
    pub fn device_ptr_mut<U: DeviceCopy>(&mut self) -> Result<DevicePointer<U>> {
        pointer_to(self.storage.for_writing()?)
    }

    /// The whole matrix, to read.
    pub fn view(&self) -> MatRef<'_, T> {
        self.strided(0, self.shape(), (self.cols, 1)).expect("a matrix fits its own memory")
    }

    /// The whole matrix, to write.
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::unchecked(self.view())
    }

    /// Sees the elements from number `first` on through any strides. A stride of 0 repeats a row or a column.
    pub fn strided(&self, first: usize, shape: (usize, usize), strides: (usize, usize)) -> Result<MatRef<'_, T>> {
        let len = self.rows * self.cols;
        let rest = len.checked_sub(first);
        let rest = rest.ok_or_else(|| Error::input(format!("element {first} is past the matrix's {len} elements")))?;
        MatRef::within((self.address() + (first * size_of::<T>()) as u64, rest), Some(&self.storage), shape, strides)
    }

    /// As [`strided`](Self::strided), for strides that give each element a place of its own.
    pub fn strided_mut(
        &mut self,
        first: usize,
        shape: (usize, usize),
        strides: (usize, usize),
    ) -> Result<MatMut<'_, T>> {
        MatMut::new(self.strided(first, shape, strides)?)
    }

    /// Replaces the elements, row by row.
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<()> {
        require_len(data.len(), self.rows, self.cols)?;
        self.storage.for_writing()?.write(0, as_bytes(data))
    }

    /// Copies the elements out, row by row.
    pub fn copy_to_slice(&self, data: &mut [T]) -> Result<()> {
        require_len(data.len(), self.rows, self.cols)?;
        self.storage.for_reading()?.read(0, as_bytes_mut(data))
    }

    /// The elements, row by row.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = zeroed_vec(self.rows, self.cols)?;
        self.copy_to_slice(&mut data)?;
        Ok(data)
    }

    /// Gives the memory to cust, as elements of a type `U` that has a size and for which any bits are a value.
    ///
    /// Other types, such as `bool`, `char` and most enums, are refused. The test is for spare bit patterns, so it can't
    /// see invalid ones inside an enum that has used up its spare ones, such as `Option<[NonZeroU32; 2]>`. Don't ask for that.
    pub fn into_cust<U: DeviceCopy>(self) -> Result<DeviceBuffer<U>> {
        // `Option` stores `None` in bits that are no value, if there are any.
        if size_of::<U>() == 0 || size_of::<Option<U>>() == size_of::<U>() {
            let why = if size_of::<U>() == 0 { "has no size" } else { "can't hold any bits that a matrix may have" };
            return Err(Error::input(format!("`{}` {why}; take numbers, such as `u8` or `f32`", type_name::<U>())));
        }
        match self.storage.into_buffer()? {
            // SAFETY: just checked.
            Buffer::Device(memory) => Ok(unsafe { memory.into_cust() }),
            Buffer::Host(memory) => {
                let stand_in = stand_in::active().ok_or_else(no_stand_in)?;
                let (pointer, len) =
                    (DevicePointer::from_raw(memory.address()), memory.as_slice().len() / size_of::<U>());
                stand_in.give(memory);
                // SAFETY: the stand-in now keeps this allocation for cust, and the length is within it.
                Ok(unsafe { DeviceBuffer::from_raw_parts(pointer, len) })
            }
        }
    }
}

fn pointer_to<U: DeviceCopy>(buffer: &Buffer) -> Result<DevicePointer<U>> {
    let is_reachable = matches!(buffer, Buffer::Device(_)) || stand_in::active().is_some();
    is_reachable.then(|| DevicePointer::from_raw(buffer.address())).ok_or_else(no_stand_in)
}

fn no_stand_in() -> Error {
    Error::lacking(
        "a matrix on the emulator can't become cust's, unless that is oxgemm's `cust` and on the emulator too",
    )
}

fn bytes_in<U: DeviceCopy>(buffer: &DeviceBuffer<U>) -> usize {
    buffer.len() * size_of::<U>()
}

/// `vec![0; rows * cols]`, which would abort where this fails.
pub(super) fn zeroed_vec<T: Clone + Default>(rows: usize, cols: usize) -> Result<Vec<T>> {
    let (mut data, len) = (Vec::new(), rows.saturating_mul(cols));
    data.try_reserve_exact(len)
        .map_err(|_| Error::lacking(format!("this machine's memory can't hold a {rows}×{cols} matrix")))?;
    data.resize(len, T::default());
    Ok(data)
}

impl<T: Element> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Matrix<{}>({}×{})", T::DTYPE, self.rows, self.cols)
    }
}
