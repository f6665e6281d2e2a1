//! Runs plans, on a card or on the emulator.

mod any;
mod buffer;
mod compiled;
pub mod emulator;
mod functions;
mod gpu;
mod plans;
mod scratch;
mod select;
mod staging;
mod tracking;

use ::emulator::Region;
use driver::{DeviceMemory, StreamRef};

pub use driver::{ALIGNMENT, HostMemory};

pub use self::any::AnyCall;
pub use self::buffer::Buffer;
pub use self::compiled::{Form, refusal};
use self::emulator::Emulator;
pub use self::gpu::Gpu;
use self::plans::Plans;
pub use self::plans::{Outcome, Policy};
pub use self::select::{Choice, Selection};
pub use self::tracking::{Allocation, Queue};
use crate::op::{Op, Operand, Plannable, VariantOf};
use crate::plan::{Launch, Plan};
use crate::{Card, Error, Result};

/// Where kernels run, with the card that plans are made for and the plans made so far.
pub struct Backend {
    engine: Engine,
    card: Card,
    plans: Plans,
}

enum Engine {
    Gpu(&'static Gpu),
    /// `fallback` says why there is no GPU, if one was wanted.
    Emulator {
        emulator: Emulator,
        fallback: Option<String>,
    },
}

impl Backend {
    /// The card that plans are made for.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// `gpu` or `emulator`.
    pub fn name(&self) -> &'static str {
        if self.gpu().is_some() { "gpu" } else { "emulator" }
    }

    /// The real card's name, or that of the card that the emulator plays.
    pub fn device_name(&self) -> &str {
        &self.gpu().map_or(&self.card, Gpu::card).name
    }

    /// Why [`Choice::Auto`] took the emulator, if it did.
    pub fn fallback(&self) -> Option<&str> {
        match &self.engine {
            Engine::Gpu(_) => None,
            Engine::Emulator { fallback, .. } => fallback.as_deref(),
        }
    }

    /// The GPU, unless this is the emulator.
    pub fn gpu(&self) -> Option<&'static Gpu> {
        match self.engine {
            Engine::Gpu(gpu) => Some(gpu),
            Engine::Emulator { .. } => None,
        }
    }

    /// The GPU, or an error that says why this is the emulator.
    pub fn require_gpu(&self) -> Result<&'static Gpu> {
        let reason = self.fallback().unwrap_or("the emulator was chosen");
        self.gpu().ok_or_else(|| Error::lacking(format!("this needs a GPU, but {reason}")))
    }

    /// The emulator, unless this is a GPU.
    pub fn emulator(&self) -> Option<&Emulator> {
        match &self.engine {
            Engine::Gpu(_) => None,
            Engine::Emulator { emulator, .. } => Some(emulator),
        }
    }

    /// Refuses, with both numbers, more bytes than are free.
    pub fn require_room(&self, bytes: u64) -> Result<()> {
        self.gpu().map_or_else(|| HostMemory::require_room(bytes), |gpu| gpu.require_room(bytes))
    }

    /// Refuses a job whose operands can't fit, or that would take the emulator minutes. Call it before allocating.
    pub fn admit(&self, problem: &impl Plannable, plan: &Plan) -> Result<()> {
        let operands = problem.example().operands();
        self.require_room(operands.as_ref().iter().map(Operand::stored_bytes).fold(0, u64::saturating_add))?;
        self.emulator().map_or(Ok(()), |emulator| emulator.admit(problem, plan))
    }

    /// Allocates `bytes` bytes of unspecified value.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        match self.gpu() {
            Some(gpu) => DeviceMemory::new(gpu.context(), bytes).map(Buffer::Device),
            None => HostMemory::new(bytes).map(Buffer::Host),
        }
    }

    /// Allocates a copy of `bytes`.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let mut buffer = self.allocate(bytes.len())?;
        buffer.write(0, bytes).map(|()| buffer)
    }

    /// Checks, plans and runs a call. On a GPU it is only queued if there is a `stream`, and finished otherwise.
    ///
    /// # Safety
    /// The call's elements, and the workspace, must be this back end's memory and stay fit for it until it ends.
    #[inline]
    pub unsafe fn call<O: Op>(
        &self,
        call: &O,
        variant: VariantOf<O>,
        policy: &Policy,
        stream: Option<StreamRef>,
    ) -> Result<Outcome> {
        let problem = call.problem()?;
        if let Some((address, bytes)) = policy.workspace {
            if !address.is_multiple_of(ALIGNMENT as u64) {
                return Err(Error::input(format!("the workspace at {address:#x} is not aligned to {ALIGNMENT} bytes")));
            }
            Operand::require_apart(call.operands().as_ref(), address, bytes)?;
        }
        let workspace = policy.workspace.map(|(address, _)| address);
        // SAFETY: the caller's promise; the plan is for this problem, and its scratch fits the workspace.
        self.replanning(&problem, variant, policy, |plan| unsafe { self.start(plan, call, workspace, stream) })
    }

    /// Runs a given plan to its end.
    ///
    /// # Safety
    /// As for [`call`](Self::call), and the plan must be for the call's problem and this card.
    pub unsafe fn run(&self, plan: &Plan, call: &impl Op) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.start(plan, call, None, None) }
    }

    unsafe fn start(
        &self,
        plan: &Plan,
        call: &impl Op,
        workspace: Option<u64>,
        stream: Option<StreamRef>,
    ) -> Result<()> {
        // SAFETY: the promises of `call` and `run`; scratch of our own lives until the emulator returns.
        unsafe {
            match (&self.engine, stream) {
                (Engine::Gpu(gpu), Some(stream)) => gpu.queue_with(plan, call, workspace, stream),
                (Engine::Gpu(gpu), None) => gpu.finish(|stream| gpu.queue_with(plan, call, workspace, stream)),
                (Engine::Emulator { emulator, .. }, _) => {
                    emulator.admit(&call.problem()?, plan)?;
                    let own = HostMemory::new(if workspace.is_some() { 0 } else { plan.scratch_bytes as usize })?;
                    emulator.run(plan, call, workspace.unwrap_or(own.address())).map(drop)
                }
            }
        }
    }

    /// Runs one kernel to its end. The emulator holds it to `regions`, and returns what it counted.
    ///
    /// # Safety
    /// The regions must be this back end's memory, and all that the kernel touches.
    pub unsafe fn launch(&self, launch: &Launch, regions: &[Region]) -> Result<Option<::emulator::Counts>> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.engine {
                Engine::Gpu(gpu) => gpu.finish(|stream| gpu.queue_launch(launch, stream)).map(|()| None),
                Engine::Emulator { emulator, .. } => emulator.launch(launch, regions).map(Some),
            }
        }
    }

    /// Forgets the plans, and frees the card's idle scratch memory.
    pub fn release_caches(&self) -> Result<()> {
        self.plans.clear();
        self.gpu().map_or(Ok(()), Gpu::release_scratch)
    }
}
