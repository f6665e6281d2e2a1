//! A layer's product with what follows it.

use runtime::op::Tensor;
use runtime::ops::linear::{self, OwnEpilogue};

use super::call::Borrowed;
use super::{Activation, Call, TensorMut, TensorRef, operands};
use crate::Device;

/// `activation(x·weightᵀ + bias) + residual`, from f32 sums that are rounded once.
///
/// `x` is [m, k] and `weight` [n, k], of one type. The other operands have that type or f32.
#[derive(Debug)]
#[must_use]
pub struct Linear<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    inputs: [Tensor; 2],
    activation: Option<Activation>,
    bias: Option<Tensor>,
    residual: Option<Tensor>,
    gated: Option<Tensor>,
    keep: Option<Tensor>,
    keep_up: Option<Tensor>,
    own: Option<(OwnEpilogue, Vec<Tensor>, [f32; 4])>,
}

impl<'a, P> Linear<'a, P> {
    /// The product alone.
    pub fn new(x: impl Into<TensorRef<'a, P>>, weight: impl Into<TensorRef<'a, P>>) -> Self {
        let mut borrowed = Borrowed::new();
        let inputs = [borrowed.input(x), borrowed.input(weight)];
        Self {
            borrowed,
            inputs,
            activation: None,
            bias: None,
            residual: None,
            gated: None,
            keep: None,
            keep_up: None,
            own: None,
        }
    }

    /// Applied after the bias.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    operands! {
        /// One number for each of the n columns.
        bias: TensorRef, input;
        /// Added last. It is [m, n].
        residual: TensorRef, input;
        /// A second weight, [n, k], whose product with `x` multiplies the activation.
        gated: TensorRef, input;
        /// Also stores the value before the activation, as training needs it.
        keep: TensorMut, output;
        /// Also stores the second weight's product.
        keep_up: TensorMut, output;
    }

    /// With your own epilogue in place of a bias, an activation and a residual. It is given the operands that it
    /// declares, and these scalars.
    pub fn epilogue(mut self, epilogue: OwnEpilogue, operands: &[TensorRef<'a, P>], scalars: [f32; 4]) -> Self {
        let operands = operands.iter().map(|&view| self.borrowed.input(view)).collect();
        Self { own: Some((epilogue, operands, scalars)), ..self }
    }

    /// Writes the result to `out`, which is [m, n].
    pub fn to(mut self, out: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let out = self.borrowed.output(out);
        self.call(out)
    }

    /// Adds the result to `out`, which takes the place of the residual.
    pub fn add_to(mut self, out: impl Into<TensorMut<'a, P>>) -> Call<'a, P> {
        let out = self.borrowed.output(out);
        Self { residual: Some(out), ..self }.call(out)
    }

    fn call(self, out: Tensor) -> Call<'a, P> {
        use linear::Call as Inner;
        let call = self.activation.into_iter().fold(Inner::new(self.inputs[0], self.inputs[1], out), Inner::activation);
        let call = self.bias.into_iter().fold(call, Inner::bias);
        let call = self.residual.into_iter().fold(call, Inner::residual);
        let call = self.gated.into_iter().fold(call, Inner::gated);
        let call =
            self.own.into_iter().fold(call, |call, (own, operands, scalars)| call.epilogue(own, &operands, scalars));
        let call = self.keep.into_iter().fold(call, Inner::keep);
        self.borrowed.call(self.keep_up.into_iter().fold(call, Inner::keep_up), linear::Variant::Auto)
    }
}
