//! Tests of the cases themselves. `host/tests/cli/selftest.rs` runs them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use cpu_ref::{Element, Product, View};
use runtime::ops::gemm::Variant;
use runtime::{Card, DType};

use super::case::{Padding, Subject};
use super::cover::{Cover, Ways};
use super::guarded::Guarded;
use super::random::Dice;
use super::trial::Inputs;
use super::*;
use crate::named::Named;
use crate::spec::{Layout, output_of};

/// The subjects and cases of a quick run.
static QUICK: LazyLock<(Vec<Subject>, Vec<Case>)> = LazyLock::new(|| {
    let suite = Suite { card: &Card::default(), on_gpu: false, depth: Depth::Quick, seed: 0 };
    let subjects = suite.subjects();
    let cases = Group::values().flat_map(|group| suite.cases(group, &subjects)).collect();
    (subjects, cases)
});

#[test]
fn the_quick_cases_reach_whatever_the_planner_can_choose() {
    let (subjects, cases) = &*QUICK;
    // Each kernel, and each cluster shape with and without a reduction of split sums.
    let features = |plan: runtime::plan::Plan| {
        let splits = plan.launches.iter().any(|launch| launch.role() == runtime::plan::Role::Reduce);
        let of =
            move |launch: runtime::plan::Launch| [launch.kernel.name.into(), format!("{:?} {splits}", launch.cluster)];
        plan.launches.into_iter().flat_map(of)
    };
    let card_of = |case: &Case| case.target.as_deref().map_or(Ok(Card::default()), Card::named).unwrap();
    let reached: BTreeSet<String> =
        cases.iter().flat_map(|case| features(case.plan(&card_of(case)).unwrap())).collect();

    let mut missed = BTreeSet::new();
    for &subject in subjects {
        let mut dice = Dice::new(1, subject);
        for largest in [64, 1024, 20_000].repeat(10) {
            let plans = dice.case(subject, largest).candidates(&Card::default()).unwrap();
            missed.extend(plans.into_iter().flat_map(features).filter(|feature| !reached.contains(feature)));
        }
        for layout in Layout::ALL {
            let stored = |case: &Case| [0, 1].map(|i| case.placements[i].row_stride < case.placements[i].col_stride);
            let tries = |case: &Case| case.subject == subject && stored(case) == layout.transposes();
            assert!(cases.iter().any(tries), "no case has {subject:?} in layout {layout}");
        }
    }
    assert_eq!(missed, BTreeSet::new(), "add a shape that brings these out to `cover::SHAPES`");
}

#[test]
fn a_gpu_tries_every_width_of_every_tile_swapped_and_not() {
    let (variant, dtype) = (Variant::Hopper, DType::Bf16);
    let cases = Cover::new(Ways::Pairs).cases(Subject { variant, dtype, out_dtype: dtype }, &Card::default());
    let labels: Vec<_> = cases.into_iter().filter_map(|case| case.plan).collect();
    for member in kernels_gpu::gemm::hopper::family::FAMILY.iter().filter(|member| member.dtype == dtype) {
        for left_out in (8..=member.tile.most_left_out(dtype)).step_by(8) {
            let start = format!("{} width {}", member.kernel.info.name, member.tile.n - left_out);
            let sides = labels.iter().filter(|label| label.starts_with(&start)).map(|label| label.contains("swapped"));
            assert_eq!(sides.collect::<BTreeSet<_>>().len(), 2, "{start}");
        }
    }
}

#[test]
fn blocks_start_in_step_in_a_quick_run_and_on_a_gpu_in_every_kernel_that_can() {
    let in_step = |case: &Case| case.plan.clone().filter(|label| label.ends_with("in-step"));
    let ways = QUICK.1.iter().filter_map(in_step).map(|label| ["swapped", "split-k"].map(|way| label.contains(way)));
    assert_eq!(ways.collect::<BTreeSet<_>>().len(), 4);

    let (card, variant) = (Card::default(), Variant::Hopper);
    let kernel = |label: String| label.split(' ').next().unwrap().to_owned();
    for dtype in [DType::Bf16, DType::Tf32] {
        let subject = Subject { variant, dtype, out_dtype: output_of(dtype) };
        let tried: BTreeSet<_> =
            Cover::new(Ways::Pairs).cases(subject, &card).iter().filter_map(in_step).map(kernel).collect();
        let plans = Case::new(subject, [1000, 3072, 8192], Layout::Nt, Padding::None).candidates(&card).unwrap();
        let offered = plans.into_iter().map(|plan| plan.label).filter(|label| label.ends_with("in-step")).map(kernel);
        assert_eq!(tried, offered.collect());
    }
}

#[test]
fn a_gpu_realigns_both_operands_in_every_layout() {
    let (variant, dtype) = (Variant::Hopper, DType::F16);
    let mut cases = Cover::new(Ways::Pairs).cases(Subject { variant, dtype, out_dtype: dtype }, &Card::default());
    cases.retain(|case| case.plan.as_ref().is_some_and(|label| label.ends_with("both realigned")));
    let layouts = cases.iter().map(|case| [0, 1].map(|i| case.placements[i].col_stride == 1));
    assert_eq!(layouts.collect::<BTreeSet<_>>().len(), 4);
}

#[test]
fn a_gpu_tries_both_kernels_for_short_sums_in_every_layout_and_type() {
    for dtype in [DType::F32, DType::Tf32] {
        let subject = Subject { variant: Variant::Auto, dtype, out_dtype: DType::F32 };
        let labels = Cover::new(Ways::Pairs).cases(subject, &Card::default()).into_iter().filter_map(|case| case.plan);
        assert!(labels.filter(|label| label.starts_with("short")).count() >= 8, "{dtype}");
    }
}

#[test]
fn a_case_is_its_text() {
    for case in &QUICK.1 {
        assert_eq!(case.to_string().parse::<Case>().unwrap(), *case);
    }
    for text in
        ["", "tiled f32 f32", "tiled f32 f32 1x1x1 a=1,2", "tiled f32 f32 1x1x1 runs=0", "tiled f32 f32 1x1x1 d"]
    {
        assert!(text.parse::<Case>().is_err(), "{text}");
    }
}

/// What the judge says of the right result after `spoil`.
fn verdict(text: &str, spoil: impl Fn(&Inputs, &mut Guarded)) -> Result<(), String> {
    let case: Case = text.parse().unwrap();
    let inputs = Inputs::of(&case).unwrap();
    let mut c = inputs.c.clone();
    c.image.copy_from(inputs.product(&case).evaluate(Element::F32).unwrap().view());
    spoil(&inputs, &mut c);
    inputs.judge(&case, &c).map_err(|error| error.to_string())
}

#[test]
fn wrong_results_fail() {
    for text in ["tiled f32 f32 5x6x70 c=8,1,0", "tiled f32 f32 5x6x70 c=8,1,0 data=uniform"] {
        assert_eq!(verdict(text, |_, _| ()), Ok(()));
        assert!(verdict(text, |_, c| c.image.set(4, 5, f64::NAN)).unwrap_err().contains("C[4, 5] = NaN"));
        assert!(verdict(text, |inputs, c| *c = inputs.c.clone()).unwrap_err().contains("30 of 30 wrong"));
        let skip_last_k = |inputs: &Inputs, c: &mut Guarded| {
            let (a, b) = (&inputs.a.image, &inputs.b.image);
            let a = View::new(Element::F32, cpu_ref::Layout { cols: 69, ..a.layout() }, a.bytes()).unwrap();
            let b = View::new(Element::F32, cpu_ref::Layout { rows: 69, ..b.layout() }, b.bytes()).unwrap();
            c.image.copy_from(Product::new(a, b).evaluate(Element::F32).unwrap().view());
        };
        assert!(verdict(text, skip_last_k).unwrap_err().contains("wrong"));
        for distance in [-1, 6, 38] {
            let stray = |_: &Inputs, c: &mut Guarded| {
                let place = c.image.layout().offset.wrapping_add_signed(distance);
                c.image.bytes_mut()[4 * place..][..4].copy_from_slice(&f32::NAN.to_ne_bytes());
            };
            assert_eq!(verdict(text, stray), Err(format!("it wrote outside C, {distance} elements from C[0, 0]")));
        }
    }
}

#[test]
fn split_is_held_to_more_than_the_check() {
    let nudge = |_: &Inputs, c: &mut Guarded| c.image.set(0, 0, f64::from(c.image.get(0, 0)) * 1.00001);
    assert_eq!(verdict("tiled f32 f32 2x2x70 data=positive", nudge), Ok(()));
    assert!(verdict("split f32 f32 2x2x70 data=positive", nudge).unwrap_err().contains("2⁻¹⁹"));
}
