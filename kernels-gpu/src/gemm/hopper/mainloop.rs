//! A consumer's walk along k.

use super::pipeline::Ring;
use super::{Config, Hopper};
use crate::device::{warp, wgmma};
use crate::layout::swizzle::Descriptor;

/// A thread's sums, for one or two slices of 64 rows.
pub type Sums<const REGS: usize> = [[f32; REGS]; 2];

/// Evaluates `$body` with the operands' layouts as constants, which is how `wgmma` wants them. The branch costs nothing
/// beside the tensor cores' work, and saves compiling every kernel four times.
macro_rules! with_majors {
    ($C:ty, $p:expr, $A:ident, $B:ident => $body:expr) => {{
        let halves = size_of::<<$C>::In>() == 2;
        match (halves && $p.operands[0].mn_major, halves && $p.operands[1].mn_major) {
            (false, false) => with_majors!($A = 0, $B = 0, $body),
            (false, true) => with_majors!($A = 0, $B = 1, $body),
            (true, false) => with_majors!($A = 1, $B = 0, $body),
            (true, true) => with_majors!($A = 1, $B = 1, $body),
        }
    }};
    ($A:ident = $a:literal, $B:ident = $b:literal, $body:expr) => {{
        const $A: u32 = $a;
        const $B: u32 = $b;
        $body
    }};
}
pub(in crate::gemm) use with_majors;

/// Sets `sums` to the product over `steps` stages. `meanwhile` runs once a step, while the tensor cores are busy.
pub fn multiply<C: Config, const REGS: usize>(
    p: &Hopper,
    ring: &mut Ring<C>,
    consumer: u32,
    steps: u32,
    sums: &mut Sums<REGS>,
    mut meanwhile: impl FnMut(),
) {
    let first_slice = if C::TILE.take_turns { 0 } else { consumer * C::TILE.slices() as u32 };
    let (mut previous, mut step) = (*ring, 0);
    loop {
        ring.acquire();
        let [a, b] = ring.descriptors(p, 0);
        // The first product overwrites the sums, which saves clearing them.
        with_majors!(C, p, A, B => start::<C, REGS, A, B>(sums, [a.rows_on(first_slice * 64), b], step > 0));
        // One group stays in flight, so it is the stage before that is free now.
        wgmma::wait::<1>();
        if step > 0 {
            previous.release(p);
        }
        meanwhile();
        previous = *ring;
        ring.advance(p.stages);
        step += 1;
        if step == steps {
            break;
        }
    }
    if C::TILE.take_turns && warp::lane_id() == 0 {
        ring.turn(consumer ^ 1).arrive();
    }
    wgmma::wait::<0>();
    previous.release(p);
    for slice in 0..C::TILE.slices() {
        wgmma::settle(&mut sums[slice]);
    }
}

/// Starts one stage's products.
fn start<C: Config, const REGS: usize, const A: u32, const B: u32>(
    sums: &mut Sums<REGS>,
    [a, b]: [Descriptor; 2],
    add: bool,
) {
    wgmma::fence();
    for k in 0..4 {
        for slice in 0..C::TILE.slices() {
            let (a, b) = (a.rows_on(slice as u32 * 64).at(k, A == 1), b.at(k, B == 1));
            wgmma::multiply::<C::In, REGS, A, B>(&mut sums[slice], a, b, add || k > 0);
        }
    }
    wgmma::commit();
}
