//! One call of attention, forward or backward.

use super::Problem;
use super::name::{Name, Tensors};
use crate::op::{Op, Operand, Tensor};
use crate::plan::Scalars;
use crate::{Error, Result};

/// O = softmax(scale · Q·Kᵀ + mask) · V, or its gradients. A query that sees no key gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub(super) tensors: Tensors,
    pub(super) scale: f32,
    pub(super) window: [Option<u32>; 2],
    pub(super) causal: bool,
    pub(super) repeatable: bool,
}

impl Call {
    /// Full attention on tensors of `[batch, heads, length, size]`, scaled by one over the root of the size. K and V may
    /// have fewer heads than Q, each serving consecutive ones.
    pub fn new(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Self {
        let scale = (q.extents()[3].max(1) as f32).sqrt().recip();
        let blank = Self { tensors: [None; _], scale, window: [None; 2], causal: false, repeatable: false };
        blank.with(Name::Q, q).with(Name::K, k).with(Name::V, v).with(Name::Out, out)
    }

    fn with(mut self, name: Name, tensor: Tensor) -> Self {
        self.tensors[name as usize] = Some(tensor);
        self
    }

    /// With another factor on the scores.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Whether a query sees no key after its own. The last query's own key is the last in use.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// A query sees only so many keys to the left and the right of its own. `None` is no limit.
    pub fn window(self, left: Option<u32>, right: Option<u32>) -> Self {
        Self { window: [left, right], ..self }
    }

    /// With a mask that broadcasts to `[batch, heads, queries, keys]`. If it is boolean, true attends; otherwise it is
    /// f32 or of Q's type, and added to the scores.
    pub fn mask(self, mask: Tensor) -> Self {
        self.with(Name::Mask, mask)
    }

    /// Only so many of each sequence's keys are in use: a vector of i32. A length beyond the keys counts as all of them.
    pub fn key_lengths(self, lengths: Tensor) -> Self {
        self.with(Name::KeyLengths, lengths)
    }

    /// The tensors are `[tokens, heads, size]`, and hold sequences that start at these offsets, which are vectors of i32;
    /// one more says where the last ends.
    ///
    /// An offset that falls counts as the greatest before it, and one that overshoots as the end. Rows of no sequence
    /// give zeros.
    pub fn packed(self, query_offsets: Tensor, key_offsets: Tensor) -> Self {
        self.with(Name::QueryOffsets, query_offsets).with(Name::KeyOffsets, key_offsets)
    }

    /// Also gives each query's log-sum-exp: f32 in Q's shape without the last axis, and −∞ for a query that sees no key.
    pub fn lse(self, lse: Tensor) -> Self {
        self.with(Name::Lse, lse)
    }

    /// The backward pass of this call, which reads its output and log-sum-exp, and writes dQ, dK and dV.
    pub fn backward(self, d_out: Tensor, [d_q, d_k, d_v]: [Tensor; 3]) -> Self {
        self.with(Name::DOut, d_out).with(Name::DQ, d_q).with(Name::DK, d_k).with(Name::DV, d_v)
    }

    /// Whether dQ must have the same bits every time, as all other results do. It is slower on Hopper.
    pub fn repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }
}

impl Op for Call {
    type Problem = Problem;
    type Operands = [Operand; Name::ALL.len()];

    fn operands(&self) -> Self::Operands {
        let backward = self.tensors[Name::DOut as usize].is_some();
        Name::ALL.map(|name| name.operand(self.tensors[name as usize], backward))
    }

    fn on(&self, operands: &Self::Operands) -> Self {
        let moved = |place: usize| self.tensors[place].map(|tensor| tensor.on(&operands[place]));
        Self { tensors: std::array::from_fn(moved), ..*self }
    }

    fn scalars(&self) -> Scalars {
        [self.scale, 0.0, 0.0, 0.0]
    }

    fn pose(&self) -> Result<Problem> {
        if !self.scale.is_finite() {
            return Err(Error::input(format!("the scale is {}; give a finite one", self.scale)));
        }
        Problem::of(self)
    }
}
