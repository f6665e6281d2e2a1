//! Attention, and its gradients.

use runtime::op::Tensor;
use runtime::ops::attention;

use super::call::Borrowed;
use super::{AttentionVariant, Call, TensorMut, TensorRef, operands};
use crate::Device;

/// `softmax(scale · Q·Kᵀ + mask) · V`, in f32, f16 or bf16. A query that sees no key gives zeros.
///
/// The tensors are [batch, heads, length, size]. K and V may have fewer heads, each serving consecutive ones of Q.
///
/// ```
/// use oxgemm::ops::{Attention, TensorMut, TensorRef};
///
/// // Two tokens with equal scores: the first sees itself, and the second the mean of both.
/// let (shape, zeros, mut out) = ([1, 1, 2, 8], [0.0f32; 16], [0.0f32; 16]);
/// let values = [[2.0f32; 8], [4.0; 8]].concat();
/// let (q, v) = (TensorRef::dense(&zeros, &shape)?, TensorRef::dense(&values, &shape)?);
/// oxgemm::Handle::new()?.run_host(Attention::new(q, q, v).causal(true).to(TensorMut::dense(&mut out, &shape)?))?;
/// assert_eq!((out[0], out[8]), (2.0, 3.0));
/// # Ok::<(), oxgemm::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Attention<'a, P = Device> {
    borrowed: Borrowed<'a, P>,
    inputs: [Tensor; 3],
    mask: Option<Tensor>,
    key_lengths: Option<Tensor>,
    offsets: Option<[Tensor; 2]>,
    scale: Option<f32>,
    window: [Option<u32>; 2],
    causal: bool,
    repeatable: bool,
    variant: AttentionVariant,
}

impl<'a, P> Attention<'a, P> {
    /// Every query sees every key, and the scale is one over the root of the head size.
    pub fn new(q: TensorRef<'a, P>, k: TensorRef<'a, P>, v: TensorRef<'a, P>) -> Self {
        let mut borrowed = Borrowed::new();
        Self {
            inputs: [q, k, v].map(|view| borrowed.input(view)),
            borrowed,
            mask: None,
            key_lengths: None,
            offsets: None,
            scale: None,
            window: [None; 2],
            causal: false,
            repeatable: false,
            variant: AttentionVariant::Auto,
        }
    }

    /// With another factor on the scores.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Whether a query sees no key after its own. The last query's own key is the last in use.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// A query sees only so many keys to the left and the right of its own. `None` is no limit.
    pub fn window(self, left: Option<u32>, right: Option<u32>) -> Self {
        Self { window: [left, right], ..self }
    }

    operands! {
        /// It broadcasts to [batch, heads, queries, keys]. If it is boolean, true attends; otherwise it is added.
        mask: TensorRef, input;
        /// How many of each sequence's keys are in use, as i32.
        key_lengths: TensorRef, input;
    }

    /// The tensors are [tokens, heads, size], and hold sequences that start at these i32 offsets. One more offset says
    /// where the last ends.
    pub fn packed(mut self, query_offsets: TensorRef<'a, P>, key_offsets: TensorRef<'a, P>) -> Self {
        self.offsets = Some([query_offsets, key_offsets].map(|view| self.borrowed.input(view)));
        self
    }

    /// Whether dQ must have the same bits every time, as all other results do. It is slower on Hopper.
    pub fn repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }

    /// With one rung of the ladder in place of `auto`.
    pub fn variant(self, variant: AttentionVariant) -> Self {
        Self { variant, ..self }
    }

    /// Writes the result to `out`, which is like Q.
    pub fn to(mut self, out: TensorMut<'a, P>) -> Call<'a, P> {
        let out = self.borrowed.output(out);
        self.call(out, |call| call)
    }

    /// Also writes each query's log-sum-exp, which the gradients need. It is f32, of Q's shape without the last axis.
    pub fn to_with_lse(mut self, out: TensorMut<'a, P>, lse: TensorMut<'a, P>) -> Call<'a, P> {
        let [out, lse] = [out, lse].map(|view| self.borrowed.output(view));
        self.call(out, |call| call.lse(lse))
    }

    /// Writes dQ, dK and dV, given what [`to_with_lse`](Self::to_with_lse) wrote, and the output's gradient.
    pub fn backward(
        mut self,
        out: TensorRef<'a, P>,
        lse: TensorRef<'a, P>,
        d_out: TensorRef<'a, P>,
        gradients: [TensorMut<'a, P>; 3],
    ) -> Call<'a, P> {
        let [out, lse, d_out] = [out, lse, d_out].map(|view| self.borrowed.input(view));
        let gradients = gradients.map(|view| self.borrowed.output(view));
        self.call(out, |call| call.lse(lse).backward(d_out, gradients))
    }

    fn call(self, out: Tensor, finish: impl FnOnce(attention::Call) -> attention::Call) -> Call<'a, P> {
        use attention::Call as Inner;
        let ([q, k, v], [left, right]) = (self.inputs, self.window);
        let call = Inner::new(q, k, v, out).causal(self.causal).window(left, right).repeatable(self.repeatable);
        let call = self.scale.into_iter().fold(call, Inner::scale);
        let call = self.mask.into_iter().fold(call, Inner::mask);
        let call = self.key_lengths.into_iter().fold(call, Inner::key_lengths);
        let call = self.offsets.into_iter().fold(call, |call, [queries, keys]| call.packed(queries, keys));
        self.borrowed.call(finish(call), self.variant)
    }
}
