//! Which cluster computes which tiles, over which part of k.

use super::Tile;
use crate::device::thread;
use crate::layout::{Divisor, TileOrder};

/// The work as a list of units, which clusters take in rotation. The first units are whole sums. The remaining tiles,
/// too few to fill the card, are each cut into parts along k, and `reduce` adds those up.
///
/// A cluster has one *layer* or more, which divide each unit's steps among them. A layer's blocks have neighbouring
/// tiles, and are numbered down its columns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    /// The order of the clusters' tiles.
    pub order: TileOrder,
    /// Parts per tile that is cut.
    pub parts: Divisor,
    /// Layers in a cluster. If there are several, the grid has a cluster for each unit.
    pub layers: Divisor,
    /// Blocks in a cluster.
    pub blocks: Divisor,
    /// A layer is 2 to the power of these blocks high and wide.
    pub layer_bits: [u32; 2],
    /// Tiles that aren't cut.
    pub whole: u32,
    /// Those, and all parts.
    pub units: u32,
    /// Steps in all of k: no fewer than `parts` times `layers`.
    pub steps: u32,
    /// Clusters in the grid.
    pub clusters: u32,
}

/// One block's share of a unit.
pub struct Unit {
    /// The number of its cluster's tile, in their order.
    pub tile: u32,
    /// Its first step of k.
    pub first_step: u32,
    /// Its steps: at least one.
    pub steps: u32,
    /// Which of all the parts it is, if it is one.
    pub part: Option<u32>,
}

/// The first of `steps` that falls to the `nth` of some equal takers, and how many do.
fn share(steps: u32, nth: u32, takers: Divisor) -> (u32, u32) {
    let (least, longer) = takers.divide(steps);
    (nth * least + nth.min(longer), least + u32::from(nth < longer))
}

impl Schedule {
    /// A layer's height and width, in blocks.
    pub(super) fn sides(&self) -> [u32; 2] {
        self.layer_bits.map(|bits| 1 << bits)
    }

    /// Blocks in a layer.
    pub(super) fn layer_size(&self) -> u32 {
        1 << (self.layer_bits[0] + self.layer_bits[1])
    }

    /// The number of this block's cluster, and its own in that.
    fn place(&self) -> (u32, u32) {
        // Each role works this out for itself. What they shared would have to fit in the producers' few registers.
        self.blocks.divide(thread::opaque(thread::block_idx_x()))
    }

    /// This block's number in its cluster.
    pub(super) fn rank(&self) -> u32 {
        self.place().1
    }

    /// This block's layer.
    pub(super) fn layer(&self) -> u32 {
        self.rank() >> (self.layer_bits[0] + self.layer_bits[1])
    }

    /// This block's row and column in its layer.
    pub(super) fn seat(&self) -> [u32; 2] {
        let (block, [high, wide]) = (thread::block_idx_x(), self.sides());
        [block & (high - 1), (block >> self.layer_bits[0]) & (wide - 1)]
    }

    /// The rank of the block that has the same tile as this one in some layer.
    pub(super) fn twin_in(&self, layer: u32) -> u32 {
        layer * self.layer_size() + (thread::block_idx_x() & (self.layer_size() - 1))
    }

    /// The number of this block's first unit. Every block has one.
    pub(super) fn first(&self) -> u32 {
        self.place().0
    }

    /// Visits this block's units. The producers work out the same list.
    pub(in crate::gemm) fn for_each(&self, mut visit: impl FnMut(Unit)) {
        let mut index = self.first();
        while index < self.units {
            visit(self.unit(index));
            index += self.clusters;
        }
    }

    pub(super) fn unit(&self, index: u32) -> Unit {
        let part = index.checked_sub(self.whole);
        let (tile, (first_step, steps)) = part.map_or((index, (0, self.steps)), |part| {
            let (cut, nth) = self.parts.divide(part);
            (self.whole + cut, share(thread::opaque(self.steps), nth, self.parts))
        });
        let (skipped, steps) = if self.layers.get() > 1 { share(steps, self.layer(), self.layers) } else { (0, steps) };
        Unit { tile, first_step: first_step + skipped, steps, part }
    }

    /// This block's row and column in its cluster's tile, and that tile's rows and columns.
    pub(super) fn within(&self, tile: &Tile) -> [[u32; 2]; 2] {
        let [down, across] = self.seat();
        [[down * tile.m, across * tile.n], [tile.m << self.layer_bits[0], tile.n << self.layer_bits[1]]]
    }

    /// This block's first row and column of a unit in C.
    pub(in crate::gemm) fn origin(&self, tile: &Tile, unit: &Unit) -> [u32; 2] {
        let ([row, col], [offset, size]) = (self.order.tile(unit.tile), self.within(tile));
        [row * size[0] + offset[0], col * size[1] + offset[1]]
    }
}
