//! The checks for FP8: of a product with scales, and of quantising.

mod quantized;
mod scaled;

pub use self::quantized::{Finding, check_quantized, quantize};
pub use self::scaled::{Scaled, tolerance};
