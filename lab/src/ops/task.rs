//! A [`Workload`] without its type, so that the commands are compiled once for all operations.

use std::sync::Arc;

use anyhow::Result;
use cpu_ref::Coverage;
use runtime::Card;
use runtime::backend::Backend;
use runtime::backend::emulator::Emulator;
use runtime::op::{Access, Kind, Op, Operand, Plannable, VariantOf};
use runtime::plan::Plan;

use super::{Data, Settings, Values, Workload};
use crate::explain::tally::{self, Tally};
use crate::measure::{Entry, Meter, Referee, Specimen, Stage, Trial, admit};
use crate::results::{CheckRecord, Record};

/// An operation that the lab knows.
pub struct Operation {
    pub name: &'static str,
    /// Its settings with their defaults.
    pub settings: &'static str,
    /// Takes the variant's name too.
    pub(super) read: fn(&mut Settings, &str) -> Result<Arc<dyn Task>>,
    pub(super) suite: fn() -> Vec<(&'static str, String)>,
    pub(super) cases: fn(bool) -> Vec<String>,
}

impl Operation {
    pub const fn of<W: Workload>() -> Self {
        Self { name: W::NAME, settings: W::SETTINGS, read: Posed::<W>::read, suite: W::suite, cases: W::cases }
    }
}

pub(super) trait Task: Send + Sync {
    fn operands(&self) -> Vec<Operand>;
    fn flops(&self) -> f64;
    fn plans(&self, card: &Card, best_only: bool) -> Result<Vec<Plan>>;
    fn admit(&self, backend: &Backend, plan: &Plan) -> Result<()>;
    fn data(&self, backend: &Backend, seed: u64) -> Result<Data>;
    /// The plan must be one of this task's, for the back end's card.
    fn run(&self, backend: &Backend, plan: &Plan, data: &Data, tight: bool) -> Result<Values>;
    fn check(&self, data: &Data, outputs: &Values, coverage: Coverage) -> CheckRecord;
    fn count(&self, emulator: &Emulator, plan: &Plan, seed: u64, exact: bool) -> Result<Vec<Tally>>;
    fn measure(&self, meter: &Meter, data: &Data, entries: &mut Vec<Entry>) -> Result<()>;
}

struct Posed<W: Workload> {
    workload: W,
    variant: VariantOf<W::Op>,
    problem: <W::Op as Op>::Problem,
}

impl<W: Workload> Posed<W> {
    fn read(settings: &mut Settings, variant: &str) -> Result<Arc<dyn Task>> {
        let (workload, variant) = (W::read(settings)?, W::variant(variant)?);
        Ok(Arc::new(Self { problem: workload.call().problem_anywhere()?, workload, variant }))
    }
}

fn operands(call: &impl Op) -> Vec<Operand> {
    call.operands().as_ref().to_vec()
}

fn at<O: Op>(call: &O, addresses: &[u64]) -> O {
    let mut operands = call.operands();
    operands.as_mut().iter_mut().zip(addresses).for_each(|(operand, &address)| operand.address = address);
    call.on(&operands)
}

fn run(call: &impl Op, backend: &Backend, plan: &Plan, data: &Data, tight: bool) -> Result<Values> {
    // SAFETY: the plan is for this call, whose operands lie in buffers that outlive it.
    data.guarded(backend, tight, &|addresses| Ok(unsafe { backend.run(plan, &at(call, addresses)) }?))
}

impl<W: Workload> Task for Posed<W> {
    fn operands(&self) -> Vec<Operand> {
        operands(&self.workload.call())
    }

    fn flops(&self) -> f64 {
        self.workload.flops()
    }

    fn plans(&self, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        Ok(self.problem.plans(self.variant, card, best_only)?)
    }

    fn admit(&self, backend: &Backend, plan: &Plan) -> Result<()> {
        Ok(admit(backend, &self.problem, plan)?)
    }

    fn data(&self, backend: &Backend, seed: u64) -> Result<Data> {
        let run_other = |other: &W, inputs| {
            let call = other.call();
            let plan = call.problem_anywhere()?.plan(self.variant, backend.card(), u64::MAX)?;
            run(&call, backend, &plan, &Data::new(operands(&call), inputs)?, false)
        };
        Data::new(self.operands(), self.workload.inputs(seed, &run_other)?)
    }

    fn run(&self, backend: &Backend, plan: &Plan, data: &Data, tight: bool) -> Result<Values> {
        run(&self.workload.call(), backend, plan, data, tight)
    }

    fn check(&self, data: &Data, outputs: &Values, coverage: Coverage) -> CheckRecord {
        self.workload.check(&data.inputs, outputs, coverage)
    }

    fn count(&self, emulator: &Emulator, plan: &Plan, seed: u64, exact: bool) -> Result<Vec<Tally>> {
        // Offsets and lengths decide how much work there is. All else may as well be zero.
        let mut steering = self.operands();
        steering.iter_mut().filter(|it| it.type_name() != Kind::I32.name()).for_each(|it| it.access = Access::Unused);
        let mut inputs = Values::new();
        if steering.iter().any(Operand::is_read) {
            Data::require_room(&self.operands())?;
            inputs = self.workload.inputs(seed, &|other, _| Data::zeros(&operands(&other.call())))?;
        }
        let data = Data::new(steering, inputs)?;
        Ok(tally::count(emulator, plan, &self.problem, &data.images(), exact)?)
    }

    fn measure(&self, meter: &Meter, data: &Data, entries: &mut Vec<Entry>) -> Result<()> {
        let staged = Staged { workload: &self.workload, data, coverage: meter.coverage };
        Trial::on(meter, Stage::new(meter.backend, &staged, meter.settings.is_cold())?, &staged).run(entries);
        Ok(())
    }
}

struct Staged<'a, W> {
    workload: &'a W,
    data: &'a Data,
    coverage: Coverage,
}

impl<W: Workload> Specimen for Staged<'_, W> {
    type Op = W::Op;

    fn call(&self) -> W::Op {
        self.workload.call()
    }

    fn contents(&self, place: usize) -> Option<&[u8]> {
        self.data.image(place)
    }

    fn flops(&self) -> f64 {
        self.workload.flops()
    }
}

impl<'a, W: Workload> Referee<'_> for &Staged<'a, W> {
    type Specimen = Staged<'a, W>;

    fn judge(&mut self, stage: &Stage<Self::Specimen>, _: bool, record: &mut Record) -> Result<()> {
        let outputs = self.data.outputs(&|place, bytes| stage.read(place, bytes))?;
        record.check = Some(self.workload.check(&self.data.inputs, &outputs, self.coverage));
        Ok(())
    }
}
