//! The operands, and the checks of their shapes.

use crate::op::{Access, Kind, Op, Operand, Tensor};
use crate::plan::Scalars;
use crate::{Error, Result};

/// Each block's scale is its largest finite size over the format's, and its values are `x` over that, rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Call {
    /// f32, f16 or bf16.
    pub x: Tensor,
    /// e4m3 or e5m2, in the same shape.
    pub values: Tensor,
    /// f32, in the shape that [`scales_shape`] gives.
    pub scales: Tensor,
    /// A block's extent along the last two axes. One that is too large takes the whole axis.
    pub block: [u64; 2],
}

/// A call without its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem(pub(super) Call);

/// The shape of the scales for an input of this `shape`: the same, with blocks counted along the last two axes.
pub fn scales_shape(shape: &[u64], block: [u64; 2]) -> Result<Vec<u64>> {
    if block.contains(&0) {
        return Err(Error::input(format!("a block of {block:?} has no elements; each side must be at least 1")));
    }
    let mut shape = shape.to_vec();
    shape.iter_mut().rev().zip(block.into_iter().rev()).for_each(|(extent, side)| *extent = extent.div_ceil(side));
    Ok(shape)
}

impl Call {
    /// See the fields.
    pub fn new(x: Tensor, values: Tensor, scales: Tensor, block: [u64; 2]) -> Self {
        Self { x, values, scales, block }
    }
}

impl Op for Call {
    type Problem = Problem;
    type Operands = [Operand; 3];

    fn operands(&self) -> [Operand; 3] {
        let Self { x, values, scales, .. } = self;
        [x.operand("x", Access::Read), values.operand("values", Access::Write), scales.operand("scales", Access::Write)]
    }

    fn on(&self, [x, values, scales]: &[Operand; 3]) -> Self {
        Self::new(self.x.on(x), self.values.on(values), self.scales.on(scales), self.block)
    }

    fn scalars(&self) -> Scalars {
        Scalars::default()
    }

    fn pose(&self) -> Result<Problem> {
        let Self { x, values, scales, block } = *self;
        if !matches!(x.kind, Kind::Float(_)) {
            return Err(Error::input(format!("x is {x}, but only f32, f16 and bf16 can be quantised")));
        }
        if values.shape() != x.shape() || !matches!(values.kind, Kind::E4m3 | Kind::E5m2) {
            let shape = x.shape();
            return Err(Error::input(format!("values is {values}, but must be {shape:?} of e4m3 or e5m2, like x")));
        }
        let shape = scales_shape(x.shape(), block)?;
        if scales.shape() != shape || scales.kind != Kind::F32 {
            return Err(Error::input(format!("scales is {scales}, but the blocks of x, {x}, need {shape:?} of f32")));
        }
        let block = [0, 1].map(|side| block[side].min(x.extents()[2 + side]).max(1));
        Ok(Problem(Self::new(x.anywhere(), values.anywhere(), scales.anywhere(), block)))
    }
}
