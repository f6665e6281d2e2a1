//! The operations, a folder each.

pub mod attention;
pub mod gemm;
pub mod linear;
pub mod quantize;
pub mod scaled;
