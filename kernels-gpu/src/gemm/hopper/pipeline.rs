//! The ring of stages in shared memory, which the producers fill and the consumers empty.

use core::marker::PhantomData;

use super::{Config, Hopper, Tile, exchange};
use crate::device::mbarrier::{self, Mbarrier};
use crate::device::{Shared, warp};
use crate::layout::Divisor;
use crate::layout::swizzle::{Descriptor, ROW};

/// A position in the ring. Each producer and consumer keeps its own.
#[derive(Clone, Copy)]
pub struct Ring<C> {
    base: Shared<u8>,
    stage: u32,
    /// Flips on each lap, as the barriers' phases do.
    lap: u32,
    /// The block that this lane tells when a stage is free: its own, or another of its layer.
    listener: u32,
    config: PhantomData<C>,
}

impl<C: Config> Ring<C> {
    /// Every thread of the cluster calls this, and then [`mbarrier::await_cluster`] before it uses the ring.
    pub(super) fn set_up(p: &Hopper, warp: u32) -> Self {
        // The shuffle keeps the address in a register. Otherwise each step would wait to read it from a special one.
        let base = Shared::new(warp::shuffle_idx(Shared::<u8>::base().address(), 0));
        let start = Self { base, stage: 0, lap: 0, listener: p.schedule.rank() ^ warp::lane_id(), config: PhantomData };
        // A warp makes one barrier at a time, and slowly, so the consumers' warps share the work.
        let warps = C::TILE.consumers * 4;
        if warp < warps && warp::elect_one() {
            for turn in 0..Tile::MOST_STAGES.div_ceil(warps) {
                let ring = Self { stage: warp + turn * warps, ..start };
                if ring.stage < p.stages.get() {
                    ring.full().init(2);
                    ring.empty().init(C::TILE.readers() * p.schedule.layer_size());
                }
            }
            let spare = warps - 1 - warp;
            if !C::TILE.take_turns {
                exchange::set_up::<C>(p, spare);
            } else if spare < 2 {
                start.turn(spare).init(4);
            }
            mbarrier::publish();
        }
        mbarrier::greet_cluster();
        start
    }

    fn barrier(self, index: u32) -> Mbarrier {
        Mbarrier(self.base.at(C::TILE.barriers_at()).cast().at(index))
    }

    pub(super) fn lap(self) -> u32 {
        self.lap
    }

    pub(super) fn full(self) -> Mbarrier {
        self.barrier(self.stage)
    }

    pub(super) fn empty(self) -> Mbarrier {
        self.barrier(Tile::MOST_STAGES + self.stage)
    }

    /// One that no stage uses.
    pub(super) fn spare_barrier(index: u32) -> Mbarrier {
        Mbarrier(Shared::<u8>::base().at(C::TILE.barriers_at()).cast().at(2 * Tile::MOST_STAGES + index))
    }

    /// Where a consumer that takes turns waits for the other one's four warps.
    pub(super) fn turn(self, consumer: u32) -> Mbarrier {
        Self::spare_barrier(consumer)
    }

    /// A piece's tile of A (side 0) or B (side 1) in this stage.
    pub(super) fn tile(self, p: &Hopper, side: u32, piece: u32) -> Shared<u8> {
        let stage = self.base.at(C::TILE.stages_at()).at(self.stage * p.stage_bytes);
        stage.at((piece * (C::TILE.m + C::TILE.n) + side * C::TILE.m) * ROW)
    }

    /// Both of a piece's tiles, for `wgmma`.
    pub(in crate::gemm) fn descriptors(self, p: &Hopper, piece: u32) -> [Descriptor; 2] {
        let stage = Descriptor::new(self.tile(p, 0, 0).address());
        let a = stage.rows_on(piece * (C::TILE.m + C::TILE.n));
        [a, a.rows_on(C::TILE.m)]
    }

    /// Makes this stage wait for so many bytes of each tile of A, or of B. The rest of those tiles may hold anything.
    #[track_caller]
    pub(super) fn expect(self, p: &Hopper, side: u32, bytes: u32) {
        let size = if side == 0 { C::TILE.m * ROW } else { p.stage_bytes / C::TILE.pieces - C::TILE.m * ROW };
        (0..C::TILE.pieces).for_each(|piece| self.tile(p, side, piece).at(bytes).leave_undefined(size - bytes));
        self.full().arrive_expecting(C::TILE.pieces * bytes);
    }

    /// Waits until this stage's operands are there.
    #[track_caller]
    pub(in crate::gemm) fn acquire(self) {
        self.full().wait(self.lap);
    }

    /// This warp is done with the stage. Every block of the layer is told, even one that loads nothing for this one:
    /// then no block gets a lap ahead of another, and an early arrival never stands in for a reader that isn't done.
    #[track_caller]
    pub(in crate::gemm) fn release(self, p: &Hopper) {
        if warp::lane_id() < p.schedule.layer_size() {
            self.empty().arrive_at(self.listener);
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
