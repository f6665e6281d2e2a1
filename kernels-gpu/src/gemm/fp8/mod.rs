//! Products of FP8 matrices that have scales, and the kernels that make such matrices.

mod operands;
pub mod quantize;
pub mod widening;

pub use self::operands::{Bias, Factors, Format, Groups, STEP, Scales};
