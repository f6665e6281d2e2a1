//! The last step of every kernel: a sum becomes an element of C.

use super::Matrix;
use crate::device::float::{DType, Element, fma};

/// C, and how sums enter it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Output {
    /// C's shape and place. Its elements are really of type `dtype`.
    pub matrix: Matrix<u8>,
    /// The type of C's elements.
    pub dtype: DType,
    /// Multiplies the sum.
    pub alpha: f32,
    /// Multiplies what C held. If it is zero, C is not read.
    pub beta: f32,
}

/// Evaluates `$body` with `$T` as the type that `$output` stores, so that one kernel serves every output type.
#[macro_export]
#[doc(hidden)]
macro_rules! with_output_type {
    ($output:expr, $T:ident => $body:expr) => {
        match $output.dtype {
            $crate::device::float::DType::F16 => {
                type $T = $crate::device::float::F16;
                $body
            }
            $crate::device::float::DType::Bf16 => {
                type $T = $crate::device::float::Bf16;
                $body
            }
            _ => {
                type $T = f32;
                $body
            }
        }
    };
}

impl Output {
    /// The same memory with rows and columns exchanged.
    #[inline]
    pub fn transposed(&self) -> Self {
        Self { matrix: self.matrix.transposed(), ..*self }
    }

    /// C ← α·`sum` + β·C for one element, rounded once. Beyond the edges it does nothing.
    #[inline]
    #[track_caller]
    pub fn store(&self, row: u32, col: u32, sum: f32) {
        with_output_type!(self, T => self.store_as::<T>(row, col, sum))
    }

    /// [`store`](Self::store), where the type is known to be `T`.
    #[inline]
    #[track_caller]
    pub fn store_as<T: Element>(&self, row: u32, col: u32, sum: f32) {
        if self.matrix.contains(row, col) {
            let place = self.matrix.cast::<T>().at(row, col);
            let old = if self.beta == 0.0 { T::default() } else { place.read(0) };
            place.write(0, self.combine(sum, old));
        }
    }

    /// [`store`](Self::store) for four neighbours in a row, in one access if C allows. `col` is a multiple of 4.
    #[inline]
    #[track_caller]
    pub fn store4(&self, row: u32, col: u32, sums: [f32; 4]) {
        with_output_type!(self, T => self.store4_as::<T>(row, col, sums))
    }

    /// [`store4`](Self::store4), where the type is known to be `T`.
    #[inline]
    #[track_caller]
    pub fn store4_as<T: Element>(&self, row: u32, col: u32, sums: [f32; 4]) {
        let c = self.matrix.cast::<T>();
        if c.has_aligned_rows(size_of::<[T; 4]>() as u64) && c.contains(row, col + 3) {
            let place = c.at(row, col).cast::<[T; 4]>();
            let old = if self.beta == 0.0 { [T::default(); 4] } else { place.read(0) };
            place.write(0, core::array::from_fn(|i| self.combine(sums[i], old[i])));
        } else {
            for i in 0..4 {
                self.store_as::<T>(row, col + i as u32, sums[i]);
            }
        }
    }

    /// α·`sum` + β·`old`. Every kernel rounds in this way, so that all agree to the bit on exact sums.
    #[inline]
    pub fn scale(&self, sum: f32, old: f32) -> f32 {
        fma(self.alpha, sum, self.beta * old)
    }

    #[inline]
    fn combine<T: Element>(&self, sum: f32, old: T) -> T {
        T::from_f32(self.scale(sum, old.to_f32()))
    }
}
