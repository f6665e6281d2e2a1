//! `oxgemm bench` and `oxgemm accuracy`: variants × shapes × types, each checked and then timed against cuBLAS.

mod ledger;
mod operations;
mod runner;
mod select;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use cpu_ref::Coverage;
use lab::bench::rows::Rows;
use lab::bench::{compare, csv, summary};
use lab::measure::{Data, Meter};
use lab::results::{FORMAT, Machine, Record, ResultFile};
use lab::status::Failure;
use lab::{ops, output};
use ledger::{Ledger, Storage};
use runner::Runner;
use runtime::plan::Plan;
use select::{Job, Selection};

use super::method::Method;
use super::options::{self, BackendOptions};
use super::restart;
use super::shell::command_line;

/// The options of `accuracy`, all of which `bench` has too.
#[derive(clap::Args)]
pub struct Series {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    backend: BackendOptions,
}

#[derive(clap::Args)]
pub struct Args {
    /// Measure nothing, and show what changed between two result files
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], action = clap::ArgAction::Set)]
    #[arg(conflicts_with_all = ["out", "csv", "suite", "shapes", "size", "shape", "variant", "dtype", "count"])]
    compare: Vec<PathBuf>,
    /// Measure another operation than a plain product; its name alone is its suite; may be repeated
    #[arg(long, value_name = "OP", value_parser = options::job, long_help = options::job_help("its suite"))]
    #[arg(conflicts_with_all = ["compare", "suite", "shapes", "size", "shape", "variant", "dtype", "out_dtype"])]
    #[arg(conflicts_with_all = ["layout", "data", "alpha", "beta"])]
    op: Vec<ops::Job>,
    #[command(flatten)]
    candidates: Candidates,
    #[command(flatten)]
    series: Series,
}

#[derive(Default, clap::Args)]
pub struct Candidates {
    /// Time the planner's first N candidates for each case, beside its estimates
    #[arg(long = "candidates", value_name = "N", num_args = 0..=1, default_missing_value = "12")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    count: Option<u16>,
    /// Take only candidates whose label holds this text; may be repeated
    #[arg(long, visible_alias = "filter", value_name = "TEXT", requires = "count")]
    label: Vec<String>,
}

impl Candidates {
    /// Those to measure, each with its rank.
    fn among(&self, all: Vec<Plan>) -> Vec<(Option<usize>, Arc<Plan>)> {
        let is_wanted = |plan: &Plan| self.label.is_empty() || self.label.iter().any(|text| plan.label.contains(text));
        let wanted = all.into_iter().enumerate().filter(|(_, plan)| is_wanted(plan));
        wanted.take(self.count.unwrap_or(0).into()).map(|(rank, plan)| (Some(rank), Arc::new(plan))).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bench,
    /// Also measures each result's errors against f64, and cuBLAS's.
    Accuracy,
}

pub fn run(args: Args) -> Result<()> {
    match &args.compare[..] {
        [old, new] => compare::run(old, new, args.series.storage.json),
        _ => args.series.run(Kind::Bench, &args.candidates, &args.op),
    }
}

pub fn accuracy(series: Series) -> Result<()> {
    series.run(Kind::Accuracy, &Candidates::default(), &[])
}

impl Series {
    fn run(&self, kind: Kind, candidates: &Candidates, ops: &[ops::Job]) -> Result<()> {
        let Self { selection, method, storage, .. } = self;
        storage.check(selection.files())?;
        let data = selection.open_data(kind)?;
        let backend = self.backend.open()?;
        let mut jobs = if ops.is_empty() { selection.jobs(kind, &backend, &data)? } else { Vec::new() };
        let mut others = operations::list(ops, if ops.is_empty() { &[] } else { &selection.only }, &backend)?;
        if let Some(shard) = storage.shard {
            let problems = jobs.chunk_by(Job::same_problem).skip(shard.index - 1).step_by(shard.count);
            jobs = problems.flatten().cloned().collect();
            others = others.into_iter().skip(shard.index - 1).step_by(shard.count).collect();
        }
        let settings = method.settings(&selection.factors, candidates.count.map(Into::into));
        let meter = if ops.is_empty() { Meter::new } else { Meter::without_cublas };
        let meter = meter(&backend, &settings, method.check.unwrap_or(Coverage::Sample))?;
        let fresh = ResultFile {
            format: FORMAT,
            kind: if kind == Kind::Bench { "bench" } else { "accuracy" }.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            command: command_line(),
            machine: Machine::of(&backend)?,
            settings: settings.clone(),
            shard: storage.shard,
            group: storage.group.clone(),
            groups: storage.groups.clone(),
            inputs: checksums(&data),
            results: Vec::new(),
            pending: jobs.iter().map(|job| &job.case).chain(others.iter().map(|(case, _)| case)).cloned().collect(),
        };
        let ledger = Ledger::open(fresh, storage)?;
        let mut rows = (!storage.json && !storage.csv).then(|| Rows::new(&ledger.file));
        if let Some(rows) = rows.as_mut().filter(|_| !ledger.handed_over) {
            rows.print_header(&ledger.file);
            ledger.file.results.iter().for_each(|record| rows.print(record));
        }

        let (bar, known) = (output::progress(ledger.file.pending.len()), ledger.file.results.len());
        let mut runner = Runner { kind, meter: &meter, candidates, ledger, rows, bar, first_failure: None };
        runner.run(&jobs)?;
        runner.run_operations(&others)?;
        let Runner { mut ledger, bar, first_failure, .. } = runner;
        bar.finish_and_clear();
        ledger.save()?;
        let file = &ledger.file;
        if !file.pending.is_empty() {
            ensure!(file.results.len() > known, Failure::Lacking("the card has stopped answering".into()));
            note!("a kernel's fault has ended this process's use of the card; a new process goes on");
            restart::with(file);
        }
        let is_filtered_out = file.results.is_empty() && !candidates.label.is_empty();
        ensure!(!is_filtered_out, "no candidate's label holds that text; `oxgemm plan` shows the labels");

        if storage.json {
            output::print_json(file)?;
        } else if storage.csv {
            out!("{}", csv::of(file)?);
        } else if let Some(table) = summary::of(&file.results) {
            outln!("\n{table}");
        }
        verdict(&file.results, first_failure)
    }
}

/// Of what a run measures that its options only name.
fn checksums(data: &[Data]) -> BTreeMap<String, String> {
    let files = data.iter().filter_map(|data| Some((data.name().to_owned(), data.checksum()?)));
    let ptx = runtime::ops::gemm::own::get().filter(|own| own.ptx.is_ok()).map(|own| format!("{:?}", own.ptx));
    files.chain(ptx.map(|ptx| ("your kernel".to_owned(), lab::results::checksum([ptx.as_bytes()])))).collect()
}

/// Fails if any case did, with the status of the gravest cause.
fn verdict(records: &[Record], first_failure: Option<anyhow::Error>) -> Result<()> {
    let (total, not_run) = (records.len(), records.iter().filter(|record| record.error.is_some()).count());
    let wrong = records.iter().filter(|record| !record.passed()).count() - not_run;
    if wrong > 0 {
        bail!(Failure::Check(format!("{wrong} of {total} results were wrong")));
    }
    // Only a fault in an earlier process of this run leaves a failure whose cause is not at hand.
    let cause = || first_failure.unwrap_or_else(|| anyhow!(Failure::Check("a kernel faulted".into())));
    if not_run > 0 { Err(cause().context(format!("{not_run} of {total} cases could not run"))) } else { Ok(()) }
}
