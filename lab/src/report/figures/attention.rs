//! The rungs of attention on one problem.

use anyhow::Result;
use runtime::ops::attention::Variant;

use super::{Block, Card, Timed};
use crate::numbers::{figure, or_dash, percent};
use crate::output::Table;
use crate::profile::Profile;
use crate::results::Case;

struct Rung<'a> {
    case: &'a Case,
    tflops: f64,
    ms: Option<f64>,
    profile: Option<&'a Profile>,
}

/// Those of the suite's group `ladder`, in order.
fn rungs(card: &Card) -> Vec<Rung<'_>> {
    let is_rung = |case: &Case| case.group == "ladder" && case.problem().starts_with("attention:");
    let timed = card.records.iter().filter(|record| is_rung(&record.case)).filter_map(Timed::of);
    let mut rungs = Vec::new();
    for Timed { record, tflops } in timed {
        let (case, ms) = (&record.case, record.burst.time_ms.as_ref().map(|time| time.median));
        rungs.push(Rung { case, tflops, ms, profile: card.profiles.iter().find(|profile| profile.is_of(case)) });
    }
    rungs
}

/// Whether these figures show the profile, so that the others needn't.
pub(super) fn shows(card: &Card, profile: &Profile) -> bool {
    rungs(card).iter().any(|rung| profile.is_of(rung.case))
}

pub(super) fn table(card: &Card) -> Vec<Block> {
    let rungs = rungs(card);
    let Some(last) = rungs.last() else { return Vec::new() };
    let mut table = Table::new(["Rung", "Type", "ms", "TFLOP/s", "Gain", "Tensor pipe", "Then bound by"]);
    for (place, rung) in rungs.iter().enumerate() {
        table.row([
            rung.case.variant.clone(),
            rung.case.dtype.clone(),
            or_dash(rung.ms, figure),
            figure(rung.tflops),
            or_dash(rungs[..place].last(), |before| format!("{:.2}×", rung.tflops / before.tflops)),
            or_dash(rung.profile.and_then(|profile| profile.main()?.tensor_percent), percent),
            or_dash(rung.profile.and_then(|profile| profile.verdict.clone()), |verdict| verdict.bound),
        ]);
    }
    let problem = last.case.problem();
    let sizes: Vec<_> = problem.split([':', ',']).skip(1).filter(|word| !word.starts_with("dtype")).collect();
    let (sizes, card) = (sizes.join(", ").replace('=', " "), card.title());
    let caption = format!("With {sizes}, on one {card}. The last two columns are from Nsight Compute's counters.");
    vec![Block::Text(caption), Block::Table(table)]
}

/// One rung's speed and verdict, as a paragraph.
pub(super) fn rung(card: &Card, variant: &str) -> Result<Vec<Block>> {
    let variant = variant.parse::<Variant>()?.name();
    let text = |rung: Rung| {
        let verdict = rung.profile.and_then(|profile| profile.verdict.as_ref()).map(|verdict| format!(" {verdict}"));
        Block::Text(format!("{} TFLOP/s in {}.{}", figure(rung.tflops), rung.case.dtype, verdict.unwrap_or_default()))
    };
    Ok(rungs(card).into_iter().filter(|rung| rung.case.variant == variant).map(text).collect())
}
