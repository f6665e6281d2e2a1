//! The `oxgemm` command line: a module per command, and what they share.

#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed pipe; see `lab::output`")]

mod attention;
mod bench;
mod doctor;
mod exit;
mod explain;
mod foreign;
mod job;
mod launch;
mod list;
mod method;
mod multiply;
mod new;
mod nsight;
mod options;
mod plan;
mod primitives;
mod process;
mod profile;
mod ptx;
mod report;
mod restart;
mod run;
mod selftest;
mod shell;
mod timeline;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Multiplies matrices on an NVIDIA GPU with kernels written in Rust, or on an emulator where there is none.
///
/// Without a command, it multiplies seeded random matrices, checks the result and times it.
#[derive(Parser)]
#[command(name = "oxgemm", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit status: 0 done, 1 a check failed, 2 bad input, 3 this machine lacks something.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Show the variants, and whether this machine can run them
    List(list::Args),
    /// Multiply two files: .npy, .safetensors or text
    Multiply(multiply::Args),
    /// Run attention, or its gradients, on seeded data: checked, and timed on a GPU
    Attention(attention::Args),
    /// Check and time variants, shapes and types against cuBLAS
    Bench(bench::Args),
    /// Measure errors against f64 on many kinds of data, beside those of cuBLAS
    Accuracy(bench::Series),
    /// Show what would be launched for a problem on a card, and why
    Plan(plan::Args),
    /// Show what limits a kernel, from Nsight Compute's counters
    Profile(profile::Args),
    /// Draw copies and kernels by stream, one after the other and overlapped
    Timeline(timeline::Args),
    /// Check and time small kernels that each show one property of the card
    Primitives(primitives::Args),
    /// Make one self-contained HTML page from result files
    Report(report::Args),
    /// Print a kernel's PTX; with the CUDA toolkit, also its registers, spills and SASS
    Ptx(ptx::Args),
    /// Say why a kernel is as fast as it is, from the emulator's counts; needs no GPU
    Explain(explain::Args),
    /// Run any PTX kernel once on .npy files: checked on the emulator, timed on a GPU
    Launch(launch::Args),
    /// Run the conformance cases on this machine's back end
    Selftest(selftest::Args),
    /// Check the card, the driver and the tools, and say what to do about each thing missing
    Doctor(doctor::Args),
    /// Write or submit a PBS or Slurm job that runs another command
    Job(job::Args),
    /// Start a crate for a kernel of your own
    New(new::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn dispatch(cli: Cli) -> anyhow::Result<()> {
    let Some(command) = cli.command else { return run::run(cli.run) };
    match command {
        Command::List(args) => list::run(args),
        Command::Multiply(args) => multiply::run(args),
        Command::Attention(args) => attention::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Accuracy(series) => bench::accuracy(series),
        Command::Plan(args) => plan::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Timeline(args) => timeline::run(args),
        Command::Primitives(args) => primitives::run(args),
        Command::Report(args) => report::run(args),
        Command::Ptx(args) => ptx::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Launch(args) => launch::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Job(args) => job::run(args),
        Command::New(args) => new::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut self::command(), "oxgemm", &mut script);
            out!("{}", String::from_utf8(script)?);
            Ok(())
        }
    }
}

/// The parser of the command line. If there is a variant `own`, it is the default; a benchmark still runs them all.
pub fn command() -> clap::Command {
    let has_own = crate::Variant::all().contains(&crate::Variant::Own);
    let adapt = |command: clap::Command| {
        let takes_own = has_own && !["bench", "accuracy", "attention"].contains(&command.get_name());
        let own_by_default =
            |arg: clap::Arg| if takes_own && arg.get_id() == "variant" { arg.default_value("own") } else { arg };
        foreign::add_options(command.mut_args(own_by_default))
    };
    adapt(Cli::command()).mut_subcommands(adapt)
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    foreign::announce(process::arguments());
    let matches = command().get_matches_from(multiply::keep_files_from_check(process::arguments()));
    exit::report(foreign::load(&matches).and_then(|()| dispatch(Cli::from_arg_matches(&matches)?)))
}

/// The same inside an interpreter. The first word is the script that it runs.
pub fn main_of_script(words: Vec<std::ffi::OsString>) -> ExitCode {
    process::started_as(words);
    main()
}

#[test]
fn options_are_consistent() {
    command().debug_assert();
}
