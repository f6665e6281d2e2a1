//! Which cluster computes which tiles, over which part of k.

use super::Tile;
use crate::device::thread;
use crate::layout::{Divisor, TileOrder};

/// The work as a list of units, which clusters take in rotation. The first units are whole sums. The remaining tiles,
/// too few to fill the card, are each cut into parts along k, and `reduce` adds those up.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    /// The order of the clusters' tiles.
    pub order: TileOrder,
    /// Parts per tile that is cut.
    pub parts: Divisor,
    /// A cluster is 2 to the power of these blocks high and wide. It has one block or two.
    pub cluster_bits: [u32; 2],
    /// Tiles that aren't cut.
    pub whole: u32,
    /// Those, and all parts.
    pub units: u32,
    /// Steps in all of k: no fewer than `parts`.
    pub steps: u32,
}

/// One block's share of a unit.
pub struct Unit {
    /// The row and column of its cluster's tile, among those tiles.
    pub tile: [u32; 2],
    /// Its first row and column in C.
    pub origin: [u32; 2],
    /// Its first step of k.
    pub first_step: u32,
    /// Its steps: at least one.
    pub steps: u32,
    /// Which of all the parts it is, if it is one.
    pub part: Option<u32>,
    /// Its row and column in the cluster's tile, and that tile's rows and columns.
    pub within: [[u32; 2]; 2],
}

impl Schedule {
    /// Blocks in a cluster.
    #[inline]
    pub fn cluster_size(&self) -> u32 {
        1 << (self.cluster_bits[0] + self.cluster_bits[1])
    }

    /// This block's row and column in its cluster.
    pub(super) fn seat(&self) -> [u32; 2] {
        let rank = thread::block_idx_x() & (self.cluster_size() - 1);
        [rank & ((1 << self.cluster_bits[0]) - 1), rank >> self.cluster_bits[0]]
    }

    /// This block's first unit. Every block has one.
    pub(super) fn first(&self, tile: &Tile) -> Unit {
        self.unit(tile, thread::block_idx_x() >> (self.cluster_bits[0] + self.cluster_bits[1]))
    }

    /// Visits this block's units. Producer and consumers each work out the same list.
    pub(in crate::gemm) fn for_each(&self, tile: &Tile, mut visit: impl FnMut(Unit)) {
        let bits = self.cluster_bits[0] + self.cluster_bits[1];
        let mut index = thread::block_idx_x() >> bits;
        while index < self.units {
            visit(self.unit(tile, index));
            index += thread::grid_dim_x() >> bits;
        }
    }

    fn unit(&self, tile: &Tile, index: u32) -> Unit {
        let part = index.checked_sub(self.whole);
        let (index, first_step, steps) = part.map_or((index, 0, self.steps), |part| {
            let ((cut, nth), (least, longer)) = (self.parts.divide(part), self.parts.divide(self.steps));
            (self.whole + cut, nth * least + nth.min(longer), least + u32::from(nth < longer))
        });
        let ([row, col], [down, across]) = (self.order.tile(index), self.seat());
        let offset = [down * tile.m, across * tile.n];
        let size = [tile.m << self.cluster_bits[0], tile.n << self.cluster_bits[1]];
        let origin = [row * size[0] + offset[0], col * size[1] + offset[1]];
        Unit { tile: [row, col], origin, first_step, steps, part, within: [offset, size] }
    }
}
