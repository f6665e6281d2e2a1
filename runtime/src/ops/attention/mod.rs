//! Attention and its gradients: a [`Call`] names the operands, and a [`Variant`] the kernels.

mod call;
mod name;
mod planner;
mod problem;
mod variant;

pub use self::call::Call;
pub use self::problem::Problem;
pub use self::variant::Variant;
