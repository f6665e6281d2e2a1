//! Plans for Hopper's persistent kernels.

use kernels_gpu::attention::hopper::passes::{self, Kept, Pass};
use kernels_gpu::attention::hopper::{self, Hopper};
use kernels_gpu::attention::{MaskKind, Member, Side};
use kernels_gpu::device::Global;

use super::cost::{LAUNCH_US, Pace, team};
use super::draft::{Draft, per_tile};
use super::job::{Job, Place};
use super::member;
use crate::ops::attention::name::Name;
use crate::plan::{Arguments, Launch, Plan, Role, Setting};
use crate::{Card, DType};

/// A tall tile wastes more at the diagonal and at ragged ends than the cost model sees. It pays from so many queries on.
const LEAST_FOR_TALL: u32 = 1536;

/// [`Kept`], before it has addresses.
#[derive(Clone, Copy)]
struct KeptPlaces {
    arrays: [Place; 3],
    slots: u32,
}

impl KeptPlaces {
    const NONE: Self = Self { arrays: [Place::ABSENT; 3], slots: 0 };

    fn bind(&self, arguments: &Arguments) -> Kept {
        let [offset, delta, d_q] = self.arrays.map(|place| place.global(arguments));
        Kept { offset, delta, d_q, slots: self.slots }
    }
}

fn pace(member: &Member<Hopper>, side: Side, products: u32, card: &Card) -> Pace {
    let share = match (member.size, member.tile[0]) {
        (64, 128) => 0.45,
        (64, _) => 0.55,
        _ => 0.65,
    };
    Pace { side, tile: member.tile, size: member.size, products, per_cycle: card.f16_per_cycle * share, resident: 1 }
}

/// Whether blocks should take tiles from a counter as they come free, since some are longer than others.
fn needs_counter(job: &Job, pace: &Pace, parts: u32, card: &Card) -> bool {
    job.is_uneven() && job.order(pace.side, pace.tile[0], parts, 1).is_some_and(|order| order.count() > card.sms)
}

/// Whether there is no mask, or one that the kernels for heads of up to 64 take: boolean, and the same for all the
/// queries that share a key.
pub fn takes_mask(job: &Job) -> bool {
    let [_, by_head, by_query, _] = job[Name::Mask].strides();
    let is_padding = job.mask == MaskKind::Boolean && by_query == 0 && (by_head == 0 || job.group() == 1);
    job.mask == MaskKind::None || (is_padding && job.size <= 64)
}

pub fn forward(job: Job, card: &Card, may_divide: bool) -> Option<Plan> {
    let mut draft = Draft::new(job, card, "hopper");
    draft.align()?;
    draft.job.fold_heads();
    let (job, size) = (draft.job, member(hopper::FORWARD, &job)?.size);
    let is_long = job.rows[0] / job.sharers() >= LEAST_FOR_TALL;
    let may_be_tall = job.mask == MaskKind::None && (is_long || !job.is_uneven());
    let fits = |it: &&Member<Hopper>| (it.dtype, it.size) == (job.dtype, size) && (it.tile[0] == 128 || may_be_tall);
    let us = |member| pace(member, Side::Queries, 2, card).us(&job, 1, card);
    let member = hopper::FORWARD.iter().filter(fits).min_by(|a, b| us(a).total_cmp(&us(b)))?;
    let pace = pace(member, Side::Queries, 2, card);
    let parts = if may_divide { pace.best_parts(&draft.job, card) } else { 1 };
    let counters = draft.prepare(needs_counter(&draft.job, &pace, parts, card));
    draft.divide_keys(parts)?;
    persistent(&mut draft, member, pace, parts, counters, KeptPlaces::NONE)?;
    Some(draft.finish())
}

pub fn backward(job: Job, card: &Card, repeatable: bool) -> Option<Plan> {
    let keys = member(if repeatable { hopper::BACKWARD_KEYS } else { hopper::BACKWARD }, &job)?;
    let keys_pace = pace(keys, Side::Keys, if repeatable { 4 } else { 5 }, card);
    let mut draft = Draft::new(job, card, if repeatable { "hopper backward, repeatable" } else { "hopper backward" });
    draft.align()?;
    let counters = draft.prepare(needs_counter(&job, &keys_pace, 1, card));
    draft.clear_unseen()?;

    let (job, order) = (draft.job, job.order(Side::Queries, passes::ROWS, 1, 1)?);
    let rows = order.count().checked_mul(passes::ROWS)?;
    let mut reserve = |cols| Place::reserve(&mut draft.plan, DType::F32, [1, 1, rows, cols]);
    let arrays = [reserve(1), reserve(1), if repeatable { Place::ABSENT } else { reserve(keys.size) }];
    let kept = KeptPlaces { arrays, slots: job.slots(Side::Queries, passes::ROWS) };
    let pass = |kernel| {
        per_tile(kernel, order, move |arguments| Pass {
            tiles: job.tiles(order, arguments),
            d: job.gradients(arguments),
            kept: kept.bind(arguments),
        })
    };
    let pass_us = LAUNCH_US + card.transfer_us(6.0 * f64::from(rows) * f64::from(job.size));

    draft.plan.push(pass(&passes::BEFORE).in_role(Role::Prepare), pass_us);
    persistent(&mut draft, keys, keys_pace, 1, counters, kept)?;
    if repeatable {
        let queries = member(hopper::BACKWARD_QUERIES, &job)?;
        persistent(&mut draft, queries, pace(queries, Side::Queries, 3, card), 1, counters, kept)?;
    } else {
        draft.plan.push(pass(&passes::AFTER).in_role(Role::Reduce), pass_us);
    }
    Some(draft.finish())
}

/// Adds a launch with a block on each SM. Each side has its own of the two `counters`.
fn persistent(
    draft: &mut Draft,
    member: &'static Member<Hopper>,
    pace: Pace,
    parts: u32,
    counters: Place,
    kept: KeptPlaces,
) -> Option<()> {
    let (job, card, side, [rows, step]) = (draft.job, draft.card, pace.side, member.tile);
    let order = job.order(side, rows, parts, if counters.is_present() { team(&job, side, rows, card) } else { 1 })?;
    let (query_rows, key_rows) = (side.of([rows, step]), side.of([step, rows]));
    let last = match job[Name::DOut].is_present() {
        true => Some((Name::DOut, query_rows)),
        false => (parts == 1).then_some((Name::Out, hopper::OUT_ROWS)),
    };
    let boxes = [Some((Name::Q, query_rows)), Some((Name::K, key_rows)), Some((Name::V, key_rows)), last];
    let reads_once = !job[Name::DOut].is_present() && job.group() == 1 && job.rows[0] <= rows;
    let launch = Launch::of(member.kernel, [order.count().min(card.sms), 1, 1], move |arguments| {
        let mut maps = [Default::default(); 4];
        for (map, (name, rows)) in maps.iter_mut().zip(boxes.into_iter().flatten()) {
            *map = arguments.tensor_map(&job.map(name, rows, arguments))?;
        }
        let counter = counters.global(arguments).at(side.of([0, 1]).into());
        let counter = if counters.is_present() { counter } else { Global::new(0) };
        let (problem, d, kept) = (job.bind(arguments), job.gradients(arguments), kept.bind(arguments));
        Ok(Hopper { maps, problem, order, counter, reads_once, d, kept })
    });
    let launch =
        launch.set(parts > 1, Setting::Parts("keys", parts)).set(counters.is_present(), Setting::On("counter"));
    draft.plan.push(launch.overlapping(), pace.us(&job, parts, card));
    Some(())
}
