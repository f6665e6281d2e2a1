//! The result file that `bench` and `accuracy` write and `report` reads. docs/benchmarks.md describes it.

mod comparison;
mod lab_file;
mod machine;
mod record;
mod stats;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
pub use comparison::{Comparison, Rival};
pub use lab_file::{LabFile, device_label};
pub use machine::Machine;
pub use record::{Accuracy, CUBLAS, Case, CheckRecord, Clocks, ErrorStats, GIVEN, PeerSpeed, Record, Speed};
use serde::{Deserialize, Serialize};
pub use stats::{Timing, geometric_mean};

use crate::output_file;

/// Raised when a change would make an older reader misread a file. Adding a field does not raise it.
pub const FORMAT: u64 = 1;

/// The group that is kept out of the headline mean, because cuBLAS is slow on it.
pub const UNALIGNED: &str = "unaligned";

/// One run on one card.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultFile {
    pub format: u64,
    /// `bench` or `accuracy`.
    pub kind: String,
    /// The version of oxgemm that wrote it.
    pub version: String,
    /// The command line that repeats the run.
    pub command: String,
    pub machine: Machine,
    pub settings: Settings,
    pub shard: Option<Shard>,
    /// The kind of card that a job array ran this part on.
    pub group: Option<String>,
    /// Every such kind in the array.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The checksum of each `--data` file's values, and of the user's kernel, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, String>,
    pub results: Vec<Record>,
    /// Cases that were planned and are not finished.
    pub pending: Vec<Case>,
}

/// What every case of a run shares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub alpha: f32,
    pub beta: f32,
    pub seed: u64,
    /// `cold` or `hot`.
    pub cache: String,
    /// Null where each case took as many as its speed allowed.
    pub rounds: Option<u32>,
    /// How long one sample lasts, unless a single call takes longer.
    pub sample_ms: f64,
    /// Seconds of unbroken work per case, if sustained speed was measured.
    pub sustained_s: Option<f64>,
    /// How many of the planner's candidates were timed per case, if they were.
    pub candidates: Option<usize>,
}

impl Settings {
    pub fn is_cold(&self) -> bool {
        self.cache == "cold"
    }
}

/// Every `count`th shape, starting with the `index`th, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

/// Any result file. PowerShell's `>` writes UTF-16, and editors add a byte-order mark.
pub fn read_json(path: &Path) -> Result<serde_json::Value> {
    let mut text = Vec::new();
    crate::files::decoded(std::fs::File::open(path)?).read_to_end(&mut text)?;
    serde_json::from_slice(&text).context("it is damaged, or not JSON (`--out FILE.json` writes result files)")
}

/// What [`ResultFile::inputs`] holds of an input that is made of `parts`.
pub fn checksum<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut crc = flate2::Crc::new();
    parts.into_iter().for_each(|part| crc.update(part));
    format!("crc32:{:08x}", crc.sum())
}

impl ResultFile {
    pub fn read(path: &Path) -> Result<Self> {
        read_json(path)
            .and_then(Self::from_json)
            .with_context(|| format!("cannot read the results in {}", path.display()))
    }

    /// Refuses what is newer, damaged, or claims a speed for a wrong result.
    pub fn from_json(value: serde_json::Value) -> Result<Self> {
        match value["format"].as_u64() {
            Some(FORMAT) if value["kind"] == "bench" || value["kind"] == "accuracy" => {}
            Some(newer) if newer > FORMAT => {
                bail!("it has format {newer} and this oxgemm reads {FORMAT}; update oxgemm")
            }
            _ => bail!("it is not a result file of `bench` or `accuracy`"),
        }
        let file: Self = serde_json::from_value(value).context("it is damaged")?;
        ensure!(
            file.shard.is_none_or(|shard| (1..=shard.count).contains(&shard.index)),
            "it is damaged: its shard is out of range"
        );
        for record in &file.results {
            for speed in std::iter::once(&record.burst).chain(&record.sustained) {
                let case = record.case.to_string();
                ensure!(speed.is_plausible(), "it is damaged: {case:?} has an impossible time");
                ensure!(record.passed() || speed.time_ms.is_none(), "it is damaged: {case:?} is wrong, yet timed");
            }
        }
        Ok(file)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        output_file::write(path, serde_json::to_string(self)? + "\n")
    }
}

impl Speed {
    fn is_plausible(&self) -> bool {
        let positive = |figure: &f64| (1e-30..1e30).contains(figure);
        let peer_is_plausible = |peer: &PeerSpeed| {
            peer.time_ms.is_plausible() && [peer.tflops, peer.ratio].iter().chain(&peer.interval).all(positive)
        };
        match (&self.time_ms, &self.tflops) {
            (Some(time), Some(tflops)) => {
                time.is_plausible() && positive(tflops) && self.cublas.as_ref().is_none_or(peer_is_plausible)
            }
            (None, None) => self.cublas.is_none(),
            _ => false,
        }
    }
}
