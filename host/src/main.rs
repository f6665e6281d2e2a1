//! The `oxgemm` command.

fn main() -> std::process::ExitCode {
    oxgemm::cli::main()
}
