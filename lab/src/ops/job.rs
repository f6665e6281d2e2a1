//! One problem of any operation. Its text says everything about it, so that a command given that text repeats it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cpu_ref::Coverage;
use runtime::Card;
use runtime::backend::Backend;
use runtime::backend::emulator::Emulator;
use runtime::op::Operand;
use runtime::plan::Plan;

use super::task::Task;
use super::{Data, OPERATIONS, Operation, Settings, Values};
use crate::explain::tally::Tally;
use crate::measure::{Entry, Meter};
use crate::results::Case;

/// What any operation takes besides its own settings.
const COMMON: &str = "variant=auto, plan=N (the Nth candidate, from 0), sms=N (plan for so few SMs), \
                      target=sm_NN, seed=N, runs=N (that must give the same bits)";

#[derive(Clone)]
pub struct Job {
    pub operation: &'static Operation,
    /// The operation's own.
    settings: String,
    task: Arc<dyn Task>,
    pub variant: String,
    /// The place of the plan among the planner's candidates.
    candidate: usize,
    /// Plans as if the card had so few SMs, so that each block of a persistent kernel takes several tiles.
    sms: Option<u32>,
    /// The card to plan for, if not the back end's own.
    pub target: Option<String>,
    seed: Option<u64>,
    runs: u32,
    /// Whether the allocations end where the operands do, so that a sanitizer sees the first byte beyond.
    pub tight: bool,
}

impl Operation {
    /// The operation that a job's text starts with.
    pub fn of_text(text: &str) -> Option<&'static Self> {
        OPERATIONS.iter().find(|operation| text.split(':').next().map(str::trim) == Some(operation.name))
    }

    /// All operations and their settings.
    pub fn help() -> String {
        let lines = OPERATIONS.iter().map(|operation| format!("{}: {}\n\n", operation.name, operation.settings));
        format!("{}any of them: {COMMON}", lines.collect::<String>())
    }

    pub fn job(&'static self, settings: &str) -> Result<Job> {
        let mut settings = Settings::of(settings);
        let variant = settings.text("variant")?.unwrap_or("auto");
        let (candidate, sms) = (settings.value("plan")?.unwrap_or(0), settings.value("sms")?);
        let (target, seed, runs) = (settings.value("target")?, settings.value("seed")?, settings.value("runs")?);
        ensure!(sms != Some(0) && runs != Some(0), "sms and runs must be at least 1");
        let (tight, own) = (settings.flag("tight")?, settings.rest());
        let task = (self.read)(&mut settings, variant)?;
        let (name, unknown) = (self.name, settings.rest());
        ensure!(unknown.is_empty(), "{name} doesn't know `{unknown}`; it takes {}; and {COMMON}", self.settings);
        let (variant, runs) = (variant.into(), runs.unwrap_or(1));
        Ok(Job { operation: self, settings: own, task, variant, candidate, sms, target, seed, runs, tight })
    }
}

impl FromStr for Job {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = || OPERATIONS.iter().map(|operation| operation.name).collect::<Vec<_>>().join(", ");
        let operation = Operation::of_text(text)
            .with_context(|| format!("write NAME or NAME:KEY=VALUE,…, where the name is one of {}", names()))?;
        operation.job(text.split_once(':').map_or("", |(_, settings)| settings))
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let more = [
            (self.variant != "auto").then(|| format!("variant={}", self.variant)),
            (self.candidate > 0).then(|| format!("plan={}", self.candidate)),
            (self.runs > 1).then(|| format!("runs={}", self.runs)),
            self.tight.then(|| "tight".into()),
        ];
        f.write_str(&self.text_with(more.into_iter().flatten().collect()))
    }
}

impl Job {
    fn text_with(&self, more: Vec<String>) -> String {
        let words = [
            (!self.settings.is_empty()).then(|| self.settings.clone()),
            self.sms.map(|sms| format!("sms={sms}")),
            self.target.as_ref().map(|target| format!("target={target}")),
            self.seed.map(|seed| format!("seed={seed}")),
        ];
        let words: Vec<_> = words.into_iter().flatten().chain(more).collect();
        format!("{}{}{}", self.operation.name, if words.is_empty() { "" } else { ":" }, words.join(","))
    }

    /// Its text without the choice of kernels.
    pub fn problem(&self) -> String {
        self.text_with(Vec::new())
    }

    /// Whether it has none of the operation's own settings.
    pub fn is_bare(&self) -> bool {
        self.settings.is_empty()
    }

    /// The problems that `bench` measures on a GPU, each with the name of its group. With another variant than `auto`,
    /// they are those that name no variant themselves.
    pub fn suite(&self) -> Result<Vec<(&'static str, Self)>> {
        let own = self.to_string();
        let common = own.split_once(':').map_or("", |(_, common)| common);
        let fits = |(_, settings): &(_, String)| self.variant == "auto" || !settings.contains("variant=");
        let job = |(group, settings)| Ok((group, self.operation.job(&format!("{settings},{common}"))?));
        (self.operation.suite)().into_iter().filter(fits).map(job).collect()
    }

    /// Whether it names another plan than the planner's choice.
    pub fn is_forced(&self) -> bool {
        self.candidate > 0
    }

    pub(super) fn with_candidate(&self, candidate: usize) -> Self {
        Self { candidate, ..self.clone() }
    }

    /// With this seed, unless it has one.
    pub fn seeded(self, seed: u64) -> Self {
        Self { seed: self.seed.or((seed != 0).then_some(seed)), ..self }
    }

    /// The type of its first operand.
    pub fn dtype(&self) -> &'static str {
        self.task.operands()[0].type_name()
    }

    /// As result files name it.
    pub fn case(&self) -> Case {
        Case::of_operation(&self.problem(), &self.variant, self.dtype(), "uniform")
    }

    pub fn flops(&self) -> f64 {
        self.task.flops()
    }

    /// The bytes that any kernel must move: each operand once, or twice if it is read and written.
    pub fn least_bytes(&self) -> f64 {
        let passes = |operand: &Operand| f64::from(operand.is_read()) + f64::from(operand.is_written());
        self.task.operands().iter().map(|operand| passes(operand) * operand.stored_bytes() as f64).sum()
    }

    /// The variant's plans, the least estimate first.
    pub fn candidates(&self, card: &Card) -> Result<Vec<Plan>> {
        self.task.plans(&self.card(card)?, false)
    }

    pub fn plan(&self, card: &Card) -> Result<Plan> {
        let plans = self.task.plans(&self.card(card)?, self.candidate == 0)?;
        let (place, count) = (self.candidate, plans.len());
        plans.into_iter().nth(place).with_context(|| format!("plan={place}, but there are only {count} plans, from 0"))
    }

    fn card(&self, own: &Card) -> Result<Card> {
        let card = match &self.target {
            Some(target) if *target != own.target() => Card::named(target)?,
            _ => own.clone(),
        };
        own.require_plays(&card)?;
        Ok(Card { sms: self.sms.map_or(card.sms, |sms| sms.min(card.sms)), ..card })
    }

    /// Refuses, before anything is allocated, what the back end or the host couldn't do.
    pub fn admit(&self, backend: &Backend, plan: &Plan) -> Result<()> {
        self.task.admit(backend, plan)?;
        Data::require_room(&self.task.operands())
    }

    pub fn data(&self, backend: &Backend) -> Result<Data> {
        self.task.data(backend, self.seed.unwrap_or(0))
    }

    /// What one of its plans writes, between guards.
    pub fn run(&self, backend: &Backend, plan: &Plan, data: &Data) -> Result<Values> {
        let first = self.task.run(backend, plan, data, self.tight)?;
        let bits = |values: &Values| -> Vec<u32> {
            values.iter().flatten().flat_map(|tensor| tensor.values()).map(|value| value.to_bits()).collect()
        };
        for count in 2..=self.runs {
            let again = self.task.run(backend, plan, data, self.tight)?;
            ensure!(bits(&again) == bits(&first), "run {count} gave other bits than the first");
        }
        Ok(first)
    }

    /// Fails unless the outputs are right.
    pub fn judge(&self, data: &Data, outputs: &Values) -> Result<()> {
        let check = self.task.check(data, outputs, Coverage::Auto);
        ensure!(check.passed, "{}", check.text);
        Ok(())
    }

    /// Checks the entries, whose plans must be its own, and times those that are right.
    pub fn measure(&self, meter: &Meter, entries: &mut Vec<Entry>) -> Result<()> {
        self.task.measure(meter, &self.task.data(meter.backend, self.seed.unwrap_or(meter.settings.seed))?, entries)
    }

    /// What the emulator counts of one of its plans.
    pub fn count(&self, emulator: &Emulator, plan: &Plan, exact: bool) -> Result<Vec<Tally>> {
        self.task.count(emulator, plan, self.seed.unwrap_or(0), exact)
    }
}
