//! `oxgemm multiply`: the product of two files.

mod batch;
mod fp8;
mod operands;
mod product;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cpu_ref::{Coverage, Element, Matrix, Verdict};
use lab::files::{Decimal, Dialect, Location};
use lab::mirror::dtype_of;
use lab::output::print_json;
use lab::results::CheckRecord;
use lab::spec::Shape;
use lab::status::Failure;
use runtime::backend::{Backend, Outcome};
use serde_json::json;

use self::batch::Batch;
use self::fp8::Operand;
use super::options;
use super::options::{BackendOptions, Factors};
use crate::{DType, Variant};

#[derive(clap::Args)]
pub struct Args {
    /// The left matrix: .npy, .csv, .tsv, .txt, FILE.npz[:NAME], FILE.safetensors[:TENSOR] or FILE.index.json:TENSOR
    a: PathBuf,
    /// The right matrix
    b: PathBuf,
    /// Where the product goes, in the format of its extension
    #[arg(short, long, visible_alias = "out", value_name = "FILE")]
    output: PathBuf,
    /// Use A's transpose
    #[arg(long)]
    transpose_a: bool,
    /// Use B's transpose, as for a layer's weights
    #[arg(long)]
    transpose_b: bool,
    /// Compare the result with an f64 product on the CPU, and write it only if it passes
    #[arg(long, value_name = "HOW", num_args = 0..=1, default_missing_value = "auto", value_parser = options::coverage())]
    check: Option<Coverage>,
    /// The kernels to use
    #[arg(long, default_value = "auto", value_parser = options::variant())]
    variant: Variant,
    /// Round A and B to this type [default: the files' own]
    #[arg(long, value_parser = options::dtype())]
    dtype: Option<DType>,
    /// The type of the result: that of A and B, or f32 [default: that of A and B]
    #[arg(long, value_name = "DTYPE", value_parser = options::dtype())]
    out_dtype: Option<DType>,
    #[command(flatten)]
    factors: Factors,
    /// What --beta multiplies: a matrix, which may be the output file, or a row for every row
    #[arg(long, value_name = "FILE")]
    add: Option<PathBuf>,
    /// What an FP8 A's values are multiplied by: one number, one for each row, or one for each 128 along a row
    #[arg(long, value_name = "FILE")]
    scale_a: Option<PathBuf>,
    /// The same for B: one number, one for each column, or one for each block of 128×128
    #[arg(long, value_name = "FILE")]
    scale_b: Option<PathBuf>,
    /// Which text files start with a row of column names, where that isn't plain to see
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    header: Vec<Role>,
    /// Which text files start with a column of row labels, where that isn't plain to see
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    index: Vec<Role>,
    /// The decimal mark in text files, where that isn't plain to see
    #[arg(long, value_name = "MARK", value_parser = options::named::<Decimal>())]
    decimal: Option<Decimal>,
    /// Fail when memory is short, rather than take a plan whose last bits may differ
    #[arg(long)]
    no_replan: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backend: BackendOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    A,
    B,
    Add,
    None,
}

/// In `multiply --check a.npy b.npy`, clap would take the first file for the value that `--check` may have.
pub fn keep_files_from_check(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<_> = words.collect();
    if words.get(1).is_some_and(|command| command == "multiply")
        && let Some(at) =
            words.windows(2).position(|pair| pair[0] == "--check" && Path::new(&pair[1]).extension().is_some())
    {
        words[at] = "--check=auto".into();
    }
    words
}

/// A product that has been computed.
struct Computed {
    /// The rows of all its matrices.
    c: Matrix,
    dtype: String,
    backend: Backend,
    /// `None` if the batch is empty.
    outcome: Option<Outcome>,
    /// The worst of its matrices'.
    verdict: Option<Verdict>,
    has_finite_inputs: bool,
}

pub fn run(args: Args) -> Result<()> {
    let beta = args.factors.beta;
    ensure!(beta == 0.0 || args.add.is_some(), "--beta multiplies a third matrix; name it with --add FILE");
    ensure!(beta != 0.0 || args.add.is_none(), "--add has no effect while β is 0; give --beta 1");
    let output = Location::new(&args.output)?;
    output.check_writable()?;
    let open = |path: &PathBuf, role| {
        let [header, index] = [&args.header, &args.index].map(|said| (!said.is_empty()).then(|| said.contains(&role)));
        Location::new(path)?.open_array(Dialect { header, index, decimal: args.decimal })
    };
    let (a, b) = operands::orient(open(&args.a, Role::A)?, open(&args.b, Role::B)?, &args)?;
    let (batch, m, n, k) = (Batch::of(&a, &b)?, a.layout.rows, b.layout.cols, a.layout.cols);
    // As in numpy.matmul, a vector operand leaves its side out of the result.
    let own_sides = [(m, &a), (n, &b)].into_iter().filter(|(_, source)| !source.is_vector()).map(|(side, _)| side);
    let sides: Vec<_> = batch.0.iter().copied().chain(own_sides).collect();
    output.check_holds(&sides)?;
    let added = args.add.as_ref().map(|path| open(path, Role::Add)).transpose()?;
    let added = added.map(|added| operands::fit_addend(added, [&a, &b], &batch, &sides)).transpose()?;

    let (a, b) = (Operand::left(a, &args)?, Operand::right(b, &args)?);
    let Computed { c, dtype, backend, outcome, verdict, has_finite_inputs } = match fp8::is_product(&a, &b, &args) {
        true => fp8::multiply(a, b, &args)?,
        false => product::multiply([a, b], added, &batch, &args)?,
    };
    let (label, replanned) =
        (outcome.as_ref().map_or("nothing", Outcome::label), outcome.as_ref().and_then(Outcome::replanned));
    replanned.inspect(|why| note!("{why}"));
    let passed = verdict.is_none_or(|verdict| verdict.passed());
    if passed {
        if has_finite_inputs {
            warn_of_overflow(&c);
        }
        output.save(&c, &sides)?;
    }

    let (shape, out_dtype) = (Shape { m: m as u64, n: n as u64, k: k as u64 }, dtype_of(c.element()));
    if args.json {
        print_json(&json!({
            "format": 1, "variant": args.variant.name(), "plan": label, "replanned": replanned, "batch": batch.0,
            "backend": backend.name(), "device": backend.device_name(), "shape": shape, "dtype": dtype,
            "out_dtype": out_dtype.name(), "check": verdict.map(CheckRecord::from),
            "output": passed.then(|| output.to_string()),
        }))?;
    } else if passed {
        let (device, place) = (backend.device_name(), backend.name());
        let leading: String = batch.0.iter().map(|extent| format!("{extent}x")).collect();
        outln!("{output}: {leading}{m}x{n} {out_dtype}, from {shape} {dtype} by {label} on {device} ({place})");
        verdict.inspect(|verdict| outln!("check {verdict}"));
    }
    match verdict {
        Some(verdict) if !passed => Err(Failure::Check(format!("check {verdict}; {output} was not written")).into()),
        _ => Ok(()),
    }
}

/// f16 ends at 65504, which sums reach far sooner than people expect.
fn warn_of_overflow(c: &Matrix) {
    let count = c.view().count_non_finite();
    if count > 0 {
        let way_out = if c.element() == Element::F16 { "; --out-dtype f32 holds more" } else { "" };
        note!("{count} elements of the result are beyond the range of {}{way_out}", dtype_of(c.element()));
    }
}
