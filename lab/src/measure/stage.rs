//! A call's operands on the back end, in enough copies to keep the cache cold.

use anyhow::Result;
use driver::{Context, Stream};
use runtime::backend::{ALIGNMENT, Backend, Buffer, HostMemory};
use runtime::op::{Op, Plannable};
use runtime::plan::Plan;

use super::Inputs;
use super::timer::MAX_CALLS;

/// A call of some operation, with the values of its operands.
pub trait Specimen {
    type Op: Op;

    /// The call. Each address says how far the operand lies past the start of its memory.
    fn call(&self) -> Self::Op;

    /// What the memory of the operand at this place holds before the call; `None` if the call only writes it.
    fn contents(&self, place: usize) -> Option<&[u8]>;

    /// The arithmetic that its speed is measured by. A multiply-add counts as two.
    fn flops(&self) -> f64;
}

/// Sets of a call's operands, all with the same values.
pub struct Stage<'a, S = Inputs> {
    pub inputs: &'a S,
    /// For each operand, its copies one after another, and the size of one.
    buffers: Vec<(Buffer, usize)>,
    sets: usize,
}

/// Refuses, before anything is allocated, what the back end would, or the host couldn't hold for the check.
pub fn admit(backend: &Backend, problem: &impl Plannable, plan: &Plan) -> runtime::Result<()> {
    backend.admit(problem, plan)?;
    // The emulator's stage is on the host too.
    let copies = if backend.gpu().is_some() { 1 } else { 2 };
    let bytes = sizes(&problem.example()).into_iter().fold(0, |sum: u64, bytes| sum.saturating_add(bytes as u64));
    HostMemory::require_room(bytes.saturating_mul(copies))
}

fn sizes(call: &impl Op) -> Vec<usize> {
    call.operands().as_ref().iter().map(|operand| operand.address as usize + operand.span() as usize).collect()
}

impl<'a, S: Specimen> Stage<'a, S> {
    /// One set, or if `cold` on a GPU as many as together exceed twice its L2.
    pub fn new(backend: &Backend, inputs: &'a S, cold: bool) -> Result<Self> {
        let sizes = sizes(&inputs.call());
        let gpu = backend.gpu().filter(|_| cold);
        let sets = gpu.map_or(1, |_| sets_beyond(2 * backend.card().l2_bytes as usize, sizes.iter().sum()));
        let allocate =
            |bytes: usize| Ok((backend.allocate((sets - 1) * bytes.next_multiple_of(ALIGNMENT) + bytes)?, bytes));
        let mut stage = Self { inputs, buffers: sizes.into_iter().map(allocate).collect::<Result<_>>()?, sets };
        (0..stage.buffers.len()).try_for_each(|place| stage.fill(place))?;
        gpu.map_or(Ok(()), |gpu| stage.copy_first_set(gpu.context()))?;
        Ok(stage)
    }

    /// What is only written starts as NaN, so that an element left unwritten fails.
    fn fill(&mut self, place: usize) -> Result<()> {
        let (buffer, bytes) = &mut self.buffers[place];
        match self.inputs.contents(place) {
            Some(contents) => Ok(buffer.write(0, &contents[..*bytes])?),
            None => Ok(buffer.fill(0xff)?),
        }
    }

    /// Fills the other sets on the card, doubling the number that are filled with each copy.
    fn copy_first_set(&self, context: Context) -> Result<()> {
        let stream = Stream::new(context)?;
        for (buffer, bytes) in &self.buffers {
            let mut filled = bytes.next_multiple_of(ALIGNMENT);
            while filled < buffer.bytes() {
                let more = filled.min(buffer.bytes() - filled);
                // SAFETY: both ranges lie in the buffer, one after the other, and we wait for the copy below.
                unsafe { stream.get().copy(buffer.address() + filled as u64, buffer.address(), more) }?;
                filled += more;
            }
        }
        Ok(stream.get().synchronize()?)
    }

    /// Gives the first set's outputs their values from before the call.
    pub fn reset_outputs(&mut self) -> Result<()> {
        let operands = self.inputs.call().operands();
        let mut outputs = operands.as_ref().iter().enumerate().filter(|(_, operand)| operand.is_written());
        outputs.try_for_each(|(place, _)| self.fill(place))
    }

    /// Copies the first set's operand at this place to the start of `bytes`.
    pub fn read(&self, place: usize, bytes: &mut [u8]) -> Result<()> {
        let (buffer, size) = &self.buffers[place];
        Ok(buffer.read(0, &mut bytes[..*size])?)
    }

    /// Where the operand at this place lies for the `index`th call, from 0.
    pub fn address(&self, place: usize, index: usize) -> u64 {
        let (buffer, bytes) = &self.buffers[place];
        buffer.address() + (index % self.sets * bytes.next_multiple_of(ALIGNMENT)) as u64
    }

    /// The `index`th call. Its memory lives as long as the stage.
    pub fn call(&self, index: usize) -> S::Op {
        let call = self.inputs.call();
        let mut operands = call.operands();
        for (place, operand) in operands.as_mut().iter_mut().enumerate() {
            operand.address += self.address(place, index);
        }
        call.on(&operands)
    }
}

/// A lap starts with an empty L2 and has at most `MAX_CALLS` calls, so more sets than that would never be used.
fn sets_beyond(total_bytes: usize, set_bytes: usize) -> usize {
    (total_bytes / set_bytes.max(1) + 1).min(MAX_CALLS)
}

#[test]
fn cold_sets_exceed_the_total() {
    assert_eq!([101, 100, 99, 30].map(|set_bytes| sets_beyond(100, set_bytes)), [1, 2, 2, 4]);
    assert_eq!(sets_beyond(100 << 20, 0), MAX_CALLS);
}
