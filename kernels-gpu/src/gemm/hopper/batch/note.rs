//! How a producer tells the consumers which tile comes next.
//!
//! Notes lie in a ring of their own, behind the barriers. They last until their tile has been stored, so a consumer
//! reads a tile's place when it needs it, and spends no registers on it.

use crate::device::{Shared, warp};
use crate::gemm::batch::Work;
use crate::gemm::hopper::Tile;

const NOTES: u32 = 16;
const BYTES: u32 = 32;

/// A producer is at most a tile for each stage ahead, and a consumer may still be storing the tile before its own.
pub const MOST_STAGES: u32 = NOTES - 2;

/// One tile's.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct Note(Shared<[u32; 4]>);

impl Note {
    pub fn first(tile: Tile) -> Self {
        Self(Shared::<u8>::base().at(tile.stages_at() - NOTES * BYTES).cast())
    }

    pub fn next(self) -> Self {
        let (address, ring) = (self.0.address(), NOTES * BYTES);
        Self(Shared::new(address / ring * ring + (address + BYTES) % ring))
    }

    /// Comes before the arrival at the tile's first stage. No steps mean that the list has ended.
    pub(super) fn write(self, Work { batch, origin, size, .. }: &Work, steps: u32) {
        self.0.write(0, [batch[0], batch[1], origin[0], origin[1]]);
        self.0.write(1, [size[0], size[1], steps, 0]);
    }

    /// The tile's rows and its steps, once its first stage is there. The whole warp asks.
    pub fn rows_and_steps(self) -> [u32; 2] {
        let [rows, _, steps, _] = self.0.read(1);
        // One lane releases stages for all. The shuffle also tells the compiler that the warp stays together.
        warp::sync_warp();
        [rows, steps].map(|word| warp::shuffle_idx(word, 0))
    }

    /// The tile's place in C.
    pub fn place(self) -> Work {
        let ([outer, inner, row, col], [rows, cols, ..]) = (self.0.read(0), self.0.read(1));
        Work { batch: [outer, inner], origin: [row, col], size: [rows, cols], ..Work::default() }
    }
}
