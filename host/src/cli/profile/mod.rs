//! `oxgemm profile`: runs Nsight Compute on variants and reads its counters.

mod ncu;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cpu_ref::{Coverage, Distribution, Matrix};
use lab::measure::{Data, Inputs, Spare, Stage};
use lab::mirror::element_of;
use lab::ops::Job;
use lab::profile::{Profile, record};
use lab::results::LabFile;
use lab::spec::{Layout, Spec};
use lab::status::Failure;
use lab::{nvtx, output_file};
use runtime::backend::Backend;

use self::ncu::Ncu;
use super::options::{BackendOptions, ProblemOptions};
use super::shell::command_line;
use super::{nsight, options};
use crate::{DType, Variant};

#[derive(clap::Args)]
pub struct Args {
    /// The variants to profile, separated by commas
    #[arg(long, default_value = "auto", value_delimiter = ',', value_parser = options::variant())]
    variant: Vec<Variant>,
    /// Profile every rung that this card runs
    #[arg(long, conflicts_with_all = ["variant", "dtype"])]
    ladder: bool,
    #[command(flatten)]
    problem: ProblemOptions,
    /// Another operation than a plain product; may be repeated
    #[arg(long, value_name = "OP", value_parser = options::job, conflicts_with_all = options::OF_A_PRODUCT)]
    #[arg(long_help = options::job_help("a small problem"), conflicts_with_all = ["ladder", "import"])]
    op: Vec<Job>,
    /// The seed of the matrices
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to keep Nsight Compute's report
    #[arg(long, value_name = "FILE", default_value = "profile.ncu-rep")]
    report: PathBuf,
    /// Read this .ncu-rep, or its raw page as CSV, and run nothing; needs no GPU
    #[arg(long, value_name = "FILE", conflicts_with_all = ["variant", "ladder", "report", "size", "shape", "dtype"])]
    import: Option<PathBuf>,
    /// Save the result for `oxgemm report`
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backend: BackendOptions,
}

pub fn run(args: Args) -> Result<()> {
    if nsight::is_profiled_run() {
        return launch(&args);
    }
    args.out.as_deref().map(output_file::check_writable).transpose()?;
    let (device, profiles) = match &args.import {
        Some(path) => import(path).with_context(|| format!("cannot read the profile in {}", path.display()))?,
        None => record(&args)?,
    };
    if !args.json {
        outln!("{}", profiles.iter().map(Profile::to_string).collect::<Vec<_>>().join("\n\n"));
    }
    LabFile::new("profile", command_line(), device, profiles).deliver(args.out.as_deref(), args.json)
}

fn import(path: &Path) -> Result<(String, Vec<Profile>)> {
    let bytes = std::fs::read(path)?;
    let is_report = bytes.starts_with(b"NVR\0") || path.extension().is_some_and(|extension| extension == "ncu-rep");
    let text = if is_report { Ncu::find()?.raw_page(path)? } else { String::from_utf8_lossy(&bytes).into_owned() };
    ncu::refusal(&text)?;
    record::read(&text)
}

fn record(args: &Args) -> Result<(String, Vec<Profile>)> {
    // Bad input is reported here, at once, and not from inside the profiler.
    args.backend.check_device()?;
    let backend = Backend::open(&args.backend.selection())?;
    jobs(args, &backend)?;
    backend
        .require_gpu()
        .context("cannot profile (`oxgemm explain` counts traffic and bank conflicts on the emulator)")?;
    drop(backend);
    record_this_command(&args.report)
}

/// Runs this program again under Nsight Compute, keeps the report, and reads it.
pub(super) fn record_this_command(report: &Path) -> Result<(String, Vec<Profile>)> {
    let ncu = Ncu::find()?;
    output_file::check_writable(report)?;
    // An older report survives a failure, and a wrong result leaves none.
    let folder = tempfile::tempdir()?;
    let draft = folder.path().join("profile.ncu-rep");
    note!("Nsight Compute replays each kernel some twenty times");
    ncu.record(&draft)?;
    output_file::write(report, std::fs::read(&draft)?)?;
    note!("kept {}, which ncu-ui opens", report.display());
    record::read(&ncu.raw_page(&draft)?)
}

/// The products to launch, once each of them, or each other operation, is known to be possible.
fn jobs(args: &Args, backend: &Backend) -> Result<Vec<(Variant, Spec)>> {
    if !args.op.is_empty() {
        return args.op.iter().try_for_each(|job| job.admit(backend, &job.plan(backend.card())?)).map(|()| Vec::new());
    }
    let rungs = Variant::all().iter().copied().filter(|&variant| variant != Variant::Auto);
    let mut jobs = Vec::new();
    for variant in if args.ladder { rungs.collect() } else { args.variant.clone() } {
        let mut spec = args.problem.resolve(variant.dtypes()[0], 4096)?;
        // As in `bench`'s ladder, so that the report can pair the two.
        if args.ladder && args.problem.layout.is_none() && spec.dtype != DType::F32 {
            spec.layout = Layout::Nt;
        }
        ensure!(
            spec.shape.m > 0 && spec.shape.n > 0,
            "{} launches no kernel, so there is nothing to profile",
            spec.shape
        );
        match backend.plan(&spec.problem()?, variant) {
            Ok(_) if jobs.contains(&(variant, spec)) => {}
            Ok(_) => jobs.push((variant, spec)),
            Err(error) if args.ladder && error.exit_code() == 3 => note!("leaving out {variant}: {error}"),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(jobs)
}

/// What runs under the profiler: each product once, inside an NVTX range that names it, and its check.
fn launch(args: &Args) -> Result<()> {
    let backend = args.backend.open()?;
    for job in args.op.iter().map(|job| job.clone().seeded(args.seed)) {
        let (plan, data) = (job.plan(backend.card())?, job.data(&backend)?);
        let outputs = nvtx::range(&record::range_of_job(&job), || job.run(&backend, &plan, &data))?;
        let wrong = |error| Failure::Check(format!("{job} is wrong, so it is not profiled: {error:#}"));
        job.judge(&data, &outputs).map_err(wrong)?;
    }
    for (variant, spec) in jobs(args, &backend)? {
        let plan = backend.plan(&spec.problem()?, variant)?;
        Stage::admit(&backend, &spec, &plan)?;
        let inputs = Inputs::new(spec, &Data::Seeded(Distribution::Uniform), args.seed, &mut Spare::default())?;
        let stage = Stage::new(&backend, &inputs, false)?;
        // SAFETY: the stage holds the call's matrices, and the plan is for their problem.
        nvtx::range(&record::range_name(variant, &spec), || unsafe { backend.run(&plan, &stage.call(0)) })?;
        let mut c = Matrix::zeros(element_of(spec.out_dtype), spec.layouts()[2])?;
        stage.read_output(&mut c)?;
        let verdict = inputs.product().check(c.view(), Coverage::Auto);
        ensure!(verdict.passed(), Failure::Check(format!("{variant} is wrong, so it is not profiled: {verdict}")));
    }
    Ok(())
}
