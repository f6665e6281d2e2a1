//! The product of two matrices: C ← α·A·B + β·C.

mod call;
mod candidates;
mod effort;
pub mod own;
mod planner;
#[cfg(test)]
mod tests;
mod variant;

pub use self::call::{Call, Matrix};
pub(crate) use self::candidates::LEAST_SPLIT_FLOPS;
#[doc(hidden)]
pub use self::planner::Model;
#[doc(hidden)]
pub use self::planner::hopper::Correction;
pub(crate) use self::planner::hopper::plans_of_member;
pub(crate) use self::planner::hopper::whole::Whole;
pub use self::planner::{Bindings, Partials, Place, Planner, Problem, Product, Storage, TensorSpec, View, scale};
pub use self::variant::Variant;
