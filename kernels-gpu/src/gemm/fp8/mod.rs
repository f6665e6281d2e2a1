//! Products of FP8 matrices that have scales, and the kernels that make such matrices.

mod operands;
pub mod pack;
pub mod quantize;
pub mod widening;

pub(super) use self::operands::widen;
pub use self::operands::{Bias, Factors, Format, Groups, STEP, Scales};
