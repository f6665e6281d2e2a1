//! The arithmetic of `vectorized` and `double-buffered`: a warp's tile of C, in its lanes' registers.
//!
//! The lanes form a grid of 4×8, and each owns a square of 4×4 sums, so together they cover 16×32. That pattern repeats
//! down and across until a lane has `ROWS`×`COLS` sums. One 16-byte load then gives a lane four numbers, and the warp
//! as a whole reads 64 or 128 contiguous bytes: no two lanes want different words of one bank.

use core::array::from_fn;

use super::{Output, bands};
use crate::device::float::fma;
use crate::device::{Shared, thread, warp};

/// Elements from one k to the next, in a tile of A or B that is `extent` long in m or n.
///
/// Without the padding, an element would lie in the same bank for every k, and lanes that transpose a row of A into
/// the tile would queue for it. Four elements keep each row aligned for 16-byte loads.
pub const fn pitch(extent: u32) -> u32 {
    extent + 4
}

/// What a lane needs for one k: a piece of A's column and a piece of B's row.
pub type Factors<const ROWS: usize, const COLS: usize> = ([f32; ROWS], [f32; COLS]);

/// One lane's share of a warp's tile.
pub struct WarpTile<const ROWS: usize, const COLS: usize> {
    /// The warp's first row and column in the block's tile.
    corner: [u32; 2],
    /// The lane's first row and column in the warp's tile.
    lane: [u32; 2],
    /// The lane's first factors, in the tiles of A and B.
    factors: [Shared<f32>; 2],
    pitches: [u32; 2],
    sums: [[f32; COLS]; ROWS],
}

impl<const ROWS: usize, const COLS: usize> WarpTile<ROWS, COLS> {
    /// Rows and columns per warp.
    pub const SIZE: [u32; 2] = [4 * ROWS as u32, 8 * COLS as u32];

    /// Zeros, for a block with a `tile` of C, whose tiles of A and B are at `operands`.
    #[inline]
    pub fn new(tile: [u32; 2], operands: [Shared<f32>; 2]) -> Self {
        let (warp, lane, across) = (thread::thread_idx_x() / 32, warp::lane_id(), tile[1] / Self::SIZE[1]);
        let corner = [warp / across * Self::SIZE[0], warp % across * Self::SIZE[1]];
        // Each four lanes form a square. Shared memory serves a 16-byte load in two passes instead of four when lanes
        // that close share their addresses in pairs, and so they do for both A and B.
        let lane = [(lane / 16 * 2 + lane % 2) * 4, lane / 2 % 8 * 4];
        let factors = from_fn(|side| operands[side].at(corner[side] + lane[side]));
        Self { corner, lane, factors, pitches: tile.map(pitch), sums: [[0.0; COLS]; ROWS] }
    }

    /// Turns to the tiles that lie `elements` further on.
    #[inline]
    pub fn advance(&mut self, elements: u32) {
        self.factors = self.factors.map(|factors| factors.at(elements));
    }

    /// Reads the lane's factors for one k.
    #[inline]
    #[track_caller]
    pub fn load(&self, k: u32) -> Factors<ROWS, COLS> {
        let [a, b] = from_fn(|side| self.factors[side].at(k * self.pitches[side]));
        (gather(a, 16), gather(b, 32))
    }

    /// Adds the product of each factor from A with each from B.
    #[inline]
    pub fn multiply(&mut self, (a, b): &Factors<ROWS, COLS>) {
        for i in 0..ROWS {
            for j in 0..COLS {
                // Back and forth, so that each multiply-add shares a factor with the one before. The register file
                // gives two operands a cycle, and the third has to come from the reuse cache.
                let j = if i % 2 == 0 { j } else { COLS - 1 - j };
                self.sums[i][j] = fma(a[i], b[j], self.sums[i][j]);
            }
        }
    }

    /// Visits each four sums that lie side by side, with the first one's row and column in the block's tile.
    #[inline]
    pub fn for_each_four(&self, visit: impl Fn([u32; 2], [f32; 4])) {
        let [top, left] = from_fn(|side| self.corner[side] + self.lane[side]);
        for i in 0..ROWS {
            for j in 0..COLS / 4 {
                let place = [top + (i / 4 * 16 + i % 4) as u32, left + 32 * j as u32];
                visit(place, from_fn(|e| self.sums[i][4 * j + e]));
            }
        }
    }

    /// Stores the sums into the block's tile of C. The whole block calls this.
    #[inline]
    pub fn store(&self, c: &Output) {
        bands::store(c, self.corner, Self::SIZE, |band, to| {
            for i in 0..4 {
                let row = to.at((self.lane[0] + i as u32) * bands::pitch(Self::SIZE[1]) + self.lane[1]);
                for j in 0..COLS / 4 {
                    // A 16-byte store needs four adjacent registers. Adding zero makes copies for it, and leaves the
                    // assembler free to put each sum in the register bank that its factors don't use.
                    let sums: [f32; 4] = from_fn(|e| self.sums[4 * band + i][4 * j + e] + 0.0);
                    row.at(32 * j as u32).cast().write(0, sums);
                }
            }
        });
    }
}

/// `N` numbers in fours that lie `apart` apart.
#[inline]
#[track_caller]
fn gather<const N: usize>(first: Shared<f32>, apart: u32) -> [f32; N] {
    let mut numbers = [0.0; N];
    for i in 0..N / 4 {
        let four: [f32; 4] = first.at(i as u32 * apart).cast().read(0);
        for e in 0..4 {
            numbers[4 * i + e] = four[e];
        }
    }
    numbers
}
