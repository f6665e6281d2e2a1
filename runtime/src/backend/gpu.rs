//! Runs plans on a card.

use std::sync::{Mutex, PoisonError};

use driver::{Attribute, Capture, Context, Geometry, Reach, Relaxed, Stream, StreamRef, Version};
use kernels_gpu::KernelInfo;

use super::Policy;
use super::functions::Functions;
use super::scratch::Scratch;
use crate::op::{Access, Op};
use crate::plan::{Arguments, Launch, Params, Plan};
use crate::{Card, Error, Result};

/// What we keep in one context, for as long as the process lasts.
pub struct Gpu {
    context: Context,
    card: Card,
    functions: Functions,
    scratch: Scratch,
    /// For calls that wait for their end.
    stream: Stream,
    /// A graph can hold a launch that overlaps the one before only from CUDA 12.3 on.
    overlaps_in_graphs: bool,
}

impl Gpu {
    pub(super) fn of(context: Context) -> Result<&'static Self> {
        static ALL: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = all.iter().find(|gpu| gpu.context == context) {
            return Ok(gpu);
        }
        let (_bound, _relaxed) = (context.bind()?, Relaxed::enter()?);
        let (card, scratch, stream) = (describe(context)?, Scratch::new(context)?, Stream::new(context)?);
        let functions = Functions::new(context);
        let overlaps_in_graphs = Version::of_driver()? >= Version(12, 3);
        let gpu = &*Box::leak(Box::new(Self { context, card, functions, scratch, stream, overlaps_in_graphs }));
        all.push(gpu);
        Ok(gpu)
    }

    /// Its context.
    pub fn context(&self) -> Context {
        self.context
    }

    /// The real card, whatever the plans are made for.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// The card to plan for: this one, or `target` with this one's number of SMs.
    pub(super) fn playing(&self, target: Option<&Card>) -> Result<Card> {
        let Some(target) = target.filter(|target| target.arch != self.card.arch) else { return Ok(self.card.clone()) };
        self.card.require_plays(target)?;
        let shared_per_block = target.shared_per_block.min(self.card.shared_per_block);
        Ok(Card { sms: self.card.sms, shared_per_block, ..target.clone() })
    }

    /// Queues a plan, with scratch memory from the pool. The stream may be under capture.
    ///
    /// # Safety
    /// The plan must be for the call's problem, and the call's memory fit for it until the stream has passed it.
    pub unsafe fn queue(&self, plan: &Plan, call: &impl Op, stream: StreamRef) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue_with(plan, call, None, stream) }
    }

    /// As [`queue`](Self::queue); a workspace must hold the plan's scratch.
    pub(super) unsafe fn queue_with(
        &self,
        plan: &Plan,
        call: &impl Op,
        workspace: Option<u64>,
        stream: StreamRef,
    ) -> Result<()> {
        let _bound = self.context.bind()?;
        self.functions.prepare(plan)?;
        let queue = |scratch| {
            let operands = call.operands();
            let addresses = operands.as_ref().iter().map(|operand| operand.address);
            let arguments = Arguments::new(addresses, call.scalars(), scratch, &driver::encode_tensor_map);
            // SAFETY: the caller's promise.
            plan.launches.iter().try_for_each(|launch| unsafe { self.start(launch, &arguments, stream) })
        };
        match workspace {
            None if plan.scratch_bytes > 0 => self.scratch.with(plan.scratch_bytes, stream, queue),
            _ => queue(workspace.unwrap_or(0)),
        }
    }

    /// Queues one kernel whose parameter needs no call's arguments.
    ///
    /// # Safety
    /// The memory that its parameter names must be fit for it until the stream has passed it.
    pub unsafe fn queue_launch(&self, launch: &Launch, stream: StreamRef) -> Result<()> {
        let _bound = self.context.bind()?;
        // SAFETY: the caller's promise.
        unsafe { self.start(launch, &Arguments::new([], [0.0; 4], 0, &driver::encode_tensor_map), stream) }
    }

    unsafe fn start(&self, launch: &Launch, arguments: &Arguments, stream: StreamRef) -> Result<()> {
        let Launch { kernel, grid, block, cluster, shared_bytes, overlaps, .. } = *launch;
        let overlaps = overlaps && (self.overlaps_in_graphs || Capture::of(stream)?.is_none());
        let (geometry, mut params) = (Geometry { grid, block, cluster, shared_bytes, overlaps }, Params::unset());
        launch.bind(arguments, &mut params)?;
        // SAFETY: the caller vouches for the plan and its memory. Our planners give each kernel its own parameter.
        unsafe { self.functions.get(kernel)?.launch(&geometry, params.as_ptr(), stream) }
    }

    /// Has `queue` put work on a stream, and waits for it even if `queue` then fails.
    pub(super) fn finish(&self, queue: impl FnOnce(StreamRef) -> Result<()>) -> Result<()> {
        queue(self.stream.get()).and(self.stream.get().synchronize())
    }

    /// Compiles a kernel ahead of its first use. Several threads may compile different ones at once.
    pub fn compile(&self, kernel: &'static KernelInfo) -> Result<()> {
        self.functions.get(kernel).map(drop)
    }

    /// Refuses addresses that the card can't reach: a kernel's fault would ruin the caller's context.
    pub fn require_reachable(&self, call: &impl Op, policy: &Policy, stream: StreamRef) -> Result<()> {
        let _bound = self.context.bind()?;
        let workspace = policy.workspace.map(|(address, _)| (address, "the workspace", true));
        let operands = call.operands();
        let used = operands.as_ref().iter().filter(|operand| operand.is_used());
        let used = used.map(|operand| (operand.address, operand.name, operand.access != Access::Read));
        for (address, name, is_written) in used.chain(workspace) {
            let reads_pageable = || self.context.attribute(Attribute::ReadsPageableMemory).map(|value| value != 0);
            let complaint = match driver::reach(address)? {
                Reach::Writes => continue,
                Reach::Reads if !is_written => continue,
                Reach::Reads => "is mapped so that this card can only read it".to_owned(),
                Reach::Unknown | Reach::Elsewhere(_) if reads_pageable()? => continue,
                Reach::Elsewhere(alias) => {
                    format!("is host memory that this card sees at {alias:#x}; give that address")
                }
                Reach::Denied(card) if card != self.context.ordinal() => format!(
                    "is on card {card}, which card {} can't reach; make its context current, or enable peer access",
                    self.context.ordinal()
                ),
                // Memory that a graph allocates isn't there until the graph runs.
                Reach::Unknown | Reach::Denied(_) if Capture::of(stream)?.is_some() => continue,
                Reach::Denied(_) => "is not mapped for the current context; see cuMemSetAccess".to_owned(),
                Reach::Unknown => {
                    "is not device memory; for host memory call oxgemm_gemm_host, or give OXGEMM_ON_HOST".to_owned()
                }
            };
            call.problem()?;
            return Err(Error::input(format!("{name} at {address:#x} {complaint}")));
        }
        Ok(())
    }

    pub(super) fn require_room(&self, needed: u64) -> Result<()> {
        if needed <= self.context.free_bytes()? {
            return Ok(());
        }
        self.release_scratch()?;
        let free = self.context.free_bytes()?;
        if needed <= free { Ok(()) } else { Err(Error::out_of_memory(needed, free)) }
    }

    pub(super) fn release_scratch(&self) -> Result<()> {
        self.scratch.release()
    }
}

/// The driver's figures for a card, and those of its architecture where the driver has none.
fn describe(context: Context) -> Result<Card> {
    let attribute = |attribute| context.attribute(attribute);
    let (name, arch) = (context.name()?, attribute(Attribute::Major)? * 10 + attribute(Attribute::Minor)?);
    if arch < 70 {
        return Err(Error::lacking(format!("the {name} is sm_{arch}, and the oldest kernels need sm_70 (Volta)")));
    }
    let typical = Card::of_model(&name, arch);
    let known = |which| attribute(which).ok().filter(|&value| value > 0).map(f64::from);
    let bus = known(Attribute::MemoryClockKhz).zip(known(Attribute::MemoryBusBits));
    Ok(Card {
        sms: attribute(Attribute::Multiprocessors)?,
        shared_per_block: attribute(Attribute::SharedBytesPerBlock)?,
        shared_per_sm: attribute(Attribute::SharedBytesPerMultiprocessor)?,
        l2_bytes: attribute(Attribute::L2Bytes)?.into(),
        clock_ghz: known(Attribute::ClockKhz).map_or(typical.clock_ghz, |khz| khz / 1e6),
        // Memory moves data on both edges of its clock.
        bandwidth: bus.map_or(typical.bandwidth, |(khz, bits)| 2.0 * khz / 1e6 * bits / 8.0),
        ..typical
    })
}
