//! The operands of attention.

use crate::op::{Access, Operand, Tensor};

/// An operand's place in a call's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Name {
    Q,
    K,
    V,
    Out,
    Lse,
    Mask,
    KeyLengths,
    QueryOffsets,
    KeyOffsets,
    DOut,
    DQ,
    DK,
    DV,
}

impl Name {
    /// In the list's order.
    pub const ALL: [Self; 13] = {
        use Name::*;
        [Q, K, V, Out, Lse, Mask, KeyLengths, QueryOffsets, KeyOffsets, DOut, DQ, DK, DV]
    };

    /// As messages spell it.
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Q => "Q",
            Self::K => "K",
            Self::V => "V",
            Self::Out => "the output",
            Self::Lse => "the log-sum-exp",
            Self::Mask => "the mask",
            Self::KeyLengths => "key_lengths",
            Self::QueryOffsets => "query_offsets",
            Self::KeyOffsets => "key_offsets",
            Self::DOut => "the output's gradient",
            Self::DQ => "dQ",
            Self::DK => "dK",
            Self::DV => "dV",
        }
    }

    pub(super) fn is_written(self, backward: bool) -> bool {
        matches!(self, Self::DQ | Self::DK | Self::DV) || (matches!(self, Self::Out | Self::Lse) && !backward)
    }

    pub(super) fn operand(self, tensor: Option<Tensor>, backward: bool) -> Operand {
        let access = if self.is_written(backward) { Access::Write } else { Access::Read };
        tensor.map_or(Operand::absent(self.text()), |tensor| tensor.operand(self.text(), access))
    }

    /// Which of batch, head, row and column each of its axes is.
    pub(super) fn axes(self, packed: bool) -> &'static [usize] {
        match (self, packed) {
            (Self::KeyLengths | Self::QueryOffsets | Self::KeyOffsets, _) => &[2],
            (Self::Lse, false) => &[0, 1, 2],
            (Self::Lse, true) => &[2, 1],
            (Self::Mask, _) | (_, false) => &[0, 1, 2, 3],
            (_, true) => &[2, 1, 3],
        }
    }

    /// The tensor's extents and strides as batch × head × row × column. Packed sequences are one batch.
    pub(super) fn layout(self, tensor: &Tensor, packed: bool) -> [[u64; 4]; 2] {
        let (mut extents, mut strides, axes) = ([1; 4], [0; 4], self.axes(packed));
        for (&axis, given) in axes.iter().zip(4 - axes.len()..) {
            (extents[axis], strides[axis]) = (tensor.extents()[given], tensor.steps()[given]);
        }
        [extents, strides]
    }
}

/// Each operand, if it is there.
pub(super) type Tensors = [Option<Tensor>; Name::ALL.len()];
