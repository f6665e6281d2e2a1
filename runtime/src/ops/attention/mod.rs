//! Attention and its gradients: a [`Call`] names the operands, and a [`Variant`] the kernels.

mod call;
mod name;
mod planner;
mod problem;
mod variant;

pub use self::call::Call;
#[doc(hidden)]
pub use self::name::Name;
pub use self::problem::Problem;
pub use self::variant::Variant;
