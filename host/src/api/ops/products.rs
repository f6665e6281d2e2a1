//! Many products in one call.

use runtime::op::Tensor;
use runtime::ops::{batched, grouped};

use super::call::Borrowed;
use super::{Call, TensorMut, TensorRef};
use crate::{Device, Variant};

/// C ← α·A·B + β·C for each matrix of a batch.
///
/// A is [.., m, k], B [.., k, n] and C [.., m, n], with up to two leading axes. A's and B's broadcast.
#[derive(Debug)]
#[must_use]
pub struct Batched<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    inputs: [Tensor; 2],
    factors: (f32, f32),
    variant: Variant,
}

impl<'a, P> Batched<'a, P> {
    /// With α = 1 and β = 0.
    pub fn new(a: impl Into<TensorRef<'a, P>>, b: impl Into<TensorRef<'a, P>>) -> Self {
        let mut borrowed = Borrowed::new();
        let inputs = [borrowed.input(a), borrowed.input(b)];
        Self { borrowed, inputs, factors: (1.0, 0.0), variant: Variant::Auto }
    }

    /// With other factors.
    pub fn factors(self, alpha: f32, beta: f32) -> Self {
        Self { factors: (alpha, beta), ..self }
    }

    /// With other kernels than `auto`'s choice.
    pub fn variant(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    /// Names C, which has A's type or f32.
    pub fn to(mut self, c: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let ([a, b], c, (alpha, beta)) = (self.inputs, self.borrowed.output(c), self.factors);
        self.borrowed.call(batched::Call::new(a, b, c).alpha(alpha).beta(beta), self.variant)
    }
}

/// Products of groups whose sizes are read on the card, as a mixture of experts needs them.
///
/// `offsets` is i32, and holds each group's end. With A of [rows, k] and B of [groups, k, n] it divides the rows, and
/// the result is [rows, n]. With A of [m, k] and B of [k, n] it divides k, and the result is [groups, m, n].
#[derive(Debug)]
#[must_use]
pub struct Grouped<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    inputs: [Tensor; 3],
}

impl<'a, P> Grouped<'a, P> {
    /// Offsets that fall or overshoot are clamped.
    pub fn new(
        a: impl Into<TensorRef<'a, P>>,
        b: impl Into<TensorRef<'a, P>>,
        offsets: impl Into<TensorRef<'a, P>>,
    ) -> Self {
        let mut borrowed = Borrowed::new();
        let inputs = [borrowed.input(a), borrowed.input(b), borrowed.input(offsets)];
        Self { borrowed, inputs }
    }

    /// Writes the result to `out`, which has A's type or f32. Rows of no group become zero.
    pub fn to(mut self, out: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let ([a, b, offsets], out) = (self.inputs, self.borrowed.output(out));
        self.borrowed.call(grouped::Call::new(a, b, offsets, out), Variant::Auto)
    }
}
