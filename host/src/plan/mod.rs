//! From a problem and a card to a list of launches, by arithmetic alone. Both back ends run the same plan.

mod blocks;
pub(crate) mod hopper;
pub(crate) mod ladder;
mod launch;
mod passes;
mod simt;
#[cfg(test)]
mod tests;
mod view;

use kernels_gpu::KernelInfo;
pub use launch::{Bindings, Launch, Params, TensorSpec};
pub use passes::Partials;
pub use view::{Place, Product, View};

use crate::{Card, DType, Error, Problem, Result, Variant};

/// Every way in which a variant can compute a product on a card. No size is zero, and α is not.
pub type Planner = fn(&Product, &Card) -> Vec<Plan>;

/// Launches that compute a product, in order, on one stream.
#[derive(Debug, Default)]
pub struct Plan {
    /// The kernels.
    pub launches: Vec<Launch>,
    /// The memory that they need besides A, B and C. It starts at a multiple of 256 bytes, and needn't be cleared.
    pub scratch_bytes: u64,
    /// The main kernel and its settings, in a few words.
    pub label: String,
    /// The cost model's time.
    pub estimate_us: f64,
}

impl Plan {
    /// A plan with no launches yet.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// Appends a launch that should take `us` microseconds.
    pub fn push(&mut self, launch: Launch, us: f64) {
        self.launches.push(Launch { estimate_us: us, ..launch });
        self.estimate_us += us;
    }

    /// The kernel that multiplies. Packing and reducing may take longer, but they need less shared memory.
    pub fn main_kernel(&self) -> Option<&'static KernelInfo> {
        let main = self.launches.iter().max_by_key(|launch| (launch.shared_bytes, launch.estimate_us as u64));
        main.map(|launch| launch.kernel)
    }

    /// Sets `bytes` of scratch memory aside.
    pub fn scratch(&mut self, bytes: u64) -> Place {
        let offset = self.scratch_bytes;
        self.scratch_bytes = offset.saturating_add(bytes).saturating_add(255) & !255;
        Place::Scratch(offset)
    }
}

/// A plan of one launch, named after its kernel.
impl From<Launch> for Plan {
    fn from(launch: Launch) -> Self {
        Self { label: launch.kernel.name.into(), launches: vec![launch], ..Self::default() }
    }
}

/// The plan with the least estimate among those that need at most `scratch_limit` bytes.
pub fn plan(problem: &Problem, variant: Variant, card: &Card, scratch_limit: u64) -> Result<Plan> {
    let all = sorted(problem, variant, card, scratch_limit == u64::MAX)?;
    let needed = all.iter().map(|plan| plan.scratch_bytes).min().unwrap_or(0);
    let best = all.into_iter().find(|plan| plan.scratch_bytes <= scratch_limit);
    best.ok_or(Error::OutOfMemory { needed, free: scratch_limit })
}

/// Every plan that the variant has for the problem, the least estimate first. There is at least one.
pub fn candidates(problem: &Problem, variant: Variant, card: &Card) -> Result<Vec<Plan>> {
    sorted(problem, variant, card, false)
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
const LEAST_SPLIT_K: u32 = 256;

/// Below these operations `split` gains too little to give up an exact product with the identity.
const LEAST_SPLIT_FLOPS: f64 = (1u64 << 29) as f64;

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
