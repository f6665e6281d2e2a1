//! Tensors that own their device memory.

use std::marker::PhantomData;
use std::{fmt, slice};

use runtime::backend::{Allocation, Buffer};
use runtime::op;

use super::view::dense;
use super::{Scalar, TensorMut, TensorRef};
use crate::api::Handle;
use crate::api::matrix::zeroed_vec;
use crate::{Error, Result};

/// An array of up to four axes on the card, with no gaps. As with a [`Matrix`](crate::Matrix), reading, overwriting or
/// dropping it first waits for the calls that use it.
pub struct Tensor<T> {
    storage: Allocation,
    tensor: op::Tensor,
    element: PhantomData<T>,
}

fn as_bytes<T: Scalar>(values: &[T]) -> &[u8] {
    // SAFETY: scalars have no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

impl<T: Scalar> Tensor<T> {
    /// A tensor of zeros.
    pub fn zeros(handle: &Handle, shape: &[usize]) -> Result<Self> {
        let bytes = shape.iter().try_fold(size_of::<T>(), |bytes, &extent| bytes.checked_mul(extent));
        let bytes = bytes.ok_or_else(|| Error::input(format!("the size of a tensor of {shape:?} overflows")))?;
        let tensor = dense::<T>(0, bytes / size_of::<T>(), shape)?;
        Ok(Self::adopt(handle, handle.zeroed(bytes)?, tensor))
    }

    /// Copies values to the card. The last axis runs fastest.
    pub fn upload(handle: &Handle, data: &[T], shape: &[usize]) -> Result<Self> {
        let tensor = dense::<T>(0, data.len(), shape)?;
        Ok(Self::adopt(handle, handle.backend().upload(as_bytes(data))?, tensor))
    }

    fn adopt(handle: &Handle, buffer: Buffer, mut tensor: op::Tensor) -> Self {
        tensor.address = buffer.address();
        Self { storage: Allocation::new(buffer, handle.context()), tensor, element: PhantomData }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.view().shape()
    }

    fn len(&self) -> usize {
        self.tensor.shape().iter().product::<u64>() as usize
    }

    /// The whole tensor, to read.
    pub fn view(&self) -> TensorRef<'_> {
        TensorRef::new(self.tensor, Some(&self.storage))
    }

    /// The whole tensor, to write.
    pub fn view_mut(&mut self) -> TensorMut<'_> {
        TensorMut::new(self.view())
    }

    /// The same elements in another shape. Nothing is copied.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        Ok(Self { tensor: dense::<T>(self.tensor.address, self.len(), shape)?, ..self })
    }

    /// Sees the elements from number `first` on through any strides. A stride of 0 repeats.
    pub fn strided(&self, first: usize, shape: &[usize], strides: &[usize]) -> Result<TensorRef<'_>> {
        let len = self.len();
        let rest = len.checked_sub(first);
        let rest = rest.ok_or_else(|| Error::input(format!("element {first} is past the tensor's {len} elements")))?;
        let address = self.tensor.address + (first * size_of::<T>()) as u64;
        TensorRef::within::<T>((address, rest), Some(&self.storage), shape, strides)
    }

    /// As [`strided`](Self::strided), for strides that give each element a place of its own.
    pub fn strided_mut(&mut self, first: usize, shape: &[usize], strides: &[usize]) -> Result<TensorMut<'_>> {
        self.strided(first, shape, strides).map(TensorMut::new)
    }

    /// Replaces the elements, in order.
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<()> {
        dense::<T>(0, data.len(), &self.shape())?;
        self.storage.for_writing()?.write(0, as_bytes(data))
    }

    /// The elements, in order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = zeroed_vec::<T>(1, self.len())?;
        // SAFETY: any bits are a value of each scalar but `bool`, which no operation writes.
        let bytes = unsafe { slice::from_raw_parts_mut(data.as_mut_ptr().cast(), size_of_val(&data[..])) };
        self.storage.for_reading()?.read(0, bytes).map(|()| data)
    }
}

impl<T> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Tensor({})", self.tensor)
    }
}
