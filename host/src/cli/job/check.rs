//! Finds a mistake in a job's command now, not after hours in the queue.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use lab::status::Failure;
use runtime::backend::Choice;
use runtime::ops::gemm::own;
use runtime::{Card, Model};

use super::{Args, Scheduler};
use crate::{DType, Variant, cli};

/// Returns whether the job needs a GPU.
pub(super) fn command(args: &Args) -> Result<bool> {
    if let Some(twice) = args.gpu.iter().enumerate().find(|(index, model)| args.gpu[..*index].contains(model)) {
        bail!("--gpu names {} twice", twice.1);
    }
    if args.scheduler == Scheduler::Pbs {
        for_pbs(args)?;
    }
    let words = std::iter::once("oxgemm").chain(args.command.iter().map(String::as_str));
    let matches = match cli::command().try_get_matches_from(cli::multiply::keep_files_from_check(words.map(Into::into)))
    {
        Ok(matches) => matches,
        // Another program may have options of its own.
        Err(refusal) if !refusal.use_stderr() || args.program.is_some() => ArgMatches::default(),
        Err(refusal) => bail!("in the job's command: {}", refusal.to_string().trim_start_matches("error: ").trim_end()),
    };
    let (name, options) = matches.subcommand().unwrap_or(("", &matches));
    let given =
        |id: &str| options.ids().any(|known| known == id) && options.value_source(id) == Some(ValueSource::CommandLine);
    if args.fans_out() {
        ensure!(name == "bench", "--tasks and several GPU models fan out a benchmark: start ARGS with `bench`");
        if let Some(taken) = ["out", "resume", "shard", "group", "groups"].into_iter().find(|id| given(id)) {
            bail!("leave out --{taken}: each task sets it, and writes its own file under --results");
        }
    }
    let backend = given("backend").then(|| options.get_one("backend")).flatten();
    ensure!(backend != Some(&Choice::Auto), "a job never falls back to the emulator: leave out --backend, or name one");
    let emulated = backend == Some(&Choice::Emulator);
    ensure!(!emulated || args.gpu.is_empty(), "--gpu asks for a card, but the command asks for the emulator");
    let device = options.try_get_one::<u32>("device").ok().flatten();
    ensure!(!emulated || device.is_none_or(|&device| device == 0), "--device names a GPU, but --backend the emulator");
    if let Some(program) = &args.program {
        note_if_absent(program);
        return Ok(!emulated);
    }
    inputs(name, options)?;
    cards(&args.gpu, name, options)?;
    if let Some(Err(reason)) = own::get().filter(|_| !emulated).map(|own| own.ptx) {
        bail!(Failure::Lacking(format!("the job could not run your kernel: {reason}")));
    }
    Ok(!emulated)
}

/// What `qsub` would refuse and `sbatch` takes.
fn for_pbs(args: &Args) -> Result<()> {
    const LONGEST_NAME: usize = 236;
    ensure!(!args.name.contains('@'), "PBS takes no @ in a job's name; give another --name");
    let suffix = args.gpu.iter().filter(|_| args.gpu.len() > 1).map(|model| model.len() + 1).max().unwrap_or(0);
    ensure!(args.name.len() + suffix <= LONGEST_NAME, "PBS takes {LONGEST_NAME} characters of a name; shorten --name");
    ensure!(!args.queue.as_ref().is_some_and(|queue| queue.contains(',')), "PBS takes one --queue");
    Ok(())
}

/// Refuses a command that its `--target`, or a model in `--gpu`, can't run.
fn cards(models: &[String], name: &str, options: &ArgMatches) -> Result<()> {
    if !["", "attention", "multiply", "bench", "accuracy", "selftest", "profile", "timeline", "primitives"]
        .contains(&name)
    {
        return Ok(());
    }
    let given = |id: &str| {
        let values = options.try_get_raw(id).into_iter().flatten().flatten().filter_map(|value| value.to_str());
        values.filter(|_| options.value_source(id) == Some(ValueSource::CommandLine)).collect::<Vec<_>>()
    };
    // `all` is no variant, and leaves out those that can't run.
    let variants: Vec<Variant> = given("variant").iter().filter_map(|variant| variant.parse().ok()).collect();
    let runs_on = |card: &Card| variants.iter().try_for_each(|variant| variant.check(variant.dtypes()[0], card));
    let target = given("target").into_iter().find(|target| !target.is_empty()).map(Card::named).transpose()?;
    target.as_ref().map(runs_on).transpose()?;
    for model in models {
        let Some(Model { arch, .. }) = Model::named(model) else {
            if let Some(variant) = variants.iter().find(|variant| !variant.runs_on(&Card::typical(70))) {
                note!("`{variant}` needs {}, and whether --gpu {model} is that is not known here", variant.needs());
            }
            continue;
        };
        let card = Card::of_model(model, arch);
        ensure!(card.has(70), Failure::Lacking(format!("the {model} is sm_{arch}, and the oldest kernels need sm_70")));
        let fits = target.as_ref().map_or_else(|| runs_on(&card), |target| card.require_plays(target));
        fits.with_context(|| format!("the job could not run on --gpu {model}"))?;
    }
    Ok(())
}

/// What the parser lets through: a type that the variant lacks, and files to read.
fn inputs(name: &str, options: &ArgMatches) -> Result<()> {
    // The other commands take lists, and leave out the pairs that don't go together.
    if ["", "multiply", "plan", "timeline"].contains(&name)
        && let Ok(Some(variant)) = options.try_get_one::<Variant>("variant")
        && let Ok(Some(&dtype)) = options.try_get_one::<DType>("dtype")
    {
        variant.check(dtype, &Card::default())?;
    }
    let path = |id| options.try_get_one::<PathBuf>(id).ok().flatten();
    ["shapes", "ptx"].into_iter().filter_map(path).for_each(|path| note_if_absent(path));
    for matrix in ["a", "b", "add", "scale_a", "scale_b"].into_iter().filter_map(path) {
        note_if_absent(lab::files::Location::new(matrix)?.path());
    }
    if let Some(ptx) = path("ptx").filter(|ptx| ptx.exists()) {
        cli::foreign::read(ptx, options.get_one::<String>("entry").map(String::as_str))?;
    }
    Ok(())
}

/// No error, since an earlier job may still write the file, or only the compute nodes may see it.
fn note_if_absent(path: &Path) {
    if !path.exists() {
        note!("{} does not exist here, and the job will fail without it", path.display());
    }
}
