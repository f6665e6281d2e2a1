//! The tiles for which an epilogue is compiled.

use super::Fused;
use crate::gemm::hopper::Tile;

/// One of an epilogue's fused kernels.
pub type Member = crate::gemm::hopper::member::Member<Fused>;

/// The types, as kernels' names spell them.
#[allow(missing_docs, non_camel_case_types)]
pub mod types {
    pub type f16 = crate::device::float::F16;
    pub type bf16 = crate::device::float::Bf16;
}

/// A tile that each of two consumers has to itself.
pub const fn turns(n: u32) -> Tile {
    Tile { take_turns: true, ..Tile::shared(128, n) }
}

/// A thin tile whose one consumer has 64 rows of each weight.
pub const fn thin_pair(n: u32) -> Tile {
    Tile { consumers: 1, ..Tile::shared(128, n) }
}

/// Evaluates to an epilogue's [`Member`]s in one type, for a `single` product or a `gated` pair.
#[macro_export]
#[doc(hidden)]
macro_rules! fused_members {
    (single $($what:tt)*) => {
        $crate::fused_members!(@each false, ($($what)*),
            // The fastest, where it fills its waves.
            "128x192_turns": turns(192),
            // For long sums, where that doesn't.
            "128x256": Tile::shared(128, 256),
            "128x128": Tile::shared(128, 128),
            "128x64": Tile::shared(128, 64),
            "64x16": Tile::shared(64, 16)
        )
    };
    (gated $($what:tt)*) => {
        $crate::fused_members!(@each true, ($($what)*),
            "gated_128x192_turns": turns(192),
            "gated_128x128": Tile::shared(128, 128),
            "gated_128x32": thin_pair(32)
        )
    };
    (@each $is_gated:literal, $what:tt, $($name:literal: $tile:expr),*) => {
        &[$($crate::fused_members!(@one $is_gated, $what, $name, $tile)),*]
    };
    (@one $is_gated:literal, ($epilogue:ty, $prefix:literal, $type:ident), $name:literal, $tile:expr) => {{
        use $crate::gemm::hopper::Config as __Config;
        use $crate::gemm::linear::fused as __fused;
        #[derive(Clone, Copy)]
        struct __This;
        impl __Config for __This {
            type In = __fused::family::types::$type;
            #[allow(unused_imports)]
            const TILE: $crate::gemm::hopper::Tile = {
                use __fused::family::{thin_pair, turns};
                use $crate::gemm::hopper::Tile;
                $tile
            };
        }
        $crate::kernel! {
            static __KERNEL: Kernel<__fused::Fused> = |p| __fused::fused::<$epilogue, _, $is_gated>(p, __This),
                concat!($prefix, "_", stringify!($type), "_", $name), __This::TILE.needs()
        }
        let dtype = <<__This as __Config>::In as $crate::device::float::Element>::DTYPE;
        __fused::family::Member { dtype, tile: __This::TILE, kernel: &__KERNEL }
    }};
}
