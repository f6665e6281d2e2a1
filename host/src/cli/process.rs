//! How this command was started. Under Python the process is the interpreter, and the program is a script.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

static SCRIPT: OnceLock<Vec<OsString>> = OnceLock::new();

/// From now on, the first word is the program and the others are its arguments.
pub fn started_as(words: Vec<OsString>) {
    SCRIPT.get_or_init(|| words);
}

/// The program's name and its arguments.
pub fn arguments() -> impl Iterator<Item = OsString> {
    SCRIPT.get().cloned().unwrap_or_else(|| env::args_os().collect()).into_iter()
}

/// The file that starts this command again.
pub fn program() -> io::Result<PathBuf> {
    SCRIPT.get().and_then(|words| words.first()).map_or_else(env::current_exe, std::path::absolute)
}
