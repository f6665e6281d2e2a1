//! Every kernel, once.

use crate::KernelInfo;
use crate::gemm::{pack, reduce, scale};

/// A row is one kernel, or a family compiled from one source.
static ROWS: &[&[&KernelInfo]] = &[
    // The passes around a product.
    pack::KERNELS,
    &[&reduce::REDUCE.info, &reduce::REDUCE_SM90.info],
    &[&scale::SCALE.info],
    crate::primitives::KERNELS,
];

/// Every kernel that is compiled to PTX.
pub fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    ROWS.iter().flat_map(|row| row.iter().copied())
}
