//! A plan in the making, and the small passes that any rung may need.

use kernels_gpu::Kernel;
use kernels_gpu::attention::passes::{self, Clear, Combine, Prepare, Transfer};
use kernels_gpu::attention::{Order, Side};
use kernels_gpu::layout::Divisor;

use super::cost::{LAUNCH_US, combine_us, product};
use super::job::{Job, Place};
use crate::ops::attention::name::Name;
use crate::plan::{Arguments, Launch, Plan, Role};
use crate::{Card, DType};

/// Its methods give `None` where a grid would have too many blocks.
pub struct Draft<'a> {
    pub job: Job,
    pub card: &'a Card,
    pub plan: Plan,
    /// Launches that must follow the main ones, the last first.
    owed: Vec<(Launch, f64)>,
}

/// A launch with a block for each tile.
pub fn per_tile<P: Copy>(
    kernel: &'static Kernel<P>,
    order: Order,
    params: impl Fn(&Arguments) -> P + Send + Sync + 'static,
) -> Launch {
    Launch::of(kernel, [order.count(), 1, 1], move |arguments| Ok(params(arguments))).overlapping()
}

impl<'a> Draft<'a> {
    pub fn new(job: Job, card: &'a Card, label: &str) -> Self {
        Self { job, card, plan: Plan::new(label), owed: Vec::new() }
    }

    pub fn finish(mut self) -> Plan {
        self.owed.into_iter().rev().for_each(|(launch, us)| self.plan.push(launch, us));
        self.plan
    }

    /// Puts packed sequences' offsets in order. With `counted` it also gives two counters that start at zero.
    pub fn prepare(&mut self, counted: bool) -> Place {
        if self.job.is_packed() {
            self.job.starts = Place::reserve(&mut self.plan, DType::F32, [1, 1, self.job.sequences + 1, 2]);
        } else if !counted {
            return Place::ABSENT;
        }
        let (job, counters) = (self.job, Place::reserve(&mut self.plan, DType::F32, [1, 1, 1, 2]));
        let kernel = if self.card.has(90) { &passes::PREPARE_SM90 } else { &passes::PREPARE };
        let launch = Launch::of(kernel, [1; 3], move |arguments| {
            let offsets = [Name::QueryOffsets, Name::KeyOffsets].map(|name| job[name].integers(arguments));
            let (starts, counters) = (job.starts.global(arguments), counters.global(arguments));
            Ok(Prepare { offsets, starts, counters, count: job.sequences - 1, rows: job.rows })
        });
        self.plan.push(launch.overlapping().in_role(Role::Prepare), LAUNCH_US);
        if counted { counters } else { Place::ABSENT }
    }

    /// Puts a copy in place of each operand whose rows the tensor cores' kernels can't take.
    pub fn align(&mut self) -> Option<()> {
        let queries = [Name::Q, Name::Out, Name::DOut, Name::DQ].map(|name| (name, Side::Queries));
        let keys = [Name::K, Name::V, Name::DK, Name::DV].map(|name| (name, Side::Keys));
        for (name, side) in queries.into_iter().chain(keys) {
            let (theirs, extents @ [batch, heads, rows, size]) = (self.job[name], self.job.extents(side));
            if !theirs.is_present() || theirs.is_aligned() {
                continue;
            }
            let ours = Place::reserve(&mut self.plan, self.job.dtype, extents);
            let is_written = name.is_written(self.job[Name::DOut].is_present());
            let (from, to) = if is_written { (ours, theirs) } else { (theirs, ours) };
            let blocks = rows.div_ceil(passes::WARPS);
            let grid = [batch.checked_mul(heads)?.checked_mul(blocks)?, 1, 1];
            let launch = Launch::of(&passes::COPY, grid, move |arguments| {
                let [heads, blocks] = [heads, blocks].map(Divisor::new);
                Ok(Transfer { from: from.bind(arguments), to: to.bind(arguments), heads, blocks, rows, size })
            });
            let us = LAUNCH_US + self.card.transfer_us(8.0 * product(&extents));
            match is_written {
                true => self.owed.push((launch.in_role(Role::Reduce), us)),
                false => self.plan.push(launch.in_role(Role::Prepare), us),
            }
            self.job[name] = ours;
        }
        Some(())
    }

    /// Sends the results of each of so many parts of the keys to scratch memory, and joins them afterwards.
    pub fn divide_keys(&mut self, parts: u32) -> Option<()> {
        if parts == 1 {
            return Some(());
        }
        let (mut job, [batch, heads, rows, size]) = (self.job, self.job.extents(Side::Queries));
        job[Name::KeyLengths] = Place::ABSENT;
        let (batches, order) = (batch.checked_mul(parts)?, job.order(Side::Queries, 1, 1, 1)?);
        let [outs, lses] =
            [size, 2].map(|cols| Place::reserve(&mut self.plan, DType::F32, [batches, heads, rows, cols]));
        let kernel = if self.card.has(90) { &passes::COMBINE_SM90 } else { &passes::COMBINE };
        let launch = per_tile(kernel, order, move |arguments| {
            let (outs, lses) = (outs.bind(arguments), lses.bind(arguments));
            Combine { tiles: job.tiles(order, arguments), outs, lses, parts }
        });
        self.owed.push((launch.in_role(Role::Reduce), combine_us(&job, parts, self.card)));
        (self.job[Name::Out], self.job[Name::Lse]) = (outs, lses);
        self.plan.label += &format!(", keys in {parts} parts");
        Some(())
    }

    /// Sets dK and dV to zero where no query sees a key, if there may be such keys.
    pub fn clear_unseen(&mut self) -> Option<()> {
        let job = self.job;
        if job.rows[1] == 0 || (!job.is_ragged() && job.rows[0] > 0 && job.seen_keys() == job.rows[1]) {
            return Some(());
        }
        let heads = job.sequences.checked_mul(job.heads[1])?;
        // Enough blocks to fill the card, even if one sequence has all those keys.
        let sharers = (4 * self.card.sms).div_ceil(job.heads[1]).min(job.rows[1].div_ceil(64)).min(32);
        let launch = Launch::of(&passes::CLEAR, [heads, sharers, 1], move |arguments| {
            Ok(Clear {
                problem: job.bind(arguments),
                d: job.gradients(arguments),
                key_heads: Divisor::new(job.heads[1]),
            })
        });
        self.plan.push(launch.in_role(Role::Prepare), LAUNCH_US);
        Some(())
    }
}
