//! Plans for many products at once, be they a batch or groups.

mod cost;
mod each;
pub(crate) mod hopper;
mod pack;
mod portable;
mod products;

use kernels_gpu::gemm::batch::{Cut, Scheduler};

use self::products::MOST_TERMS;
pub(crate) use self::products::Products;
use super::Variant;
use crate::op::{Effort, Plannable};
use crate::ops::gemm::LEAST_SPLIT_FLOPS;
use crate::plan::Plan;
use crate::{Card, DType, Error, Result};

/// The microseconds that a launch takes to start and to drain.
const LAUNCH_US: f64 = 2.5;

/// From this k on, `split`'s error bound is less than that of fused multiply-adds. It is the size of many models' heads.
const LEAST_SPLIT_K: f64 = 64.0;

/// The variant's plans, the least estimate first.
pub(crate) fn plans(products: &Products, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
    if products.cut == Cut::Batch && products.count() == 1 {
        return products.plain.plans(variant, card, best_only);
    }
    variant.check(products.plain.dtype, card)?;
    if products.is_empty() {
        return Ok(vec![Plan::new("nothing")]);
    }
    let turned = products.with_c_by_rows();
    let mut plans = match variant {
        _ if products.has_no_terms() => portable::small(&turned, card),
        Variant::Auto => auto(&turned, card),
        Variant::Hopper if !turned.is_short_enough() => return Err(too_long(&turned)),
        Variant::Hopper | Variant::Split => hopper::plans(&turned, card),
        _ => return each::of_rung(products, variant, card).map(|plan| vec![plan]),
    };
    plans.extend(each::if_few(products, variant, card));
    plans.retain(|plan| plan.launches.iter().all(|launch| launch.fits(card)));
    if plans.is_empty() {
        let most = Scheduler::MOST_TILES;
        return Err(Error::input(format!(
            "these products have more than {most} tiles; divide them among several calls"
        )));
    }
    plans.sort_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
    Ok(plans)
}

/// All the plans that are worth a look.
fn auto(products: &Products, card: &Card) -> Vec<Plan> {
    let (([m, n, k], count), mut plans) = (products.typical(), portable::plans(products, card));
    let suits_tensor_cores = match products.plain.dtype {
        DType::F32 => k >= LEAST_SPLIT_K && 2.0 * m * n * k * count > LEAST_SPLIT_FLOPS,
        _ => products.is_short_enough(),
    };
    if card.has(90) && suits_tensor_cores {
        plans.extend(hopper::plans(products, card));
    }
    plans
}

fn too_long(products: &Products) -> Error {
    let k = products.plain.k;
    Error::input(format!("in batches and groups `hopper` adds up at most {MOST_TERMS} terms, not {k}; use auto"))
}

/// What one of those plans asks of the emulator.
pub(crate) fn effort(products: &Products, plan: &Plan) -> Effort {
    let volume = |size: [u32; 3]| size.into_iter().map(f64::from).product::<f64>();
    let (([m, n, _], count), main) = (products.typical(), plan.main_launch());
    let padded = |size: [u32; 3]| count * volume(size) * products.pieces(size).iter().product::<f64>();
    // Nanoseconds for a multiply-add, and the least tile.
    let (nanoseconds, tile) = match main.map(|launch| launch.family()) {
        None => (0.0, [1; 3]),
        Some("batch_small") => (15.0, [4, 4, 4]),
        Some("batch_warps") => (20.0, [16, 16, 16]),
        Some("batch_buffered") => (15.0, [64, 64, 8]),
        Some("batch_mma") => (3.0, [128, 128, 64]),
        Some(_) if products.plain.dtype == DType::F32 => (12.0, [16, 16, 16]),
        Some(_) => (0.4, [64, 64, 64]),
    };
    let threads: f64 = plan.launches.iter().map(|launch| volume(launch.grid) * volume(launch.block)).sum();
    let seconds = (nanoseconds * padded(tile) + 100.0 * count * m * n + 500.0 * threads) * 1e-9;
    if products.cut == Cut::Batch
        && main.is_some_and(|launch| kernels_gpu::registry::serves_plain_products(launch.kernel))
    {
        let mut effort = products.plain.effort(plan);
        // That counts every launch's threads, but only one product.
        effort.seconds = count * effort.seconds - (count - 1.0) * 500e-9 * threads;
        return effort;
    }
    Effort { seconds, most_instructions: (4.0 * padded([128, 128, 1])) as u64 }
}
