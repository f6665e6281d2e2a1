//! The passes before and after the backward kernels, and what they keep for each query in scratch memory.

use core::array::from_fn;
use core::f32::consts::LOG2_E;

use crate::attention::fragment;
use crate::attention::panel::SLAB;
use crate::attention::problem::Sequence;
use crate::attention::{Gradients, Problem, Side, Tile, Tiles};
use crate::device::float::{DType, fma};
use crate::device::{Global, thread, warp};
use crate::{KernelInfo, Needs, kernel};

/// The queries of a block, and of a slot in [`Kept`].
pub const ROWS: u32 = 128;
/// A warp's share of dQ, 16×64 in f32.
pub(super) const PATCH_BYTES: u32 = 16 * SLAB * 4;

/// Arrays with a row for each query. Each sequence starts a slot, so that no step needs a test for the end.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Kept {
    /// Minus the log-sum-exp, to base two. It is −∞ for a row with no query or no keys, whose weights are then zero.
    pub offset: Global<f32>,
    /// dO·O.
    pub delta: Global<f32>,
    /// The sums for dQ, in patches. Zero if a kernel of its own computes dQ.
    pub d_q: Global<f32>,
    /// The slots of each head.
    pub slots: u32,
}

impl Kept {
    /// For the forward pass.
    pub const NONE: Self = Self { offset: Global::new(0), delta: Global::new(0), d_q: Global::new(0), slots: 0 };

    #[inline]
    pub(super) fn head_rows(&self) -> u32 {
        self.slots * ROWS
    }

    /// The row of a sequence's first query. Its slot is the one that an `Order` gives it.
    #[inline]
    pub(super) fn first_row(&self, p: &Problem, sequence: &Sequence, head: u32) -> u32 {
        let slot = if p.is_packed() { sequence.first[0] / ROWS + sequence.index } else { 0 };
        (sequence.batch * p.heads + head) * self.head_rows() + slot * ROWS
    }

    /// The patch with 16 rows from `row` on, and one of the head's `slabs`.
    #[inline]
    pub(super) fn patch(&self, row: u32, slab: u32, slabs: u32) -> Global<[f32; 4]> {
        self.d_q.cast().at((u64::from(row / 16) * u64::from(slabs) + u64::from(slab)) * u64::from(PATCH_BYTES / 16))
    }
}

/// The parameter of both passes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pass {
    /// The problem, in tiles of [`ROWS`] queries.
    pub tiles: Tiles,
    /// The gradients.
    pub d: Gradients,
    /// The scratch memory.
    pub kept: Kept,
}

impl Pass {
    /// This block's tile, the first of this warp's 16 rows in it, and the same row in what is kept.
    fn share(&self) -> Option<(Tile, u32, u32)> {
        thread::follow_previous_kernel();
        let (p, first) = (&self.tiles.problem, thread::thread_idx_x() / 32 * 16);
        let tile = self.tiles.order.own_tile(p, Side::Queries, [ROWS; 2])?;
        Some((tile, first, self.kept.first_row(p, &tile.sequence, tile.head) + tile.row + first))
    }
}

fn before(pass: &Pass) {
    let (p, kept, Some((tile, first, kept_row))) = (&pass.tiles.problem, &pass.kept, pass.share()) else { return };
    let [out, d_out, lse] = [&p.out, &pass.d.out, &p.lse].map(|of| tile.results(of).skip(first));
    // Eight lanes read 64 columns of a row, so each lane is in four rows.
    let (lane, slabs, mut deltas) = (warp::lane_id(), p.size.div_ceil(SLAB), [0.0; 4]);
    let row = |turn: usize| lane / 8 + 4 * turn as u32;
    let lse: [f32; 4] = lse.get_every(row(0), 4, 0);
    for slab in 0..slabs {
        let col = slab * SLAB + lane % 8 * 8;
        let [out, d_out]: [[[u32; 4]; 4]; 2] = [out, d_out].map(|of| {
            from_fn(|i| if row(i) < of.count && col < p.size { of.at(row(i), col).cast().read(0) } else { [0; 4] })
        });
        if kept.d_q.address() != 0 {
            (0..8).for_each(|turn| kept.patch(kept_row, slab, slabs).write(turn * 32 + u64::from(lane), [0.0; 4]));
        }
        for (i, word) in (0..16).map(|at| (at / 4, at % 4)) {
            let widen = |word| fragment::widen(sixteen_bits(p.out.dtype), word);
            let (a, b) = (widen(out[i][word]), widen(d_out[i][word]));
            deltas[i] = fma(a[0], b[0], fma(a[1], b[1], deltas[i]));
        }
    }
    for i in 0..4 {
        let delta = (0..3).fold(deltas[i], |sum, step| sum + warp::shuffle_xor(sum, 1 << step));
        let is_idle = row(i) >= out.count || lse[i] == f32::NEG_INFINITY;
        if lane % 8 == 0 {
            kept.delta.write((kept_row + row(i)).into(), delta);
            kept.offset.write((kept_row + row(i)).into(), if is_idle { f32::NEG_INFINITY } else { -base_two(lse[i]) });
        }
    }
}

/// Beyond 2²², rounding could leave a score so far above the log-sum-exp that its weight overflows. Such weights have
/// no digits left anyway, and a margin of a few roundings keeps them finite.
fn base_two(lse: f32) -> f32 {
    let lse = lse * LOG2_E;
    lse + (lse.abs() / (1 << 20) as f32 - 4.0).max(0.0)
}

/// Tells the compiler that no code is needed for f32.
#[inline]
fn sixteen_bits(dtype: DType) -> DType {
    if dtype == DType::F16 { dtype } else { DType::Bf16 }
}

fn after(pass: &Pass) {
    let (p, Some((tile, first, kept_row))) = (&pass.tiles.problem, pass.share()) else { return };
    let slabs = p.size.div_ceil(SLAB);
    for slab in 0..slabs {
        let patch = pass.kept.patch(kept_row, slab, slabs).at(warp::lane_id().into());
        let sums: [[f32; 4]; 8] = from_fn(|turn| patch.read(turn as u64 * 32));
        let values = from_fn(|i| sums[i / 4][i % 4] * p.scale);
        fragment::store::<32>(
            sixteen_bits(pass.d.q.dtype),
            tile.results(&pass.d.q).skip(first),
            &values,
            slab * SLAB,
            p.size,
        );
    }
}

const NEEDS: Needs = Needs { arch: 90, min_blocks: 3, ..Needs::threads(2 * ROWS) };

kernel! {
    /// Fills in [`Kept`], with zeros for dQ.
    pub static BEFORE: Kernel<Pass> = before, "attention_hopper_before", NEEDS
}

kernel! {
    /// Scales and rounds the sums for dQ.
    pub static AFTER: Kernel<Pass> = after, "attention_hopper_after", NEEDS
}

pub(crate) static KERNELS: &[&KernelInfo] = &[&BEFORE.info, &AFTER.info];
