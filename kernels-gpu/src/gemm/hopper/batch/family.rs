//! The kernels that are compiled from these sources.

use super::split::split;
use super::{Batch, batch};
use crate::Needs;
use crate::device::Global;
use crate::device::float::{Bf16, Element, F16, Tf32};
use crate::gemm::hopper::member::Member;
use crate::gemm::hopper::{Config, Tile, build};

/// A kernel of which so many blocks fit on an SM. With a small tile, one block's waits are another's turn.
macro_rules! member {
    ($body:ident, $type:ty, $name:literal, $m:literal x $n:literal, $blocks:literal) => {{
        #[derive(Clone, Copy)]
        struct This;
        impl Config for This {
            type In = $type;
            const TILE: Tile = Tile { pieces: 1 + is_f32::<$type>() as u32, ..Tile::shared($m, $n) };
        }
        $crate::kernel! {
            static KERNEL: Kernel<Batch> = |p| $body(p, build::of(This)), concat!($name, "_", $m, "x", $n),
                Needs { min_blocks: $blocks, ..This::TILE.needs() }
        }
        Member { dtype: <$type>::DTYPE, tile: This::TILE, kernel: &KERNEL }
    }};
}

const fn is_f32<T: Element>() -> bool {
    matches!(T::DTYPE, crate::device::float::DType::F32)
}

/// All of them. Those for f32 also take tf32.
pub static FAMILY: &[Member<Batch>] = &[
    member!(batch, F16, "batch_hopper_f16", 128 x 256, 1),
    member!(batch, F16, "batch_hopper_f16", 128 x 128, 1),
    member!(batch, F16, "batch_hopper_f16", 64 x 128, 2),
    member!(batch, F16, "batch_hopper_f16", 64 x 64, 2),
    member!(batch, Bf16, "batch_hopper_bf16", 128 x 256, 1),
    member!(batch, Bf16, "batch_hopper_bf16", 128 x 128, 1),
    member!(batch, Bf16, "batch_hopper_bf16", 64 x 128, 2),
    member!(batch, Bf16, "batch_hopper_bf16", 64 x 64, 2),
    member!(batch, Tf32, "batch_hopper_tf32", 128 x 256, 1),
    member!(split, f32, "batch_split", 128 x 128, 1),
    member!(split, f32, "batch_split", 128 x 64, 1),
    member!(split, f32, "batch_split", 64 x 64, 2),
];

crate::kernel! {
    /// One thread, ahead of each launch that draws tickets.
    pub static RESET_TICKETS: Kernel<Global<u32>> = super::tickets::reset, "batch_tickets",
        Needs { arch: 90, ..Needs::threads(1) }
}
