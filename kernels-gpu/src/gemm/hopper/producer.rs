//! The two threads of a block that load: one for A and one for B.
//!
//! A thread takes about a hundred cycles to start a copy, and a small tile's whole step is 250.

use super::Hopper;
use super::build::Build;
use super::pipeline::Ring;
use super::schedule::Unit;
use crate::device::tma::{Caching, Tensor, TensorMap};
use crate::device::{mbarrier, thread, warp};
use crate::gemm::Gate;
use crate::layout::Divisor;
use crate::layout::swizzle::ROW;

/// How A or B is loaded. The blocks of a cluster that need the same tile each load some of its rows, for all.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    /// Whether it is contiguous along m or n, rather than along k. A tf32 B can't be.
    pub mn_major: bool,
    /// The ranks that need the same tile as rank 0, as bits: a row of its layer for A, and a column for B.
    pub sharers: u32,
    /// Rows of the map's box: one block's share of a tile, or of a slab. If it is all of that, the blocks take turns.
    pub box_rows: u32,
    /// Whether L2 should drop it before other data.
    pub evict_first: bool,
    /// How many clusters of the first wave need the same tile.
    pub users: Divisor,
}

/// This block's share of one unit's A (side 0) or B (side 1).
///
/// TMA takes three times as long to fill a row outside the matrix with zeros as to copy one, and a few such tiles would
/// hold up the whole product. So such rows and slabs aren't loaded. What lies there reaches only unstored sums.
struct Share<B> {
    unit: Unit,
    tensor: Tensor,
    /// The second piece's.
    second: Tensor,
    /// The first box's place at the start of k, and what each step adds to it.
    corner: [u32; 2],
    pace: [u32; 2],
    /// Boxes in a step, a slab apart.
    boxes: u32,
    /// They are this block's to load in the steps whose numbers, masked with the first of these, give the second.
    turn: [u32; 2],
    /// How far into the tile they go.
    offset: u32,
    /// How much of the tile is loaded, by all blocks together.
    bytes: u32,
    build: B,
}

/// The value for a side. An index would copy the kernel's parameter to local memory.
pub(super) fn pick(side: u32, [a, b]: [u32; 2]) -> u32 {
    a ^ (side * (a ^ b))
}

impl Hopper {
    pub(super) fn setting(&self, side: u32, field: impl Fn(&Operand) -> u32) -> u32 {
        pick(side, [field(&self.operands[0]), field(&self.operands[1])])
    }
}

impl<B: Build> Share<B> {
    /// Elements in a row: a step's k, and a slab's side.
    const DEPTH: u32 = ROW / size_of::<B::In>() as u32;

    fn new(p: &Hopper, build: B, side: u32, index: u32) -> Self {
        let (unit, c, tile) = (p.schedule.unit(index), &p.to.c.matrix, p.tile(build));
        let (mn_major, box_rows) = (p.setting(side, |of| of.mn_major.into()) == 1, p.setting(side, |of| of.box_rows));
        let (origin, depth) = (pick(side, p.schedule.origin(&tile, &unit)), Self::DEPTH);
        let inside = pick(side, [c.rows, c.cols]).saturating_sub(origin).min(pick(side, [tile.m, tile.n]));
        let seat = pick(side ^ 1, p.schedule.seat());
        let is_whole = B::NARROWS && box_rows == if mn_major { depth } else { pick(side, [tile.m, tile.n]) };
        let turn = if is_whole { [pick(side ^ 1, p.schedule.sides()) - 1, seat] } else { [0; 2] };
        let (tensor, first) = (Hopper::tensor(side as usize), if is_whole { 0 } else { seat * box_rows });
        let (tensor, corner, pace, boxes, bytes) = if mn_major {
            (tensor, [origin, first], [0, depth], inside.div_ceil(depth), inside.next_multiple_of(depth) * ROW)
        } else {
            let mine = inside.saturating_sub(first);
            let tensor = if (1..box_rows).contains(&mine) { Hopper::edge(side as usize) } else { tensor };
            (tensor, [0, origin + first], [depth, 0], mine.min(1), inside * ROW)
        };
        let is_edge = !mn_major && (1..box_rows).contains(&inside.saturating_sub(first));
        let second =
            B::SECOND_MAPS.map_or(tensor, |at| Tensor::in_params(at + usize::from(is_edge) * size_of::<TensorMap>()));
        Self { unit, tensor, second, corner, pace, boxes, turn, offset: first * ROW, bytes, build }
    }

    /// Visits the boxes of the unit's `step`, with their bytes into the tile. `further` moves them along m or n.
    fn for_each_box(&self, step: u32, further: u32, visit: impl Fn([u32; 2], u32)) {
        let step = self.unit.first_step + step;
        let [x, y] = [0, 1].map(|i| self.corner[i] + if self.pace[i] == 0 { further } else { 0 } + step * self.pace[i]);
        for slab in 0..if step & self.turn[0] == self.turn[1] { self.boxes } else { 0 } {
            thread::keep_rolled();
            visit([x + slab * Self::DEPTH, y], self.offset + slab * Self::DEPTH * ROW);
        }
    }

    /// Keeps memory busy while the previous kernel ends. Its results can't be loaded yet, but L2 never holds stale data.
    fn fetch_early(&self, p: &Hopper, side: u32) {
        self.tensor.prefetch_map();
        // The clusters that need the same tiles take their steps in rotation.
        let place = pick(side ^ 1, p.schedule.order.tile(self.unit.tile));
        let mut step = p.setting(side, |of| of.users.divide(place).1);
        while step < self.unit.steps.min(p.early_steps) {
            thread::keep_rolled();
            self.for_each_box(step, 0, |at, _| self.tensor.prefetch(at));
            if B::SECOND_MAPS.is_some() && pick(side, self.build.pieces()) == 2 {
                self.for_each_box(step, 0, |at, _| self.second.prefetch(at));
            }
            step += p.setting(side, |of| of.users.get());
        }
    }
}

/// The whole life of the warp that loads A (side 0) or B (side 1), from before the cluster has met.
pub(super) fn produce<B: Build>(
    p: &Hopper,
    side: u32,
    first: impl Fn() -> u32,
    mut ring: Ring<B>,
    pieces: &[[u32; 2]],
    gate: Gate,
) {
    let (schedule, sharers) = (&p.schedule, p.setting(side, |of| of.sharers));
    let caching = if p.setting(side, |of| of.evict_first.into()) == 1 { Caching::EvictFirst } else { Caching::Normal };
    if warp::elect_one() {
        Hopper::tensor(side as usize).prefetch_map();
    }
    // The first load waits for all of this, so it is done while the cluster meets.
    let (mut index, mut backwards, [down, across]) = (first(), false, schedule.seat());
    let ranks = (sharers << (schedule.rank() - pick(side, [across * schedule.sides()[0], down]))) as u16;
    let mut share = Share::new(p, ring.build, side, index);
    if warp::elect_one() {
        share.fetch_early(p, side);
    }
    mbarrier::await_cluster();
    if !warp::elect_one() {
        return;
    }
    loop {
        // As late as can be, since the compiler puts some of the loop's arithmetic just ahead of it.
        thread::follow_previous_kernel();
        if index < schedule.clusters && !gate.is_open() {
            return;
        }
        let Share { unit: Unit { steps, .. }, tensor, second, .. } = share;
        for step in 0..steps {
            thread::keep_rolled();
            let (step, full) = (if backwards { steps - 1 - step } else { step }, ring.full());
            // On the first lap this falls through.
            ring.empty().wait(ring.lap() ^ 1);
            ring.expect(p, side, share.bytes);
            for piece in 0..pieces.len() {
                let [of_a, of_b] = ring.build.pieces();
                if (piece as u32 >= of_a && side == 0) || (piece as u32 >= of_b && side == 1) {
                    continue;
                }
                let tensor = if piece == 0 { tensor } else { second };
                let (tile, further) = (ring.tile(p, side, piece as u32), pick(side, pieces[piece]));
                if sharers > 1 {
                    share.for_each_box(step, further, |at, by| tensor.multicast(at, tile.at(by), full, ranks, caching));
                } else {
                    share.for_each_box(step, further, |at, by| tensor.load(at, tile.at(by), full, caching));
                }
            }
            ring.advance(p.stages);
        }
        index += schedule.clusters;
        if index >= schedule.units {
            break;
        }
        // The next wave shares an operand with this one, and starts at the end of it that L2 still holds.
        (share, backwards) = (Share::new(p, share.build, side, index), !backwards);
    }
    // A block's shared memory must outlive the others' last signals to it.
    if side == 0 && schedule.layer_size() > 1 {
        for _ in 0..p.stages.get() {
            thread::keep_rolled();
            ring.empty().wait(ring.lap() ^ 1);
            ring.advance(p.stages);
        }
    }
}
