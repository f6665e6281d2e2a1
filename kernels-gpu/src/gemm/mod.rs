//! The ladder, one rung to a file, and the passes around a product.

mod operands;
mod output;
pub mod pack;
pub mod reduce;
pub mod scale;

pub use operands::{Gate, Gemm, Matrix};
pub use output::Output;
