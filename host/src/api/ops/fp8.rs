//! Making FP8 values, and multiplying them. A value times its scale is the number.

use runtime::op::Tensor;
use runtime::ops::{quantize, scaled};

use super::call::Borrowed;
use super::{Call, TensorMut, TensorRef, operands};
use crate::{Device, Result};

/// The product of FP8 matrices, A of [m, k] and B of [k, n].
///
/// The shapes of their f32 scales say what those cover: one number each; [m, 1] and [1, n]; or [m, ⌈k/128⌉] and
/// [⌈k/128⌉, ⌈n/128⌉].
#[derive(Debug)]
#[must_use]
pub struct Scaled<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    inputs: [Tensor; 4],
    bias: Option<Tensor>,
    offsets: Option<Tensor>,
    fast_accumulation: bool,
}

impl<'a, P> Scaled<'a, P> {
    /// With sums that move to f32 every 128 of k.
    pub fn new(
        a: TensorRef<'a, P>,
        b: TensorRef<'a, P>,
        a_scale: impl Into<TensorRef<'a, P>>,
        b_scale: impl Into<TensorRef<'a, P>>,
    ) -> Self {
        let mut borrowed = Borrowed::new();
        let inputs = [borrowed.input(a), borrowed.input(b), borrowed.input(a_scale), borrowed.input(b_scale)];
        Self { borrowed, inputs, bias: None, offsets: None, fast_accumulation: false }
    }

    operands! {
        /// One number for each of the n columns, of the result's type or f32.
        bias: TensorRef, input;
        /// Divides A's rows into groups, as for [`Grouped`](super::Grouped). B and its scales then lead with an axis of
        /// groups.
        offsets: TensorRef, input;
    }

    /// Whether sums may stay in the tensor cores, which keep about 14 bits of them.
    pub fn fast_accumulation(self, fast_accumulation: bool) -> Self {
        Self { fast_accumulation, ..self }
    }

    /// Writes the result to `out`, which is [m, n] of bf16, f16 or f32.
    pub fn to(mut self, out: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let ([a, b, a_scale, b_scale], out) = (self.inputs, self.borrowed.output(out));
        let Self { borrowed, bias, offsets, fast_accumulation, .. } = self;
        borrowed.call(
            scaled::Call { bias, offsets, fast_accumulation, ..scaled::Call::new(a, b, a_scale, b_scale, out) },
            (),
        )
    }
}

/// Rounds numbers to FP8, with a scale for each block of their last two axes.
#[derive(Debug)]
#[must_use]
pub struct Quantize<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    x: Tensor,
    block: [u64; 2],
}

impl<'a, P> Quantize<'a, P> {
    /// `block` is rows and columns, such as `[1, 128]`. `usize::MAX` stands for a whole axis.
    pub fn new(x: impl Into<TensorRef<'a, P>>, block: [usize; 2]) -> Self {
        let mut borrowed = Borrowed::new();
        let x = borrowed.input(x);
        Self { borrowed, x, block: block.map(|side| side as u64) }
    }

    /// The shape that the scales must have.
    pub fn scales_shape(&self) -> Result<Vec<usize>> {
        Ok(quantize::scales_shape(self.x.shape(), self.block)?.into_iter().map(|extent| extent as usize).collect())
    }

    /// Writes `values`, which have the numbers' shape and either FP8 type, and their f32 `scales`.
    pub fn to(mut self, values: TensorMut<'a, P>, scales: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let (values, scales) = (self.borrowed.output(values), self.borrowed.output(scales));
        self.borrowed.call(quantize::Call::new(self.x, values, scales, self.block), ())
    }
}
