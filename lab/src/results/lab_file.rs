//! The result file of `primitives`, `profile`, `timeline` and `python -m oxgemm.bench`.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::{output, output_file};

/// One command's results on one card.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LabFile<T> {
    pub format: u64,
    /// The command's name.
    pub kind: String,
    /// The version of oxgemm that wrote it.
    pub version: String,
    /// The command line that repeats the run.
    pub command: String,
    /// The card's name.
    pub device: String,
    pub results: Vec<T>,
}

impl<T: Serialize> LabFile<T> {
    pub fn new(kind: &str, command: String, device: String, results: Vec<T>) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Self { format: FORMAT, kind: kind.to_owned(), version, command, device, results }
    }

    /// Saves it in `path`, if there is one, and prints it if `json` says so.
    pub fn deliver(&self, path: Option<&Path>, json: bool) -> Result<()> {
        if let Some(path) = path {
            output_file::write(path, serde_json::to_string(self)? + "\n")?;
        }
        if json { output::print_json(self) } else { Ok(()) }
    }
}

/// The name under which a card's results are merged, which keeps the emulator apart from the card that it plays.
pub fn device_label(backend: &str, device: &str) -> String {
    if backend == "gpu" { device.to_owned() } else { format!("emulated {device}") }
}
