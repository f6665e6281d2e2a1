//! `oxgemm` without a command: one seeded multiplication, checked, timed and compared with cuBLAS.

use anyhow::{Context, Result, ensure};
use lab::measure::{Data, Entry, Inputs, Meter, Spare, Stage, Trial, default_size};
use lab::mirror::element_of;
use lab::numbers::figure;
use lab::output::{Table, print_json};
use lab::results::{Case, FORMAT, Record, Settings, Speed};
use lab::status::Failure;
use runtime::backend::Backend;
use serde::Serialize;

use super::method::Method;
use super::options::{self, BackendOptions, ProblemOptions};
use crate::Variant;

#[derive(clap::Args)]
pub struct Args {
    /// The kernel to run; `list` describes each
    #[arg(long, default_value = "auto", value_parser = options::variant())]
    variant: Variant,
    #[command(flatten)]
    problem: ProblemOptions,
    /// What the matrices hold: a distribution, as `bench --help` lists them, or a matrix file
    #[arg(long, default_value = "uniform")]
    data: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    backend: BackendOptions,
}

/// What `--json` prints.
#[derive(Serialize)]
pub struct Report<'a> {
    format: u64,
    backend: &'a str,
    device: &'a str,
    #[serde(flatten)]
    settings: &'a Settings,
    #[serde(flatten)]
    record: &'a Record,
}

pub fn run(args: Args) -> Result<()> {
    let data = Data::open(&args.data)?;
    let backend = args.backend.open()?;
    let spec = args.problem.resolve(args.variant.dtypes()[0], default_size(&backend))?;
    let problem = spec.problem()?;
    let plan = backend.plan(&problem, args.variant)?;
    Stage::admit(&backend, &spec, &plan)?;

    let settings = args.method.settings(&args.problem.factors, None);
    let meter = Meter::new(&backend, &settings, args.method.check.unwrap_or_default())?;
    let mut spare = Spare::default();
    let inputs = Inputs::new(spec, &data, settings.seed, &mut spare)?;
    let mut result = spare.take(element_of(spec.out_dtype), spec.layouts()[2])?;
    // Someone's own kernel races the rungs that take the same problem.
    let races = args.variant == Variant::Own && backend.gpu().is_some() && !args.json;
    let rivals = Variant::all().iter().filter(|&&variant| races && ![Variant::Own, Variant::Auto].contains(&variant));
    let rivals = rivals.filter_map(|&variant| Some((variant, backend.plan(&problem, variant).ok()?)));
    let entry = |(variant, plan): (Variant, _)| Entry::new(Case::new(variant.name(), &spec, data.name()), Some(plan));
    let mut entries: Vec<_> = [(args.variant, plan)].into_iter().chain(rivals).map(entry).collect();
    Trial::new(&meter, &inputs, None, &mut result)?.run(&mut entries);
    let Entry { record, failure, .. } = entries
        .extract_if(.., |entry| entry.record.case.variant == args.variant.name())
        .next()
        .context("the card stopped answering")?;
    failure.map_or(Ok(()), Err)?;

    Report::new(&backend, &settings, &record).deliver(args.json)?;
    if record.passed() && races {
        for Entry { record, .. } in entries.iter().filter(|entry| !entry.record.passed()) {
            note!("{0} failed, so it is left out; `--variant {0}` says why", record.case.variant);
        }
        print_race(entries.iter().map(|entry| &entry.record).chain([&record]));
    }
    ensure!(record.passed(), Failure::Check(format!("{} gave a wrong result", args.variant)));
    Ok(())
}

impl<'a> Report<'a> {
    pub fn new(backend: &'a Backend, settings: &'a Settings, record: &'a Record) -> Self {
        Self { format: FORMAT, backend: backend.name(), device: backend.device_name(), settings, record }
    }

    pub fn deliver(&self, as_json: bool) -> Result<()> {
        if as_json {
            return print_json(self);
        }
        self.print();
        Ok(())
    }

    fn print(&self) {
        let Self { settings, record, .. } = self;
        let case = &record.case;
        let output = if case.out_dtype == case.dtype { String::new() } else { format!(" to {}", case.out_dtype) };
        outln!("card       {}{}", self.device, if self.backend == "emulator" { " (emulator)" } else { "" });
        outln!("variant    {}", case.variant);
        record.plan.iter().filter(|&plan| *plan != case.variant).for_each(|plan| outln!("plan       {plan}"));
        let Settings { alpha, beta, seed, .. } = settings;
        let product = || format!("{}, {}{output}, layout {}, α {alpha}, β {beta}", case.shape, case.dtype, case.layout);
        outln!("problem    {}, {} data, seed {seed}", case.operation.clone().unwrap_or_else(product), case.data);
        record.check.iter().for_each(|check| outln!("check      {}", check.text));
        print_speed(&record.burst, &format!("{} cache, burst", settings.cache));
        record.sustained.iter().for_each(|speed| print_speed(speed, &format!("{} cache, sustained", settings.cache)));
        if record.passed() && self.backend == "emulator" {
            let option =
                case.operation.as_ref().map_or("--variant ".into(), |problem| format!("--op {problem},variant="));
            outln!("time       needs a GPU; the command `explain {option}{}` shows what limits it", case.variant);
        }
    }
}

/// Those that were timed, the slowest first.
fn print_race<'a>(records: impl Iterator<Item = &'a Record>) {
    let mut timed: Vec<_> = records.filter_map(|record| Some((record, record.burst.tflops?))).collect();
    timed.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    let mut table = Table::new(["variant", "TFLOP/s", "of cuBLAS"]);
    for (record, tflops) in &timed {
        let share = record.burst.cublas.as_ref().map_or("-".into(), |peer| format!("{:.3}", peer.ratio));
        table.row([record.case.variant.clone(), figure(*tflops), share]);
    }
    if timed.len() > 1 {
        outln!("\n{table}");
    }
}

fn print_speed(speed: &Speed, conditions: &str) {
    let (Some(time), Some(tflops)) = (&speed.time_ms, speed.tflops) else { return };
    let [median, q1, q3] = [time.median, time.q1, time.q3].map(figure);
    outln!("time       {median} ms (quartiles {q1} to {q3}, {} rounds, {conditions})", time.samples.len());
    outln!("speed      {} TFLOP/s", figure(tflops));
    if let Some(peer) = &speed.cublas {
        let (tflops, [low, high]) = (figure(peer.tflops), peer.interval);
        outln!(
            "cuBLAS     {tflops} TFLOP/s ({}); ours is {:.3} of it ({low:.3} to {high:.3})",
            peer.algorithm,
            peer.ratio
        );
    }
    speed.clocks.iter().for_each(|clocks| outln!("clock      {clocks}"));
}
