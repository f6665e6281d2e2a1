//! The tables and charts, by name. Each gives no blocks when the files hold nothing for it.

mod accuracy;
mod attention;
mod counters;
mod lab;
mod ladder;
mod peers;
mod roofline;
mod run;
mod suite;
mod sweep;

use anyhow::{Result, bail};

use super::cards::Card;
use super::document::Block;
use crate::chart::Colour;
use crate::results::{PeerSpeed, Record};

type Figure = fn(&Card) -> Result<Vec<Block>>;

const FIGURES: [(&str, Figure); 27] = [
    ("machine", |card| Ok(run::machine(card))),
    ("commands", |card| Ok(run::commands(card))),
    ("failures", |card| Ok(run::failures(card))),
    ("all", |card| Ok(run::all(card))),
    ("ladder", |card| Ok(ladder::table(card))),
    ("ladder-chart", ladder::chart),
    ("attention-ladder", |card| Ok(attention::table(card))),
    ("roofline", roofline::chart),
    ("verdicts", |card| Ok(counters::verdicts(card))),
    ("counters", |card| Ok(counters::throughput(card))),
    ("occupancy", |card| Ok(counters::occupancy(card))),
    ("stalls", |card| Ok(counters::stalls(card))),
    ("sweep", sweep::charts),
    ("suite", |card| Ok(suite::means(card))),
    ("suite-chart", suite::chart),
    ("suite-shapes", |card| Ok(suite::shapes(card))),
    ("split", |card| Ok(suite::split(card))),
    ("peers", |card| Ok(peers::all(card))),
    ("sustained", |card| Ok(suite::sustained(card))),
    ("fairness", |card| Ok(suite::fairness(card))),
    ("accuracy", |card| Ok(accuracy::tables(card))),
    ("accuracy-chart", accuracy::chart),
    ("primitives", |card| Ok(lab::findings(card))),
    ("primitives-all", |card| Ok(lab::tables(card))),
    ("divergence", |card| Ok(lab::divergence(card))),
    ("latency", lab::latency),
    ("timeline", lab::timeline),
];

pub(super) fn named(name: &str, card: &Card) -> Result<Vec<Block>> {
    if let Some(variant) = name.strip_prefix("attention-rung:") {
        return attention::rung(card, variant);
    }
    if let Some(variant) = name.strip_prefix("rung:") {
        return ladder::rung(card, variant);
    }
    if let Some(suites) = name.strip_prefix("peers:") {
        return Ok(peers::means(card, &peers::of(card, suites)?));
    }
    if let Some(suites) = name.strip_prefix("peer-rows:") {
        return Ok(peers::rows(&peers::of(card, suites)?));
    }
    match FIGURES.iter().find(|(known, _)| *known == name) {
        Some((_, figure)) => figure(card),
        None => bail!(
            "there is no figure {name:?}; there are {}, rung:VARIANT, attention-rung:VARIANT, peers:SUITE, peer-rows:SUITE and table:NAME",
            FIGURES.map(|(name, _)| name).join(", ")
        ),
    }
}

/// A result that was right and was timed. Speeds reach a chart only through this.
#[derive(Clone, Copy)]
struct Timed<'a> {
    record: &'a Record,
    tflops: f64,
}

impl<'a> Timed<'a> {
    fn of(record: &'a Record) -> Option<Timed<'a>> {
        Some(Timed { record, tflops: record.burst.tflops.filter(|_| record.passed())? })
    }

    /// The card's benchmarks of products. Those of `accuracy` are on other data, and have their own figures.
    fn all(card: &'a Card) -> impl Iterator<Item = Timed<'a>> {
        let is_wanted = |record: &&Record| record.accuracy.is_none() && record.case.operation.is_none();
        card.records.iter().filter(is_wanted).filter_map(Timed::of)
    }

    fn peer(self) -> Option<&'a PeerSpeed> {
        self.record.burst.cublas.as_ref()
    }

    fn ratio(self) -> Option<f64> {
        self.peer().map(|peer| peer.ratio)
    }
}

/// The types, with the variant unless that is `auto`: `f16`, `split f32`, `hopper f16→f32`.
fn run_as(record: &Record) -> String {
    let case = &record.case;
    let variant = if case.variant == "auto" { String::new() } else { format!("{} ", case.variant) };
    let widened = case.out_dtype != case.dtype && case.dtype != "tf32";
    let output = if widened { format!("→{}", case.out_dtype) } else { String::new() };
    format!("{variant}{}{output}", case.dtype)
}

/// The same, with the data unless that is uniform.
fn contender(record: &Record) -> String {
    match record.case.data.as_str() {
        "uniform" => run_as(record),
        data => format!("{}, {data} data", run_as(record)),
    }
}

/// The colour of a type, or of `split`: the same in every chart.
fn colour_of(dtype: &str) -> Colour {
    let known = ["f32", "f16", "split", "tf32", "bf16"];
    Colour::Nth(known.iter().position(|name| *name == dtype).unwrap_or(known.len()))
}

/// Items with equal keys together, in order of first appearance.
fn grouped<T, K: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut places = std::collections::HashMap::new();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

fn hundredths(ratio: f64) -> String {
    format!("{ratio:.2}")
}
