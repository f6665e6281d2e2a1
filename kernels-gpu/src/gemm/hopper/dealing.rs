//! Where the clusters of a launch land when it finds the card idle.
//!
//! Blocks outside a cluster fill one group of SMs (a GPC) after another, but clusters are dealt out like cards. A card
//! of 132 SMs first gives a pair each to four pairs of SMs that belong to no group. Then it goes round eight groups
//! until one, which has just 8 SMs, is full, and from there round the other seven. Undoing that gives a group
//! neighbouring tiles, whose loads L2 can answer together. On any other card the tiles are merely shuffled.

use super::Tile;
use super::build::Build;
use super::schedule::Schedule;
use crate::device::float::{DType, Element};
use crate::device::thread;

/// The clusters before this are dealt evenly. Any after it go to the two groups that have 18 SMs.
const EVEN: u32 = 64;

impl Tile {
    /// Whether the family's kernel can sort its clusters. The narrowest serve products that are too short to gain.
    #[doc(hidden)]
    pub const fn sorts_clusters(&self, input: DType) -> bool {
        self.has_halves(input) && self.n >= 64
    }
}

/// This block's row of the grid. If there are clusters and several rows, each row is a cluster, and this is its unit.
pub fn row<B: Build>(schedule: &Schedule, build: B) -> u32 {
    let (row, rows, blocks) = (thread::block_idx_y(), thread::grid_dim_y(), schedule.blocks.get());
    if !build.tile().sorts_clusters(B::In::DTYPE) || blocks == 1 || rows <= 1 {
        return row;
    }
    by_parts(place(row, rows, blocks), rows, schedule.parts.get())
}

/// The number of the unit that has some `place` when all `units` are sorted by part. They are numbered by tile.
fn by_parts(place: u32, units: u32, parts: u32) -> u32 {
    place * parts % units + place * parts / units
}

/// The place of a cluster of two to four `blocks` when all `clusters` are sorted by their groups.
///
/// The first round may start at any group, and the small one is taken to be the last. If it comes sooner, the groups
/// after it have the later half of one run of places and the earlier half of the next, which are neighbours still.
fn place(cluster: u32, clusters: u32, blocks: u32) -> u32 {
    let (lone, full_rounds) = if blocks == 2 { (4, 4) } else { (0, 2) };
    let (end, late) = (clusters.min(EVEN), lone + 8 * full_rounds);
    if end < late || cluster < lone || cluster >= end {
        return cluster;
    }
    // Exact for these few, and half the instructions of a division.
    let seventh = |count: u32| (count * 37) >> 8;
    // As if the full group were still dealt to.
    let nth = cluster - lone + seventh(cluster.saturating_sub(late));
    let (group, rounds) = (nth % 8, seventh(end - late));
    lone + group * (full_rounds + rounds) + group.min(end - late - 7 * rounds) + nth / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cluster_has_a_place_of_its_own() {
        for (blocks, clusters) in (2..=8).flat_map(|blocks| (1..=100).map(move |clusters| (blocks, clusters))) {
            let places = (0..clusters).map(|cluster| 1u128 << place(cluster, clusters, blocks));
            assert_eq!(places.fold(0, |all, bit| all | bit), (1 << clusters) - 1, "{clusters} of {blocks}");
        }
    }

    #[test]
    fn neighbours_have_the_same_part() {
        assert_eq!(core::array::from_fn(|place| by_parts(place as u32, 6, 3)), [0, 3, 1, 4, 2, 5]);
        assert!((0..66).all(|place| by_parts(place, 66, 1) == place));
    }

    #[test]
    fn a_groups_clusters_become_neighbours() {
        // Each cluster's group in launches on an H200, where A is the small one.
        let launches = [
            (2, "JKLIABCDEFGHABCDEFGHABCDEFGHABCDEFGHBCDEFGHBCDEFGHBCDEFGHBCDEFGH", 12),
            (2, "IJKLCDEFGHABCDEFGHABCDEFGHABCDEFGHABCDEFGHBCDEFGHBCDEFGHBCDEFGHB", 12),
            (4, "CDEFGHABCDEFGHABCDEFGHBCDEFGHB", 8),
        ];
        for (blocks, groups, runs) in launches {
            let mut sorted = [0; 64];
            for (group, cluster) in groups.bytes().zip(0..) {
                sorted[place(cluster, groups.len() as u32, blocks) as usize] = group;
            }
            assert_eq!(sorted[..groups.len()].chunk_by(|a, b| a == b).count(), runs, "{groups}");
        }
    }
}
