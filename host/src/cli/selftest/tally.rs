//! What a run of `selftest` has found so far.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lab::conformance::AnyCase;
use lab::output::{Table, print_json};
use runtime::backend::Backend;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Failures beyond these are counted and not described: a broken kernel fails thousands of cases in one way.
const DESCRIBED_PER_VARIANT: usize = 12;

/// How one case ended.
pub enum Ending {
    Passed,
    Failed(String),
    Skipped(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Counts {
    passed: usize,
    failed: usize,
    skipped: usize,
}

#[derive(Serialize, Deserialize)]
struct Described {
    case: String,
    error: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    /// How many were skipped for each reason.
    skipped: BTreeMap<String, usize>,
    /// In the order of the cases.
    variants: Vec<(String, Counts)>,
    failures: Vec<Described>,
    kernels: BTreeSet<String>,
    /// The kernels of each plan that crashed or hung the GPU.
    pub fatal: Vec<Vec<String>>,
}

impl Tally {
    pub fn count(&self) -> usize {
        self.passed + self.failed + self.skipped.values().sum::<usize>()
    }

    /// Returns the lines to print now, if the case failed.
    pub fn add(&mut self, case: &AnyCase, kernels: Vec<String>, ending: Ending) -> Option<String> {
        let name = case.subject();
        let row = self.variants.iter().position(|(known, _)| known == name).unwrap_or(self.variants.len());
        if row == self.variants.len() {
            self.variants.push((name.into(), Counts::default()));
        }
        let counts = &mut self.variants[row].1;
        match ending {
            Ending::Passed => {
                self.kernels.extend(kernels);
                self.passed += 1;
                counts.passed += 1;
            }
            Ending::Skipped(reason) => {
                *self.skipped.entry(reason).or_default() += 1;
                counts.skipped += 1;
            }
            Ending::Failed(error) => {
                self.failed += 1;
                counts.failed += 1;
                if counts.failed <= DESCRIBED_PER_VARIANT {
                    let lines = format!("FAILED --case '{case}'\n    {}", error.replace('\n', "\n    "));
                    self.failures.push(Described { case: case.to_string(), error });
                    return Some(lines);
                }
            }
        }
        None
    }

    pub fn print(&self, backend: &Backend, as_json: bool) -> Result<()> {
        let Self { passed, failed, failures, kernels, .. } = self;
        let skipped = self.count() - passed - failed;
        self.skipped.iter().for_each(|(reason, count)| note!("skipped {count}: {reason}"));
        if as_json {
            let variants: BTreeMap<_, _> = self.variants.iter().map(|(name, counts)| (name, counts)).collect();
            return print_json(&json!({
                "format": 1, "backend": backend.name(), "device": backend.device_name(),
                "passed": passed, "failed": failed, "skipped": skipped,
                "variants": variants, "kernels": kernels, "failures": failures,
            }));
        }
        let mut table = Table::new(["variant", "passed", "failed", "skipped"]);
        for (name, Counts { passed, failed, skipped }) in &self.variants {
            table.row([name.clone(), passed.to_string(), failed.to_string(), skipped.to_string()]);
        }
        outln!("{table}");
        let place = format!("{} ({})", backend.device_name(), backend.name());
        outln!("{passed} passed, {failed} failed, {skipped} skipped on {place}; {} kernels ran", kernels.len());
        Ok(())
    }
}
