//! Runs plans on the emulator.

use ::emulator::{Counts, Kind, MapElement, Memory, Region, TiledMap, Use};
use driver::{HostMemory, TensorMapSpec};

use super::compiled::{Compiled, Form};
use crate::op::{Access, Op, Operand, Plannable};
use crate::plan::{Arguments, Launch, Params, Plan};
use crate::{Card, Error, Result, ptx};

/// The longest job that is taken on without `--no-limit`, in seconds of one core.
const LIMIT_SECONDS: f64 = 120.0;
/// Roughly how much longer a kernel takes from its PTX, and how many more of the emulator's steps.
const PTX_SLOWDOWN: u8 = 4;

/// The emulator, playing one card.
#[derive(Clone, Debug)]
pub struct Emulator {
    card: Card,
    no_limit: bool,
    form: Form,
}

/// Changes how a launch is watched: whether it is counted or sampled, or leaves a barrier out.
pub type Watch<'a> = &'a dyn Fn(&mut ::emulator::Launch);

impl Emulator {
    /// With `no_limit`, it takes on jobs of any length.
    pub fn new(card: &Card, no_limit: bool) -> Self {
        Self { card: card.clone(), no_limit, form: Form::Source }
    }

    /// Running this form of the kernels that have both.
    pub fn running(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// The form that it runs of the kernels that have both.
    pub fn form(&self) -> Form {
        self.form
    }

    fn runs_ptx(&self, launch: &Launch) -> bool {
        self.form == Form::Ptx || ptx::foreign(launch.kernel).is_some()
    }

    fn slowdown(&self, plan: &Plan) -> u8 {
        if plan.launches.iter().any(|launch| self.runs_ptx(launch)) { PTX_SLOWDOWN } else { 1 }
    }

    /// Loads the PTX that a plan needs, before any of it runs: a refusal must not leave an output half done.
    pub fn prepare(&self, plan: &Plan) -> Result<()> {
        let mut compiled = plan.launches.iter().filter(|launch| self.runs_ptx(launch));
        compiled.try_for_each(|launch| Compiled::of(launch.kernel, &self.card).map(drop))
    }

    /// Roughly how long one core takes over a plan.
    pub fn seconds(&self, problem: &impl Plannable, plan: &Plan) -> f64 {
        problem.effort(plan).seconds * f64::from(self.slowdown(plan))
    }

    /// Refuses a job that would take minutes.
    pub fn admit(&self, problem: &impl Plannable, plan: &Plan) -> Result<()> {
        self.admit_seconds(problem, self.seconds(problem, plan))
    }

    /// The same, for a job of which the caller knows the length.
    pub fn admit_seconds(&self, problem: &impl Plannable, seconds: f64) -> Result<()> {
        if self.no_limit || seconds <= LIMIT_SECONDS {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} could take the emulator about {:.0} minutes of processor time, and its limit is {:.0}; \
             try a smaller problem, or lift the limit with --no-limit (in a program: OXGEMM_NO_LIMIT=1)",
            problem.sizes(),
            (seconds / 60.0).ceil(),
            LIMIT_SECONDS / 60.0
        )))
    }

    /// Runs a plan with every check on, and gives each launch's counts.
    ///
    /// # Safety
    /// The call's elements and the plan's scratch must be host memory, which nothing else changes meanwhile.
    /// The outputs and the scratch must be writable.
    pub unsafe fn run(&self, plan: &Plan, call: &impl Op, scratch: u64) -> Result<Vec<Counts>> {
        // SAFETY: the caller's promise.
        unsafe { self.run_watched(plan, call, scratch, &|_| ()) }
    }

    /// The same, with a say in how each launch is watched.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn run_watched(&self, plan: &Plan, call: &impl Op, scratch: u64, watch: Watch) -> Result<Vec<Counts>> {
        // SAFETY: the caller's promise.
        self.run_in(
            unsafe { Memory::new(regions(plan, call.operands().as_ref(), scratch)) },
            plan,
            call,
            scratch,
            watch,
        )
    }

    /// Counts what at most `clusters` clusters of each launch do. No operand is allocated: all hold zeros, but for those
    /// whose memory is `known` at their place, which must only be read.
    pub fn count(&self, plan: &Plan, problem: &impl Plannable, known: &[&[u8]], clusters: u64) -> Result<Vec<Counts>> {
        const GAP: u64 = 1 << 40;
        let example = problem.example();
        let (mut operands, mut free, mut copies) = (example.operands(), GAP, Vec::new());
        for (place, operand) in operands.as_mut().iter_mut().enumerate() {
            let bytes = operand.address as usize + operand.span() as usize;
            match known.get(place).filter(|known| operand.access == Access::Read && known.len() >= bytes.max(1)) {
                Some(known) => {
                    let mut copy = HostMemory::new(known.len())?;
                    copy.as_mut_slice().copy_from_slice(known);
                    operand.address += copy.address();
                    copies.push((place, copy));
                }
                None => operand.address += free,
            }
            free = free.saturating_add(operand.span() as u64).saturating_add(2 * GAP) / GAP * GAP;
        }
        let mut phantoms = operands.as_ref().to_vec();
        copies.iter().for_each(|&(place, _)| phantoms[place].access = Access::Unused);
        let mut memory = Memory::phantom(regions(plan, &phantoms, free));
        // SAFETY: each is an input that lies within its copy, and the copies outlive the run.
        copies.iter().for_each(|&(place, _)| unsafe { memory.add(region(&operands.as_ref()[place])) });
        let watch = |launch: &mut ::emulator::Launch| (launch.count, launch.sample) = (true, clusters);
        self.run_in(memory, plan, &example.on(&operands), free, &watch)
    }

    fn run_in(
        &self,
        mut memory: Memory,
        plan: &Plan,
        call: &impl Op,
        scratch: u64,
        watch: Watch,
    ) -> Result<Vec<Counts>> {
        let needed = call.problem()?.effort(plan).most_instructions.saturating_mul(self.slowdown(plan).into());

        self.prepare(plan)?;
        let watch = |launch: &mut ::emulator::Launch| {
            launch.patience = launch.patience.max(needed);
            watch(launch);
        };
        let operands = call.operands();
        let addresses = operands.as_ref().iter().map(|operand| operand.address);
        let arguments = Arguments::new(addresses, call.scalars(), scratch, &encode);
        plan.launches.iter().map(|launch| self.start(launch, &mut memory, &arguments, &watch)).collect()
    }

    /// Runs one kernel, whose parameter needs no call's arguments, and counts what it does.
    ///
    /// # Safety
    /// As for [`Memory::new`].
    pub unsafe fn launch(&self, launch: &Launch, regions: &[Region]) -> Result<Counts> {
        // SAFETY: the caller's promise.
        let mut memory = unsafe { Memory::new(regions.to_vec()) };
        self.start(launch, &mut memory, &Arguments::new([], [0.0; 4], 0, &encode), &|launch| launch.count = true)
    }

    /// Counts what such a kernel does on zeros, from a sample of its blocks, and scales that up to all of them.
    pub fn count_launch(&self, launch: &Launch, regions: Vec<Region>) -> Result<Counts> {
        const CLUSTERS: u64 = 32;
        let watch = |launch: &mut ::emulator::Launch| (launch.count, launch.sample) = (true, CLUSTERS);
        let arguments = Arguments::new([], [0.0; 4], 0, &encode);
        let mut counts = self.start(launch, &mut Memory::phantom(regions), &arguments, &watch)?;
        let scale = launch.grid.map(f64::from).iter().product::<f64>() / counts.blocks as f64;
        counts.lines.values_mut().for_each(|cost| *cost = cost.scaled(scale));
        Ok(counts)
    }

    fn start(&self, launch: &Launch, memory: &mut Memory, arguments: &Arguments, watch: Watch) -> Result<Counts> {
        let (kernel, card) = (launch.kernel, &self.card);
        let failure = |why: String| Error::Kernel(format!("kernel `{}`: {why}", kernel.name));
        let threads = launch.block.iter().map(|&side| u64::from(side)).product::<u64>();
        if threads > kernel.needs.threads.into() {
            return Err(failure(format!(
                "a block of {threads} threads, but it states at most {}",
                kernel.needs.threads
            )));
        }
        if !launch.fits(card) {
            return Err(Error::lacking(format!("the {} can't launch {launch:?}", card.name)));
        }
        let mut emulated = ::emulator::Launch::new(launch.grid, launch.block);
        (emulated.cluster, emulated.shared_bytes, emulated.overlaps) =
            (launch.cluster, launch.shared_bytes, launch.overlaps);
        watch(&mut emulated);
        let mut params = Params::unset();
        launch.bind(arguments, &mut params)?;
        let bytes = params.bytes();
        let outcome = if self.runs_ptx(launch) {
            Compiled::of(kernel, card)?.run(emulated, memory, bytes)
        } else {
            // SAFETY: the kernel reads the parameter only if it is of the announced type.
            emulated
                .run(memory, bytes, &|| launch.parameter_type.announced(|| unsafe { (kernel.emulate)(bytes.as_ptr()) }))
        };
        outcome.map_err(|fault| match fault.kind {
            Kind::Resources => Error::lacking(fault.detail),
            _ => failure(fault.to_string()),
        })
    }
}

fn encode(spec: &TensorMapSpec) -> Result<[u64; 16]> {
    let TensorMapSpec { address, element, rank, size, stride_bytes, box_size, swizzle } = *spec;
    let element = MapElement::numbered(element as u32).filter(|_| (1..=5).contains(&rank));
    let element = element.ok_or_else(|| Error::input(format!("TMA has no such tensor map: {spec:?}")))?;
    let map = TiledMap::new(address, element, &size[..rank], &stride_bytes[..rank - 1], &box_size[..rank], swizzle);
    map.map(|map| map.encode()).map_err(|fault| Error::Kernel(fault.to_string()))
}

fn region(operand: &Operand) -> Region {
    let usage = match operand.access {
        Access::Unused | Access::Read => Use::Input,
        Access::Write => Use::Output,
        Access::Update => Use::InOut,
    };
    let axes: Vec<_> = operand.axes().iter().map(|axis| (axis.count, axis.stride)).collect();
    Region::tensor(operand.name, operand.address, operand.element_bytes(), &axes, usage)
}

/// Exactly the memory that a call may touch.
fn regions(plan: &Plan, operands: &[Operand], scratch: u64) -> Vec<Region> {
    let scratch = Region::bytes("the scratch memory", scratch, plan.scratch_bytes, Use::Output);
    let used = operands.iter().filter(|operand| operand.is_used());
    used.map(region).chain((plan.scratch_bytes > 0).then_some(scratch)).collect()
}
