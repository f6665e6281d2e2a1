//! Tiles handed out in order, to whichever block is ready.
//!
//! Groups' tiles take unequal times. In a fixed rotation the blocks that share an operand would soon be further apart
//! than L2 remembers, and each would fetch it from memory. With tickets, neighbours in the list start together. Who
//! computes a tile changes none of its bits.

use crate::device::{Global, Shared, thread, warp};
use crate::gemm::hopper::Tile;

/// Where the block's last two tickets lie, between the barriers and the notes.
const AT: u32 = 384;

/// The block's barrier at which its two producer warps meet.
const BARRIER: u32 = 2;

/// The number of the block's next tile. Both producer warps ask, with a `parity` that alternates.
pub(super) fn draw(drawn: Global<u32>, tile: Tile, side: u32, parity: u32) -> u32 {
    let ticket = Shared::<u8>::base().at(tile.barriers_at() + AT).cast::<u32>().at(parity);
    if side == 0 && warp::lane_id() == 0 {
        // Each block's first tile is that of its own number.
        ticket.write(0, thread::grid_dim_x() + drawn.atomic_add(0, 1));
    }
    thread::barrier_sync(BARRIER, 2 * 32);
    warp::shuffle_idx(ticket.read(0), 0)
}

/// The kernel that comes ahead of each launch that draws them.
pub fn reset(drawn: &Global<u32>) {
    thread::follow_previous_kernel();
    drawn.write(0, 0);
}
