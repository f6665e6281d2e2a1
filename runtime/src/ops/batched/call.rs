//! A batch at known addresses.

use super::Problem;
use crate::op::{Access, Kind, Op, Operand, Tensor};
use crate::ops::gemm;
use crate::plan::Scalars;
use crate::{Error, Result};

/// C ← α·A·B + β·C. The last two axes are the matrices', and up to two before them the batch's.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    tensors: [Tensor; 3],
    alpha: f32,
    beta: f32,
}

impl Call {
    /// C ← A·B, with A of […, m, k], B of […, k, n] and C of […, m, n]. Where A or B lacks a batch axis, or has one of
    /// extent 1, its matrix serves all of the other's.
    #[inline]
    pub fn new(a: Tensor, b: Tensor, c: Tensor) -> Self {
        Self { tensors: [a, b, c], alpha: 1.0, beta: 0.0 }
    }

    /// Multiplies the product. If it is zero, A and B are not read.
    #[inline]
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Multiplies what C held. If it is zero, C is not read.
    #[inline]
    pub fn beta(self, beta: f32) -> Self {
        Self { beta, ..self }
    }

    /// The product of the first matrices, which have these types and strides.
    pub(crate) fn first(&self) -> Result<gemm::Problem> {
        let matrix = |name: &str, tensor: Tensor| {
            let ([.., rows, cols], [.., row_stride, col_stride]) = (tensor.extents(), tensor.steps());
            let Kind::Float(dtype) = tensor.kind else {
                return Err(Error::input(format!("{name} is {tensor}, but must be of f32, tf32, f16 or bf16")));
            };
            Ok(gemm::Matrix { address: tensor.address, rows, cols, row_stride, col_stride, dtype })
        };
        let Self { tensors: [a, b, c], alpha, beta } = *self;
        gemm::Call { a: matrix("A", a)?, b: matrix("B", b)?, c: matrix("C", c)?, alpha, beta }.pose()
    }

    fn require_shapes(&self) -> Result<()> {
        let [a, b, c] = self.tensors;
        let refuse = |why: &str| Err(Error::input(format!("A is {a} and B is {b}: {why}")));
        let ([a0, a1, m, k], [b0, b1, depth, n]) = (a.extents(), b.extents());
        let broadcast = |x: u64, y: u64| (x == y || y == 1).then_some(x).or((x == 1).then_some(y));
        if a.shape().len().min(b.shape().len()) < 2 {
            return refuse("each needs at least two axes; make a vector a row or a column");
        }
        if k != depth {
            return refuse("the inner sizes differ");
        }
        let Some((outer, inner)) = broadcast(a0, b0).zip(broadcast(a1, b1)) else {
            return refuse("along each batch axis their extents must be the same, or one of them 1");
        };
        let product = [outer, inner, m, n];
        if c.extents() != product || c.shape().len() < 2 {
            let shape = &product[4 - a.shape().len().max(b.shape().len())..];
            return Err(Error::input(format!("C is {c}, but the product of {a} and {b} is {shape:?}")));
        }
        Ok(())
    }
}

impl Op for Call {
    type Problem = Problem;
    type Operands = [Operand; 3];

    #[inline]
    fn operands(&self) -> [Operand; 3] {
        let [a, b, c] = &self.tensors;
        let reads_inputs = self.alpha != 0.0 && !c.extents().contains(&0);
        let input = if reads_inputs { Access::Read } else { Access::Unused };
        let output = if self.beta == 0.0 { Access::Write } else { Access::Update };
        [a.operand("A", input), b.operand("B", input), c.operand("C", output)]
    }

    fn on(&self, operands: &[Operand; 3]) -> Self {
        Self { tensors: std::array::from_fn(|place| self.tensors[place].on(&operands[place])), ..*self }
    }

    #[inline]
    fn scalars(&self) -> Scalars {
        [self.alpha, self.beta, 0.0, 0.0]
    }

    fn pose(&self) -> Result<Problem> {
        self.require_shapes()?;
        Ok(Problem { tensors: self.tensors.map(Tensor::anywhere), first: self.first()? })
    }
}
