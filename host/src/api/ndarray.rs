//! `ndarray`'s views as operands on the host, and results as its arrays.

use ndarray::{Array2, ArrayD, ArrayView, ArrayView2, ArrayViewMut, ArrayViewMut2, Dimension};
use runtime::op;

use super::ops::{Scalar, Tensor, TensorMut, TensorRef, kind_of};
use super::{Element, Host, MatMut, MatRef, Matrix};
use crate::{Error, Result};

fn unsigned(shape: &[usize], strides: &[isize]) -> Result<Vec<u64>> {
    // Along an axis of one index the stride may be anything.
    let stride = |(&extent, &stride): (&usize, &isize)| if extent < 2 { Ok(0) } else { u64::try_from(stride) };
    let strides = shape.iter().zip(strides).map(stride).collect::<std::result::Result<_, _>>();
    strides.map_err(|_| Error::input("the view has a negative stride; pass `view.as_standard_layout()`"))
}

fn tensor<'a, T: Scalar>(first: *const T, shape: &[usize], strides: &[isize]) -> Result<TensorRef<'a, Host>> {
    let extents: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
    Ok(TensorRef::new(op::Tensor::of(first as u64, kind_of::<T>(), &extents, &unsigned(shape, strides)?)?, None))
}

fn matrix<'a, T: Element>(first: *const T, shape: &[usize], strides: &[isize]) -> Result<MatRef<'a, T, Host>> {
    let strides = unsigned(shape, strides)?;
    // The view has been checked by `ndarray`, and only its elements are ever touched.
    MatRef::within((first as u64, usize::MAX), None, (shape[0], shape[1]), (strides[0] as usize, strides[1] as usize))
}

/// ```
/// use ndarray::{Array2, array, s};
///
/// let (a, mut c) = (array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]], Array2::<f32>::zeros((2, 4)));
/// let (left, right, every_other) = (a.view().try_into()?, a.t().try_into()?, c.slice_mut(s![.., ..;2]).try_into()?);
/// oxgemm::Handle::new()?.gemm_host(&oxgemm::Options::new(), 1.0, left, right, 0.0, every_other)?;
/// assert_eq!(c, array![[14.0, 0.0, 32.0, 0.0], [32.0, 0.0, 77.0, 0.0]]);
/// assert!(oxgemm::MatRef::try_from(a.slice(s![..;-1, ..])).is_err());
/// # Ok::<(), oxgemm::Error>(())
/// ```
impl<'a, T: Element> TryFrom<ArrayView2<'a, T>> for MatRef<'a, T, Host> {
    type Error = Error;

    fn try_from(view: ArrayView2<'a, T>) -> Result<Self> {
        matrix(view.as_ptr(), view.shape(), view.strides())
    }
}

impl<'a, T: Element> TryFrom<ArrayViewMut2<'a, T>> for MatMut<'a, T, Host> {
    type Error = Error;

    fn try_from(mut view: ArrayViewMut2<'a, T>) -> Result<Self> {
        MatMut::new(matrix(view.as_mut_ptr().cast_const(), view.shape(), view.strides())?)
    }
}

/// ```
/// use ndarray::{Array3, array};
/// use oxgemm::ops::{Batched, Tensor, TensorMut, TensorRef};
///
/// let (gpu, a) = (oxgemm::Handle::new()?, array![[[1.0f32, 2.0]], [[3.0, 4.0]]]);
/// let (left, mut c) = (TensorRef::try_from(a.view())?, Array3::<f32>::zeros((2, 1, 1)));
/// gpu.run_host(Batched::new(left, left.t()).to(TensorMut::try_from(c.view_mut())?))?;
/// assert_eq!(c, array![[[5.0]], [[25.0]]]);
/// assert_eq!(Tensor::from_ndarray(&gpu, a.t())?.to_ndarray()?, a.t().into_dyn());
/// # Ok::<(), oxgemm::Error>(())
/// ```
impl<'a, T: Scalar, D: Dimension> TryFrom<ArrayView<'a, T, D>> for TensorRef<'a, Host> {
    type Error = Error;

    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        tensor(view.as_ptr(), view.shape(), view.strides())
    }
}

impl<'a, T: Scalar, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for TensorMut<'a, Host> {
    type Error = Error;

    fn try_from(mut view: ArrayViewMut<'a, T, D>) -> Result<Self> {
        tensor(view.as_mut_ptr().cast_const(), view.shape(), view.strides()).map(TensorMut::new)
    }
}

impl<T: Element> Matrix<T> {
    /// Copies it to the host.
    pub fn to_ndarray(&self) -> Result<Array2<T>> {
        Array2::from_shape_vec(self.shape(), self.to_vec()?).map_err(|error| Error::input(error.to_string()))
    }
}

impl<T: Scalar> Tensor<T> {
    /// Copies a view of any strides to the card.
    pub fn from_ndarray(handle: &super::Handle, view: ArrayView<T, impl Dimension>) -> Result<Self> {
        Self::upload(handle, view.as_standard_layout().as_slice().unwrap_or_default(), view.shape())
    }

    /// Copies it to the host.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(|error| Error::input(error.to_string()))
    }
}
