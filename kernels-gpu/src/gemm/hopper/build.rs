//! How the family's one source learns its type and tile.
//!
//! On the GPU the tile is a constant, so that loops unroll and arrays become registers. The emulator gains nothing from
//! that, and a copy of the source for each kernel would take most of this crate's build. There the tile is a variable.

use super::{Config, Tile};
use crate::device::float::Element;

/// A kernel's type and tile.
pub(in crate::gemm) trait Build: Copy {
    /// The type of the operands in shared memory.
    type In: Element;

    /// The tile's columns, if they are a constant.
    const COLUMNS: Option<u32>;

    /// Where the parameter has a map, and then an edge's, for a second piece that comes from another matrix.
    const SECOND_MAPS: Option<usize> = None;

    /// Whether a launch may [leave out](super::narrow) some of them, and have blocks take turns to load.
    const NARROWS: bool = false;

    /// Whether its ring may [cover](super::overlay) the buffers in which it stages C.
    const OVERLAYS: bool = false;

    fn tile(self) -> Tile;

    /// The tile of C, which is also that of one piece. It is smaller if the tensor cores take both pieces as one.
    fn covered(self) -> Tile {
        self.tile()
    }

    /// Tiles of A and of B in each stage.
    fn pieces(self) -> [u32; 2] {
        self.tile().pieces_of(Self::In::DTYPE)
    }
}

#[cfg(target_arch = "nvptx64")]
impl<C: Config> Build for C {
    type In = C::In;
    const COLUMNS: Option<u32> = Some(C::TILE.n);

    #[inline(always)]
    fn tile(self) -> Tile {
        C::TILE
    }
}

#[cfg(target_arch = "nvptx64")]
pub(in crate::gemm) fn of<C: Config>(config: C) -> C {
    config
}

#[cfg(not(target_arch = "nvptx64"))]
impl<T: Element> Build for (T, &'static Tile) {
    type In = T;
    const COLUMNS: Option<u32> = None;

    #[inline(always)]
    fn tile(self) -> Tile {
        *self.1
    }
}

#[cfg(not(target_arch = "nvptx64"))]
pub(in crate::gemm) fn of<C: Config>(_: C) -> (C::In, &'static Tile) {
    (C::In::default(), &C::TILE)
}
