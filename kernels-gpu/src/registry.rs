//! Every kernel, once.

use crate::KernelInfo;
use crate::gemm::split::{self, cut};
use crate::gemm::{self, hopper, pack, reduce, scale};

/// The kernels of a table whose entries each have one.
macro_rules! family {
    ($table:expr) => {
        &{
            let (mut kernels, mut i) = ([&$table[0].kernel.info; $table.len()], 1);
            while i < kernels.len() {
                kernels[i] = &$table[i].kernel.info;
                i += 1;
            }
            kernels
        }
    };
}

/// A row is one kernel, or a family compiled from one source.
type Rows = &'static [&'static [&'static KernelInfo]];

static ROWS: Rows = &[
    // The ladder.
    &[&gemm::naive::KERNEL.info],
    &[&gemm::coalesced::KERNEL.info],
    &[&gemm::tiled::KERNEL.info],
    &[&gemm::register_tiled::KERNEL.info],
    &[&gemm::vectorized::KERNEL.info],
    &[&gemm::double_buffered::KERNEL.info],
    family!(gemm::wmma::WITH_RING),
    family!(gemm::wmma::TILINGS),
    family!(gemm::mma::FOR_F16),
    family!(gemm::mma::FOR_BF16),
    family!(gemm::mma::FOR_TF32),
    &[&gemm::wgmma::WGMMA_F16.info, &gemm::wgmma::WGMMA_BF16.info],
    family!(hopper::family::FAMILY),
    family!(split::FAMILY),
    family!(split::thin::FAMILY),
    // Small and thin products.
    family!(gemm::simt::TILINGS),
    family!(gemm::short::TILINGS),
    family!(gemm::gemv::DOWN_COLUMNS),
    family!(gemm::gemv::DOWN_COLUMNS_F32),
    family!(gemm::gemv::ALONG_ROWS),
    // The passes around a product.
    pack::KERNELS,
    &[&reduce::REDUCE.info, &reduce::REDUCE_SM90.info],
    &[&scale::SCALE.info],
    &[&cut::CUT_ROWS.info, &cut::SCAN_COLUMNS.info, &cut::CUT_COLUMNS.info, &split::verdict::VERDICT.info],
    &[&split::thin::CUT.info, &split::thin::CUT_TURNED.info],
    crate::primitives::KERNELS,
];

static ATTENTION: Rows = {
    use crate::attention::{flash, hopper, mma, naive, passes};
    &[
        naive::KERNELS,
        flash::KERNELS,
        family!(mma::FORWARD),
        family!(mma::BACKWARD),
        family!(hopper::FORWARD),
        family!(hopper::BACKWARD),
        family!(hopper::BACKWARD_KEYS),
        family!(hopper::BACKWARD_QUERIES),
        hopper::passes::KERNELS,
        passes::KERNELS,
    ]
};

/// Batches and groups.
const BATCHES: Rows = &[
    family!(gemm::batch::small::TILINGS),
    family!(gemm::batch::warps::TILINGS),
    family!(gemm::batch::buffered::TILINGS),
    family!(gemm::batch::fragments::TILINGS),
    family!(gemm::batch::pack::TILINGS),
    family!(hopper::batch::family::FAMILY),
    &[&hopper::batch::family::RESET_TICKETS.info],
];

static FP8: Rows = &[
    &[&gemm::fp8::widening::KERNEL.info, &gemm::fp8::pack::KERNEL.info],
    family!(hopper::fp8::plain::FAMILY),
    family!(hopper::fp8::grouped::FAMILY),
    gemm::fp8::quantize::KERNELS,
];

static LINEAR: Rows = {
    use crate::gemm::linear::LAYER;
    &[
        &[&LAYER.passes[0].info, &LAYER.passes[1].info],
        family!(LAYER.fused[0][0]),
        family!(LAYER.fused[0][1]),
        family!(LAYER.fused[1][1]),
        family!(LAYER.fused[1][0]),
    ]
};

/// The rows of each operation other than a plain product.
static OPERATIONS: &[Rows] = &[ATTENTION, BATCHES, FP8, LINEAR];

/// Every kernel that is compiled to PTX.
pub fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    ROWS.iter().chain(OPERATIONS.iter().copied().flatten()).flat_map(|row| row.iter().copied())
}

/// Whether a plain product's plans launch it.
#[doc(hidden)]
pub fn serves_plain_products(kernel: &KernelInfo) -> bool {
    ROWS.iter().copied().flatten().any(|known| known.name == kernel.name)
}
