//! Cases that reach every kernel, found by asking the planner for all its candidates.

use std::collections::HashSet;

use runtime::ops::gemm::Variant;
use runtime::plan::{Plan, Role, Setting};
use runtime::{Card, DType};

use super::case::{Case, Padding, Subject};
use crate::spec::Layout;

/// The first two have partial tiles on every edge, more than one tile each way, and enough of k to go round a ring of
/// stages; rows of the first end on a 16-byte boundary, as the widest stores need. The others bring out the kernels
/// that the planner keeps for special shapes.
const SHAPES: [[u64; 3]; 10] = [
    [136, 264, 328],
    [137, 265, 331],
    [13, 265, 331],
    [265, 13, 331],
    [3, 265, 331],
    [265, 1, 331],
    [5, 70, 4100],
    [70, 70, 4100],
    [521, 521, 75],
    [2, 72, 328],
];

/// A kernel is tried first on a shape for which its estimate is within this factor of the best. On others, such as a
/// matrix-vector kernel on a hundred rows, it would take the emulator long and show no more.
const SUITED: f64 = 2.5;

/// Each shape in every layout; then with operands that need packing, and with nothing to multiply.
fn probes(subject: Subject) -> impl Iterator<Item = Case> {
    let kinds = [
        (Padding::Aligned, 1.0, 0.0),
        (Padding::Aligned, 2.0, 1.0),
        (Padding::Odd, 1.0, -1.0),
        (Padding::Odd, 0.0, 2.0),
    ];
    // On few SMs a block takes several tiles. Five have room for one of the largest clusters.
    let on_two = SHAPES.into_iter().take(6).map(|shape| (shape, Some(2)));
    let on_few_sms = on_two.chain([SHAPES[0], SHAPES[8]].map(|shape| (shape, Some(5))));
    let usual = on_few_sms.chain(SHAPES.map(|shape| (shape, None))).flat_map(move |(shape, sms)| {
        kinds.into_iter().flat_map(move |(padding, alpha, beta)| {
            Layout::ALL.map(|layout| Case { sms, ..Case::new(subject, shape, layout, padding).scaled(alpha, beta) })
        })
    });
    usual.chain(narrow_probes(subject)).chain(in_step_probes(subject)).chain(short_probes(subject))
}

/// Each width that `hopper`'s 16-bit tiles reach by leaving out columns has instructions of its own, for both layouts of
/// the other operand. Two such tiles lie side by side along n, or swapped along m.
fn narrow_probes(subject: Subject) -> impl Iterator<Item = Case> {
    let narrows = subject.variant == Variant::Hopper && subject.dtype.size() == 2;
    (72..256).step_by(8).filter(move |width| narrows && width % 32 != 0).flat_map(move |width| {
        let (along_n, along_m) = ([200, 2 * width, 136], [2 * width, 200, 136]);
        [(along_n, Layout::Nt), (along_n, Layout::Tt), (along_m, Layout::Nt), (along_m, Layout::Nn)]
            .map(|(shape, layout)| Case { sms: Some(2), ..Case::new(subject, shape, layout, Padding::Aligned) })
    })
}

/// `hopper` starts blocks in step only if they fill half of a whole card, and outside clusters only if rows start on
/// cache lines.
fn in_step_probes(subject: Subject) -> impl Iterator<Item = Case> {
    // Small tiles, whole and in parts; larger ones; clusters; and clusters in parts.
    let shapes = [[136, 392, 456], [264, 392, 1100], [392, 584, 968], [200, 328, 3100]].into_iter();
    // The largest tiles need a shape that is slow to check, so it comes in one layout.
    let all =
        shapes.flat_map(|shape| Layout::ALL.map(|layout| (shape, layout))).chain([([1032, 1576, 968], Layout::Nt)]);
    let all = all.filter(move |_| subject.variant == Variant::Hopper);
    all.map(move |(shape, layout)| Case::new(subject, shape, layout, Padding::CacheLines))
}

/// `auto`'s kernels for short sums take only a small k, and an aligned C.
fn short_probes(subject: Subject) -> impl Iterator<Item = Case> {
    let takes = move |_: &Layout| subject.variant == Variant::Auto && subject.dtype.size() == 4;
    let shape = [137, 264, if subject.dtype == DType::Tf32 { 21 } else { 75 }];
    Layout::ALL.into_iter().filter(takes).map(move |layout| Case::new(subject, shape, layout, Padding::Aligned))
}

/// In how many ways each kernel is tried.
#[derive(Clone, Copy)]
pub enum Ways {
    /// Once; and each family of kernels with every cluster shape and split, and on Hopper every kind of output.
    One,
    /// With every cluster shape and split, in every layout, and with every kind of output.
    Pairs,
    /// With every cluster shape and split in every layout, and again with every kind of output.
    All,
}

/// Remembers what the cases so far have reached.
pub struct Cover {
    ways: Ways,
    seen: HashSet<String>,
}

impl Cover {
    pub fn new(ways: Ways) -> Self {
        Self { ways, seen: HashSet::new() }
    }

    /// A case for each candidate plan that reaches something new.
    pub fn cases(&mut self, subject: Subject, card: &Card) -> Vec<Case> {
        let (mut all, probes) = (Vec::new(), probes(subject).collect::<Vec<_>>());
        for probe in &probes {
            // The case will fail, and say why.
            let Ok(mut candidates) = probe.candidates(card) else { return vec![probe.clone()] };
            let best = candidates[0].estimate_us;
            // A lone block takes more tiles than one in a cluster does.
            candidates.sort_by_cached_key(|plan| plan.launches.iter().map(|launch| launch.cluster).max());
            all.extend(candidates.into_iter().map(|plan| (plan.estimate_us > SUITED * best, probe, plan)));
        }
        let (unsuited, suited): (Vec<_>, Vec<_>) = all.into_iter().partition(|(is_unsuited, ..)| *is_unsuited);
        let is_new = |(_, probe, plan): &(bool, &Case, Plan)| {
            let known = self.seen.len();
            self.seen.extend(features(probe, plan, self.ways));
            self.seen.len() > known
        };
        suited
            .into_iter()
            .chain(unsuited)
            .filter(is_new)
            .map(|(_, probe, plan)| Case { plan: Some(plan.label), ..probe.clone() })
            .collect()
    }
}

/// What running `plan` on `case` would try out.
fn features(case: &Case, plan: &Plan, ways: Ways) -> Vec<String> {
    let mut features: Vec<_> = plan.launches.iter().map(|launch| launch.kernel.name.to_owned()).collect();
    let Some(main) = plan.main_launch() else { return features };
    let (kernel, family) = (main.kernel.name, main.family());
    let (details, settings): (Vec<_>, Vec<_>) =
        main.settings().iter().map(Setting::uncounted).partition(|setting| matches!(setting, Setting::Detail(..)));
    let layout =
        (case.placements.map(|placement| placement.col_stride == 1), settings.contains(&Setting::On("swapped")));
    let is_aligned = case.placements[2].row_stride.is_multiple_of(8) && case.shape.n.is_multiple_of(8);
    let output = (case.subject.out_dtype, case.beta != 0.0, is_aligned);
    let on_hopper = plan.launches.iter().all(|launch| launch.kernel.needs.arch == 90);
    for detail in details {
        match ways {
            Ways::One => features.push(format!("{family:?} {detail:?} {:?}", layout.1)),
            Ways::Pairs | Ways::All => {
                features
                    .extend([format!("{kernel} {detail:?} {layout:?}"), format!("{family:?} {detail:?} {output:?}")]);
                features.extend(settings.iter().map(|setting| format!("{family:?} {detail:?} {setting:?}")));
            }
        }
    }
    if !matches!(ways, Ways::One) {
        let passes = plan.launches.iter().filter(|launch| launch.role() == Role::Prepare);
        features.push(format!("{:?} {:?}", passes.map(|launch| launch.kernel.name).collect::<Vec<_>>(), layout.0));
    }
    match ways {
        Ways::One => features
            .extend([format!("{family:?} {settings:?}"), format!("{:?}", on_hopper.then_some((family, output)))]),
        Ways::Pairs => features.extend([
            format!("{kernel} {settings:?}"),
            format!("{kernel} {layout:?} {:?}", case.subject.dtype),
            format!("{kernel} {output:?} {}", settings.len().min(1)),
        ]),
        Ways::All => {
            features.extend([format!("{kernel} {settings:?} {layout:?}"), format!("{kernel} {settings:?} {output:?}")])
        }
    }
    features
}
