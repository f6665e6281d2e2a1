//! Chooses the kernels for a problem, and the passes around them.

mod cost;
mod draft;
mod hopper;
mod job;
mod ladder;

use kernels_gpu::attention::Member;

use self::draft::Draft;
use self::job::Job;
use super::name::Name;
use super::{Problem, Variant};
use crate::op::{Effort, Plannable};
use crate::plan::Plan;
use crate::{Card, Error, Result};

pub(super) fn plans(problem: &Problem, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
    let job = Job::of(problem);
    let mut plans = Vec::new();
    if job.batch == 0 || job.heads[0] == 0 || job.rows[0] == 0 {
        plans.extend(without_queries(job, card));
    } else {
        let rung = nearest_rung(problem, variant, card);
        let plan = |rung, may_divide| match (rung, problem.is_backward()) {
            (Variant::Hopper, false) => hopper::forward(job, card, may_divide),
            (Variant::Hopper, true) => hopper::backward(job, card, problem.repeatable),
            (Variant::Mma, false) => ladder::mma(job, card, may_divide),
            (Variant::Mma, true) => ladder::mma_backward(job, card),
            (Variant::Naive, false) => ladder::naive(job, card),
            (_, false) => ladder::flash(job, card, may_divide),
            (_, true) => ladder::backward(job, card),
        };
        plans.extend(plan(rung, true));
        // For when memory is short: the keys undivided, and the rung that copies no operand.
        if !best_only || plans.is_empty() {
            plans.extend(plan(rung, false));
            plans.extend((variant == Variant::Auto).then(|| plan(Variant::Flash, false)).flatten());
            plans.dedup_by(|a, b| a.label == b.label);
        }
    }
    plans.retain(|plan| plan.launches.iter().all(|launch| launch.fits(card)));
    if plans.is_empty() {
        let sizes = problem.sizes();
        return Err(Error::lacking(format!("{sizes} has more tiles than `{variant}` can launch; divide the batch")));
    }
    Ok(plans)
}

/// The highest rung, up to the variant's own, that has a kernel for the problem.
fn nearest_rung(problem: &Problem, variant: Variant, card: &Card) -> Variant {
    let job = Job::of(problem);
    let has_kernel = |rung: &Variant| match (rung, problem.is_backward()) {
        (Variant::Hopper, _) if !rung.serves(job.dtype, card) || !hopper::takes_mask(&job) => false,
        (Variant::Hopper, true) => member(kernels_gpu::attention::hopper::BACKWARD, &job).is_some(),
        (Variant::Hopper, false) => problem.scale_is_positive,
        // `auto` also sends f32 there.
        (Variant::Mma, true) => card.has(80) && ladder::backward_rows(&job, card).is_some(),
        (Variant::Mma, false) => card.has(80) && member(kernels_gpu::attention::mma::FORWARD, &job).is_some(),
        (_, is_backward) => !is_backward,
    };
    let higher: &[Variant] = match variant {
        Variant::Naive => &[Variant::Naive],
        Variant::Flash => &[],
        Variant::Mma => &[Variant::Mma],
        Variant::Hopper | Variant::Auto => &[Variant::Hopper, Variant::Mma],
    };
    higher.iter().copied().find(|rung| job.rows[1] > 0 && has_kernel(rung)).unwrap_or(Variant::Flash)
}

/// The family's kernel for the job's type with the least padding.
fn member<P>(family: &'static [Member<P>], job: &Job) -> Option<&'static Member<P>> {
    family.iter().find(|member| member.dtype == job.dtype && member.size >= job.size)
}

/// All that may be left to do is to set dK and dV to zero.
fn without_queries(job: Job, card: &Card) -> Option<Plan> {
    let mut draft = Draft::new(job.without_queries(), card, "nothing");
    if job[Name::DOut].is_present() && job.batch > 0 && job.heads[1] > 0 {
        draft.clear_unseen()?;
    }
    Some(draft.finish())
}

pub(super) fn effort(problem: &Problem, plan: &Plan) -> Effort {
    let [queries, keys] = problem.rows.map(|rows| f64::from(rows.max(128)));
    let pairs = f64::from(problem.batch) * f64::from(problem.heads[0]) * queries * keys;
    let products = pairs * f64::from(problem.size.max(64)) * if problem.is_backward() { 7.0 } else { 2.0 };
    // Nanoseconds for a multiply-add. Every access is checked, so the fewer the quicker.
    let nanoseconds = plan.main_launch().map_or(0.0, |main| match main.kernel.needs.arch {
        90 => 1.0,
        80 if problem.dtype.size() == 4 => 20.0,
        80 => 4.0,
        _ if main.shared_bytes == 0 => 70.0,
        _ => 15.0,
    });
    Effort { seconds: nanoseconds * products * 1e-9, most_instructions: (4.0 * products) as u64 }
}
