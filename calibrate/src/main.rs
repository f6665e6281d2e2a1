//! Measures the GEMM planner's candidates on a card, and fits its cost model to what is kept of such measurements.

mod draw;
mod fit;
mod measurements;
mod race;
mod survey;
#[cfg(test)]
mod tests;
mod train;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use runtime::ops::gemm::Model;

use self::measurements::{Case, Measurements};
use self::race::Race;

const USAGE: &str = "\
usage: cargo run --release -p oxgemm-calibrate -- COMMAND

  draw COUNT TYPE SEED print cases from models' layers, forward and backward, whose shapes are not among the kept ones
  measure FILE [TEXT]  time the likely plans, whose labels hold TEXT, on this machine's card, and print their times.
                       FILE has a case such as `64x4096x1024 nt bf16` on each line, as a file of measurements does.
  keep FILE...         add what `measure` printed to the kept measurements
  fit [NAME...]        fit the formulas' constants, or only the named ones, to those, and rewrite them
  train                train the network that corrects the formulas, and rewrite it
  report               rewrite the docs' table of the shapes that are left out, and list the worst choices of all
                       and the 16-bit cases that are furthest behind cuBLAS";

const CONSTANTS: &str = "../runtime/src/ops/gemm/planner/constants.rs";

const CORRECTION: &str = "../runtime/src/ops/gemm/planner/hopper/correction.in";

/// The report, as the docs show it.
const REPORT: &str = "../docs/results/cost-model.csv";

const TRAINING_STEPS: u32 = 25_000;

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match (args.first().and_then(|command| command.to_str()), args.get(1..).unwrap_or_default()) {
        (Some("draw"), [count, dtype, seed]) => draw([count, dtype, seed].map(|word| word.to_string_lossy())),
        (Some("measure"), [file]) => measure(file.as_ref(), ""),
        (Some("measure"), [file, text]) => measure(file.as_ref(), &text.to_string_lossy()),
        (Some("keep"), files @ [_, ..]) => files.iter().try_for_each(|file| keep(open(file.as_ref())?)),
        (Some("fit"), names) => refit(&names.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>()),
        (Some("train"), []) => {
            let network = train::train(&Race::all(&kept()?, |case| !case.is_left_out())?, TRAINING_STEPS)?;
            write(&at(CORRECTION), &train::source(&network))
        }
        (Some("report"), []) => report(),
        _ => bail!("{USAGE}"),
    }
}

/// A path from this crate's folder.
fn at(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

/// Replaces a file whole.
fn write(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_extension("draft");
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn draw([count, dtype, seed]: [Cow<str>; 3]) -> Result<()> {
    let wanted = count.parse().ok().filter(|count| *count <= draw::MOST_CASES);
    let wanted = wanted.with_context(|| format!("COUNT must be a number up to {}, not {count:?}", draw::MOST_CASES))?;
    let seed = seed.parse().with_context(|| format!("SEED must be a whole number, not {seed:?}"))?;
    let seen = kept()?.iter().flat_map(|card| card.times.keys()).map(|case| case.shape).collect();
    let mut out = std::io::stdout().lock();
    Ok(draw::cases(dtype.parse()?, seed, seen).take(wanted).try_for_each(|case| writeln!(out, "{case}"))?)
}

fn measure(path: &Path, label: &str) -> Result<()> {
    let text = read(path)?;
    let is_case = |line: &str| !(line.is_empty() || line.starts_with("format ") || line.starts_with("card "));
    let lines = text.lines().zip(1..).filter(|(line, _)| is_case(line));
    let case = |(line, number): (&str, u32)| {
        let case = line.split_once(';').map_or(line, |(case, _)| case);
        case.parse().with_context(|| format!("cannot use line {number} of {}", path.display()))
    };
    survey::measure(&lines.map(case).collect::<Result<Vec<_>>>()?, label)
}

/// Adds measurements to their card's file.
fn keep(new: Measurements) -> Result<()> {
    let name = new.card.name.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let path = at(&format!("measurements/{name}.txt"));
    let mut all = if path.exists() { open(&path)? } else { Measurements { card: new.card.clone(), times: [].into() } };
    let added: BTreeSet<_> = new.times.keys().copied().collect();
    all.add(new);
    // A case without a plan that the planner offers would stop every other command.
    Race::all(std::slice::from_ref(&all), |case| added.contains(case))?;
    write(&path, &all.to_string())?;
    println!("kept {} cases in {}", added.len(), path.display());
    Ok(())
}

fn open(path: &Path) -> Result<Measurements> {
    read(path)?.parse().with_context(|| format!("cannot use {}", path.display()))
}

/// Every card's measurements.
fn kept() -> Result<Vec<Measurements>> {
    let mut paths = fs::read_dir(at("measurements"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    paths.iter().map(|path| open(path)).collect()
}

fn refit(names: &[Cow<str>]) -> Result<()> {
    let (free, cards) = (fit::places(names)?, kept()?);
    let races = Race::all(&cards, |case| !case.is_left_out())?;
    println!("fitting to {} shapes; the misfit is {:.4}", races.len(), fit::misfit(&races, &Model::FITTED));
    let model = fit::fit(&races, &Model::FITTED, &free, |misfit| println!("  {misfit:.4}"));
    write(&at(CONSTANTS), &with_values(&read(&at(CONSTANTS))?, model)?)
}

fn report() -> Result<()> {
    let cards = kept()?;
    let mut races = Race::all(&cards, Case::is_left_out)?;
    let table = race::table(&races);
    write(&at(REPORT), &table)?;
    println!("{table}\nThe worst choices, of all shapes:");
    races.extend(Race::all(&cards, |case| !case.is_left_out())?);
    races.sort_by(|a, b| b.loss(&b.planned()).total_cmp(&a.loss(&a.planned())));
    races.iter().take(20).for_each(|race| println!("{}", race.verdict()));
    println!("\nThe lowest 16-bit speeds over cuBLAS's, of all shapes:");
    let halves = races.iter().filter(|race| race.is_of_halves());
    let mut speeds: Vec<_> = halves.filter_map(|race| Some((race.speed()?, race))).collect();
    speeds.sort_by(|a, b| a.0.total_cmp(&b.0));
    speeds.iter().take(20).for_each(|(speed, race)| println!("{speed:.3} {}", race.verdict()));
    Ok(())
}

/// The constants' source with a model's values.
fn with_values(source: &str, mut model: Model) -> Result<String> {
    let mut source = source.to_owned();
    for ([name, unit], &mut value) in Model::CONSTANTS.iter().zip(model.values_mut()) {
        let literal = if (0.01..1e4).contains(&value) { format!("{value:?}") } else { format!("{value:.3e}") };
        let around = [format!("\n    {name} = "), format!(", \"{unit}\";")];
        source =
            with_between(&source, [&around[0], &around[1]], &literal).with_context(|| format!("{name} is missing"))?;
    }
    Ok(source)
}

/// `text` with `new` between the first `start` and the `end` that follows it.
fn with_between(text: &str, [start, end]: [&str; 2], new: &str) -> Option<String> {
    let (before, rest) = text.split_once(start)?;
    Some(format!("{before}{start}{new}{end}{}", rest.split_once(end)?.1))
}
