//! The types that matrices hold.

use std::slice;

use half::{bf16, f16};

use crate::DType;

mod sealed {
    pub trait Sealed {}
}

/// A type that matrices hold: `f32`, [`f16`](struct@f16) or [`bf16`].
pub trait Element: sealed::Sealed + Copy + Default + Send + Sync + 'static {
    /// Its name at run time.
    const DTYPE: DType;
}

/// A type that C may have when A and B hold `T`: `T` itself, or `f32`.
pub trait Output<T: Element>: Element {}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f32 => F32, f16 => F16, bf16 => Bf16);

impl<T: Element> Output<T> for T {}
impl Output<f16> for f32 {}
impl Output<bf16> for f32 {}

pub(super) fn as_bytes<T: Element>(values: &[T]) -> &[u8] {
    // SAFETY: elements have no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(super) fn as_bytes_mut<T: Element>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: elements have no padding, and any bits are a value.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}
