//! The plans of a variant for a problem, in order.

use super::planner::{hopper, passes, simt};
use super::{Call, Problem, Product, Variant, effort};
use crate::op::{Effort, Plannable};
use crate::plan::Plan;
use crate::{Card, DType, Error, Result};

impl Plannable for Problem {
    type Op = Call;
    type Variant = Variant;

    fn example(&self) -> Call {
        Call::posing(self)
    }

    fn plans(&self, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        sorted(self, variant, card, best_only)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        effort::of(self, plan)
    }

    fn sizes(&self) -> String {
        format!("{}x{}x{}", self.m, self.n, self.k)
    }
}

fn sorted(problem: &Problem, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
    variant.check(problem.dtype, card)?;
    if problem.m == 0 || problem.n == 0 {
        return Ok(vec![Plan::new("nothing")]);
    }
    let product = Product { best_only, ..Product::of(problem) };
    if problem.k == 0 || problem.alpha_is_zero {
        return Ok(vec![passes::scale(&product, card)]);
    }
    let mut plans = variant.planner()(&product, card);
    let excess = plans.iter().flat_map(|plan| &plan.launches).find_map(|launch| launch.excess(card));
    plans.retain(|plan| plan.launches.iter().all(|launch| launch.fits(card)));
    if plans.is_empty() {
        let (name, Problem { m, n, k, dtype, out_dtype, .. }) = (&card.name, problem);
        let why = excess.map_or_else(|| format!("has no plan for that, from {dtype} to {out_dtype}"), Into::into);
        return Err(Error::lacking(format!("`{variant}` can't launch {m}x{n}x{k} on the {name}: it {why}")));
    }
    plans.sort_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
    Ok(plans)
}

/// Below this k, the two bits that `split` drops from each element cost more than its better summation gains.
const LEAST_SPLIT_K: u32 = 128;

/// Below these operations `split` gains too little to give up an exact product with the identity.
pub(crate) const LEAST_SPLIT_FLOPS: f64 = (1u64 << 29) as f64;

/// All the plans that are worth a look.
pub(crate) fn auto(product: &Product, card: &Card) -> Vec<Plan> {
    let mut plans = simt::plans(product, card);
    if card.has(90) && product.a.dtype != DType::F32 {
        plans.extend(hopper::hopper(product, card));
    } else if card.has(90) && product.a.cols >= LEAST_SPLIT_K && product.flops() > LEAST_SPLIT_FLOPS {
        plans.extend(hopper::split(product, card));
    }
    plans
}
