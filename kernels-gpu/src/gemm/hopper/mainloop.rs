//! A consumer's walk along k.

use core::array::from_fn;

use super::pipeline::Ring;
use super::{Config, Hopper};
use crate::device::{Shared, thread, warp, wgmma};
use crate::layout::swizzle::{self, Descriptor, ROW};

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
    mut meanwhile: impl FnMut(u32),
) {
    let first_slice = if C::TILE.take_turns { 0 } else { consumer * C::TILE.slices() as u32 };
    let (mut previous, mut step) = (*ring, 0);
    loop {
        ring.acquire();
        let [a, b] = ring.descriptors(p, 0);
        // The first product overwrites the sums, which saves clearing them.
        if size_of::<C::In>() == 4 && p.operands[0].mn_major {
            through_registers::<C, REGS>(sums, ring.tile(p, 0, 0).at(first_slice * 64 * ROW), b, step > 0);
        } else {
            with_majors!(C, p, A, B => start::<C, REGS, A, B>(sums, [a.rows_on(first_slice * 64), b], step > 0));
        }
        // One group stays in flight, so it is the stage before that is free now.
        wgmma::wait::<1>();
        if step > 0 {
            previous.release(p);
        }
        meanwhile(step);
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

/// One stage's products for a tf32 A that is contiguous along m, in slabs of 32 by 32. `wgmma` can't read that from
/// shared memory, but takes A from registers, and the threads can read anything.
fn through_registers<C: Config, const REGS: usize>(sums: &mut Sums<REGS>, a: Shared<u8>, b: Descriptor, add: bool) {
    let (warp, lane) = (thread::thread_idx_x() / 32 % 4, warp::lane_id());
    let (slab, row) = (a.at(warp / 2 * 32 * ROW), warp % 2 * 16 + lane / 4);
    let first: [_; 4] =
        from_fn(|i| slab.at(swizzle::offset(lane % 4 + i as u32 / 2 * 4, 4 * (row + i as u32 % 2 * 8))));
    let mut fragments = [[[0; 4]; 4]; 2];
    for slice in 0..C::TILE.slices() {
        fragments[slice] = from_fn(|k| from_fn(|i| first[i].at((slice * 64 + k * 8) as u32 * ROW).cast().read(0)));
    }
    // One lane will release the stage for all.
    warp::sync_warp();
    wgmma::fence();
    for k in 0..4 {
        for slice in 0..C::TILE.slices() {
            wgmma::multiply_from_registers(&mut sums[slice], fragments[slice][k], b.at(k as u32, false), add || k > 0);
        }
    }
    wgmma::commit();
    // The next step needs those registers. Meanwhile another consumer keeps the tensor cores busy.
    wgmma::wait::<0>();
}
