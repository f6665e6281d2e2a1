//! One problem, on which any number of sides are checked and then timed against the peer.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::{Context, Result};
use runtime::plan::Plan;

use super::timer::{Pace, Side, Timer, calls_in};
use super::{Meter, Specimen, Stage};
use crate::results::{Case, Record, Speed};
use crate::status::Failure;

/// Unless the rounds are given, a case takes as many as fit in this time, within these bounds.
const BUDGET_MS: f64 = 250.0;
const ROUNDS: [u32; 2] = [4, 10];
const SUSTAINED_ROUNDS: u32 = 6;

/// About how much a call outside a graph may overstate its time.
const GLANCE_MS: f64 = 0.01;

/// Something to measure, and what is known of it so far.
pub struct Entry {
    pub record: Record,
    /// The cause behind the record's `error`, which knows its exit status.
    pub failure: Option<anyhow::Error>,
    /// `None` puts the other library on our side too.
    plan: Option<Arc<Plan>>,
}

impl Entry {
    pub fn new(case: Case, plan: Option<Arc<Plan>>) -> Self {
        let mut record = Record::new(case);
        if let Some(plan) = &plan {
            record.kernel = plan.main_kernel().map(|kernel| kernel.name.into());
            record.plan = Some(plan.label.clone());
            record.estimate_us = Some(plan.estimate_us);
        }
        Self { record, failure: None, plan }
    }

    /// A plan at this place among the candidates, which has failed already unless it was admitted.
    pub fn admitted(case: &Case, candidate: Option<usize>, admission: Result<()>, plan: Arc<Plan>) -> Self {
        let mut entry = Self::new(case.clone(), Some(plan));
        entry.record.candidate = candidate;
        admission.unwrap_or_else(|error| entry.fail(error));
        entry
    }

    /// A case that has no plan.
    pub fn failed(case: Case, error: anyhow::Error) -> Self {
        let mut entry = Self::new(case, None);
        entry.fail(error);
        entry
    }

    pub fn fail(&mut self, error: anyhow::Error) {
        self.record.error = Some(format!("{error:#}"));
        self.failure = Some(error);
    }

    fn has_failed(&self) -> bool {
        self.failure.is_some() || self.record.check.as_ref().is_some_and(|check| !check.passed)
    }
}

/// Knows what an operation's result should be, and whose speed it is held against.
pub trait Referee<'a> {
    type Specimen: Specimen;

    /// Gives `record` the verdict on the outputs of the stage's first set, which are ours or else the rival's.
    fn judge(&mut self, stage: &Stage<Self::Specimen>, by_rival: bool, record: &mut Record) -> Result<()>;

    /// Another library's fastest way to make the stage's calls on the timer's stream. It may write to the outputs.
    fn rival(&self, _stage: &Stage<Self::Specimen>, _timer: &Timer) -> Option<Rival<'a, Self::Specimen>> {
        None
    }
}

/// Queues a stage's call with this index.
type Queue<'a, S> = Box<dyn Fn(&Stage<S>, usize) -> Result<()> + 'a>;

/// Another library, ready to run a stage's problem.
pub struct Rival<'a, S> {
    /// Which of its functions or algorithms.
    pub name: String,
    /// About how long a call takes.
    pub call_ms: f64,
    pub queue: Queue<'a, S>,
}

pub struct Trial<'a, R: Referee<'a>> {
    meter: &'a Meter<'a>,
    /// Chosen when first needed.
    rival: OnceCell<Option<Rival<'a, R::Specimen>>>,
    stage: Stage<'a, R::Specimen>,
    referee: R,
}

impl<'a, R: Referee<'a>> Trial<'a, R> {
    pub fn on(meter: &'a Meter, stage: Stage<'a, R::Specimen>, referee: R) -> Self {
        Self { meter, rival: OnceCell::new(), stage, referee }
    }

    /// Checks the entries, and times those that are right in one race.
    ///
    /// A fault that ends the card's context removes the entries that it did not let us finish.
    pub fn run(&mut self, entries: &mut Vec<Entry>) {
        for entry in entries.iter_mut().filter(|entry| entry.failure.is_none()) {
            if let Err(error) = self.check(entry) {
                entry.fail(error);
                if self.meter.card_is_lost() {
                    return entries.retain(Entry::has_failed);
                }
            }
        }
        let mut passed: Vec<_> = entries.iter_mut().filter(|entry| entry.record.passed()).collect();
        if let Some(timer) = self.timer().filter(|_| !passed.is_empty())
            && let Err(error) = self.time(timer, &mut passed)
        {
            passed
                .iter_mut()
                .for_each(|entry| entry.fail(Failure::Check(format!("while being timed: {error:#}")).into()));
        }
    }

    /// `None` on the emulator, and where there is no arithmetic for a speed to describe.
    fn timer(&self) -> Option<&'a Timer> {
        self.meter.timer().filter(|_| self.stage.inputs.flops() > 0.0)
    }

    fn check(&mut self, entry: &mut Entry) -> Result<()> {
        if entry.plan.is_none() {
            // Choosing the peer writes to the outputs.
            self.rival();
        }
        self.stage.reset_outputs()?;
        match &entry.plan {
            // SAFETY: the stage holds the call's memory, and the call has ended when this returns.
            Some(plan) => drop(unsafe { self.meter.backend.run(plan, &self.stage.call(0)) }?),
            None => {
                self.queue(None, 0)?;
                self.meter.wait()?;
            }
        }
        self.referee.judge(&self.stage, entry.plan.is_none(), &mut entry.record)
    }

    /// Queues the `index`th call of a plan, or of the peer, on the timer's stream.
    fn queue(&self, plan: Option<&Plan>, index: usize) -> Result<()> {
        let (gpu, timer) = self.meter.backend.gpu().zip(self.meter.timer()).context("timing needs a GPU")?;
        match plan {
            // SAFETY: the stage holds the call's memory, and whoever queues also waits.
            Some(plan) => Ok(unsafe { gpu.queue(plan, &self.stage.call(index), timer.stream()) }?),
            None => (self.rival().context("the other library can't run this problem")?.queue)(&self.stage, index),
        }
    }

    fn rival(&self) -> Option<&Rival<'a, R::Specimen>> {
        self.rival.get_or_init(|| self.referee.rival(&self.stage, self.timer()?)).as_ref()
    }

    fn time(&self, timer: &Timer, entries: &mut [&mut Entry]) -> Result<()> {
        let (settings, peer) = (self.meter.settings, self.rival());
        let peer_ms = peer.map(|peer| peer.call_ms);
        let (mut sides, mut round_ms) = (Vec::new(), 0.0);
        for plan in entries.iter().map(|entry| entry.plan.clone()).chain(peer.map(|_| None)) {
            let own_ms = timer.glance(&|| self.queue(plan.as_deref(), 0))?;
            // Sides of like speed make the same calls on the same buffers.
            let call_ms =
                peer_ms.filter(|peer_ms| (0.5 * own_ms - GLANCE_MS..2.0 * own_ms).contains(peer_ms)).unwrap_or(own_ms);
            let calls = calls_in(settings.sample_ms, call_ms);
            sides.push(Side { calls, call: Box::new(move |index| self.queue(plan.as_deref(), index)) });
            round_ms += own_ms.max(settings.sample_ms);
        }
        let race = |rounds, pace| -> Result<Vec<Speed>> {
            let (mut times, clocks) = timer.race(&sides, rounds, pace)?;
            let peer = peer.and_then(|peer| Some((times.pop()?, peer.name.clone())));
            let speed = |time| Speed::new(self.stage.inputs.flops(), time, peer.clone(), clocks.clone());
            Ok(times.into_iter().map(speed).collect())
        };

        let burst =
            race(settings.rounds.unwrap_or(rounds_within_budget(round_ms)), Pace::Burst { cold: settings.is_cold() })?;
        let samples = f64::from(SUSTAINED_ROUNDS) * sides.len() as f64;
        let sustain = |seconds: f64| race(SUSTAINED_ROUNDS, Pace::Sustained { sample_ms: 1e3 * seconds / samples });
        let mut sustained = settings.sustained_s.map(sustain).transpose()?.into_iter().flatten();
        for (entry, burst) in entries.iter_mut().zip(burst) {
            (entry.record.burst, entry.record.sustained) = (burst, sustained.next());
        }
        Ok(())
    }
}

/// Always even, so that each side goes first as often.
fn rounds_within_budget(round_ms: f64) -> u32 {
    ((BUDGET_MS / round_ms) as u32).clamp(ROUNDS[0], ROUNDS[1]) & !1
}
