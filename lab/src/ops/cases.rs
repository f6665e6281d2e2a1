//! An operation's conformance cases: its own list, and other plans for those that reach something new.

use std::collections::HashSet;

use anyhow::{Context, Result};
use runtime::Card;
use runtime::plan::{Launch, Plan, Setting};

use super::{Job, Operation};

impl Operation {
    /// Those that this card can run. With `every_plan`, each candidate of each is a case.
    pub fn cases(&'static self, card: &Card, on_gpu: bool, every_plan: bool) -> Result<Vec<Job>> {
        let mut planned = Vec::new();
        for settings in (self.cases)(on_gpu) {
            let job = self.job(&settings).with_context(|| format!("in the case {}:{settings}", self.name))?;
            match job.candidates(card) {
                Err(error) if crate::status::of(&error) == 3 => {}
                // The case will fail, and say why.
                plans => planned.push((job, plans.unwrap_or_default())),
            }
        }
        let mut seen: HashSet<_> = planned.iter().filter_map(|(_, plans)| plans.first()).flat_map(features).collect();
        let mut cases = Vec::new();
        for (job, plans) in planned {
            cases.push(job.clone());
            for (candidate, plan) in plans.iter().enumerate().skip(1) {
                let known = seen.len();
                seen.extend(features(plan));
                if seen.len() > known || every_plan {
                    cases.push(job.with_candidate(candidate));
                }
            }
        }
        Ok(cases)
    }
}

/// What running a plan would try out. A plain product's kernels have cases of their own.
fn features(plan: &Plan) -> Vec<String> {
    let of = |launch: &Launch| {
        let settings: Vec<_> = launch.settings().iter().map(Setting::uncounted).collect();
        [launch.kernel.name.to_owned(), format!("{} {settings:?}", launch.family())]
    };
    let is_own = |launch: &&Launch| !kernels_gpu::registry::serves_plain_products(launch.kernel);
    plan.launches.iter().filter(is_own).flat_map(of).collect()
}
