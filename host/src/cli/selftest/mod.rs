//! `oxgemm selftest`: the conformance cases on this machine's back end.

mod runner;
mod tally;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use lab::conformance::{AnyCase, Depth, Group, Suite};
use lab::named::Named;
use lab::ops::OPERATIONS;
use lab::status::Failure;
use runner::Runner;
use runtime::backend::Backend;

use super::options::{self, BackendOptions};
use super::restart;
use crate::{DType, Variant};

#[derive(clap::Args)]
pub struct Args {
    /// Run every case, not a seeded share; on the emulator that takes many minutes
    #[arg(long)]
    full: bool,
    /// Only these variants
    #[arg(long, value_delimiter = ',', value_parser = options::variant())]
    variant: Vec<Variant>,
    /// Only these input types
    #[arg(long, value_delimiter = ',', value_parser = options::dtype())]
    dtype: Vec<DType>,
    /// Only these groups of cases
    #[arg(long, value_delimiter = ',', value_parser = options::named::<Group>())]
    group: Vec<Group>,
    /// Only these operations, and no plain products
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["variant", "dtype", "group"])]
    #[arg(value_parser = PossibleValuesParser::new(OPERATIONS.iter().map(|operation| operation.name)))]
    op: Vec<String>,
    /// Only cases whose plan has this text in its label or in a kernel's name
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Run this case alone, as a failure printed it; may be repeated
    #[arg(long, value_name = "CASE", conflicts_with_all = ["full", "variant", "dtype", "group", "op", "seed"])]
    case: Vec<AnyCase>,
    /// Leave out the guards around each matrix, so that compute-sanitizer sees any access beyond it
    #[arg(long)]
    tight: bool,
    /// Chooses the share of the cases, and their values
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// On a GPU, a case that takes this long has hung
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print the cases, and run none
    #[arg(long, conflicts_with = "json")]
    list: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backend: BackendOptions,
}

pub fn run(args: Args) -> Result<()> {
    let backend = args.backend.open()?;
    let mut cases = if args.case.is_empty() { choose(&args, &backend)? } else { args.case.clone() };
    for case in &args.case {
        // A case that can't even be planned is the user's mistake, not a kernel's.
        let other = case.target().map(|target| runner::open_for(&backend, &args.backend, target)).transpose()?;
        case.admit(other.as_ref().unwrap_or(&backend)).with_context(|| format!("in the case {case}"))?;
    }
    cases.iter_mut().filter(|_| args.tight).for_each(AnyCase::tighten);

    let mut runner = Runner::new(backend, &args.backend, &cases);
    if let Some(text) = &args.kernel {
        cases.retain(|case| runner.mentions(case, text));
    }
    ensure!(!cases.is_empty(), "these filters leave no case; `selftest --list` shows what there is");
    if args.list {
        cases.iter().for_each(|case| outln!("{case}"));
        return Ok(());
    }
    runner.load_ahead(&cases)?;
    runner.quiet = args.json;
    let tally = runner.run(&cases, restart::inherited()?.unwrap_or_default(), Duration::from_secs(args.timeout.into()));
    tally.print(runner.backend(), args.json)?;
    ensure!(tally.failed == 0, Failure::Check(format!("{} of {} cases failed", tally.failed, cases.len())));
    ensure!(tally.passed > 0, Failure::Lacking("none of the cases could run here".into()));
    Ok(())
}

fn choose(args: &Args, backend: &Backend) -> Result<Vec<AnyCase>> {
    let depth = if args.full { Depth::Full } else { Depth::Quick };
    let suite = Suite { card: backend.card(), on_gpu: backend.gpu().is_some(), depth, seed: args.seed };
    for variant in &args.variant {
        variant.check(variant.dtypes()[0], backend.card())?;
    }
    fn passes<T: PartialEq>(filter: &[T], value: &T) -> bool {
        filter.is_empty() || filter.contains(value)
    }
    let mut subjects = suite.subjects();
    subjects.retain(|subject| passes(&args.variant, &subject.variant) && passes(&args.dtype, &subject.dtype));
    let groups = Group::values().filter(|group| passes(&args.group, group) && args.op.is_empty());
    let mut cases: Vec<_> = groups.flat_map(|group| suite.cases(group, &subjects)).map(AnyCase::Product).collect();
    // `--variant` and `--dtype` are about plain products, and so is a program with a kernel of its own.
    let is_general = args.variant.is_empty() && args.dtype.is_empty() && !Variant::all().contains(&Variant::Own);
    if !args.op.is_empty() || is_general && passes(&args.group, &Group::Operations) {
        for operation in OPERATIONS.iter().filter(|operation| passes(&args.op, &operation.name.to_owned())) {
            let jobs = operation.cases(suite.card, suite.on_gpu, args.full)?;
            cases.extend(jobs.into_iter().map(|job| AnyCase::Operation(job.seeded(args.seed))));
        }
    }
    if let Some(target) = args.backend.selection().target {
        cases.retain(|case| case.target().is_none_or(|other| *other == target));
        cases.iter_mut().for_each(|case| case.set_target(&target));
    }
    Ok(cases)
}
