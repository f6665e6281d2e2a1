//! The ring of stages in shared memory, and the producer that fills it.

use core::marker::PhantomData;

use super::{Config, Hopper, Tile};
use crate::device::mbarrier::{self, Mbarrier};
use crate::device::tma::{Tensor, TensorMap};
use crate::device::{Shared, thread, warp};
use crate::layout::Divisor;
use crate::layout::swizzle::{Descriptor, ROW, SLAB};

/// How A or B is loaded. The blocks that need the same tile each load a share of its rows, for all of them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    /// 1 if it is contiguous along m or n, and 0 if along k.
    pub mn_major: u32,
    /// Rows of the map's box: one block's share of a tile, or of a slab.
    pub box_rows: u32,
    /// Boxes per step: one for each slab, or one in all if it is contiguous along k.
    pub boxes: u32,
    /// The ranks that share the tile of rank 0, as bits.
    pub sharers: u32,
}

/// The map of A, B or C.
pub(super) fn tensor(index: usize) -> Tensor {
    Tensor::in_params(core::mem::offset_of!(Hopper, maps) + index * size_of::<TensorMap>())
}

/// A position in the ring. The producer and each consumer keep their own.
#[derive(Clone, Copy)]
pub struct Ring<C> {
    stage: u32,
    /// Flips on each lap, as the barriers' phases do.
    lap: u32,
    config: PhantomData<C>,
}

impl<C: Config> Ring<C> {
    const START: Self = Self { stage: 0, lap: 0, config: PhantomData };

    /// All threads of the cluster call this.
    pub(super) fn set_up(p: &Hopper, is_producer: bool) -> Self {
        if is_producer {
            let lane = warp::lane_id();
            if lane < 2 {
                tensor(lane as usize).prefetch_map();
                Self::START.turn(lane).init(4);
            }
            if lane < p.stages.get() {
                let ring = Self { stage: lane, ..Self::START };
                ring.full().init(1);
                ring.empty().init(C::TILE.readers() * p.schedule.cluster_size());
            }
            mbarrier::publish();
        }
        if p.schedule.cluster_size() > 1 {
            thread::sync_cluster()
        } else {
            thread::sync_threads()
        }
        Self::START
    }

    fn barrier(index: u32) -> Mbarrier {
        Mbarrier(Shared::<u8>::base().at(C::TILE.barriers_at()).cast().at(index))
    }

    fn full(self) -> Mbarrier {
        Self::barrier(self.stage)
    }

    fn empty(self) -> Mbarrier {
        Self::barrier(Tile::MOST_STAGES + self.stage)
    }

    /// Where a consumer that takes turns waits for the other one's four warps.
    pub(super) fn turn(self, consumer: u32) -> Mbarrier {
        Self::barrier(2 * Tile::MOST_STAGES + consumer)
    }

    /// A piece's tiles of A and B in this stage.
    fn tiles(self, piece: u32) -> [Shared<u8>; 2] {
        let a = Shared::base().at(C::TILE.shared_bytes(self.stage)).at(piece * (C::TILE.m + C::TILE.n) * ROW);
        [a, a.at(C::TILE.m * ROW)]
    }

    /// The same, for `wgmma`.
    pub(in crate::gemm) fn descriptors(self, piece: u32) -> [Descriptor; 2] {
        let stage = Descriptor::new(self.tiles(0)[0].address());
        let a = stage.rows_on(piece * (C::TILE.m + C::TILE.n));
        [a, a.rows_on(C::TILE.m)]
    }

    /// Waits until this stage's operands are there.
    #[track_caller]
    pub(in crate::gemm) fn acquire(self) {
        self.full().wait(self.lap);
    }

    /// This warp is done with the stage. Every producer of the cluster may write to it, so each one is told.
    #[track_caller]
    pub(in crate::gemm) fn release(self, p: &Hopper) {
        if warp::lane_id() < p.schedule.cluster_size() {
            self.empty().arrive_at(warp::lane_id());
        }
    }

    pub(in crate::gemm) fn advance(&mut self, stages: Divisor) {
        self.stage += 1;
        if self.stage == stages.get() {
            (self.stage, self.lap) = (0, self.lap ^ 1);
        }
    }

    pub(super) fn skip(&mut self, steps: u32, stages: Divisor) {
        let (laps, stage) = stages.divide(self.stage + steps);
        (self.stage, self.lap) = (stage, self.lap ^ (laps % 2));
    }
}

/// Visits the boxes that this block loads for one step: the operand, the box's place in it, and its bytes into the tile.
fn for_each_box<C: Config>(p: &Hopper, origin: [u32; 2], step: u32, visit: impl Fn(usize, [u32; 2], u32)) {
    let (k, [down, across]) = (step * (ROW / size_of::<C::In>() as u32), p.schedule.seat());
    let load = |side: usize, share: u32| {
        let first = share * p.operands[side].box_rows;
        let mn_major = size_of::<C::In>() == 2 && p.operands[side].mn_major == 1;
        let [x, y] = if mn_major { [origin[side], k] } else { [k, origin[side]] };
        for slab in 0..p.operands[side].boxes {
            visit(side, [x + slab * 64, y + first], slab * SLAB + first * ROW);
        }
    };
    load(0, across);
    load(1, down);
}

/// Keeps memory busy while the previous kernel ends. Its results can't be loaded yet, but L2 never holds stale data.
pub(super) fn fetch_early<C: Config>(p: &Hopper) {
    let unit = p.schedule.first(&C::TILE);
    for step in 0..unit.steps.min(p.early_steps) {
        for_each_box::<C>(p, unit.origin, unit.first_step + step, |side, at, _| tensor(side).prefetch(at));
    }
}

/// The producer's whole life. `pieces` says how far along m and n each piece of A and B lies.
pub(in crate::gemm) fn produce<C: Config>(p: &Hopper, mut ring: Ring<C>, pieces: &[[u32; 2]]) {
    let [down, across] = p.schedule.seat();
    let blocks = [p.operands[0].sharers << down, p.operands[1].sharers << (across << p.schedule.cluster_bits[0])];
    p.schedule.for_each(&C::TILE, |unit| {
        for step in unit.first_step..unit.first_step + unit.steps {
            // On the first lap this falls through.
            ring.empty().wait(ring.lap ^ 1);
            ring.full().arrive_expecting(C::TILE.stage_bytes());
            for piece in 0..pieces.len() {
                let origin = [unit.origin[0] + pieces[piece][0], unit.origin[1] + pieces[piece][1]];
                for_each_box::<C>(p, origin, step, |side, at, offset| {
                    let to = ring.tiles(piece as u32)[side].at(offset);
                    match p.operands[side].sharers {
                        1 => tensor(side).load(at, to, ring.full()),
                        _ => tensor(side).multicast(at, to, ring.full(), blocks[side] as u16),
                    }
                });
            }
            ring.advance(p.stages);
        }
    });
}
