//! The ring of stages in shared memory, and the producer that fills it.

use core::marker::PhantomData;

use super::{Config, Hopper, Tile, with_majors};
use crate::device::mbarrier::{self, Mbarrier};
use crate::device::tma::{Caching, Tensor, TensorMap};
use crate::device::{Shared, thread, warp};
use crate::layout::Divisor;
use crate::layout::swizzle::{Descriptor, ROW, SLAB};

/// How A or B is loaded. Two blocks that need the same tile each load half of its rows, for both.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    /// Whether it is contiguous along m or n, rather than along k.
    pub mn_major: bool,
    /// Whether both blocks of a cluster need the same tile.
    pub shared: bool,
    /// Rows of the map's box: one block's share of a tile, or of a slab.
    pub box_rows: u32,
    /// How L2 treats it.
    pub caching: Caching,
    /// How many clusters of the first wave need the same tile.
    pub users: Divisor,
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
        if is_producer && warp::elect_one() {
            (0..2).for_each(|side| tensor(side).prefetch_map());
            if C::TILE.take_turns {
                (0..2).for_each(|consumer| Self::START.turn(consumer).init(4));
            }
            for stage in 0..p.stages.get() {
                thread::keep_rolled();
                let ring = Self { stage, ..Self::START };
                ring.full().init(1);
                ring.empty().init(C::TILE.readers() * p.schedule.cluster_size());
            }
            mbarrier::publish();
        }
        if p.schedule.cluster_size() > 1 {
            mbarrier::sync_cluster_barriers();
        } else {
            thread::sync_threads();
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
    fn tiles(self, p: &Hopper, piece: u32) -> [Shared<u8>; 2] {
        let a = Shared::base().at(C::TILE.stages_at()).at(self.stage * p.stage_bytes);
        let a = a.at(piece * (C::TILE.m + C::TILE.n) * ROW);
        [a, a.at(C::TILE.m * ROW)]
    }

    /// The same, for `wgmma`.
    pub(in crate::gemm) fn descriptors(self, p: &Hopper, piece: u32) -> [Descriptor; 2] {
        let stage = Descriptor::new(self.tiles(p, 0)[0].address());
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

/// Visits the boxes of a tile of `size` at `[mn, k]`, from its row `first` on, with their bytes into the tile.
fn for_each_box(mn_major: bool, size: u32, [mn, k]: [u32; 2], first: u32, visit: impl Fn([u32; 2], u32)) {
    if mn_major {
        (0..size.div_ceil(64)).for_each(|slab| visit([mn + slab * 64, k + first], slab * SLAB + first * ROW));
    } else {
        visit([k, mn + first], first * ROW);
    }
}

/// Elements of k in a step.
const fn depth<C: Config>() -> u32 {
    ROW / size_of::<C::In>() as u32
}

/// Keeps memory busy while the previous kernel ends. Its results can't be loaded yet, but L2 never holds stale data.
pub(super) fn fetch_early<C: Config>(p: &Hopper) {
    let (unit, [down, across]) = (p.schedule.first(&C::TILE), p.schedule.seat());
    let fetch = |side: usize, size: u32, share: u32| {
        // The clusters that need the same tiles take their steps in rotation.
        let Operand { mn_major, box_rows, users, .. } = p.operands[side];
        let mut step = users.divide(unit.tile[1 - side]).1;
        while step < unit.steps.min(p.early_steps) {
            thread::keep_rolled();
            let at = [unit.origin[side], (unit.first_step + step) * depth::<C>()];
            for_each_box(mn_major, size, at, share * box_rows, |at, _| tensor(side).prefetch(at));
            step += users.get();
        }
    };
    fetch(0, C::TILE.m, across);
    fetch(1, C::TILE.n, down);
}

/// The producer's whole life. `pieces` says how far along m and n each piece of A and B lies.
pub(in crate::gemm) fn produce<C: Config>(p: &Hopper, mut ring: Ring<C>, pieces: &[[u32; 2]]) {
    let mut backwards = false;
    p.schedule.for_each(&C::TILE, |unit| {
        // As late as can be, so that all the arithmetic above is done by then.
        thread::grid_dependency_wait();
        with_majors!(C, p, A, B => for step in 0..unit.steps {
            thread::keep_rolled();
            let step = unit.first_step + if backwards { unit.steps - 1 - step } else { step };
            // On the first lap this falls through.
            ring.empty().wait(ring.lap ^ 1);
            ring.full().arrive_expecting(p.stage_bytes);
            load(p, ring, 0, A == 1, [unit.origin[0], step * depth::<C>()], pieces);
            load(p, ring, 1, B == 1, [unit.origin[1], step * depth::<C>()], pieces);
            ring.advance(p.stages);
        });
        // The next wave shares an operand with this one, and starts at the end of it that L2 still holds.
        backwards = !backwards;
    });
    // A block's shared memory must outlive the others' last signals to it.
    if p.schedule.cluster_size() > 1 {
        for _ in 0..p.stages.get() {
            thread::keep_rolled();
            ring.empty().wait(ring.lap ^ 1);
            ring.advance(p.stages);
        }
    }
}

/// Loads this block's share of a stage's A or B. A small tile's step is 250 cycles, so every branch here counts.
fn load<C: Config>(p: &Hopper, ring: Ring<C>, side: usize, mn_major: bool, [mn, k]: [u32; 2], pieces: &[[u32; 2]]) {
    let (Operand { box_rows, shared, caching, .. }, size) = (p.operands[side], [C::TILE.m, C::TILE.n][side]);
    let each = |first: u32, copy: &dyn Fn([u32; 2], Shared<u8>)| {
        for piece in 0..pieces.len() {
            let tile = ring.tiles(p, piece as u32)[side];
            for_each_box(mn_major, size, [mn + pieces[piece][side], k], first, |at, bytes| copy(at, tile.at(bytes)));
        }
    };
    if shared {
        each(thread::block_idx_x() % 2 * box_rows, &|at, to| {
            tensor(side).multicast(at, to, ring.full(), 0b11, caching)
        });
    } else {
        each(0, &|at, to| tensor(side).load(at, to, ring.full(), caching));
    }
}
