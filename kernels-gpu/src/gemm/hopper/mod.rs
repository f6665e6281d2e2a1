//! Rung 10, `hopper`: producers and consumers, persistent tiles, clusters.
//!
//! In `wgmma` the tensor cores stand idle whenever a block starts or stores its tile, and every block fetches its own
//! operands. Here a block stays on its SM and takes tile after tile ([`schedule`]). Two threads do nothing but load,
//! running ahead into the next tile, and share each load with other blocks of the cluster ([`producer`]). The other
//! warpgroups take the operands from a ring ([`pipeline`]), multiply (`mainloop`), and store one tile while they
//! compute the next ([`epilogue`]). Where tiles are few, a cluster's blocks may divide k among them (`exchange`),
//! tiles can be just as wide as fills the card (`narrow`), and the ring has all of shared memory (`overlay`).
//!
//! ```text
//! oxgemm --variant hopper --layout nt
//! ```

#[doc(hidden)]
pub mod batch;
pub(super) mod build;
mod dealing;
mod direct;
pub mod epilogue;
pub(super) mod exchange;
pub mod family;
#[doc(hidden)]
pub mod fp8;
pub(super) mod mainloop;
pub(in crate::gemm) mod member;
mod narrow;
mod overlay;
pub(super) mod pieces;
pub mod pipeline;
pub mod producer;
pub mod schedule;
pub(super) mod staging;
mod straight;
pub(super) mod sums;
mod tile;
mod turned;
mod wide;
pub(super) mod words;

use self::build::Build;
use self::epilogue::{Destination, Epilogue};
pub(super) use self::mainloop::with_majors;
use self::narrow::Narrowing;
use self::pipeline::Ring;
use self::producer::{Operand, produce};
use self::schedule::{Schedule, Unit};
use self::sums::Sums;
pub use self::tile::{Config, Tile};
use super::Gate;
use crate::device::tma::{Tensor, TensorMap};
use crate::device::wgmma::WARPGROUP;
use crate::device::{mbarrier, thread, warp};
use crate::layout::Divisor;

/// The parameter of every kernel of the family.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Hopper {
    /// A, B and C for TMA. C's is unused if [`Destination::store`] is `Plain`.
    pub maps: [TensorMap; 3],
    /// A and B again, with a box of just the rows that are left over at their ends. Unused if there are none.
    pub edges: [TensorMap; 2],
    /// How A and B are loaded.
    pub operands: [Operand; 2],
    /// Who computes what.
    pub schedule: Schedule,
    /// Where sums go.
    pub to: Destination,
    /// Stages in the ring.
    pub stages: Divisor,
    /// Steps of k to fetch into L2 while the previous kernel ends.
    pub early_steps: u32,
    /// Bytes in each stage.
    pub stage_bytes: u32,
}

impl Hopper {
    /// The map of A, B or C.
    pub(super) fn tensor(index: usize) -> Tensor {
        Tensor::in_params(core::mem::offset_of!(Self, maps) + index * size_of::<TensorMap>())
    }

    /// The map of the end of A or B.
    fn edge(side: usize) -> Tensor {
        Tensor::in_params(core::mem::offset_of!(Self, edges) + side * size_of::<TensorMap>())
    }
}

/// Gives each warp its role: `consume` runs in the first warpgroups, and the next two warps load A and B.
///
/// `pieces` says how far along m and n each piece of A and B lies. Nothing is loaded unless `gate` is open.
pub(super) fn specialize<B: Build>(
    p: &Hopper,
    build: B,
    pieces: &[[u32; 2]],
    gate: Gate,
    consume: impl Fn(Ring<B>, u32),
) {
    specialize_from(|| p.schedule.first(), p, build, pieces, gate, consume);
}

/// The same for a block whose first unit has the number that `first` gives.
fn specialize_from<B: Build>(
    first: impl Fn() -> u32,
    p: &Hopper,
    build: B,
    pieces: &[[u32; 2]],
    gate: Gate,
    consume: impl Fn(Ring<B>, u32),
) {
    let (tile, warp) = (build.tile(), warp::shuffle_idx(thread::thread_idx_x() / 32, 0));
    let producer = tile.consumers * WARPGROUP / 32;
    let ring = Ring::set_up(p, build, warp);
    // Large tiles need more registers than an even share, and the producers have some to spare.
    if warp >= producer {
        if tile.trades_registers() {
            if tile.consumers == 2 { thread::shrink_registers::<40>() } else { thread::shrink_registers::<32>() }
        }
        if warp < producer + 2 { produce(p, warp % 2, first, ring, pieces, gate) } else { mbarrier::await_cluster() }
    } else {
        if tile.trades_registers() {
            if tile.consumers == 2 { thread::grow_registers::<232>() } else { thread::grow_registers::<160>() }
        }
        mbarrier::await_cluster();
        // From here on the next kernel's blocks take each SM as it comes free. Any sooner, one that doesn't wait for
        // this kernel could overtake the one before it too.
        thread::follow_previous_kernel();
        consume(ring, warp);
    }
}

fn hopper<B: Build>(p: &Hopper, build: B) {
    let (build, row) = (Narrowing(build), dealing::row(&p.schedule, build));
    // Blocks that run side by side should have the same part of k in neighbouring tiles, and share their loads in L2.
    // For that the grid may have a row for each part, or for each cluster.
    let first = || p.schedule.first() * thread::grid_dim_y() + row;
    specialize_from(first, p, build, &[[0, 0]], Gate::OPEN, |mut ring, warp| {
        let (tile, consumer) = (build.tile(), warp / 4);
        let mut epilogue = Epilogue::new(p, build, warp);
        let mut sums: Sums = [[0.0; _]; 2];
        let (mut index, mut count, mut borrowed) = (first(), 0, ring);
        // Up to this unit there is a short way from each to the next.
        let usual = if epilogue.has_shortcuts() {
            thread::opaque(p.schedule.whole * u32::from(epilogue.can_hold_as_it_is()))
        } else {
            0
        };
        while index < p.schedule.units {
            let unit = p.schedule.unit(index);
            (index, count) = (index + p.schedule.clusters, count + 1);
            if tile.take_turns {
                // Each consumer has whole tiles to itself, and stores one while the other has the tensor cores.
                if count % 2 == consumer {
                    ring.skip(unit.steps, p.stages);
                    continue;
                }
                ring.consumer_barrier(consumer).wait((count / 2 % 2) ^ 1);
            }
            // Finding the tile takes hundreds of cycles. They pass during the first loads, or a later first step.
            let find = |epilogue: &Epilogue<_>| {
                let origin = p.schedule.origin(&p.tile(build), &Unit { tile: thread::opaque(unit.tile), ..unit });
                epilogue.prefetch(origin);
                origin.map(thread::opaque)
            };
            let mut origin = if count == 1 { find(&epilogue) } else { [0; 2] };
            let last = mainloop::multiply(p, &mut ring, consumer, unit.steps, &mut sums, |step| {
                if step == 0 && count > 1 {
                    epilogue.give_back(borrowed);
                    origin = find(&epilogue);
                }
                if epilogue.is_due(step) {
                    epilogue.store_some();
                }
                epilogue.has_stored_all()
            });
            if epilogue.has_shortcuts() & (index < usual) & epilogue.has_stored_all() {
                epilogue.hold_as_it_is(origin, &mut sums);
                continue;
            }
            epilogue.store_rest();
            if index >= p.schedule.units && straight::suits_last(p, build, &unit) {
                return epilogue.finish_with(last, origin, &mut sums);
            }
            if tile.borrows_stage() {
                borrowed = last;
                epilogue.borrow(last, (count - 1) % 2);
            }
            epilogue.take(origin, unit.part, &mut sums);
        }
        epilogue.give_back(borrowed);
        epilogue.finish();
    });
}
