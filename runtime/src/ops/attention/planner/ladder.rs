//! Plans for the rungs whose blocks each take one tile.

use kernels_gpu::Kernel;
use kernels_gpu::attention::flash::{self, Backward};
use kernels_gpu::attention::naive::{self, Naive};
use kernels_gpu::attention::{Side, Tiles, mma};

use super::cost::{Pace, team};
use super::draft::{Draft, per_tile};
use super::job::{Job, Place};
use crate::ops::attention::name::Name;
use crate::plan::{Launch, Plan, Setting};
use crate::{Card, DType};

pub fn naive(job: Job, card: &Card) -> Option<Plan> {
    let mut draft = Draft::new(job, card, "naive");
    draft.prepare(false);
    let scores = Place::reserve(&mut draft.plan, DType::F32, [job.batch, job.heads[0], job.rows[0], job.seen_keys()]);
    let (job, order) = (draft.job, job.order(Side::Queries, naive::TILE[0], 1, 1)?);
    let pace = Pace { per_cycle: card.f32_per_cycle / 32.0, ..flash_pace(&job, card, Side::Queries, 2) };
    for kernel in [&naive::SCORES, &naive::SOFTMAX, &naive::PRODUCT] {
        let launch = per_tile(kernel, order, move |arguments| Naive {
            tiles: job.tiles(order, arguments),
            scores: scores.bind(arguments),
        });
        draft.plan.push(launch, pace.us(&job, 1, card) / 3.0);
    }
    Some(draft.finish())
}

fn flash_pace(job: &Job, card: &Card, side: Side, products: u32) -> Pace {
    Pace { side, tile: flash::TILE, size: job.size, products, per_cycle: card.f32_per_cycle / 4.0, resident: 1 }
}

pub fn flash(job: Job, card: &Card, may_divide: bool) -> Option<Plan> {
    let (pace, kernel) = (flash_pace(&job, card, Side::Queries, 2), &flash::FORWARD);
    forward(Draft::new(job, card, "flash"), kernel, kernel.info.needs.shared_bytes, pace, may_divide)
}

/// f32 takes three products of tf32, each at half the rate.
fn mma_per_cycle(job: &Job, card: &Card) -> f64 {
    card.f16_per_cycle / if job.dtype == DType::F32 { 16.0 } else { 3.0 }
}

/// The blocks on an SM. Registers allow two of four warps.
fn resident(shared_bytes: u32, card: &Card) -> u32 {
    (card.shared_per_sm / (shared_bytes + 1024)).clamp(1, 2)
}

pub fn mma(job: Job, card: &Card, may_divide: bool) -> Option<Plan> {
    let (member, mut draft) = (super::member(mma::FORWARD, &job)?, Draft::new(job, card, "mma"));
    draft.align()?;
    let size = if job.dtype == DType::F32 { job.size.next_multiple_of(64) } else { member.size };
    let bytes = mma::shared_bytes(job.dtype, size, member.tile[0]);
    let (per_cycle, resident) = (mma_per_cycle(&job, card), resident(bytes, card));
    let pace = Pace { side: Side::Queries, tile: member.tile, size, products: 2, per_cycle, resident };
    forward(draft, member.kernel, bytes, pace, may_divide)
}

fn forward(
    mut draft: Draft,
    kernel: &'static Kernel<Tiles>,
    shared_bytes: u32,
    pace: Pace,
    may_divide: bool,
) -> Option<Plan> {
    draft.prepare(false);
    draft.job.fold_heads();
    let parts = if may_divide { pace.best_parts(&draft.job, draft.card) } else { 1 };
    draft.divide_keys(parts)?;
    let (job, card) = (draft.job, draft.card);
    let order = job.order(Side::Queries, pace.tile[0], parts, team(&job, Side::Queries, pace.tile[0], card))?;
    let launch = Launch { shared_bytes, ..per_tile(kernel, order, move |arguments| job.tiles(order, arguments)) };
    draft.plan.push(launch.set(parts > 1, Setting::Parts("keys", parts)), pace.us(&job, parts, card));
    Some(draft.finish())
}

/// The rows of a tile of `mma`'s backward kernel, unless shared memory is too small. An SM should have eight warps.
pub fn backward_rows(job: &Job, card: &Card) -> Option<u32> {
    let bytes = |rows| mma::Backward::shared_bytes(job.dtype, job.size, rows);
    let choices = if resident(bytes(64), card) == 2 { &[64][..] } else { &[128, 64] };
    choices.iter().copied().find(|&rows| bytes(rows) <= card.shared_per_block)
}

pub fn mma_backward(job: Job, card: &Card) -> Option<Plan> {
    let (member, rows) = (super::member(mma::BACKWARD, &job)?, backward_rows(&job, card)?);
    let mut draft = Draft::new(job, card, "mma backward");
    draft.align()?;
    draft.prepare(false);
    draft.clear_unseen()?;
    let totals = Place::reserve(&mut draft.plan, DType::F32, [job.batch, job.heads[0], job.rows[0], 2]);
    let (job, shared_bytes) = (draft.job, mma::Backward::shared_bytes(job.dtype, job.size, rows));
    let (queries, keys) = ([Name::Q, Name::DOut], [Name::K, Name::V]);
    for (side, names) in
        [(Side::Queries, [queries, keys, [Name::DQ; 2]]), (Side::Keys, [keys, queries, [Name::DK, Name::DV]])]
    {
        let order = job.order(side, rows, 1, team(&job, side, rows, card))?;
        let launch = per_tile(member.kernel, order, move |arguments| {
            let [own, other, results] =
                names.map(|[first, second]| [job[first].bind(arguments), job[second].bind(arguments)]);
            mma::Backward {
                tiles: job.tiles(order, arguments),
                own,
                other,
                results,
                totals: totals.bind(arguments),
                side,
            }
        });
        // The blocks that share a tile's columns each need both kinds of score.
        let sharers = job.size.div_ceil(mma::Backward::cols(job.dtype));
        let (size, products) = (job.size.next_multiple_of(64), 2 * sharers + side.of([1, 2]));
        let launch = Launch { grid: [order.count(), sharers, 1], shared_bytes, ..launch }.with_block([2 * rows, 1, 1]);
        let (per_cycle, resident) = (mma_per_cycle(&job, card), resident(shared_bytes, card));
        let pace = Pace { side, tile: [rows, mma::STEP], size, products, per_cycle, resident };
        draft.plan.push(launch, pace.us(&job, 1, card));
    }
    Some(draft.finish())
}

/// The gradients on any card.
pub fn backward(job: Job, card: &Card) -> Option<Plan> {
    let mut draft = Draft::new(job, card, "flash backward");
    draft.prepare(false);
    draft.clear_unseen()?;
    let delta = Place::reserve(&mut draft.plan, DType::F32, [job.batch, job.heads[0], job.rows[0], 1]);
    let job = draft.job;
    for (kernel, side, products) in [(&flash::QUERIES, Side::Queries, 3), (&flash::KEYS, Side::Keys, 5)] {
        let order = job.order(side, flash::TILE[0], 1, team(&job, side, flash::TILE[0], card))?;
        let launch = per_tile(kernel, order, move |arguments| Backward {
            tiles: job.tiles(order, arguments),
            d: job.gradients(arguments),
            delta: delta.bind(arguments),
        });
        if order.count() > 0 {
            draft.plan.push(launch, flash_pace(&job, card, side, products).us(&job, 1, card));
        }
    }
    Some(draft.finish())
}
