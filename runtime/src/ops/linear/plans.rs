//! The plans of a variant for a layer, in order.

use super::call::WEIGHT;
use super::{Call, Variant, fused, unfused};
use crate::op::{Effort, Plannable};
use crate::plan::Plan;
use crate::{Card, DType, Error, Result};

/// A [`Call`] without its addresses and scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(super) call: Call,
    /// Of x and the weights.
    pub(super) dtype: DType,
    /// m, n and k.
    pub(super) shape: [u32; 3],
}

impl Plannable for Problem {
    type Op = Call;
    type Variant = Variant;

    fn example(&self) -> Call {
        self.call
    }

    fn plans(&self, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        if self.shape[..2].contains(&0) {
            return Ok(vec![Plan::new("nothing")]);
        }
        let mut plans = Vec::new();
        if variant != Variant::Fused {
            plans.extend(unfused::plans(self, card, best_only)?);
        }
        if variant != Variant::Unfused && (variant == Variant::Fused || unfused::as_plain_product(self).is_none()) {
            plans.extend(fused::plans(self, card, best_only));
        }
        let excess = plans.iter().flat_map(|plan| &plan.launches).find_map(|launch| launch.excess(card));
        plans.retain(|plan| plan.launches.iter().all(|launch| launch.fits(card)));
        if plans.is_empty() {
            let (sizes, name, why) = (self.sizes(), &card.name, excess.unwrap_or("has no plan for that; use `auto`"));
            return Err(Error::lacking(format!("`{variant}` can't launch a layer of {sizes} on the {name}: it {why}")));
        }
        plans.sort_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
        Ok(plans)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        let (one, products) = (self.product(WEIGHT, self.out()).effort(plan), self.weights().len() as u32);
        Effort {
            seconds: one.seconds * f64::from(products),
            most_instructions: one.most_instructions.saturating_mul(4),
        }
    }

    fn sizes(&self) -> String {
        let [m, n, k] = self.shape;
        format!("{m}x{n}x{k}")
    }
}
