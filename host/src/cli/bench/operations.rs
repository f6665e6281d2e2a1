//! `bench --op`: operations other than a plain product.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use lab::measure::Entry;
use lab::ops::Job;
use lab::results::Case;
use runtime::backend::Backend;

use super::runner::Runner;

/// Each job with its case. A bare name stands for the operation's suite on a GPU, of which `only` keeps some groups.
pub fn list(given: &[Job], only: &[String], backend: &Backend) -> Result<Vec<(Case, Job)>> {
    let mut jobs = Vec::new();
    for job in given {
        if job.is_bare() && backend.gpu().is_some() {
            jobs.extend(job.suite()?.into_iter().map(|(group, job)| (Case { group: group.into(), ..job.case() }, job)));
        } else {
            job.plan(backend.card())?;
            jobs.push((job.case(), job.clone()));
        }
    }
    for name in only {
        ensure!(jobs.iter().any(|(case, _)| case.group == *name), "--only {name}: no problem is in that group");
    }
    let mut seen = HashSet::new();
    jobs.retain(|(case, _)| (only.is_empty() || only.contains(&case.group)) && seen.insert(case.clone()));
    Ok(jobs)
}

impl Runner<'_> {
    /// Stops early, with cases pending, if a kernel's fault ends the use of the card.
    pub fn run_operations(&mut self, jobs: &[(Case, Job)]) -> Result<()> {
        for (case, job) in jobs {
            if !self.ledger.is_pending(case) || self.meter.card_is_lost() {
                continue;
            }
            self.bar.set_message(case.to_string());
            let mut entries = self.plans_of(case, job).unwrap_or_else(|error| vec![Entry::failed(case.clone(), error)]);
            entries.retain(|entry| !self.ledger.has(&entry.record));
            let planned = entries.len();
            if entries.iter().any(|entry| entry.failure.is_none())
                && let Err(refusal) = job.measure(self.meter, &mut entries)
            {
                entries.iter_mut().for_each(|entry| entry.fail(anyhow!("{refusal:#}")));
                self.first_failure.get_or_insert(refusal);
            }
            let finished = entries.len() == planned;
            self.record(case, entries, finished)?;
        }
        Ok(())
    }

    fn plans_of(&self, case: &Case, job: &Job) -> Result<Vec<Entry>> {
        let backend = self.meter.backend;
        let plans = match self.candidates.count {
            None => vec![(None, Arc::new(job.plan(backend.card())?))],
            Some(_) => self.candidates.among(job.candidates(backend.card())?),
        };
        Ok(plans.into_iter().map(|(rank, plan)| Entry::admitted(case, rank, job.admit(backend, &plan), plan)).collect())
    }
}
