//! `oxgemm job`: writes or submits a batch job that runs another `oxgemm` command.

mod check;
mod resources;
mod script;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use lab::output_file;
use lab::status::Failure;
use resources::{Memory, WallTime, plain_name, plain_names};
use script::Script;

use super::shell::quote;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's batch system
    #[arg(long)]
    scheduler: Scheduler,
    /// Send the job with qsub or sbatch, instead of printing it
    #[arg(long)]
    submit: bool,
    /// The GPU model, as the cluster names it; several give `bench` a job on each [default: any]
    #[arg(long, visible_alias = "gpu-model", value_name = "MODEL", value_delimiter = ',', value_parser = plain_name)]
    gpu: Vec<String>,
    /// CPU cores, which check the result
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    cpus: u32,
    /// Host memory
    #[arg(long, visible_alias = "mem", default_value = "32gb")]
    memory: Memory,
    /// Wall time: HH:MM:SS, D-HH:MM:SS, 90m, 2h
    #[arg(long, visible_alias = "walltime", default_value = "01:00:00")]
    time: WallTime,
    /// The queue or partition; Slurm takes several, with commas
    #[arg(long, visible_alias = "partition", value_parser = plain_names)]
    queue: Option<String>,
    /// The account to charge
    #[arg(long, value_parser = plain_name)]
    account: Option<String>,
    /// An environment module to load; may be repeated
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<String>,
    /// The job's name
    #[arg(long, default_value = "oxgemm", value_parser = plain_name)]
    name: String,
    /// Share the shapes of `bench` among this many tasks of a job array
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    tasks: Option<u32>,
    /// Where each task of `bench` writes its file
    #[arg(long, value_name = "DIR", default_value = "results", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    results: String,
    /// The program to run, such as that of your own kernel crate [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// The arguments that the job gives to the program
    #[arg(last = true, value_name = "ARGS")]
    command: Vec<String>,
}

impl Args {
    fn fans_out(&self) -> bool {
        self.tasks.is_some() || self.gpu.len() > 1
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scheduler {
    /// PBS Pro or OpenPBS
    Pbs,
    /// Slurm
    Slurm,
}

impl Scheduler {
    fn submitter(self) -> &'static str {
        match self {
            Self::Pbs => "qsub",
            Self::Slurm => "sbatch",
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let wants_gpu = check::command(&args)?;
    let program = match &args.program {
        Some(program) => std::path::absolute(program)?,
        None => super::process::program().context("cannot tell where this program is; give --program")?,
    };
    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let (program, folder) = (as_text(&program)?, as_text(&folder)?);
    let script = |model| Script { args: &args, program, folder, wants_gpu, model }.text();

    match &args.gpu[..] {
        [] | [_] if !args.submit => out!("{}", script(args.gpu.first().map(String::as_str))),
        [] => submit(args.scheduler, &script(None))?,
        models if args.submit => {
            for model in models {
                submit(args.scheduler, &script(Some(model))).with_context(|| format!("the job for {model}"))?;
            }
        }
        // The tasks of one array all ask for the same resources, so each model needs a script of its own.
        models => {
            std::fs::create_dir_all(&args.results).with_context(|| format!("cannot create {}", args.results))?;
            note!("wrote a script for each GPU model; these commands submit them");
            for model in models {
                let path = Path::new(&args.results).join(format!("{model}.sh"));
                output_file::write(&path, script(Some(model)))?;
                outln!("{} < {}", args.scheduler.submitter(), quote(as_text(&path)?));
            }
        }
    }
    if args.submit && args.fans_out() {
        note!("when they end: oxgemm report {}/*.json -o report.html", quote(&args.results));
    }
    Ok(())
}

fn as_text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{} can't go into a script, as it isn't valid UTF-8", path.display()))
}

/// Pipes `script` to the scheduler, and prints its answer.
fn submit(scheduler: Scheduler, script: &str) -> Result<()> {
    let submitter = scheduler.submitter();
    let started = Command::new(submitter).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = started.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Failure::Lacking(format!(
            "{submitter} is not on PATH: submit from the cluster's login node, or leave out --submit to print the script"
        )),
        _ => Failure::Lacking(format!("cannot run {submitter}: {error}")),
    })?;
    // If it refuses before reading, its own message says more than our broken pipe.
    let sent = child.stdin.take().context("no pipe to the scheduler")?.write_all(script.as_bytes());
    let answer = child.wait_with_output()?;
    let (said, complaint) = (String::from_utf8_lossy(&answer.stdout), String::from_utf8_lossy(&answer.stderr));
    if !answer.status.success() {
        return Err(anyhow!("{submitter} refused the job ({}): {}", answer.status, (complaint + said).trim()));
    }
    sent.with_context(|| format!("cannot send the script to {submitter}"))?;
    complaint.lines().for_each(|line| note!("{line}"));
    out!("{said}");
    Ok(())
}
