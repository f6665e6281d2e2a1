//! A batch as a plain product for each matrix. Every rung can do that, and a few large matrices lose nothing by it.

use std::sync::Arc;

use kernels_gpu::gemm::batch::Cut;

use super::{Products, Variant};
use crate::op::Plannable;
use crate::plan::{Arguments, Launch, Params, Plan};
use crate::{Card, Error, Result};

/// The most matrices for a rung that has no kernel for batches.
const MOST: u64 = 1024;

/// The most for which it is weighed against such kernels. Each launch costs the host some microseconds.
const FEW: u64 = 64;

fn plan(products: &Products, variant: Variant, card: &Card) -> Result<Plan> {
    let one = products.plain.plan(variant, card, u64::MAX)?;
    let mut all = Plan::new(format!("{} for each of {}", one.label, products.count()));
    all.scratch_bytes = one.scratch_bytes;
    let launches: Vec<_> = one.launches.into_iter().map(Arc::new).collect();
    for index in 0..products.count() {
        let inner = u64::from(products.counts[1]);
        let shifts = products.steps.map(|steps| index / inner * steps[0] + index % inner * steps[1]);
        launches.iter().for_each(|launch| all.push(shifted(launch, shifts), launch.estimate_us));
    }
    Ok(all)
}

/// The same launch on the matrices that lie so many bytes further on.
fn shifted(launch: &Arc<Launch>, shifts: [u64; 3]) -> Launch {
    let first = Arc::clone(launch);
    let binder = Box::new(move |arguments: &Arguments, params: &mut Params| {
        let addresses = [0, 1, 2].map(|place| arguments.address(place) + shifts[place]);
        let encode = &|spec: &_| arguments.tensor_map(spec).map(|map| map.0);
        first.bind(&Arguments::new(addresses, arguments.scalars, arguments.scratch, encode), params)
    });
    Launch { binder, cost: None, detail: None, settings: launch.settings.clone(), ..**launch }
}

/// The plan of a variant that has kernels for batches too, if it could be the faster.
pub(super) fn if_few(products: &Products, variant: Variant, card: &Card) -> Option<Plan> {
    let suits = products.cut == Cut::Batch && products.count() <= FEW && !products.has_no_terms();
    suits.then(|| plan(products, variant, card).ok())?
}

/// The plan of a variant that has none.
pub(super) fn of_rung(products: &Products, variant: Variant, card: &Card) -> Result<Plan> {
    let (count, way_out) = (products.count(), "use auto, or on Hopper hopper or split");
    match products.cut {
        Cut::Batch if count <= MOST => plan(products, variant, card),
        Cut::Batch => Err(Error::input(format!(
            "`{variant}` takes a launch for each matrix, and so at most {MOST} of them, not {count}; {way_out}"
        ))),
        _ => Err(Error::input(format!("`{variant}` can't read the groups' sizes on the device; {way_out}"))),
    }
}
