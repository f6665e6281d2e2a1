//! Rung 3, `mma`: tensor cores, with the weights kept in registers.
//!
//! **Before:** `flash` multiplies one number at a time, and passes its weights through shared memory.
//!
//! **Now:** each warp has whole rows to itself, and `mma.sync` leaves their scores in just the lanes that must supply
//! the weights to the second product. So the softmax happens in place, between the two. `cp.async` fetches V during
//! the first product, and the next K during the second.
//!
//! `products` has the instructions, `softmax` what happens between them, and `backward` the gradients.
//!
//! Rows must be contiguous and aligned to 16 bytes: the planner copies an operand whose rows aren't.

mod backward;
mod mask;
mod products;

use core::array::from_fn;
use core::f32::consts::LOG2_E;

pub use self::backward::{Backward, STEP};
use self::products::{Fetcher, add_weighted, await_fetches, dots, width};
use super::fixed::{Fixed, fixed};
use super::fragment::{self, Sight};
use super::panel::Panel;
use super::softmax::Softmax;
use super::{MaskKind, Member, Side, Tiles, me};
use crate::device::float::DType;
use crate::device::{Shared, thread};
use crate::{Needs, kernel};

const WARPS: u32 = 4;

/// Keys in a step.
const fn step_keys(dtype: DType) -> u32 {
    128 / dtype.size() as u32
}

/// A warp has `SLICES` slices of 16 queries, which share each fragment of K and V. Of each slice a lane has `SCORES`
/// scores and `OUT` sums, and registers to read `MASKED` elements of a mask at once.
fn attend<const SLICES: usize, const SCORES: usize, const OUT: usize, const MASKED: usize>(
    dtype: impl Fixed<DType>,
    Tiles { problem: p, order }: &Tiles,
) {
    let (dtype, rows, stride) = (dtype.get(), WARPS * 16 * SLICES as u32, 2 * SCORES as u32);
    // f32 has one kernel for all sizes, which skips the columns that it doesn't need.
    let size = if dtype.size() == 2 { 2 * OUT as u32 } else { p.size };
    let width = width(dtype, size);
    let fetcher = Fetcher { threads: WARPS * 32, width, bytes: p.size * dtype.size() as u32 };
    let Some(tile) = order.own_tile(p, Side::Queries, [rows, stride]) else { return };
    let [k, v] = [&p.k, &p.v].map(|of| tile.sequence.rows(Side::Keys, of, p.key_head(tile.head)));
    let queries = Panel { start: Shared::base(), rows };
    let keys = Panel { rows: stride, ..queries.next(width) };
    let values = keys.next(width);
    let own = |slice: usize| (me() / 32 * SLICES as u32 + slice as u32) * 16;
    // All of the tile's queries see the keys from the last one's first to the first one's last.
    let (band, last) = (p.band(&tile.sequence, Side::Queries), (tile.row + rows).min(tile.sequence.count[0]) - 1);
    let common = band.reach(last, 1).start..band.reach(tile.row, 1).end;
    // Ordinarily the scale is part of the exponential. It comes first if a mask is added, or if it turns the order.
    let plain = p.mask.kind == MaskKind::None && p.scale > 0.0;
    let rate = if plain { p.scale * LOG2_E } else { LOG2_E };

    let (mut softmax, mut out) = ([Softmax::EMPTY; SLICES], [[0.0; OUT]; SLICES]);
    if tile.steps > 0 {
        fetcher.fetch(queries, tile.sequence.rows(Side::Queries, &p.q, tile.head).skip(tile.row));
        fetcher.fetch(keys, k.skip(tile.from));
    }
    // One counter, where steps and a start would take a register more.
    let (mut first, end) = (tile.from, thread::opaque(tile.from + tile.steps * stride));
    while first < end {
        await_fetches();
        fetcher.fetch(values, v.skip(first));
        let mut scores = dots::<SLICES, SCORES>(dtype, queries.skip(own(0)), keys, width);
        await_fetches();
        if first + stride < end {
            fetcher.fetch(keys, k.skip(first + stride));
        }
        for (slice, scores) in scores.iter_mut().enumerate() {
            let row = || tile.row + own(slice);
            if !plain {
                // One copy of the mask's code serves all the scores, as they file past it.
                for turn in 0..thread::opaque((SCORES / MASKED) as u32) {
                    thread::keep_rolled();
                    let mut front: [f32; MASKED] = from_fn(|i| scores[i]);
                    mask::apply(
                        dtype,
                        p,
                        &tile.sequence,
                        tile.head,
                        Side::Queries,
                        [row(), first + 2 * MASKED as u32 * turn],
                        &mut front,
                    );
                    *scores =
                        from_fn(|i| if i + MASKED < SCORES { scores[i + MASKED] } else { front[i + MASKED - SCORES] });
                }
            }
            if first < common.start || first + stride > common.end {
                Sight::of_queries(p, &tile.sequence, row()).hide(scores, first, f32::NEG_INFINITY);
            }
            if let (true, shrink) = softmax[slice].next(scores, rate) {
                fragment::scale_rows(&mut out[slice], shrink);
            }
        }
        add_weighted(dtype, &mut out, &scores, values, size);
        first += stride;
    }
    for slice in 0..SLICES {
        fragment::scale_rows(&mut out[slice], softmax[slice].finish(p, &tile, own(slice), rate));
        let to = tile.results(&p.out).skip(own(slice));
        // Parts are rounded only once they are joined.
        fragment::store(if order.parts() > 1 { DType::F32 } else { dtype }, to, &out[slice], 0, p.size);
    }
}

/// The forward kernel's, for a tile of `rows` queries.
pub const fn shared_bytes(dtype: DType, size: u32, rows: u32) -> u32 {
    (rows + 2 * step_keys(dtype)) * width(dtype, size) * 2
}

macro_rules! forward {
    ($($dtype:ident $name:literal, $size:literal, $slices:literal, $masked:literal, $blocks:literal;)*) => {
        /// The output, by type and rising head size.
        pub static FORWARD: &[Member<Tiles>] = &[$({
            const ROWS: u32 = WARPS * 16 * $slices;
            const SCORES: usize = step_keys(DType::$dtype) as usize / 2;
            const BYTES: u32 = shared_bytes(DType::$dtype, $size, ROWS);
            kernel! {
                static KERNEL: Kernel<Tiles> =
                    |tiles| attend::<$slices, SCORES, { $size / 2 }, $masked>(fixed!(DType, DType::$dtype), tiles),
                    concat!("attention_mma_", $name, "_", $size),
                    Needs { arch: 80, threads: WARPS * 32, min_blocks: $blocks, shared_bytes: BYTES }
            }
            Member { dtype: DType::$dtype, size: $size, tile: [ROWS, step_keys(DType::$dtype)], kernel: &KERNEL }
        },)*];
    };
}

// The head size, a warp's slices, `MASKED`, and the blocks on an SM.
forward! {
    F16 "f16", 64, 2, 16, 2;
    F16 "f16", 128, 2, 8, 2;
    F16 "f16", 256, 1, 8, 2;
    Bf16 "bf16", 64, 2, 16, 2;
    Bf16 "bf16", 128, 2, 8, 2;
    Bf16 "bf16", 256, 1, 8, 2;
    F32 "f32", 128, 1, 16, 2;
}

macro_rules! backward {
    ($($dtype:ident $name:literal),*) => {
        /// The gradients, by type. A launch may have half the warps, and states its own shared memory.
        pub static BACKWARD: &[Member<Backward>] = &[$({
            const OUT: usize = Backward::cols(DType::$dtype) as usize / 2;
            kernel! {
                static KERNEL: Kernel<Backward> =
                    |all| backward::backward::<OUT>(fixed!(DType, DType::$dtype), all),
                    concat!("attention_mma_backward_", $name),
                    Needs { arch: 80, shared_bytes: Backward::shared_bytes(DType::$dtype, 64, 128), ..Needs::threads(256) }
            }
            Member { dtype: DType::$dtype, size: 256, tile: [128, STEP], kernel: &KERNEL }
        },)*];
    };
}

backward!(F16 "f16", Bf16 "bf16", F32 "f32");
