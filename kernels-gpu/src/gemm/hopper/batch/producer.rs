//! The two warps that walk the list of tiles. One lane of each loads: A, or B.
//!
//! In a pair of blocks the list's tiles are twice as high or as wide. Each block takes one half, and loads every other
//! box of the operand that both need.

use super::note::Note;
use super::{Batch, depth, tickets};
use crate::device::tma::Caching;
use crate::device::{mbarrier, thread, warp};
use crate::gemm::batch::{Cursor, Cut, Work};
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::pipeline::Ring;
use crate::gemm::hopper::producer::pick;
use crate::gemm::hopper::{Hopper, Tile};
use crate::layout::swizzle::ROW;

/// Loads all steps of a tile's A (side 0) or B (side 1).
fn load<B: Build>(p: &Batch, side: u32, ring: &mut Ring<B>, work: &Work, note: Note) {
    let (hopper, tile, depth) = (&p.hopper, ring.build.tile(), depth::<B>());
    let (origin, inside) = (pick(side, work.origin), pick(side, work.size));
    let mn_major = hopper.setting(side, |of| of.mn_major.into()) == 1;
    let evict_first = hopper.setting(side, |of| of.evict_first.into()) == 1;
    let caching = if evict_first { Caching::EvictFirst } else { Caching::Normal };
    let (tensor, box_rows) = match pick(side, p.edge_rows) {
        edge_rows if inside <= edge_rows => (Hopper::edge(side as usize), edge_rows),
        _ => (Hopper::tensor(side as usize), hopper.setting(side, |of| of.box_rows)),
    };
    let boxes = if mn_major { inside.div_ceil(depth) } else { inside.min(1) + u32::from(inside > box_rows) };
    let (rows, is_shared) = (boxes * box_rows, hopper.setting(side, |of| of.sharers) > 1);
    // Sums of no terms take one step outside the map, where all is zero.
    let (steps, outside) = (work.depth.div_ceil(depth).max(1), u32::from(work.depth == 0));
    let [outer, inner] = [0, 1].map(|axis| work.batch[axis] * pick(side, [p.moves[0][axis], p.moves[1][axis]]));
    // A map can't know where a group ends along k, but it does know where k is negative. So the step that the group
    // doesn't fill comes first, with zeros ahead of the group's start, and nothing of another group is ever loaded.
    let (mut k, inner) = match p.scheduler.cut {
        Cut::Depth => (work.depth.wrapping_sub(steps * depth), work.first_k),
        _ => (0, inner),
    };
    for step in 0..steps {
        thread::keep_rolled();
        ring.empty().wait(ring.lap() ^ 1);
        if side == 0 && step == 0 {
            // A half that lies beyond C's last column has no rows either.
            note.write(&Work { size: [work.size[0] * work.size[1].min(1), work.size[1]], ..*work }, steps);
        }
        // A B that is to be cut lands where its low pieces will be.
        let (to, full) = (ring.tile(hopper, side, side * (ring.build.pieces()[1] - 1)), ring.full());
        to.at(rows * ROW).leave_undefined(pick(side, [tile.m, tile.n]).saturating_sub(rows) * ROW);
        full.arrive_expecting(rows * ROW);
        let mut done = if is_shared { thread::block_idx_x() % 2 * box_rows } else { 0 };
        while done < rows {
            thread::keep_rolled();
            let [x, y] = if mn_major { [origin + done, k] } else { [k, origin + done] };
            let (at, to) = ([x, y, inner, outer, outside], to.at(done * ROW));
            if is_shared {
                tensor.multicast_5d(at, to, full, 0b11, caching)
            } else {
                tensor.load_5d(at, to, full, caching)
            }
            done += box_rows << u32::from(is_shared);
        }
        ring.advance(hopper.stages);
        k = k.wrapping_add(depth);
    }
}

/// This block's part of a tile of the list. It may be empty.
fn own_part(p: &Batch, tile: Tile, work: Work) -> Work {
    let ([skipped, _], whole) = (p.hopper.schedule.within(&tile), [tile.m, tile.n]);
    let size = [0, 1].map(|side| work.size[side].saturating_sub(skipped[side]).min(whole[side]));
    Work { origin: [0, 1].map(|side| work.origin[side] + skipped[side]), size, ..work }
}

/// The whole life of the warp that loads A (side 0) or B (side 1).
pub(super) fn produce<B: Build>(p: &Batch, side: u32, mut ring: Ring<B>) {
    if warp::elect_one() {
        Hopper::tensor(side as usize).prefetch_map();
    }
    mbarrier::await_cluster();
    thread::follow_previous_kernel();
    let (schedule, tile) = (&p.hopper.schedule, ring.build.tile());
    let (mut cursor, mut index, mut note) = (Cursor::default(), schedule.first(), Note::first(tile));
    let mut parity = 0;
    while let Some(work) = cursor.seek(&p.scheduler, index) {
        if warp::elect_one() {
            load(p, side, &mut ring, &own_part(p, tile, work), note);
        }
        warp::sync_warp();
        index = match p.drawn.address() {
            0 => index + schedule.clusters,
            _ => tickets::draw(p.drawn, tile, side, parity),
        };
        (note, parity) = (note.next(), parity ^ 1);
    }
    if warp::elect_one() {
        ring.empty().wait(ring.lap() ^ 1);
        if side == 0 {
            note.write(&Work::default(), 0);
        }
        ring.full().arrive();
        // A block's shared memory must outlive the other's last signals to it.
        for _ in 1..if schedule.layer_size() > 1 { p.hopper.stages.get() } else { 0 } {
            thread::keep_rolled();
            ring.advance(p.hopper.stages);
            ring.empty().wait(ring.lap() ^ 1);
        }
    }
}
