//! A record of `python -m oxgemm.bench`, whose peers are PyTorch's. docs/python.md describes it.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{CheckRecord, Timing};

/// One of our calls, and each peer on the same inputs.
#[derive(Clone, Debug, Deserialize)]
pub struct Comparison {
    pub suite: String,
    pub group: String,
    pub name: String,
    pub dtype: String,
    /// The peers' libraries, with their versions.
    pub software: String,
    /// The operations in one call, where that says something.
    pub flops: Option<f64>,
    /// Why it could not run.
    pub error: Option<String>,
    pub check: Option<CheckRecord>,
    /// One per round. There are none unless it was right.
    samples_ms: Vec<f64>,
    pub peers: Vec<Rival>,
}

/// A peer's side of a comparison.
#[derive(Clone, Debug, Deserialize)]
pub struct Rival {
    pub name: String,
    /// The ratio is to the fastest of those that count. The others only stand beside it.
    pub counts: bool,
    samples_ms: Vec<f64>,
}

fn median(samples: &[f64]) -> Option<f64> {
    (!samples.is_empty()).then(|| Timing::new(samples.to_vec()).median)
}

impl Rival {
    pub fn ms(&self) -> Option<f64> {
        median(&self.samples_ms)
    }
}

impl Comparison {
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.check.as_ref().is_some_and(|check| check.passed)
    }

    pub fn ms(&self) -> Option<f64> {
        median(&self.samples_ms)
    }

    /// Our speed over the peer's.
    pub fn ratio(&self) -> Option<f64> {
        let fastest = self.peers.iter().filter(|peer| peer.counts).filter_map(Rival::ms).reduce(f64::min)?;
        Some(fastest / self.ms()?)
    }

    /// What sets it apart from all others.
    pub fn title(&self) -> String {
        format!("{}, {}, {} {}", self.suite, self.group, self.dtype, self.name)
    }

    /// Refuses a time that can't be, or that is claimed for a wrong result.
    pub fn require_sound(&self) -> Result<()> {
        let mut times = self.peers.iter().flat_map(|peer| &peer.samples_ms).chain(&self.samples_ms);
        let title = self.title();
        ensure!(times.all(|time| (1e-9..1e12).contains(time)), "it is damaged: {title:?} has an impossible time");
        ensure!(self.passed() || self.samples_ms.is_empty(), "it is damaged: {title:?} is wrong, yet timed");
        Ok(())
    }
}
