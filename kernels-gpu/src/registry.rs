//! Every kernel, once.

use crate::KernelInfo;
use crate::gemm::{self, Tiling, pack, reduce, scale};

/// A row is one kernel, or a family compiled from one source.
static ROWS: &[&[&KernelInfo]] = &[
    // The ladder.
    &[&gemm::naive::KERNEL.info],
    &[&gemm::coalesced::KERNEL.info],
    &[&gemm::tiled::KERNEL.info],
    &[&gemm::register_tiled::KERNEL.info],
    &[&gemm::vectorized::KERNEL.info],
    &[&gemm::double_buffered::KERNEL.info],
    &[&gemm::wmma::KERNEL.info],
    &kernels_of(&gemm::mma::FOR_F16),
    &kernels_of(&gemm::mma::FOR_BF16),
    &kernels_of(&gemm::mma::FOR_TF32),
    // Small and thin products.
    &kernels_of(&gemm::simt::TILINGS),
    &kernels_of(&gemm::gemv::DOWN_COLUMNS),
    &kernels_of(&gemm::gemv::ALONG_ROWS),
    // The passes around a product.
    pack::KERNELS,
    &[&reduce::REDUCE.info, &reduce::REDUCE_SM90.info],
    &[&scale::SCALE.info],
    crate::primitives::KERNELS,
];

/// The kernels of some tilings.
const fn kernels_of<P, const N: usize>(tilings: &[Tiling<P>; N]) -> [&'static KernelInfo; N] {
    let (mut kernels, mut i) = ([&tilings[0].kernel.info; N], 1);
    while i < N {
        kernels[i] = &tilings[i].kernel.info;
        i += 1;
    }
    kernels
}

/// Every kernel that is compiled to PTX.
pub fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    ROWS.iter().flat_map(|row| row.iter().copied())
}
