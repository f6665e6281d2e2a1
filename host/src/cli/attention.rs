//! `oxgemm attention`: one seeded call of attention, checked and timed.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use lab::measure::{Entry, Meter};
use lab::ops::Job;
use lab::spec::side;
use lab::status::Failure;
use runtime::ops::attention::Variant;

use super::method::Method;
use super::options::{self, BackendOptions, Factors};
use super::run::Report;
use crate::DType;

/// The defaults of batch, heads, length and head size. The emulator answers its own in a second or two.
const ON_A_GPU: [u64; 4] = [4, 16, 4096, 128];
const ON_THE_EMULATOR: [u64; 4] = [1, 2, 192, 64];

#[derive(clap::Args)]
pub struct Args {
    /// The kernels to run; docs/attention-ladder.md describes each
    #[arg(long, default_value = "auto", value_parser = PossibleValuesParser::new(Variant::ALL.iter().map(|it| it.name())))]
    variant: String,
    /// Sequences [default: 4 on a GPU, and 1 on the emulator]
    #[arg(long, value_name = "B", value_parser = side, allow_negative_numbers = true)]
    batch: Option<u64>,
    /// Heads of queries [default: 16 on a GPU, and 2 on the emulator]
    #[arg(long, value_name = "H", value_parser = side, allow_negative_numbers = true)]
    heads: Option<u64>,
    /// Heads of keys and values, which must divide those [default: as many]
    #[arg(long, value_name = "H", value_parser = side, allow_negative_numbers = true)]
    key_heads: Option<u64>,
    /// Queries in a sequence [default: 4096 on a GPU, and 192 on the emulator]
    #[arg(long, value_name = "N", value_parser = side, allow_negative_numbers = true)]
    length: Option<u64>,
    /// Keys in a sequence [default: as many]
    #[arg(long, value_name = "N", value_parser = side, allow_negative_numbers = true)]
    key_length: Option<u64>,
    /// A multiple of 8, up to 256 [default: 128 on a GPU, and 64 on the emulator]
    #[arg(long, value_name = "D", value_parser = side, allow_negative_numbers = true)]
    head_size: Option<u64>,
    /// The type of all tensors [default: bf16, or f32 for naive]
    #[arg(long, value_parser = options::dtype())]
    dtype: Option<DType>,
    /// A query sees no key after its own
    #[arg(long)]
    causal: bool,
    /// Compute the gradients
    #[arg(long)]
    backward: bool,
    /// In a form that gives dQ the same bits every time
    #[arg(long, requires = "backward")]
    repeatable: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    backend: BackendOptions,
}

impl Args {
    fn job(&self, [batch, heads, length, size]: [u64; 4]) -> Result<Job> {
        let takes = self.variant.parse::<Variant>()?.dtypes();
        let dtype = self.dtype.unwrap_or(if takes.contains(&DType::Bf16) { DType::Bf16 } else { takes[0] });
        let sizes = [
            ("batch", self.batch.or(Some(batch))),
            ("heads", self.heads.or(Some(heads))),
            ("key_heads", self.key_heads),
            ("length", self.length.or(Some(length))),
            ("key_length", self.key_length),
            ("size", self.head_size.or(Some(size))),
        ];
        let sizes = sizes.into_iter().filter_map(|(key, size)| Some(format!("{key}={},", size?)));
        let flags = [("causal", self.causal), ("backward", self.backward), ("repeatable", self.repeatable)];
        let flags = flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| format!("{flag},"));
        format!("attention:{}dtype={dtype},variant={}", sizes.chain(flags).collect::<String>(), self.variant).parse()
    }
}

pub fn run(args: Args) -> Result<()> {
    let backend = args.backend.open()?;
    let job = args.job(if backend.gpu().is_some() { ON_A_GPU } else { ON_THE_EMULATOR })?;
    let plan = job.plan(backend.card())?;
    job.admit(&backend, &plan)?;

    let settings = args.method.settings(&Factors { alpha: 1.0, beta: 0.0 }, None);
    let meter = Meter::without_cublas(&backend, &settings, args.method.check.unwrap_or_default())?;
    let mut entries = vec![Entry::new(job.case(), Some(Arc::new(plan)))];
    job.measure(&meter, &mut entries)?;
    let Entry { record, failure, .. } = entries.pop().context("the card stopped answering")?;
    failure.map_or(Ok(()), Err)?;
    Report::new(&backend, &settings, &record).deliver(args.json)?;
    ensure!(record.passed(), Failure::Check(format!("{} gave a wrong result", args.variant)));
    Ok(())
}
