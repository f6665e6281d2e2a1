//! Rung 11, `split`: f32 accuracy from 16-bit tensor cores.
//!
//! Plain f32 leaves the tensor cores idle, and tf32 throws away 13 bits. Here each row of A and column of B is scaled by
//! a power of two, and each element is [`cut`] into two f16 pieces, high and low. Then a·b ≈ low·high + high·low +
//! high·high: three `wgmma`s, on `hopper`'s pipeline, schedule and epilogue. Where two pieces can't hold the data,
//! [`verdict`] shuts this kernel's gate and opens the plain kernel's. `thin` is for products in which that
//! cutting would take most of the time.
//!
//! ```text
//! oxgemm --variant split
//! ```

pub mod cut;
#[doc(hidden)]
pub mod thin;
mod turns;
pub mod verdict;

use self::cut::Line;
use self::turns::Turns;
use super::Gate;
use super::hopper::build::Build;
use super::hopper::epilogue::Epilogue;
use super::hopper::member::{Member, member};
use super::hopper::sums::{self, Slice, Sums};
use super::hopper::{Hopper, Tile, specialize, with_majors};
use crate::device::float::F16;
use crate::device::{Global, warp, wgmma};
use crate::layout::swizzle::Descriptor;

/// The parameter of the multiplying kernel.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Split {
    /// The product of the high pieces. It comes first, where the producers look for the tensor maps.
    pub hopper: Hopper,
    /// How far along m the low pieces of A lie, and how far along n those of B.
    pub low: [u32; 2],
    /// The rows of A and the columns of B.
    pub lines: [Global<Line>; 2],
    /// Open if two pieces are enough.
    pub gate: Gate,
}

fn split<B: Build>(p: &Split, build: B) {
    let hopper = &p.hopper;
    specialize(hopper, build, &[[0, 0], p.low], p.gate, |mut ring, index| {
        if !p.gate.is_open() {
            return;
        }
        let (tile, mut epilogue, mut partial) = (build.tile(), Epilogue::new(hopper, build, index), [0.0; _]);
        let (count, turns) = (tile.n as usize / 2, Turns::begin(&tile, index / 4));
        hopper.schedule.for_each(|unit| {
            let origin = hopper.schedule.origin(&tile, &unit);
            // The factors that undo the scaling are asked for now, and arrive long before they are needed.
            let ([row, col], c) = (epilogue.first(), &hopper.to.c.matrix);
            let factor = |side: usize, index: u32, end: u32| {
                if index < end { Line::factor_at(p.lines[side].at(index.into())) } else { 0.0 }
            };
            let rows = [0, 8].map(|down| factor(0, origin[0] + row + down, c.rows));
            // Each lane keeps every 32nd column's, which spares registers.
            let mut cols = [0.0; 4];
            for i in 0..count / 16 {
                cols[i] = factor(1, origin[1] + i as u32 * 32 + warp::lane_id(), c.cols);
            }

            let mut sums: Sums = [[0.0; _]; 2];
            for _ in 0..unit.steps {
                ring.acquire();
                let pieces =
                    [0, 1].map(|piece| ring.descriptors(hopper, piece)).map(|[a, b]| [a.rows_on(index / 4 * 64), b]);
                turns.take();
                with_majors!(B, hopper, A_MN, B_MN => start::<B, A_MN, B_MN>(build, &mut partial, pieces));
                turns.pass();
                epilogue.store_some();
                wgmma::wait::<0>();
                ring.release(hopper);
                ring.advance(hopper.stages);
                // Tensor cores truncate as they add, so they get only 64 terms. The long sum is rounded properly here,
                // while the other consumer keeps them busy.
                sums::settle(build, &mut partial);
                for i in 0..count {
                    sums[0][i] += partial[i];
                }
            }
            for (eighth, j) in (0..count / 2).map(|i| (i / 2, i % 2)) {
                let factor = warp::shuffle_idx(cols[eighth / 4], (eighth % 4 * 8 + j) as u32 + col);
                for half in 0..2 {
                    sums[0][eighth * 4 + half * 2 + j] *= rows[half] * factor;
                }
            }
            epilogue.take(origin, unit.part, &mut sums);
        });
        turns.end();
        epilogue.finish();
    });
}

/// Starts one stage's products. The small ones go first, since truncation is relative to the sum so far.
fn start<B: Build, const A_MN: u32, const B_MN: u32>(build: B, partial: &mut Slice, pieces: [[Descriptor; 2]; 2]) {
    let [[a_high, b_high], [a_low, b_low]] = pieces;
    let mut multiply = |a: Descriptor, b: Descriptor, k: u32, add: bool| {
        sums::multiply::<B, A_MN, B_MN>(build, partial, [a.at(k, A_MN == 1), b.at(k, B_MN == 1)], add);
    };
    wgmma::fence();
    for k in 0..4 {
        multiply(a_low, b_high, k, k > 0);
        multiply(a_high, b_low, k, true);
    }
    for k in 0..4 {
        multiply(a_high, b_high, k, true);
    }
    wgmma::commit();
}

/// The multiplying kernels. Two sets of sums leave registers for half of `hopper`'s largest tile.
pub static FAMILY: &[Member<Split>] = &[
    member!(split(Split), F16, "split_128x128", Tile { pieces: 2, ..Tile::shared(128, 128) }),
    member!(split(Split), F16, "split_128x64", Tile { pieces: 2, ..Tile::shared(128, 64) }),
    member!(split(Split), F16, "split_64x64", Tile { pieces: 2, ..Tile::shared(64, 64) }),
];
