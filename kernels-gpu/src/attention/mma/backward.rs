//! The gradients on `mma.sync`, with the same bits every time. The formulas are those of `flash::backward`.
//!
//! They are symmetric, so one kernel runs twice. Its tile holds two operands of one side, and the other side's two
//! stream past. For keys, the scores come out transposed.
//!
//! | Tile | Stream | First result | Second |
//! |---|---|---|---|
//! | Q, dO | K, V | dQ = dS·K | |
//! | K, V | Q, dO | dK = dSᵀ·Q | dV = Pᵀ·dO |

use core::array::from_fn;
use core::f32::consts::LOG2_E;

use super::mask;
use super::products::{Fetcher, add_weighted, await_fetches, dots, width};
use crate::attention::fixed::Fixed;
use crate::attention::fragment::{self, Sight, along_row, col, half, lane_col, lane_row};
use crate::attention::panel::Panel;
use crate::attention::problem::Sequence;
use crate::attention::{Heads, MaskKind, Problem, Side, Tile, Tiles, every, me};
use crate::device::float::{DType, exp2, fma};
use crate::device::{Shared, async_copy, thread};

/// The other side's rows in a step. A tile has 16 for each of the launch's four or eight warps.
pub const STEP: u32 = 32;
const SCORES: usize = STEP as usize / 2;

/// The kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Backward {
    /// The problem, in tiles of `side`.
    pub tiles: Tiles,
    /// The operands of that side.
    pub own: [Heads; 2],
    /// Those of the other.
    pub other: [Heads; 2],
    /// What is computed.
    pub results: [Heads; 2],
    /// Scratch memory for each query's log-sum-exp and δ, which the queries' launch leaves for the keys'.
    pub totals: Heads,
    /// Whose gradients are computed.
    pub side: Side,
}

impl Backward {
    /// The columns of the results that registers have room for.
    pub const fn cols(dtype: DType) -> u32 {
        256 / dtype.size() as u32
    }

    /// For a tile of `rows` rows: its two panels, two stages of two, and totals. Those are the tile's own, or each stage's.
    pub const fn shared_bytes(dtype: DType, size: u32, rows: u32) -> u32 {
        (2 * rows + 4 * STEP) * width(dtype, size) * 2 + rows * 8
    }
}

/// A lane has `OUT` sums of each result. If that is less than half the head size, the grid's y divides the columns.
pub fn backward<const OUT: usize>(dtype: impl Fixed<DType>, b: &Backward) {
    let (dtype, p, side) = (dtype.get(), &b.tiles.problem, b.side);
    let threads = if thread::block_dim_x() == 256 { 256 } else { 128 };
    let Some(tile) = b.tiles.order.own_tile(p, side, [threads / 2, STEP]) else { return };
    let (width, warp_row) = (width(dtype, p.size), me() / 32 * 16);
    // Opaque, or every operand's address would be worked out early, and take registers all along.
    let Sequence { batch, first: [first_query, first_key], .. } = tile.sequence;
    let first = || [thread::opaque(first_query), thread::opaque(first_key)];
    let sequence = || Sequence { batch: thread::opaque(batch), first: first(), ..tile.sequence };
    let fetcher = Fetcher { threads, width, bytes: p.size * dtype.size() as u32 };
    let own = Panel { start: Shared::base(), rows: threads / 2 };
    let stage = |index: u32| Panel { rows: STEP, ..own.next(2 * width) }.next(2 * width * index);
    let staged_totals = |index: u32| stage(2).start.cast::<[f32; 2]>().at(index * STEP);

    // A tile of keys takes its steps in each query head that shares it.
    let first_head = side.of([p.key_head(tile.head), tile.head * p.group.get()]);
    let (turns, end) = (tile.steps * side.of([1, p.group.get()]), tile.from + tile.steps * STEP);
    let after =
        |[head, first]: [u32; 2]| if first + STEP == end { [head + 1, tile.from] } else { [head, first + STEP] };
    let fetch_step = |index: u32, [head, first]: [u32; 2]| {
        let theirs = |of| sequence().rows(side.other(), of, head).skip(first);
        fetcher.fetch(stage(index), theirs(&b.other[0]));
        fetcher.fetch(stage(index).next(width), theirs(&b.other[1]));
        if side == Side::Keys && me() < STEP {
            let (totals, row) = (theirs(&b.totals), me());
            async_copy::copy(
                staged_totals(index).at(row),
                totals.at(row, 0).cast(),
                if row < totals.count { 8 } else { 0 },
            );
        }
    };
    let ours = |of| sequence().rows(side, of, thread::opaque(tile.head)).skip(tile.row);
    if turns > 0 {
        fetcher.fetch(own, ours(&b.own[0]));
        fetcher.fetch(own.next(width), ours(&b.own[1]));
        fetch_step(0, [first_head, tile.from]);
    }
    let sight = match side {
        Side::Queries => Sight::of_queries(p, &tile.sequence, tile.row + warp_row),
        Side::Keys => Sight::of_keys(p, &tile.sequence, tile.row + warp_row),
    };
    if side == Side::Queries {
        make_totals(dtype, b, &tile, warp_row, staged_totals(0));
    }

    let (mut sums, mut place) = ([[[0.0; OUT]]; 2], [first_head, tile.from]);
    let first_col = thread::block_idx_y() * 2 * OUT as u32;
    for turn in 0..turns {
        let ([head, first], theirs) = (place, stage(turn % 2));
        await_fetches();
        place = after(place);
        if turn + 1 < turns {
            fetch_step(1 - turn % 2, place);
        }
        let [mut weights] = dots::<1, SCORES>(dtype, own.skip(warp_row), theirs, width);

        let mut scale = p.scale;
        if p.mask.kind != MaskKind::None {
            let corner = [tile.row + me() / 32 * 16, first];
            mask::apply(dtype, p, &sequence(), side.of([tile.head, head]), side, corner, &mut weights);
            scale = 1.0;
        }
        let total = |which: usize| -> [f32; SCORES] {
            // The lane's first query is a row of its scores, or a column.
            let query = side.of([me() / 32 * 16 + lane_row(0), turn % 2 * STEP + lane_col()]);
            let staged = staged_totals(0).at(query).cast::<f32>().at(which as u32);
            match side {
                Side::Queries => from_fn(|i| staged.read(2 * 8 * half(i) as u32)),
                Side::Keys => from_fn(|i| staged.read(2 * col(i))),
            }
        };
        let lse = total(0);
        for i in 0..SCORES {
            // No weight is above one, though the rounding of a huge score could say so.
            let power = fma(weights[i], scale, -lse[i]);
            weights[i] = exp2(if power > 0.0 { 0.0 } else { power * LOG2_E });
        }
        sight.hide(&mut weights, first, 0.0);

        let [mut d_scores] = dots::<1, SCORES>(dtype, own.next(width).skip(warp_row), theirs.next(width), width);
        let delta = total(1);
        for i in 0..SCORES {
            d_scores[i] = weights[i] * (d_scores[i] - delta[i]);
        }

        let (theirs, cols) = (theirs.next(first_col * dtype.size() as u32 / 2), p.size - first_col);
        add_weighted(dtype, &mut sums[0], &[d_scores], theirs, cols);
        if side == Side::Keys {
            add_weighted(dtype, &mut sums[1], &[weights], theirs.next(width), cols);
        }
    }
    let [[mut scaled], [plain]] = sums;
    fragment::scale_rows(&mut scaled, [p.scale; 2]);
    fragment::store(dtype, ours(&b.results[0]).skip(me() / 32 * 16), &scaled, first_col, p.size);
    if side == Side::Keys {
        fragment::store(dtype, ours(&b.results[1]).skip(me() / 32 * 16), &plain, first_col, p.size);
    }
}

/// Stages and keeps the log-sum-exp and δ = dO·O of the warp's queries. One that sees no key gets +∞, and so weights of
/// zero.
fn make_totals(dtype: DType, b: &Backward, tile: &Tile, warp_row: u32, staged: Shared<[f32; 2]>) {
    let Problem { out, lse, size, .. } = &b.tiles.problem;
    let [out, d_out, lse, kept] = [out, &b.own[1], lse, &b.totals].map(|of| tile.results(of).skip(warp_row));
    for half in 0..2 {
        let (row, mut delta, each) = (lane_row(half), 0.0, 16 / dtype.size() as u32);
        for col in every(4 * each, lane_col() / 2 * each, if row < out.count { *size } else { 0 }) {
            let [out, d_out]: [[u32; 4]; 2] = [out.at(row, col).cast().read(0), d_out.at(row, col).cast().read(0)];
            for word in 0..4 {
                let (x, y) = (fragment::widen(dtype, out[word]), fragment::widen(dtype, d_out[word]));
                delta = fma(x[0], y[0], fma(x[1], y[1], delta));
            }
        }
        let lse = if row < lse.count { lse.at(row, 0).cast().read(0) } else { f32::NEG_INFINITY };
        let totals = [if lse == f32::NEG_INFINITY { f32::INFINITY } else { lse }, along_row(delta, |a, b| a + b)];
        if row < kept.count && lane_col() == 0 && thread::block_idx_y() == 0 {
            kept.at(row, 0).cast().write(0, totals);
        }
        if lane_col() == 0 {
            staged.write(warp_row + row, totals);
        }
    }
}
