//! What [`Variant::Own`](crate::Variant::Own) stands for in this process.

use std::sync::{PoisonError, RwLock};

use crate::plan::{Plan, Planner, Product};
use crate::ptx::{self, Embedded};
use crate::{Card, DType};

#[derive(Clone, Copy)]
pub struct Own {
    pub planner: Planner,
    pub dtypes: &'static [DType],
    pub ptx: Embedded,
}

static OWN: RwLock<Option<Own>> = RwLock::new(None);

#[cfg(feature = "cli")]
pub fn set(own: Own) {
    *OWN.write().unwrap_or_else(PoisonError::into_inner) = Some(own);
}

pub fn get() -> Option<Own> {
    *OWN.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn dtypes() -> &'static [DType] {
    get().map_or(&[DType::F32], |own| own.dtypes)
}

/// The user's plans. Their kernels are first seen here, so this is where they meet their PTX.
pub fn plan(product: &Product, card: &Card) -> Vec<Plan> {
    let Some(own) = get() else { return Vec::new() };
    let plans = (own.planner)(product, card);
    plans.iter().flat_map(|plan| &plan.launches).for_each(|launch| ptx::register(launch.kernel, own.ptx));
    plans
}
