//! The kernels that are compiled from this one source.

use super::{Hopper, Tile, hopper};
use crate::Kernel;
use crate::device::float::{Bf16, DType, F16, Tf32};

/// One of them.
#[derive(Debug)]
pub struct Member<P: 'static> {
    /// The type that the tensor cores read.
    pub dtype: DType,
    /// Its tile.
    pub tile: Tile,
    /// The kernel.
    pub kernel: &'static Kernel<P>,
}

/// Compiles `$body` for one type and tile, and evaluates to its [`Member`].
macro_rules! member {
    ($body:ident($params:ty), $type:ty, $name:expr, $tile:expr) => {{
        use $crate::gemm::hopper::Config;
        #[derive(Clone, Copy)]
        struct This;
        impl Config for This {
            type In = $type;
            const TILE: Tile = $tile;
        }
        $crate::kernel! {
            static KERNEL: Kernel<$params> = $body::<This, { This::TILE.n as usize / 2 }>, $name, This::TILE.needs()
        }
        Member { dtype: <$type as $crate::device::float::Element>::DTYPE, tile: This::TILE, kernel: &KERNEL }
    }};
}
pub(in crate::gemm) use member;

macro_rules! family {
    ($($name:literal: $tile:expr;)*) => {
        /// All of them.
        pub static FAMILY: &[Member<Hopper>] = &[$(
            member!(hopper(Hopper), F16, concat!("hopper_f16_", $name), $tile),
            member!(hopper(Hopper), Bf16, concat!("hopper_bf16_", $name), $tile),
            member!(hopper(Hopper), Tf32, concat!("hopper_tf32_", $name), $tile),
        )*];
    };
}

family! {
    // The most work per byte loaded.
    "128x256": Tile::shared(128, 256);
    // For sizes at which that would leave SMs idle.
    "192x192": Tile::shared(192, 192);
    "128x224": Tile::shared(128, 224);
    "128x192": Tile::shared(128, 192);
    "192x128": Tile::shared(192, 128);
    "128x160": Tile::shared(128, 160);
    "128x128": Tile::shared(128, 128);
    // For short sums and slow stores, where storing takes as long as multiplying.
    "128x128_turns": Tile { take_turns: true, ..Tile::shared(128, 128) };
    // For small problems.
    "128x96": Tile::shared(128, 96);
    "128x64": Tile::shared(128, 64);
    "64x128": Tile::shared(64, 128);
    "64x96": Tile::shared(64, 96);
    "64x64": Tile::shared(64, 64);
    // For a few rows of A, with the operands swapped.
    "64x32": Tile::shared(64, 32);
    "64x16": Tile::shared(64, 16);
}
