//! The kernels that are compiled from this one source.

pub use super::member::Member;
use super::member::member;
use super::{Hopper, Tile, hopper};
use crate::device::float::{Bf16, F16, Tf32};

macro_rules! family {
    (
        all { $($name:literal: $tile:expr;)* }
        halves { $($halves_name:literal: $halves_tile:expr;)* }
        floats { $($floats_name:literal: $floats_tile:expr;)* }
    ) => {
        /// All of them.
        pub static FAMILY: &[Member<Hopper>] = &[
            $(
                member!(hopper(Hopper), F16, concat!("hopper_f16_", $name), $tile),
                member!(hopper(Hopper), Bf16, concat!("hopper_bf16_", $name), $tile),
                member!(hopper(Hopper), Tf32, concat!("hopper_tf32_", $name), $tile),
            )*
            $(
                member!(hopper(Hopper), F16, concat!("hopper_f16_", $halves_name), $halves_tile),
                member!(hopper(Hopper), Bf16, concat!("hopper_bf16_", $halves_name), $halves_tile),
            )*
            $(member!(hopper(Hopper), Tf32, concat!("hopper_tf32_", $floats_name), $floats_tile),)*
        ];
    };
}

/// A tile whose two consumers have 128 rows each.
const fn tall(n: u32) -> Tile {
    Tile { consumers: 2, ..Tile::shared(256, n) }
}

family! {
    all {
        // The most work per byte loaded, of the tiles that can be stored while the next is computed.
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
    // For 16-bit types alone.
    halves {
        // More work per byte still, and one wave where the others need two.
        "256x192": tall(192);
        "256x160": tall(160);
        "192x224": Tile::shared(192, 224);
        // For sums that are short, but long enough for loads to matter as much as stores.
        "128x192_turns": Tile { take_turns: true, ..Tile::shared(128, 192) };
        // With the columns that they can leave out, these close the gaps between the others' widths.
        "256x128": tall(128);
        "256x96": tall(96);
        "192x160": Tile::shared(192, 160);
        "192x96": Tile::shared(192, 96);
        "64x224": Tile::shared(64, 224);
        "64x192": Tile::shared(64, 192);
        "64x160": Tile::shared(64, 160);
    }
    // For tf32 alone.
    floats {
        // For a few rows again: while one consumer takes A through its registers, the other multiplies.
        "128x32": Tile::shared(128, 32);
    }
}
