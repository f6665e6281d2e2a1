//! Ways to lay a tensor out in memory.

use runtime::op::{Kind, Tensor};

named! {
    /// What lies between a tensor's elements.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Spacing {
        /// Nothing
        Dense = "dense",
        /// A gap after each row and each matrix; rows start at multiples of 16 bytes
        Padded = "padded",
        /// Rows are an odd number of elements apart, and start one element past a boundary
        Odd = "odd",
        /// As odd, and every other element of a row is a gap
        Strided = "strided",
    }
}

impl Spacing {
    /// A tensor whose last axis runs fastest. For one that is stored by columns, exchange the two and take `.t()`.
    pub fn tensor<const RANK: usize>(self, kind: Kind, shape: [u64; RANK]) -> Tensor {
        let (mut strides, mut stride) = ([0; RANK], if self == Self::Strided { 2u64 } else { 1 });
        for axis in (0..RANK).rev() {
            strides[axis] = stride;
            // Strides this large are refused with the call.
            let reach = stride.saturating_mul(shape[axis].max(1)).min(1 << 62);
            stride = match self {
                Self::Dense => reach,
                Self::Padded => (reach + 1).next_multiple_of(16),
                Self::Odd | Self::Strided => (reach + 1) | 1,
            };
        }
        let shift = if matches!(self, Self::Odd | Self::Strided) { kind.size() as u64 } else { 0 };
        Tensor::new(shift, kind, shape, strides)
    }
}
