//! Where things lie: pure arithmetic, shared by kernels and planner.

mod divisor;
mod order;
pub mod swizzle;

pub use divisor::Divisor;
pub use order::TileOrder;
