//! `oxgemm explain`: why a kernel is as fast as it is, from the emulator's counts.

use anyhow::Result;
use emulator::{Cost, Line};
use indicatif::HumanCount;
use lab::explain::{tally, verdict, with_cost};
use lab::ops::Job;
use lab::output::{Table, bytes, merge, print_json};
use runtime::Card;
use runtime::op::Plannable;
use serde_json::{Map, Value, json};

use self::tally::Tally;
use self::verdict::{SECTOR_BYTES, Unit, Verdict, Work};
use super::options;
use super::options::{BackendOptions, ProblemOptions};
use crate::Variant;

/// How many of the costliest lines the text shows.
const LINES_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(mut_arg("size", |size| size.help("Square matrices of this size [default: 4096]")))]
pub struct Args {
    /// The variant; several, as in naive,coalesced, are shown side by side
    #[arg(long, default_value = "auto", value_delimiter = ',', value_parser = options::variant())]
    variant: Vec<Variant>,
    #[command(flatten)]
    problem: ProblemOptions,
    /// Another operation than a plain product; several are shown side by side
    #[arg(long, value_name = "OP", value_parser = options::job, conflicts_with_all = options::OF_A_PRODUCT)]
    #[arg(long_help = options::job_help("a small problem"))]
    op: Vec<Job>,
    /// Count every block, even of a problem so large that a sample is quicker
    #[arg(long)]
    exact: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backend: BackendOptions,
}

/// All that is said about one variant.
struct Explanation<'a> {
    name: String,
    /// `None` for another operation than a plain product.
    rung: Option<Variant>,
    card: &'a Card,
    dtype: &'static str,
    /// The problem in words, and as JSON.
    problem: (String, Value),
    work: Work,
    label: String,
    tallies: Vec<Tally>,
    total: Cost,
    verdict: Verdict,
}

pub fn run(args: Args) -> Result<()> {
    let card = args.backend.card()?;
    let emulator = args.backend.selection().emulator(&card)?;
    let explain = |&variant: &Variant| -> Result<_> {
        // Side by side, a type that all of them take makes the fairest comparison.
        let common =
            args.variant[0].dtypes().iter().find(|dtype| args.variant.iter().all(|it| it.dtypes().contains(dtype)));
        let spec = args.problem.resolve(*common.unwrap_or(&variant.dtypes()[0]), 4096)?;
        let problem = spec.problem()?;
        let plan = problem.plan(variant, &card, u64::MAX)?;
        let tallies = tally::count(&emulator, &plan, &problem, &[], args.exact)?;
        let fields = json!({"shape": spec.shape, "out_dtype": spec.out_dtype.name(), "layout": spec.layout.name()});
        let (work, problem) = (Work::of(&problem), (format!("{}, layout {}", spec.shape, spec.layout), fields));
        let (name, rung, dtype) = (variant.name().into(), Some(variant), spec.dtype.name());
        let (total, verdict) = (tallies.iter().map(Tally::total).sum(), verdict::judge(rung, &tallies, work, &card));
        Ok(Explanation { name, rung, card: &card, dtype, problem, work, label: plan.label, tallies, total, verdict })
    };
    let explain_job = |job: &Job| -> Result<_> {
        let plan = job.plan(&card)?;
        let tallies = job.count(&emulator, &plan, args.exact)?;
        let (name, dtype, label) = (job.variant.clone(), job.dtype(), plan.label);
        let work = Work { flops: job.flops(), bytes: job.least_bytes() };
        let problem = (job.problem(), json!({"operation": job.problem()}));
        let (total, verdict) = (tallies.iter().map(Tally::total).sum(), verdict::judge(None, &tallies, work, &card));
        Ok(Explanation { name, rung: None, card: &card, dtype, problem, work, label, tallies, total, verdict })
    };
    let all: Vec<_> = match args.op.is_empty() {
        true => args.variant.iter().map(explain).collect::<Result<_>>()?,
        false => args.op.iter().map(explain_job).collect::<Result<_>>()?,
    };
    if args.json {
        let mut first = all[0].to_json();
        first["compared"] = all[1..].iter().map(Explanation::to_json).collect();
        return print_json(&first);
    }
    let mut problems: Vec<_> = all.iter().map(|one| one.problem.0.as_str()).collect();
    problems.dedup();
    outln!("{}, counted on the emulator for the {} ({})\n", problems.join(" and "), card.name, card.target());
    outln!("{}", side_by_side(&all));
    all.iter().for_each(Explanation::print_verdict);
    Ok(())
}

fn side_by_side(all: &[Explanation]) -> Table {
    let mut table = Table::new([""].into_iter().chain(all.iter().map(|one| one.name.as_str())));
    let mut row = |name: &str, cell: &dyn Fn(&Explanation) -> String| {
        table.row([name.to_owned()].into_iter().chain(all.iter().map(cell)));
    };
    let count = |count: u64| HumanCount(count).to_string();
    row("type", &|one| one.dtype.to_string());
    row("blocks counted", &|one| format!("{} of {}", count(one.blocks_counted()), count(one.blocks())));
    row("global requests", &|one| count(one.total.global_requests));
    row("global sectors", &|one| count(one.total.global_sectors));
    row("  bytes moved", &|one| bytes(one.bytes_moved() as u64));
    row("  bytes asked for", &|one| bytes(one.total.global_bytes));
    row("  bytes needed, each operand once", &|one| bytes(one.work.bytes as u64));
    row("operations per byte moved", &|one| format!("{:.2}", one.intensity()));
    row("shared wavefronts", &|one| count(one.total.shared_wavefronts));
    row("  of which bank conflicts", &|one| count(one.total.shared_bank_conflicts));
    row("tensor-core instructions", &|one| count(one.total.tensor_instructions));
    row("least time at peak rates (a model)", &|_| String::new());
    for unit in Unit::ALL.into_iter().filter(|&unit| all.iter().any(|one| one.floor_us(unit) > 0.0)) {
        let floor = |one: &Explanation| Some(one.floor_us(unit)).filter(|&us| us > 0.0);
        row(&format!("  {}", unit.names().1), &|one| floor(one).map_or("-".into(), duration));
    }
    table
}

fn duration(us: f64) -> String {
    match us {
        ..10.0 => format!("{us:.2} µs"),
        ..1000.0 => format!("{us:.0} µs"),
        _ => format!("{:.1} ms", us / 1000.0),
    }
}

impl Explanation<'_> {
    fn blocks(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.blocks).sum()
    }

    fn blocks_counted(&self) -> u64 {
        self.tallies.iter().map(|tally| tally.blocks_counted).sum()
    }

    fn bytes_moved(&self) -> f64 {
        self.total.global_sectors as f64 * SECTOR_BYTES
    }

    fn intensity(&self) -> f64 {
        self.work.flops / self.bytes_moved().max(1.0)
    }

    fn floor_us(&self, unit: Unit) -> f64 {
        verdict::floor_us(unit, &self.tallies, self.work, self.card)
    }

    /// The lines that cost anything, the dearest first, each with its share of the whole.
    fn lines(&self) -> Vec<(&(Line, &'static str), &Cost, f64)> {
        let all = || self.tallies.iter().flat_map(|tally| &tally.lines);
        let whole: f64 = all().map(|(_, cost)| verdict::line_cycles(cost, self.card)).sum();
        let shares = all().map(|(key, cost)| (key, cost, verdict::line_cycles(cost, self.card) / whole));
        let mut lines: Vec<_> = shares.filter(|line| line.2 > 0.0).collect();
        lines.sort_by(|a, b| b.2.total_cmp(&a.2));
        lines
    }

    fn print_verdict(&self) {
        let Verdict { bound, why, fix } = &self.verdict;
        outln!("\n{} is bound by {bound}: {why}.", self.name);
        let Some(main) = verdict::busiest(&self.tallies, self.card) else { return };
        if 2 * main.blocks <= self.card.sms.into() {
            outln!("Its grid also fills only {} of the card's {} SMs.", main.blocks, self.card.sms);
        }
        match fix {
            Some(fix) => outln!("Next rung: {fix}. {}.", fix.idea()),
            None if self.rung.is_none() => {}
            None => outln!("No later rung that this card runs relieves that."),
        }
        let mut table = Table::new(["costliest lines", "instruction", "share", "each request"]);
        for ((line, instruction), cost, share) in self.lines().into_iter().take(LINES_SHOWN) {
            let each = |count: u64, requests: u64, what| {
                (requests > 0).then(|| format!("{what} {:.1}", count as f64 / requests as f64))
            };
            let sectors = each(cost.global_sectors, cost.global_requests, "sectors");
            let wavefronts = each(cost.shared_wavefronts, cost.shared_requests, "wavefronts");
            let conflicts = each(cost.shared_bank_conflicts, cost.shared_requests, "conflicts");
            let detail = [sectors, wavefronts, conflicts].into_iter().flatten().collect::<Vec<_>>().join(", ");
            table.row([line.to_string(), instruction.to_string(), format!("{:.0}%", 100.0 * share), detail]);
        }
        outln!("\n{table}");
    }

    fn to_json(&self) -> Value {
        let line = |((line, instruction), cost, share): (&(Line, _), _, _)| {
            with_cost(json!({"file": line.file, "line": line.line, "instruction": instruction, "share": share}), cost)
        };
        let floors: Map<_, _> =
            Unit::ALL.into_iter().map(|unit| (unit.names().0.into(), self.floor_us(unit).into())).collect();
        let Self { card, verdict, .. } = self;
        let mut object = json!({
            "format": 1, "variant": self.name, "plan": self.label,
            "kernels": self.tallies.iter().map(|tally| tally.kernel).collect::<Vec<_>>(),
            "device": card.name, "target": card.target(), "dtype": self.dtype,
            "blocks": self.blocks(), "blocks_counted": self.blocks_counted(),
            "bytes_needed": self.work.bytes as u64, "arithmetic_intensity": self.intensity(),
            "least_time_us": floors, "bound": verdict.bound, "why": verdict.why,
            "fixed_by": verdict.fix.map(Variant::name), "lines": self.lines().into_iter().map(line).collect::<Vec<_>>(),
        });
        merge(&mut object, self.problem.1.clone());
        with_cost(object, &self.total)
    }
}
