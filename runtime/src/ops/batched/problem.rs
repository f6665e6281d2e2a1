//! A batch without its addresses, and its plans.

use kernels_gpu::gemm::batch::Cut;

use super::planner::{self, Products};
use super::{Call, Variant};
use crate::op::{Effort, Plannable, Tensor};
use crate::ops::gemm::{self, Storage};
use crate::plan::Plan;
use crate::{Card, Result};

/// All that the planner may know about a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(super) tensors: [Tensor; 3],
    pub(super) first: gemm::Problem,
}

/// The rows of `count` matrices that lie `step` apart, as those of one matrix: its row stride, if there is one.
fn stacked(storage: Storage, rows: u32, step: u64) -> Option<Storage> {
    let row_stride = if rows == 1 { step } else { storage.row_stride };
    (row_stride.checked_mul(rows.into()) == Some(step)).then_some(Storage { row_stride, ..storage })
}

/// The product that takes in a whole batch axis, if its matrices share B and their rows follow each other.
fn taller(first: gemm::Problem, count: u32, [a, b, c]: [u64; 3]) -> Option<gemm::Problem> {
    let m = first.m.checked_mul(count).filter(|&m| m <= i32::MAX as u32 && b == 0)?;
    Some(gemm::Problem { m, a: stacked(first.a, first.m, a)?, c: stacked(first.c, first.m, c)?, ..first })
}

/// Cᵀ = Bᵀ·Aᵀ.
fn transposed(problem: gemm::Problem) -> gemm::Problem {
    let turn = |of: Storage| Storage { row_stride: of.col_stride, col_stride: of.row_stride, ..of };
    gemm::Problem { m: problem.n, n: problem.m, a: turn(problem.b), b: turn(problem.a), c: turn(problem.c), ..problem }
}

impl Problem {
    /// As few and as large products as the strides allow.
    fn products(&self) -> Products {
        let [outer, inner, ..] = self.tensors[2].extents();
        let (mut first, mut counts) = (self.first, [outer as u32, inner as u32]);
        let mut steps = self.tensors.map(|tensor| [tensor.steps()[0], tensor.steps()[1]]);
        // Either axis may be the one whose matrices are neighbours.
        for axis in [1, 0, 1] {
            let [a, b, c] = steps.map(|steps| steps[axis]);
            let wider = || taller(transposed(first), counts[axis], [b, a, c]).map(transposed);
            if let Some(larger) = taller(first, counts[axis], [a, b, c]).or_else(wider).filter(|_| counts[axis] > 1) {
                (first, counts[axis]) = (larger, 1);
                steps.iter_mut().for_each(|steps| steps[axis] = 0);
            }
        }
        Products::new(Cut::Batch, first, counts, steps, 0)
    }
}

impl Plannable for Problem {
    type Op = Call;
    type Variant = Variant;

    fn example(&self) -> Call {
        let ([a, b, c], factor) = (self.tensors, |is_zero: bool| f32::from(!is_zero));
        Call::new(a, b, c).alpha(factor(self.first.alpha_is_zero)).beta(factor(self.first.beta_is_zero))
    }

    fn plans(&self, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        planner::plans(&self.products(), variant, card, best_only)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        planner::effort(&self.products(), plan)
    }

    fn sizes(&self) -> String {
        format!("{} times {}", self.tensors[0], self.tensors[1])
    }
}
