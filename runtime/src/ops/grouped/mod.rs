//! Groups of products whose sizes are read on the device, as a mixture of experts has them.

use kernels_gpu::gemm::batch::Cut;

use super::batched::planner::{self, Products};
pub use super::gemm::Variant;
use super::{batched, gemm};
use crate::op::{Access, Effort, Kind, Op, Operand, Plannable, Tensor};
use crate::plan::{Plan, Scalars};
use crate::{Card, Error, Result};

/// A product for each group. Its operands are A, B, the output and the offsets, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call([Tensor; 4]);

impl Call {
    /// `offsets` is i32, and holds each group's end. One that falls or overshoots is clamped.
    ///
    /// With `a` of [rows, k] and `b` of [groups, k, n] they divide the rows, and `out` is [rows, n]. Its rows after the
    /// last end become zero. With `a` of [m, k] and `b` of [k, n] they divide k, and `out` is [groups, m, n].
    #[inline]
    pub fn new(a: Tensor, b: Tensor, offsets: Tensor, out: Tensor) -> Self {
        Self([a, b, out, offsets])
    }

    fn cut(&self) -> Result<Cut> {
        let [a, b, out, offsets] = &self.0;
        let refuse = |why: &str| Err(Error::input(format!("A is {a} and B is {b}: {why}")));
        let (&[groups], Kind::I32) = (offsets.shape(), offsets.kind) else {
            return Err(Error::input(format!("the offsets are {offsets}, but must be [groups] of i32")));
        };
        let (cut, product) = match (a.shape(), b.shape()) {
            (&[_, k], &[depth, _] | &[_, depth, _]) if k != depth => return refuse("the inner sizes differ"),
            (&[_, _], &[count, _, _]) if count != groups => {
                return Err(Error::input(format!("B is {b} and the offsets are {offsets}: each matrix needs one")));
            }
            (&[rows, _], &[_, _, n]) => (Cut::Rows, &[rows, n][..]),
            (&[m, _], &[_, n]) => (Cut::Depth, &[groups, m, n][..]),
            _ => return refuse("they must be [rows, k] and [groups, k, n], or else [m, k] and [k, n]"),
        };
        if out.shape() != product {
            return Err(Error::input(format!("the output is {out}, but the product of {a} and {b} is {product:?}")));
        }
        Ok(cut)
    }
}

impl Op for Call {
    type Problem = Problem;
    type Operands = [Operand; 4];

    #[inline]
    fn operands(&self) -> [Operand; 4] {
        let [a, b, out, offsets] = &self.0;
        let input = if out.extents().contains(&0) { Access::Unused } else { Access::Read };
        let out = out.operand("the output", Access::Write);
        [a.operand("A", input), b.operand("B", input), out, offsets.operand("the offsets", input)]
    }

    fn on(&self, operands: &[Operand; 4]) -> Self {
        Self(std::array::from_fn(|place| self.0[place].on(&operands[place])))
    }

    #[inline]
    fn scalars(&self) -> Scalars {
        [1.0, 0.0, 0.0, 0.0]
    }

    fn pose(&self) -> Result<Problem> {
        let (cut, [a, b, out, _]) = (self.cut()?, self.0);
        Ok(Problem { call: Self(self.0.map(Tensor::anywhere)), cut, whole: batched::Call::new(a, b, out).first()? })
    }
}

/// All that the planner may know about a [`Call`]. The groups' sizes are not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    call: Call,
    cut: Cut,
    /// The product if the first group had everything.
    whole: gemm::Problem,
}

impl Problem {
    fn products(&self) -> Products {
        let [a, b, out, offsets] = self.call.0;
        let steps = [a, b, out].map(|tensor| [0, tensor.steps()[1]]);
        Products::new(self.cut, self.whole, [1, offsets.shape()[0] as u32], steps, offsets.strides()[0])
    }
}

impl Plannable for Problem {
    type Op = Call;
    type Variant = Variant;

    fn example(&self) -> Call {
        self.call
    }

    fn plans(&self, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        planner::plans(&self.products(), variant, card, best_only)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        planner::effort(&self.products(), plan)
    }

    fn sizes(&self) -> String {
        let [a, b, _, offsets] = self.call.0;
        format!("{a} times {b} in {} groups", offsets.shape()[0])
    }
}
