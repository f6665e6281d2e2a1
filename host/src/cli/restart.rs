//! A kernel that crashes or hangs takes the process's GPU context with it, and only a new process gets another.
//! So a command with many cases replaces itself with a fresh copy, which takes over what it has found.

use std::io::{self, Seek};
use std::process::Command;

use anyhow::{Context, Result};
use lab::output;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::exit;

/// Says that standard input holds the earlier process's state.
const RESTARTED: &str = "OXGEMM_RESTARTED";

/// What the process before this one gave to [`with`], if there was one.
pub fn inherited<T: DeserializeOwned>() -> Result<Option<T>> {
    let read = |_| serde_json::from_reader(io::stdin().lock()).context("cannot take over from the earlier process");
    std::env::var_os(RESTARTED).map(read).transpose()
}

/// Runs the same command line again. It never returns, because another thread may be stuck in the driver.
pub fn with(state: &impl Serialize) -> ! {
    let replace = || -> Result<()> {
        let mut file = tempfile::tempfile()?;
        io::Write::write_all(&mut file, &serde_json::to_vec(state)?)?;
        file.rewind()?;
        let mut command = Command::new(super::process::program()?);
        command.args(super::process::arguments().skip(1)).env(RESTARTED, "1").stdin(file);
        output::finish()?;
        #[cfg(unix)]
        return Err(std::os::unix::process::CommandExt::exec(&mut command).into());
        #[cfg(not(unix))]
        std::process::exit(command.status()?.code().unwrap_or(1))
    };
    exit::report(replace().context("the GPU's context is lost, and the command cannot start again"));
    std::process::exit(1)
}
