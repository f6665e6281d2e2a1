//! Where and how a run was made, and its results one by one.

use super::{Block, Card, Timed, contender, hundredths};
use crate::numbers::{figure, or_dash};
use crate::report::document::introduced;
use crate::results::{CheckRecord, Record};

pub(super) fn machine(card: &Card) -> Vec<Block> {
    let Some(machine) = &card.machine else { return Vec::new() };
    if machine.backend != "gpu" {
        return vec![Block::Text("Run on the emulator, which checks results and measures no speed.".to_owned())];
    }
    let tools = [("driver", &machine.driver), ("cuBLAS", &machine.cublas)];
    let tools: String =
        tools.iter().filter_map(|(tool, version)| Some(format!(", {tool} {}", version.as_ref()?))).collect();
    let cache = if card.conditions.hot { "hot" } else { "cold" };
    let failed = match card.records.iter().filter(|record| !record.passed()).count() {
        0 => String::new(),
        count => format!(" Cases that were wrong or did not run, and are in no figure: {count}."),
    };
    vec![Block::Text(format!(
        "Measured on one {} ({}, {} SMs){tools}. Speeds are medians of short bursts with a {cache} cache.{failed}",
        machine.device, machine.target, machine.sms
    ))]
}

pub(super) fn commands(card: &Card) -> Vec<Block> {
    Block::table(["Commands that repeat this run"], card.commands.iter().map(|command| [command.clone()]))
}

pub(super) fn failures(card: &Card) -> Vec<Block> {
    let records = card.records.iter().filter(|record| !record.passed());
    let records = records.map(|record| [format!("{} {}", record.case, record.case.name), outcome(record)]);
    let primitives = card.primitives.iter().flat_map(|primitive| {
        let wrong = primitive.trials.iter().filter(|trial| !trial.passed);
        wrong.map(|trial| [format!("{}: {}", primitive.name, trial.name), "WRONG".to_owned()])
    });
    let comparisons = card.comparisons.iter().filter(|it| !it.passed());
    let comparisons = comparisons.map(|it| [it.title(), verdict(it.error.as_deref(), it.check.as_ref())]);
    let rows = records.chain(primitives).chain(comparisons);
    introduced("These are in no chart and no mean.", Block::table(["Case", "Outcome"], rows))
}

pub(super) fn all(card: &Card) -> Vec<Block> {
    let row = |record: &Record| {
        let (case, timed) = (&record.case, Timed::of(record));
        [
            format!("{} {}", case.group, case.name).trim().to_owned(),
            case.problem(),
            contender(record),
            outcome(record),
            or_dash(timed, |timed| figure(timed.tflops)),
            or_dash(timed.and_then(Timed::ratio), hundredths),
            record.plan.clone().unwrap_or_default(),
        ]
    };
    Block::table(["Name", "Shape", "Run as", "Check", "TFLOP/s", "× cuBLAS", "Plan"], card.records.iter().map(row))
}

fn outcome(record: &Record) -> String {
    verdict(record.error.as_deref(), record.check.as_ref())
}

fn verdict(error: Option<&str>, check: Option<&CheckRecord>) -> String {
    match (error, check) {
        (Some(error), _) => format!("not run: {error}"),
        (None, None) => "not checked".to_owned(),
        (None, Some(check)) if check.passed => "passed".to_owned(),
        (None, Some(check)) => {
            format!("WRONG: error {:.1e}, tolerance {:.1e}", check.max_error.unwrap_or(f64::INFINITY), check.tolerance)
        }
    }
}
