//! Timing a case's likely plans, and cuBLAS, quickly enough for thousands of cases.
//!
//! The timer and the cold cache are those of `oxgemm bench`. But all cases share their random operands, samples are
//! fewer and shorter, and no result is checked: that is `selftest`'s job.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use cpu_ref::{Layout, Matrix, Role};
use lab::measure::cublas::{Cublas, Library, remedy};
use lab::measure::timer::{Pace, Side, Timer, calls_in};
use lab::measure::{Data, Inputs, Peer, Stage};
use lab::mirror::element_of;
use lab::spec::{self, Shape, Spec};
use runtime::Card;
use runtime::backend::Backend;
use runtime::op::Plannable;
use runtime::ops::gemm::Variant;
use runtime::plan::Plan;

use crate::measurements::{self, Case, PEER, Times};

const SAMPLE_MS: f64 = 1.0;

/// Recording more would take longer than running them.
const MOST_CALLS: usize = 60;

/// How many plans are timed, and at most how many times the least estimate theirs may be.
type Field = (usize, f64);

const LIKELY: Field = (20, 1.3);

/// For a case that is behind cuBLAS: the model learns nothing of a good plan that it never lets run.
const WIDE: Field = (80, 1.6);

/// A case is behind if none of its plans has this share of cuBLAS's speed.
const LEVEL: f64 = 0.97;

/// The likely plans whose labels hold some text. Beyond the first few, one whose kernel is there already counts as slower.
fn contenders(mut plans: Vec<Plan>, label: &str, (most, reach): Field) -> Vec<Plan> {
    plans.retain(|plan| plan.label.contains(label));
    let (mut uses, least_us) = (HashMap::new(), plans.first().map_or(0.0, |plan| plan.estimate_us));
    let handicapped = plans.into_iter().enumerate().map(|(rank, plan)| {
        let ways = ["swapped", "in-step", "realigned"].map(|way| plan.label.contains(way));
        let kernel = (plan.main_kernel().map(|kernel| kernel.name), ways);
        let earlier = *uses.entry(kernel).and_modify(|count| *count += 1.0).or_insert(0.0);
        (if rank < 4 { 0.0 } else { plan.estimate_us * (1.0 + 0.012 * earlier) }, plan)
    });
    let mut ranked: Vec<_> = handicapped.filter(|(us, _)| *us < reach * least_us + 0.3).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().take(most).map(|(_, plan)| plan).collect()
}

/// The times of one race: of the likely plans, or if those are behind, of a wide field. None if no label holds the text.
fn survey(case: &Case, card: &Card, label: &str, race: impl Fn(&[Plan]) -> Result<Times>) -> Result<Option<Times>> {
    let field = |field| anyhow::Ok(contenders(case.problem().plans(Variant::Auto, card, false)?, label, field));
    let likely = field(LIKELY)?;
    if likely.is_empty() {
        return Ok(None);
    }
    let times = race(&likely)?;
    let is_behind = likely.iter().all(|plan| times[PEER] < LEVEL * times[&plan.label]);
    let wide = if is_behind { field(WIDE)? } else { Vec::new() };
    Ok(Some(if wide.len() > likely.len() { race(&wide)? } else { times }))
}

fn spec_of(case: &Case) -> Spec {
    let ([m, n, k], [a, b]) = (case.shape.map(u64::from), case.transposes.map(usize::from));
    let (dtype, out_dtype, layout) = (case.dtype, spec::output_of(case.dtype), spec::Layout::ALL[2 * a + b]);
    Spec { shape: Shape { m, n, k }, dtype, out_dtype, layout, alpha: 1.0, beta: 0.0 }
}

/// Enough random elements for the A (side 0) or B (side 1) of each of some cases of one type.
fn random_bytes(cases: &[Case], side: usize) -> Result<Vec<u8>> {
    let layouts = cases.iter().map(|case| spec_of(case).layouts()[side]);
    let most = layouts.map(|layout| layout.rows * layout.cols).max().unwrap_or(0);
    let mut matrix = Matrix::zeros(element_of(cases[0].dtype), Layout::row_major(most.div_ceil(4096), 4096))?;
    Data::open("uniform")?.fill(&mut matrix, [Role::A, Role::B][side], 0);
    Ok(matrix.into_bytes())
}

/// Prints a file of measurements, a line at a time.
pub fn measure(cases: &[Case], label: &str) -> Result<()> {
    let backend = Backend::shared()?;
    let (gpu, card) = (backend.require_gpu()?, backend.card());
    ensure!(card.arch == 90, "the model is of Hopper cards, and the {} is none", card.name);
    let _bound = gpu.context().bind()?;
    let timer = Timer::new(gpu.context(), card.l2_bytes as usize)?;
    let library = Library::get(card.arch).with_context(|| format!("cuBLAS was not found: {}", remedy(card.arch)))?;
    // SAFETY: it is dropped before the timer and its stream.
    let cublas = unsafe { Cublas::new(library, timer.stream()) }?;

    let times = |inputs: &Inputs, plans: &[Plan]| -> Result<Times> {
        let stage = Stage::new(backend, inputs, true)?;
        let (peer, call_ms) = Peer::fastest(&cublas, &stage, &timer, true)?;
        // SAFETY: the stage holds the calls' memory and is the peer's own. Freeing it waits for the card.
        let queue = |plan: Option<&Plan>, index: usize| unsafe {
            match plan {
                Some(plan) => Ok(gpu.queue(plan, &stage.call(index), timer.stream())?),
                None => peer.queue(&stage, index),
            }
        };
        // A first call compiles the kernels.
        plans.iter().try_for_each(|plan| queue(Some(plan), 0))?;
        let (all, calls) = (|| plans.iter().map(Some).chain([None]), calls_in(SAMPLE_MS, call_ms).min(MOST_CALLS));
        let sides: Vec<_> = all().map(|plan| Side { calls, call: Box::new(move |index| queue(plan, index)) }).collect();
        // A graph's first replay is sometimes slow, so the faster of the two samples counts.
        let (timings, _) = timer.race(&sides, 2, Pace::Burst { cold: true })?;
        let times = timings.iter().map(|timing| 1e3 * timing.samples[0].min(timing.samples[1]));
        Ok(all().map(|plan| plan.map_or(PEER, |plan| &plan.label).to_owned()).zip(times).collect())
    };

    println!("{}", measurements::heading(card));
    for alike in cases.chunk_by(|a, b| a.dtype == b.dtype) {
        let mut bytes = [random_bytes(alike, 0)?, random_bytes(alike, 1)?];
        for case in alike {
            let (spec, element, [a, b]) = (spec_of(case), element_of(case.dtype), bytes);
            let matrix = |side: usize, bytes| Matrix::from_bytes(element, spec.layouts()[side], bytes);
            let inputs = Inputs { spec, a: matrix(0, a)?, b: matrix(1, b)?, before: None };
            let timed = survey(case, card, label, |plans| times(&inputs, plans));
            if let Some(times) = timed.with_context(|| format!("cannot time {case}"))? {
                println!("{}", measurements::line(case, &times));
            }
            bytes = [inputs.a.into_bytes(), inputs.b.into_bytes()];
        }
    }
    Ok(())
}

#[test]
fn the_planners_first_choices_are_timed_beside_other_kernels() {
    // One kernel has most of the best plans here.
    let case: Case = "16x4096x4096 nt bf16".parse().unwrap();
    let all = || case.problem().plans(Variant::Auto, &Card::typical(90), false).unwrap();
    let labels = |plans: Vec<Plan>| plans.into_iter().map(|plan| plan.label).collect::<Vec<_>>();
    let (ranked, timed) = (labels(all()), labels(contenders(all(), "", LIKELY)));
    assert_eq!((timed.len(), &timed[..4]), (LIKELY.0, &ranked[..4]));
    assert!(timed.iter().any(|label| !ranked[..LIKELY.0].contains(label)));
    let others = labels(contenders(all(), "gemv", LIKELY));
    assert!(!others.is_empty() && others.iter().all(|label| label.starts_with("gemv")), "{others:?}");
}

#[test]
fn more_plans_are_timed_only_where_none_is_level_with_cublas() {
    let case: Case = "456x3072x12288 nn bf16".parse().unwrap();
    let timed = |label: &str, last_us: f64| {
        let race = |plans: &[Plan]| {
            let labels = plans.iter().rev().map(|plan| plan.label.clone());
            Ok([PEER.into()].into_iter().chain(labels).zip([10.0, last_us].into_iter().chain([12.0; 99])).collect())
        };
        survey(&case, &Card::typical(90), label, race).unwrap().map(|times| times.len() - 1)
    };
    assert_eq!([timed("", 10.2), timed("", 10.4), timed("nothing", 1.0)], [Some(LIKELY.0), Some(WIDE.0), None]);
}

#[test]
fn the_same_plans_are_not_raced_twice() {
    let (case, races) = ("300x4096x4096 nt bf16".parse().unwrap(), std::cell::Cell::new(0));
    let race = |plans: &[Plan]| {
        races.set(races.get() + 1);
        Ok(plans.iter().map(|plan| (plan.label.clone(), 12.0)).chain([(PEER.into(), 10.0)]).collect())
    };
    assert!(survey(&case, &Card::typical(90), "gemv_4", race).unwrap().is_some());
    assert_eq!(races.get(), 1);
}
