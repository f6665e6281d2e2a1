//! Rung 9, `wgmma`: TMA and warpgroup MMA.
//!
//! In `mma` the warps do all the carrying: they compute the address of every 16 bytes, and load every fragment into
//! registers before they can multiply it. Hopper takes over both jobs. One thread asks TMA for a whole tile, which
//! arrives swizzled and with zeros beyond the edges. Four warps then start one `wgmma`, which reads its operands straight
//! from shared memory and runs while they go on.
//!
//! ```text
//! oxgemm --variant wgmma --layout nt
//! ```

use core::mem::offset_of;

use super::Output;
use crate::device::float::{Bf16, Element, F16};
use crate::device::mbarrier::{self, Mbarrier};
use crate::device::tma::{Caching, Tensor, TensorMap};
use crate::device::{Shared, thread, warp, wgmma};
use crate::layout::TileOrder;
use crate::layout::swizzle::{Descriptor, ROW, SLAB};
use crate::{Needs, kernel};

/// Rows and columns of a block's tile. Each of its two warpgroups has 64 rows.
pub const TILE: [u32; 2] = [128, 256];
/// A box is 64 × 64 in either layout: 64 rows of A or columns of B, by one step of k.
pub const BOX: u32 = 64;
const STAGES: u32 = 4;
const STAGE_BYTES: u32 = (TILE[0] + TILE[1]) * ROW;
const SUMS: usize = TILE[1] as usize / 2;

/// The kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Wgmma {
    /// A as it is stored.
    pub a: TensorMap,
    /// B as it is stored.
    pub b: TensorMap,
    /// C.
    pub c: Output,
    /// Which block has which tile.
    pub order: TileOrder,
    /// Steps of 64 along k.
    pub steps: u32,
    /// Whether A is contiguous along m, and B along n, rather than along k.
    pub mn_major: [bool; 2],
}

fn stage(step: u32) -> Shared<u8> {
    Shared::base().at(step % STAGES * STAGE_BYTES)
}

/// Flips its phase when all of the stage's bytes have arrived.
fn full(step: u32) -> Mbarrier {
    Mbarrier(Shared::<u8>::base().at(STAGES * STAGE_BYTES).cast().at(step % STAGES))
}

/// One thread starts all the loads of a step.
fn load(p: &Wgmma, [row, col]: [u32; 2], step: u32) {
    let (a, b) = (Tensor::in_params(offset_of!(Wgmma, a)), Tensor::in_params(offset_of!(Wgmma, b)));
    let place = |mn_major: bool, mn: u32| if mn_major { [mn, step * BOX] } else { [step * BOX, mn] };
    full(step).arrive_expecting(STAGE_BYTES);
    for i in 0..TILE[0] / BOX {
        a.load(place(p.mn_major[0], row + i * BOX), stage(step).at(i * SLAB), full(step), Caching::Normal);
    }
    for i in 0..TILE[1] / BOX {
        b.load(
            place(p.mn_major[1], col + i * BOX),
            stage(step).at(TILE[0] * ROW + i * SLAB),
            full(step),
            Caching::Normal,
        );
    }
}

/// A warpgroup starts its products of a step. The layouts are part of the instruction.
fn multiply<T: Element, const A: u32, const B: u32>(sums: &mut [f32; SUMS], group: u32, step: u32) {
    let tiles = Descriptor::new(stage(step).address());
    let (a, b) = (tiles.rows_on(group * 64), tiles.rows_on(TILE[0]));
    wgmma::fence();
    for k in 0..4 {
        wgmma::multiply::<T, SUMS, A, B>(sums, a.at(k, A == 1), b.at(k, B == 1), step > 0 || k > 0);
    }
    wgmma::commit();
}

fn gemm<T: Element>(p: &Wgmma) {
    let (t, [down, across]) = (thread::thread_idx_x(), p.order.tile(thread::block_idx_x()));
    let (origin, group) = ([down * TILE[0], across * TILE[1]], warp::shuffle_idx(t / wgmma::WARPGROUP, 0));
    if t == 0 {
        (0..STAGES).for_each(|step| full(step).init(1));
        mbarrier::publish();
    }
    thread::sync_threads();
    if t == 0 {
        (0..p.steps.min(STAGES - 1)).for_each(|step| load(p, origin, step));
    }

    let mut sums = [0.0; SUMS];
    for step in 0..p.steps.max(1) {
        full(step).wait(step / STAGES % 2);
        match p.mn_major {
            [false, false] => multiply::<T, 0, 0>(&mut sums, group, step),
            [false, true] => multiply::<T, 0, 1>(&mut sums, group, step),
            [true, false] => multiply::<T, 1, 0>(&mut sums, group, step),
            [true, true] => multiply::<T, 1, 1>(&mut sums, group, step),
        }
        // This step's products run on. Once all warps are done with the step before, its stage can be filled again.
        wgmma::wait::<1>();
        thread::sync_threads();
        if t == 0 && step + STAGES - 1 < p.steps {
            load(p, origin, step + STAGES - 1);
        }
    }
    wgmma::wait::<0>();
    wgmma::settle(&mut sums);
    thread::sync_threads();
    store(p, origin, &sums);
}

/// Words from one row of the staged tile to the next. The 8 extra spread a warp's rows over the banks.
const PITCH: u32 = TILE[1] + 8;

/// A lane holds two of every eight columns, in two rows. Through shared memory, each warp trades those for whole rows.
fn store(p: &Wgmma, [row, col]: [u32; 2], sums: &[f32; SUMS]) {
    let (top, lane) = (thread::thread_idx_x() / 32 * 16, warp::lane_id());
    let staged = Shared::<f32>::base().at(top * PITCH);
    for pair in 0..SUMS / 2 {
        let (down, across) = (pair as u32 % 2 * 8, pair as u32 / 2 * 8);
        let to = staged.at(lane / 4 * PITCH + lane % 4 * 2).at(down * PITCH + across);
        to.cast().write(0, [sums[2 * pair], sums[2 * pair + 1]]);
    }
    warp::sync_warp();
    for down in 0..p.c.matrix.rows.saturating_sub(row + top).min(16) {
        for across in [lane * 4, 128 + lane * 4].iter() {
            p.c.store4(row + top + down, col + across, staged.at(down * PITCH + across).cast().read(0));
        }
    }
}

const NEEDS: Needs = Needs { arch: 90, threads: 256, min_blocks: 1, shared_bytes: STAGES * (STAGE_BYTES + 8) };

kernel! {
    /// For f16.
    pub static WGMMA_F16: Kernel<Wgmma> = gemm::<F16>, "wgmma_f16", NEEDS
}

kernel! {
    /// For bf16.
    pub static WGMMA_BF16: Kernel<Wgmma> = gemm::<Bf16>, "wgmma_bf16", NEEDS
}
