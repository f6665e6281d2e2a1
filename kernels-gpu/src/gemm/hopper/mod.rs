//! Rung 10, `hopper`: a producer and consumers, persistent tiles, clusters.
//!
//! In `wgmma` the tensor cores stand idle whenever a block starts or stores its tile, and every block fetches its own
//! operands. Here a block stays on its SM and takes tile after tile ([`schedule`]). One thread does nothing but load,
//! running ahead into the next tile, and shares each load with the other blocks of its cluster ([`pipeline`]). The
//! other warpgroups do nothing but multiply (`mainloop`), and store one tile while they compute the next ([`epilogue`]).
//!
//! ```text
//! oxgemm --variant hopper --layout nt
//! ```

pub mod epilogue;
pub mod family;
mod mainloop;
pub mod pipeline;
pub mod schedule;
mod staging;
mod tile;

use self::epilogue::{Destination, Epilogue};
pub(super) use self::mainloop::{Sums, with_majors};
use self::pipeline::{Operand, Ring};
use self::schedule::Schedule;
pub use self::tile::{Config, Tile};
use crate::device::tma::TensorMap;
use crate::device::wgmma::WARPGROUP;
use crate::device::{thread, warp};
use crate::layout::Divisor;

/// The parameter of every kernel of the family.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Hopper {
    /// A, B and C for TMA. C's is unused if [`Destination::store`] is `Plain`.
    pub maps: [TensorMap; 3],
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

/// Gives each warp its role. `produce` runs in one thread, and `consume` in the warpgroups before it.
pub(super) fn specialize<C: Config>(p: &Hopper, produce: impl Fn(Ring<C>), consume: impl Fn(Ring<C>, u32)) {
    let warp = warp::shuffle_idx(thread::thread_idx_x() / 32, 0);
    let producer = C::TILE.consumers * WARPGROUP / 32;
    // The next kernel's blocks take each SM as it comes free, and set themselves up while the others finish.
    thread::launch_dependents();
    let ring = Ring::<C>::set_up(p, warp == producer);
    // Large tiles need more registers than an even share, and the producer has some to spare.
    if warp >= producer {
        if C::TILE.trades_registers() {
            if C::TILE.consumers == 2 { thread::shrink_registers::<40>() } else { thread::shrink_registers::<32>() }
        }
        if warp == producer && warp::elect_one() {
            produce(ring);
        }
    } else {
        if C::TILE.trades_registers() {
            if C::TILE.consumers == 2 { thread::grow_registers::<232>() } else { thread::grow_registers::<160>() }
        }
        consume(ring, warp);
    }
}

/// `REGS` is half the tile's n: the sums that a thread holds for each 64 rows.
fn hopper<C: Config, const REGS: usize>(p: &Hopper) {
    let produce = |ring: Ring<C>| {
        pipeline::fetch_early::<C>(p);
        pipeline::produce(p, ring, &[[0, 0]]);
    };
    specialize(p, produce, |mut ring, warp| {
        let consumer = warp / 4;
        let mut epilogue = Epilogue::<C, REGS>::new(&p.to, warp);
        let mut sums: Sums<REGS> = [[0.0; REGS]; 2];
        let mut count = 0;
        p.schedule.for_each(&C::TILE, |unit| {
            count += 1;
            if C::TILE.take_turns {
                // Each consumer has whole tiles to itself, and stores one while the other has the tensor cores.
                if count % 2 == consumer {
                    return ring.skip(unit.steps, p.stages);
                }
                ring.turn(consumer).wait((count / 2 % 2) ^ 1);
            }
            epilogue.prefetch(&unit);
            mainloop::multiply(p, &mut ring, consumer, unit.steps, &mut sums, || epilogue.store_some());
            epilogue.take(&unit, &sums);
        });
        epilogue.finish();
    });
}
