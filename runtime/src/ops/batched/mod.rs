//! Batches of products: C ← α·A·B + β·C for each matrix of C, broadcast as by `numpy.matmul`.

mod call;
pub(crate) mod planner;
mod problem;

pub use self::call::Call;
pub use self::problem::Problem;
pub use super::gemm::Variant;
