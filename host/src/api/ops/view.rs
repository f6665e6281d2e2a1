//! Borrowed tensors with strides, checked once when they are made.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use runtime::backend::Allocation;
use runtime::op::{self, Access, Kind};

use super::scalar::{Scalar, kind_of};
use crate::api::{Device, Element, Host, MatMut, MatRef};
use crate::{DType, Error, Result};

/// An array of up to four axes, to read. It knows its elements' type, and each operation checks that.
///
/// ```
/// use oxgemm::ops::TensorRef;
///
/// // A projection's output, as [batch, length, heads, size], and its first three tokens by head.
/// let projected = TensorRef::dense(&[0.0f32; 2 * 5 * 4 * 8], &[2, 5, 4, 8])?;
/// let q = projected.narrow(1, 0..3)?.swap_axes(1, 2)?;
/// assert_eq!((q.shape(), q.strides()), (vec![2, 4, 3, 8], vec![160, 8, 32, 1]));
/// # Ok::<(), oxgemm::Error>(())
/// ```
pub struct TensorRef<'a, P = Device> {
    pub(super) tensor: op::Tensor,
    /// `None` for slices and raw pointers.
    pub(super) storage: Option<&'a Allocation>,
    borrow: PhantomData<(&'a [u8], P)>,
}

/// An array to write. Nothing else can reach its elements while it lives.
pub struct TensorMut<'a, P = Device>(pub(super) TensorRef<'a, P>, PhantomData<&'a mut [u8]>);

fn wide(numbers: &[usize]) -> Vec<u64> {
    numbers.iter().map(|&number| number as u64).collect()
}

/// Refuses `len` values as a whole tensor of another size.
pub(super) fn dense<T: Scalar>(address: u64, len: usize, shape: &[usize]) -> Result<op::Tensor> {
    let needed = shape.iter().fold(1, |all: u128, &extent| all.saturating_mul(extent as u128));
    if needed != len as u128 {
        return Err(Error::input(format!("a tensor of {shape:?} has {needed} elements, but there are {len}")));
    }
    op::Tensor::dense(address, kind_of::<T>(), &wide(shape))
}

impl<'a, P> TensorRef<'a, P> {
    /// The tensor's elements must be readable for `'a`.
    pub(in crate::api) fn new(tensor: op::Tensor, storage: Option<&'a Allocation>) -> Self {
        Self { tensor, storage, borrow: PhantomData }
    }

    /// A view of the `len` elements at `address`.
    pub(super) fn within<T: Scalar>(
        (address, len): (u64, usize),
        storage: Option<&'a Allocation>,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        let tensor = op::Tensor::of(address, kind_of::<T>(), &wide(shape), &wide(strides))?;
        let needed = tensor.operand("the view", Access::Read).span() / size_of::<T>() as u128;
        if needed > len as u128 {
            return Err(Error::input(format!(
                "a view of {shape:?} with strides {strides:?} spans {needed} elements, but there are only {len}"
            )));
        }
        Ok(Self::new(tensor, storage))
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.tensor.shape().iter().map(|&extent| extent as usize).collect()
    }

    /// Elements from one index to the next, along each axis. It is 0 where there is no next.
    pub fn strides(&self) -> Vec<usize> {
        self.tensor.strides().iter().map(|&stride| stride as usize).collect()
    }

    /// With its last two axes exchanged. Nothing is copied.
    pub fn t(self) -> Self {
        Self { tensor: self.tensor.t(), ..self }
    }

    /// With two axes exchanged. Nothing is copied.
    pub fn swap_axes(self, first: usize, second: usize) -> Result<Self> {
        let (mut shape, mut strides) = self.axes_with(first.max(second))?;
        shape.swap(first, second);
        strides.swap(first, second);
        Ok(Self { tensor: op::Tensor::of(self.tensor.address, self.tensor.kind, &shape, &strides)?, ..self })
    }

    /// The part with these indices along one axis.
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Result<Self> {
        let (op::Tensor { address, kind, .. }, (mut shape, strides)) = (self.tensor, self.axes_with(axis)?);
        if range.start > range.end || range.end as u64 > shape[axis] {
            return Err(Error::input(format!("{range:?} is not a part of axis {axis} of {}", self.tensor)));
        }
        // Only an empty part can wrap, and its address is never used.
        let skipped = (range.start as u64).wrapping_mul(strides[axis]).wrapping_mul(kind.size() as u64);
        shape[axis] = range.len() as u64;
        Ok(Self { tensor: op::Tensor::of(address.wrapping_add(skipped), kind, &shape, &strides)?, ..self })
    }

    /// Lets a product round these f32 values to tf32, for the tensor cores. Other types stay as they are.
    pub fn tf32(mut self) -> Self {
        if self.tensor.kind == Kind::F32 {
            self.tensor.kind = Kind::Float(DType::Tf32);
        }
        self
    }

    fn axes_with(&self, axis: usize) -> Result<(Vec<u64>, Vec<u64>)> {
        if axis >= self.tensor.shape().len() {
            return Err(Error::input(format!("{} has no axis {axis}", self.tensor)));
        }
        Ok((self.tensor.shape().to_vec(), self.tensor.strides().to_vec()))
    }
}

impl<'a> TensorRef<'a, Host> {
    /// Sees all of `data`, with the last axis running fastest.
    pub fn dense<T: Scalar>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Ok(Self::new(dense::<T>(data.as_ptr() as u64, data.len(), shape)?, None))
    }

    /// Sees `data` through any strides. A stride of 0 repeats.
    pub fn strided<T: Scalar>(data: &'a [T], shape: &[usize], strides: &[usize]) -> Result<Self> {
        Self::within::<T>((data.as_ptr() as u64, data.len()), None, shape, strides)
    }
}

impl TensorRef<'_> {
    /// A view of device memory that something else owns.
    ///
    /// # Safety
    /// As for [`MatRef::from_raw_parts`].
    pub unsafe fn from_raw_parts<T: Scalar>(address: u64, shape: &[usize], strides: &[usize]) -> Result<Self> {
        Ok(Self::new(op::Tensor::of(address, kind_of::<T>(), &wide(shape), &wide(strides))?, None))
    }
}

impl<'a, P> TensorMut<'a, P> {
    /// Takes a view that borrows its memory alone. A call refuses it if two elements are in one place.
    pub(in crate::api) fn new(view: TensorRef<'a, P>) -> Self {
        Self(view, PhantomData)
    }

    /// The same elements, to read.
    pub fn view(&self) -> TensorRef<'_, P> {
        self.0
    }

    /// The same elements for a shorter time, so that this view can be used again.
    pub fn view_mut(&mut self) -> TensorMut<'_, P> {
        TensorMut::new(self.0)
    }

    /// With its last two axes exchanged.
    pub fn t(self) -> Self {
        Self::new(self.0.t())
    }

    /// With two axes exchanged.
    pub fn swap_axes(self, first: usize, second: usize) -> Result<Self> {
        self.0.swap_axes(first, second).map(Self::new)
    }

    /// The part with these indices along one axis.
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Result<Self> {
        self.0.narrow(axis, range).map(Self::new)
    }
}

impl<'a> TensorMut<'a, Host> {
    /// Sees all of `data`, with the last axis running fastest.
    pub fn dense<T: Scalar>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Ok(Self::new(TensorRef::new(dense::<T>(data.as_mut_ptr() as u64, data.len(), shape)?, None)))
    }

    /// Sees `data` through any strides that give each element a place of its own.
    pub fn strided<T: Scalar>(data: &'a mut [T], shape: &[usize], strides: &[usize]) -> Result<Self> {
        TensorRef::within::<T>((data.as_mut_ptr() as u64, data.len()), None, shape, strides).map(Self::new)
    }
}

impl TensorMut<'_> {
    /// A view of device memory that something else owns.
    ///
    /// # Safety
    /// As for [`MatMut::from_raw_parts`].
    pub unsafe fn from_raw_parts<T: Scalar>(address: u64, shape: &[usize], strides: &[usize]) -> Result<Self> {
        // SAFETY: the caller promises more than this needs.
        unsafe { TensorRef::from_raw_parts::<T>(address, shape, strides) }.map(Self::new)
    }
}

impl<'a, T: Element, P> From<MatRef<'a, T, P>> for TensorRef<'a, P> {
    fn from(MatRef { matrix, storage, .. }: MatRef<'a, T, P>) -> Self {
        let (shape, strides) = ([matrix.rows, matrix.cols], [matrix.row_stride, matrix.col_stride]);
        Self::new(op::Tensor::new(matrix.address, Kind::Float(T::DTYPE), shape, strides), storage)
    }
}

impl<'a, T: Element, P> From<MatMut<'a, T, P>> for TensorMut<'a, P> {
    fn from(matrix: MatMut<'a, T, P>) -> Self {
        Self::new(matrix.0.into())
    }
}

impl<P> Clone for TensorRef<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for TensorRef<'_, P> {}

impl<P> fmt::Debug for TensorRef<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TensorRef({}, strides {:?})", self.tensor, self.tensor.strides())
    }
}

impl<P> fmt::Debug for TensorMut<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TensorMut({}, strides {:?})", self.0.tensor, self.0.tensor.strides())
    }
}
