//! `oxgemm plan`: what a variant would launch for a problem on a card, and why. Nothing is run or allocated.

use anyhow::Result;
use lab::ops::Job;
use lab::output::{Table, bytes, merge, print_json};
use lab::spec::{Shape, Spec};
use runtime::Card;
use runtime::op::Plannable;
use runtime::plan::{Launch, Plan};
use serde_json::{Value, json};

use super::options;
use super::options::{BackendOptions, ProblemOptions};
use crate::{DType, Variant};

/// How many other plans are shown without `--all`.
const RIVALS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The variant whose plans are weighed
    #[arg(long, default_value = "auto", value_parser = options::variant())]
    variant: Variant,
    #[command(flatten)]
    problem: ProblemOptions,
    /// Another operation than a plain product
    #[arg(long, value_name = "OP", value_parser = options::job, conflicts_with_all = options::OF_A_PRODUCT)]
    #[arg(long_help = options::job_help("a small problem"))]
    op: Option<Job>,
    /// Show every plan that was weighed
    #[arg(long)]
    all: bool,
    /// Print one JSON object, with every plan
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backend: BackendOptions,
}

pub fn run(args: Args) -> Result<()> {
    let spec = args.problem.resolve(args.variant.dtypes()[0], 4096)?;
    let card = args.backend.card()?;
    let (plans, why, problem, mut object);
    if let Some(job) = &args.op {
        // `plan=N` shows that candidate as the choice.
        let chosen = job.plan(&card)?;
        let others = job.candidates(&card)?.into_iter().filter(|plan| plan.label != chosen.label).collect::<Vec<_>>();
        plans = [chosen].into_iter().chain(others).collect::<Vec<_>>();
        let memory = format!("moving each operand once takes {:.1} µs", card.transfer_us(job.least_bytes()));
        (why, problem) =
            (vec![if job.is_forced() { "it was asked for".into() } else { choice(&plans) }, memory], job.problem());
        object = json!({"operation": problem, "variant": job.variant, "dtype": job.dtype()});
    } else {
        plans = spec.problem()?.candidates(args.variant, &card)?;
        why = reasons(&spec, &card, &plans);
        problem = format!("{} {} -> {}, layout {}", spec.shape, spec.dtype, spec.out_dtype, spec.layout);
        object = json!({
            "variant": args.variant.name(), "shape": spec.shape, "dtype": spec.dtype.name(),
            "out_dtype": spec.out_dtype.name(), "layout": spec.layout.name(),
        });
    }
    let (chosen, rivals) = (&plans[0], &plans[1..]);
    if args.json {
        let rest = json!({
            "format": 1, "device": card.name, "target": card.target(), "plan": describe(chosen), "why": why,
            "others": rivals.iter().map(describe).collect::<Vec<_>>(),
        });
        merge(&mut object, rest);
        return print_json(&object);
    }

    outln!("card     {} ({}, {} SMs)", card.name, card.target(), card.sms);
    outln!("problem  {problem}");
    outln!("plan     {}", chosen.label);
    outln!("scratch  {}", bytes(chosen.scratch_bytes));
    outln!("why      {}", why.join("\n         "));
    if !chosen.launches.is_empty() {
        outln!("\n{}", launches(chosen));
    }
    let shown = if args.all { rivals.len() } else { rivals.len().min(RIVALS) };
    if shown > 0 {
        let mut table = Table::new(["other plans", "estimate µs", "slower by", "scratch"]);
        for plan in &rivals[..shown] {
            let (estimate, slower) = (format!("{:.1}", plan.estimate_us), slower_by(plan, chosen));
            table.row([plan.label.clone(), estimate, slower, bytes(plan.scratch_bytes)]);
        }
        outln!("\n{table}");
    }
    if shown < rivals.len() {
        outln!("and {} more; --all shows them", rivals.len() - shown);
    }
    Ok(())
}

fn slower_by(plan: &Plan, chosen: &Plan) -> String {
    format!("{:.0}%", 100.0 * (plan.estimate_us / chosen.estimate_us - 1.0))
}

fn choice(plans: &[Plan]) -> String {
    let estimate = plans[0].estimate_us;
    match plans.len() {
        1 => format!("it is the variant's only plan; the cost model estimates {estimate:.1} µs"),
        count => format!("the cost model's estimate, {estimate:.1} µs, is the least of {count} plans"),
    }
}

fn reasons(spec: &Spec, card: &Card, plans: &[Plan]) -> Vec<String> {
    let Shape { m, n, k } = spec.shape;
    if m == 0 || n == 0 {
        return vec!["C has no elements".into()];
    }
    if k == 0 || spec.alpha == 0.0 {
        return vec!["there is nothing to multiply, so C is only scaled by β".into()];
    }
    let [m, n, k] = [m, n, k].map(|side| side as f64);
    let passes_over_c = if spec.beta == 0.0 { 1.0 } else { 2.0 };
    let size = |dtype: DType| dtype.size() as f64;
    let memory = card.transfer_us((m + n) * k * size(spec.dtype) + passes_over_c * m * n * size(spec.out_dtype));
    let (per_cycle, units) = match spec.dtype {
        DType::F32 => (card.f32_per_cycle, "plain f32 arithmetic"),
        DType::Tf32 => (card.f16_per_cycle / 2.0, "the tensor cores' work"),
        _ => (card.f16_per_cycle, "the tensor cores' work"),
    };
    let arithmetic = 2.0 * m * n * k / (per_cycle * f64::from(card.sms) * card.clock_ghz * 1e3);
    let is_guess = spec.dtype != DType::F32 && card.guesses_tensor_rate();
    let rate = if is_guess { "a peak rate that is a guess for this model" } else { "peak rate" };
    vec![
        choice(plans),
        format!("moving each matrix once takes {memory:.1} µs, and {units} {arithmetic:.1} µs at {rate}"),
    ]
}

fn launches(plan: &Plan) -> Table {
    let sides = |[x, y, z]: [u32; 3]| match (y, z) {
        (1, 1) => x.to_string(),
        (_, 1) => format!("{x}x{y}"),
        _ => format!("{x}x{y}x{z}"),
    };
    let mut table = Table::new(["kernel", "blocks", "threads", "cluster", "shared memory", "estimate µs"]);
    for Launch { kernel, grid, block, cluster, shared_bytes, estimate_us, .. } in &plan.launches {
        let (shared, estimate) = (bytes((*shared_bytes).into()), format!("{estimate_us:.1}"));
        table.row([kernel.name.into(), sides(*grid), sides(*block), sides(*cluster), shared, estimate]);
    }
    table
}

fn describe(plan: &Plan) -> Value {
    let launch = |launch: &Launch| {
        json!({
            "kernel": launch.kernel.name, "grid": launch.grid, "block": launch.block, "cluster": launch.cluster,
            "shared_bytes": launch.shared_bytes, "estimate_us": launch.estimate_us,
        })
    };
    json!({
        "label": plan.label, "estimate_us": plan.estimate_us, "scratch_bytes": plan.scratch_bytes,
        "launches": plan.launches.iter().map(launch).collect::<Vec<_>>(),
    })
}
