//! The suites of `python -m oxgemm.bench`, each against its own peers.

use anyhow::{Result, ensure};

use super::{Block, Card, grouped, hundredths};
use crate::numbers::{figure, or_dash};
use crate::output::Table;
use crate::report::document::introduced;
use crate::results::{Comparison, geometric_mean};

const SUITES: [&str; 8] = ["attention", "layers", "batches", "groups", "fp8", "matmul", "models", "host"];

/// The timed comparisons of some suites, whose names have commas between them.
pub(super) fn of<'a>(card: &'a Card, suites: &str) -> Result<Vec<&'a Comparison>> {
    let suites: Vec<_> = suites.split(',').collect();
    for suite in &suites {
        ensure!(SUITES.contains(suite), "there is no suite {suite:?}; there are {}", SUITES.join(", "));
    }
    Ok(timed(card).filter(|it| suites.contains(&&*it.suite)).collect())
}

fn timed(card: &Card) -> impl Iterator<Item = &Comparison> {
    card.comparisons.iter().filter(|it| it.ms().is_some())
}

/// Every suite, for the page.
pub(super) fn all(card: &Card) -> Vec<Block> {
    let suites = grouped(timed(card), |it| &it.suite).into_iter();
    let checked = card.comparisons.iter().filter(|it| it.passed() && it.ms().is_none()).map(|it| [it.title()]);
    let tables = suites.flat_map(|(_, suite)| means(card, &suite).into_iter().chain(rows(&suite)));
    tables.chain(Block::table(["Passed, and not timed"], checked)).collect()
}

fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    grouped(names, |name| *name).into_iter().map(|(name, _)| name).collect()
}

/// The mean and the worst of each group, and our speed over that of the peers that don't count.
pub(super) fn means(card: &Card, comparisons: &[&Comparison]) -> Vec<Block> {
    let peers = || comparisons.iter().flat_map(|it| &it.peers).filter(|peer| peer.ms().is_some());
    let counting = distinct(peers().filter(|peer| peer.counts).map(|peer| &*peer.name));
    let beside = distinct(peers().map(|peer| &*peer.name).filter(|name| !counting.contains(name)));
    let more = beside.iter().map(|name| format!("Mean against {name}"));
    let header = ["Group", "Type", "Against", "Cases", "Mean", "Worst"].map(String::from);
    let mut table = Table::new(header.into_iter().chain(more));
    let compared = comparisons.iter().filter(|it| it.ratio().is_some());
    for ((_, group, dtype), cases) in grouped(compared, |it| (&it.suite, &it.group, &it.dtype)) {
        let against = cases.iter().flat_map(|it| &it.peers).filter(|peer| peer.counts && peer.ms().is_some());
        let against = distinct(against.map(|peer| &*peer.name));
        let ratios = || cases.iter().filter_map(|it| it.ratio());
        let over = |name: &&str| geometric_mean(cases.iter().filter_map(|it| Some(ms_of(it, name)? / it.ms()?)));
        let figures = [geometric_mean(ratios()), ratios().reduce(f64::min)].into_iter().chain(beside.iter().map(over));
        let against = format!("{}{}", if against.len() > 1 { "the faster of " } else { "" }, against.join(" and "));
        let words = [group.clone(), dtype.clone(), against, cases.len().to_string()];
        table.row(words.into_iter().chain(figures.map(|it| or_dash(it, hundredths))));
    }
    let software = distinct(comparisons.iter().flat_map(|it| it.software.split(", "))).join(", ");
    let caption = format!("Our speed over the peer's on one {}, with {software}. Means are geometric.", card.title());
    introduced(caption, if table.rows.is_empty() { Vec::new() } else { vec![Block::Table(table)] })
}

/// Each case's times.
pub(super) fn rows(comparisons: &[&Comparison]) -> Vec<Block> {
    if comparisons.is_empty() {
        return Vec::new();
    }
    let peers = comparisons.iter().flat_map(|it| &it.peers).filter(|peer| peer.ms().is_some());
    let peers = distinct(peers.map(|peer| &*peer.name));
    let has_flops = comparisons.iter().any(|it| it.flops.is_some());
    let header = ["Group", "Type", "Case", "oxgemm"].into_iter().chain(peers.iter().copied());
    let mut table = Table::new(header.chain(["Ratio"]).chain(has_flops.then_some("Our TFLOP/s")));
    let groups = grouped(comparisons, |it| (&it.suite, &it.group, &it.dtype));
    for it in groups.into_iter().flat_map(|(_, cases)| cases) {
        let times = [it.ms()].into_iter().chain(peers.iter().map(|name| ms_of(it, name)));
        let speed = has_flops.then(|| or_dash(it.flops.zip(it.ms()), |(flops, ms)| figure(flops / ms / 1e9)));
        let figures = times.map(|ms| or_dash(ms, |ms| figure(ms * 1e3))).chain([or_dash(it.ratio(), hundredths)]);
        table.row([&it.group, &it.dtype, &it.name].map(String::clone).into_iter().chain(figures).chain(speed));
    }
    introduced("Microseconds a call:", vec![Block::Table(table)])
}

fn ms_of(comparison: &Comparison, peer: &str) -> Option<f64> {
    comparison.peers.iter().find(|it| it.name == peer)?.ms()
}
