//! Tiles with fewer columns than their kernel is compiled for.
//!
//! A product that takes one wave is as slow as its tiles are large, so their sizes should come in the finest steps that
//! `wgmma` has: 8 columns. A kernel for each would be too much code. Instead a kernel has the instructions for three
//! narrower tiles too, and leaves its last sums unused. B must then be contiguous along k, so that a stage has as many
//! rows of it as the tile has columns. That is how the kernel learns their number.

use super::build::Build;
use super::sums::{self, Slice};
use super::{Hopper, Tile, wide};
use crate::device::float::{DType, Element};
use crate::device::wgmma;
use crate::layout::swizzle::ROW;

impl Tile {
    /// How many of its columns a kernel of the family can leave out, eight at a time. With 64 or fewer, the assembler
    /// would then wait for each `wgmma` before it starts the next. The small tile in turns serves short sums in many
    /// waves, which gain little by it.
    #[doc(hidden)]
    pub const fn most_left_out(&self, input: DType) -> u32 {
        let is_wide = self.n > if self.take_turns { 128 } else { 64 };
        if self.has_halves(input) && self.n.is_multiple_of(32) && is_wide { 24 } else { 0 }
    }
}

/// A kernel of the family itself, which can do that. Others that are built from the same parts needn't carry the code.
#[derive(Clone, Copy)]
pub(super) struct Narrowing<B>(pub B);

impl<B: Build> Build for Narrowing<B> {
    type In = B::In;
    const COLUMNS: Option<u32> = B::COLUMNS;
    const NARROWS: bool = size_of::<B::In>() == 2;
    const OVERLAYS: bool = true;

    #[inline(always)]
    fn tile(self) -> Tile {
        self.0.tile()
    }
}

impl Hopper {
    /// The columns that this launch leaves out of the kernel's tile.
    pub(super) fn left_out<B: Build>(&self, build: B) -> u32 {
        let tile = build.tile();
        let can_narrow = B::NARROWS && tile.most_left_out(B::In::DTYPE) > 0;
        if can_narrow { (tile.m + tile.n).saturating_sub(self.stage_bytes / ROW) } else { 0 }
    }

    /// Whether the tile still has the `eighth` group of 8 columns. For most the compiler knows.
    pub(super) fn has_eighth<B: Build>(&self, build: B, eighth: usize) -> bool {
        let after = build.tile().n - 8 * (eighth as u32 + 1);
        !B::NARROWS || after >= build.tile().most_left_out(B::In::DTYPE) || after >= self.left_out(build)
    }

    /// The tile of C in this launch.
    pub(super) fn tile<B: Build>(&self, build: B) -> Tile {
        let tile = build.covered();
        Tile { n: tile.n - self.left_out(build), ..tile }
    }
}

/// Evaluates `$body` with `$slice` cut down to all but the last `$less` columns.
macro_rules! with_fewer {
    ($build:ident: $B:ty, $less:expr, $slice:ident => $body:expr) => {
        with_fewer!($build, $B, $less, $slice, $body,
            72 80 88 104 112 120 136 144 152 168 176 184 200 208 216 232 240 248)
    };
    ($build:ident, $B:ty, $less:expr, $slice:ident, $body:expr, $($width:literal)*) => {$(
        if const { ($width + $less) % 32 == 0 && (<$B>::COLUMNS.is_none() || <$B>::COLUMNS.unwrap() == $width + $less) } {
            if let Some($slice) = $slice.first_chunk_mut::<{ $width / 2 }>() && $build.tile().n == $width + $less {
                $body
            }
        }
    )*};
}

/// [`wgmma::multiply`] on all but the last `LESS` columns.
#[track_caller]
pub fn multiply<B: Build, const A_MN: u32, const LESS: u32>(build: B, slice: &mut Slice, [a, b]: [u64; 2], add: bool) {
    with_fewer!(build: B, LESS, slice => wgmma::multiply::<B::In, _, A_MN, 0>(slice, a, b, add));
}

/// [`wgmma::settle`]. The emulator must be given just the sums that were used. A GPU is spared the branches.
#[track_caller]
pub fn settle<B: Build>(p: &Hopper, build: B, slice: &mut Slice) {
    if const { B::COLUMNS.is_some() || !B::NARROWS } {
        return sums::settle(build, slice);
    }
    match p.left_out(build) {
        0 => settle_fewer::<B, 0>(build, slice),
        8 => settle_fewer::<B, 8>(build, slice),
        16 => settle_fewer::<B, 16>(build, slice),
        _ => settle_fewer::<B, 24>(build, slice),
    }
}

#[track_caller]
fn settle_fewer<B: Build, const LESS: u32>(build: B, slice: &mut Slice) {
    if wide::is(build) {
        wide::settle::<LESS>(slice);
    } else if const { LESS == 0 } {
        sums::settle(build, slice);
    } else {
        with_fewer!(build: B, LESS, slice => wgmma::settle(slice));
    }
}
