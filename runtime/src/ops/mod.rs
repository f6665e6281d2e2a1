//! The operations, a folder each.

pub mod attention;
pub mod batched;
pub mod gemm;
pub mod grouped;
pub mod linear;
pub mod quantize;
pub mod scaled;
