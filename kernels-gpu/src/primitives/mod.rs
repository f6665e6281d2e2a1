//! Small kernels that each show one property of the card. `oxgemm primitives` checks and times them.

pub mod copy;
pub mod latency;
pub mod reduce;
pub mod transpose;
pub mod vector_add;

use crate::KernelInfo;

/// Threads in a block of any of them.
pub const THREADS: u32 = 256;

/// Every primitive.
pub static KERNELS: &[&KernelInfo] = &[
    &vector_add::SCALAR.info,
    &vector_add::WIDE.info,
    &copy::SCALAR.info,
    &copy::WIDE.info,
    &latency::REGISTERS.info,
    &latency::SHARED.info,
    &latency::GLOBAL.info,
    &transpose::NAIVE.info,
    &transpose::TILED.info,
    &transpose::PADDED.info,
    &reduce::DIVERGENT.info,
    &reduce::TREE.info,
    &reduce::SHUFFLE.info,
];
