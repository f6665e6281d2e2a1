//! Cases that reach every kernel, found by asking the planner for all its candidates.

use std::collections::HashSet;

use super::case::{Case, Padding, Subject};
use crate::Card;
use crate::cli::options::Layout;
use crate::plan::Plan;

/// The first has partial tiles on every edge, more than one tile each way, and enough of k to go round a ring of
/// stages. The others bring out the kernels that the planner keeps for special shapes.
const SHAPES: [[u64; 3]; 8] = [
    [137, 265, 331],
    [13, 265, 331],
    [265, 13, 331],
    [1, 265, 331],
    [265, 1, 331],
    [5, 70, 4100],
    [70, 70, 4100],
    [521, 521, 75],
];

/// Each shape in every layout; then with operands that need packing, and with nothing to multiply.
fn probes(subject: Subject) -> impl Iterator<Item = Case> {
    let kinds = [
        (Padding::Aligned, 1.0, 0.0),
        (Padding::Aligned, 2.0, 1.0),
        (Padding::Odd, 1.0, -1.0),
        (Padding::Odd, 0.0, 2.0),
    ];
    let on_few_sms = SHAPES.into_iter().take(3).map(|shape| (shape, Some(2)));
    on_few_sms.chain(SHAPES.map(|shape| (shape, None))).flat_map(move |(shape, sms)| {
        kinds.into_iter().flat_map(move |(padding, alpha, beta)| {
            Layout::ALL.map(|layout| Case { sms, ..Case::new(subject, shape, layout, padding).scaled(alpha, beta) })
        })
    })
}

/// Remembers what the cases so far have reached.
pub struct Cover {
    /// Whether each kernel must meet every cluster shape, split and kind of output, and not just one.
    in_every_way: bool,
    seen: HashSet<String>,
}

impl Cover {
    pub fn new(in_every_way: bool) -> Self {
        Self { in_every_way, seen: HashSet::new() }
    }

    /// A case for each candidate plan that reaches something new.
    pub fn cases(&mut self, subject: Subject, card: &Card) -> Vec<Case> {
        let mut cases = Vec::new();
        for probe in probes(subject) {
            // The case will fail, and say why.
            let Ok(candidates) = probe.candidates(card) else { return vec![probe] };
            for plan in candidates {
                let known = self.seen.len();
                self.seen.extend(features(&probe, &plan, self.in_every_way));
                if self.seen.len() > known {
                    cases.push(Case { plan: Some(plan.label), ..probe.clone() });
                }
            }
        }
        cases
    }
}

/// What running `plan` on `case` would try out.
pub fn features(case: &Case, plan: &Plan, in_every_way: bool) -> Vec<String> {
    let Subject { variant, dtype, out_dtype } = case.subject;
    let mut features: Vec<_> = plan.launches.iter().map(|launch| launch.kernel.name.to_owned()).collect();
    let clusters: Vec<_> = plan.launches.iter().map(|launch| launch.cluster).collect();
    let output = format!("{out_dtype:?}, β {}, aligned {}", case.beta != 0.0, case.placements[2].row_stride % 8 == 0);
    if in_every_way {
        features.push(format!("{features:?} {clusters:?} {output}"));
    } else if case.alpha != 0.0 {
        // The length of a plan tells whether it packs, and whether it splits k.
        features.extend([format!("{variant:?} {clusters:?}"), format!("{variant:?} {dtype:?} {out_dtype:?}")]);
    }
    features
}
