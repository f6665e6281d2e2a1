//! Working through the cases, one problem at a time.

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use lab::bench::rows::Rows;
use lab::measure::{Entry, Inputs, Meter, Spare, Stage, Trial};
use lab::mirror::element_of;
use lab::results::Case;
use lab::spec::Spec;
use runtime::op::Plannable;
use runtime::plan::Plan;

use super::ledger::Ledger;
use super::select::Job;
use super::{Candidates, Kind};
use crate::{DType, Variant};

pub struct Runner<'a> {
    pub kind: Kind,
    pub meter: &'a Meter<'a>,
    pub candidates: &'a Candidates,
    pub ledger: Ledger<'a>,
    /// `None` when something else is printed instead.
    pub rows: Option<Rows>,
    pub bar: ProgressBar,
    /// Why the first case that could not run failed.
    pub first_failure: Option<anyhow::Error>,
}

/// A case, and its plans that are still to be measured.
type Task<'a> = (&'a Job<'a>, Vec<Entry>);

impl Runner<'_> {
    /// Stops early, with cases pending, if a kernel's fault ends the use of the card.
    pub fn run(&mut self, jobs: &[Job]) -> Result<()> {
        let mut spare = Spare::default();
        for jobs in jobs.chunk_by(Job::same_problem) {
            let pending = jobs.iter().filter(|job| self.ledger.is_pending(&job.case));
            let mut tasks: Vec<Task> = pending.map(|job| (job, self.entries(job))).collect();
            let is_runnable = tasks.iter().flat_map(|(_, entries)| entries).any(|entry| entry.failure.is_none());
            let refusal = if is_runnable { self.measure(&mut tasks, &mut spare)? } else { None };
            let card_is_lost = self.meter.card_is_lost();
            if let Some(refusal) = refusal {
                tasks.iter_mut().flat_map(|(_, entries)| entries).for_each(|entry| entry.fail(anyhow!("{refusal:#}")));
                self.first_failure.get_or_insert(refusal);
            } else if card_is_lost {
                tasks.clear();
            }
            tasks.into_iter().try_for_each(|(job, entries)| self.record(&job.case, entries, true))?;
            if card_is_lost {
                break;
            }
        }
        Ok(())
    }

    fn entries(&self, job: &Job) -> Vec<Entry> {
        let failed = |error| vec![Entry::failed(job.case.clone(), error)];
        let mut entries = match job.variant {
            Some(variant) => self.planned(job, variant).unwrap_or_else(failed),
            None => vec![Entry::new(job.case.clone(), None)],
        };
        entries.retain(|entry| !self.ledger.has(&entry.record));
        entries
    }

    fn planned(&self, job: &Job, variant: Variant) -> Result<Vec<Entry>> {
        let (backend, problem) = (self.meter.backend, job.spec.problem()?);
        let plans = match self.candidates.count {
            None => vec![(None, backend.plan(&problem, variant)?)],
            Some(_) => self.candidates.among(problem.candidates(variant, backend.card())?),
        };
        let admit = |plan: &Plan| Ok(Stage::admit(backend, &job.spec, plan)?);
        Ok(plans.into_iter().map(|(rank, plan)| Entry::admitted(&job.case, rank, admit(&plan), plan)).collect())
    }

    /// Takes tasks off the list as it measures them. If their operands can't be set up, it gives the reason.
    fn measure(&mut self, tasks: &mut Vec<Task>, spare: &mut Spare) -> Result<Option<anyhow::Error>> {
        macro_rules! or_refuse {
            ($step:expr) => {
                match $step {
                    Ok(value) => value,
                    Err(refusal) => return Ok(Some(refusal)),
                }
            };
        }
        let (meter, Job { spec, data, case, .. }) = (self.meter, tasks[0].0);
        self.bar.set_message(case.to_string());
        // Accuracy is measured against the product of f32 data, so that rounding it to a narrow type counts as error.
        let wide = Spec { dtype: DType::F32, out_dtype: DType::F32, ..*spec };
        let source_spec = if self.kind == Kind::Accuracy { wide } else { *spec };
        let source = or_refuse!(Inputs::new(source_spec, data, meter.settings.seed, spare));
        let standard = or_refuse!((self.kind == Kind::Accuracy).then(|| meter.standard(&source, spare)).transpose());
        let narrow =
            or_refuse!((source_spec != *spec).then(|| source.rounded(spec.dtype, spec.out_dtype, spare)).transpose());
        let mut result = or_refuse!(spare.take(element_of(spec.out_dtype), spec.layouts()[2]));
        let mut trial =
            or_refuse!(Trial::new(meter, narrow.as_ref().unwrap_or(&source), standard.as_ref(), &mut result));
        while !tasks.is_empty() && !meter.card_is_lost() {
            let (job, mut entries) = tasks.remove(0);
            self.bar.set_message(job.case.to_string());
            let planned = entries.len();
            trial.run(&mut entries);
            let finished = entries.len() == planned;
            self.record(&job.case, entries, finished)?;
        }
        drop(trial);
        drop(standard);
        spare.give(result);
        narrow.into_iter().chain([source]).for_each(|inputs| inputs.recycle(spare));
        Ok(None)
    }

    pub fn record(&mut self, case: &Case, entries: Vec<Entry>, finished: bool) -> Result<()> {
        let mut records = Vec::new();
        for Entry { record, failure, .. } in entries {
            if let Some(rows) = &mut self.rows {
                self.bar.suspend(|| rows.print(&record));
            }
            self.first_failure = self.first_failure.take().or(failure);
            records.push(record);
        }
        self.bar.inc(finished.into());
        self.ledger.add(case, records, finished)
    }
}
