//! Runs a cluster's threads, each until it must wait. A thread is only data: its calls, registers and local memory.

mod atomic;
mod builtin;
mod call;
mod console;
mod converge;
mod memory;
mod printf;
mod step;
mod warp;

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

pub use self::console::Console;
use self::converge::Parked;
use self::step::Stop;
use super::link::Linked;
use super::tensor;
use crate::machine::Machine;
use crate::machine::counts::Counts;
use crate::machine::fault::{Checked, Fault};

/// A call that has not returned.
#[derive(Clone, Copy)]
struct Frame {
    body: usize,
    /// The instruction that runs next or, in a caller, its call.
    pc: usize,
    /// Where its registers and its local memory begin.
    regs: usize,
    local: usize,
    /// Where the caller's local memory ends.
    callers_local: usize,
}

#[derive(Default)]
struct Thread {
    /// Empty before it starts and after it exits.
    frames: Vec<Frame>,
    regs: Vec<u64>,
    local: Vec<u8>,
    carry: bool,
    /// How often the next instruction has been begun already.
    stage: u32,
    /// Instructions run that the machine has not been told of.
    work: u32,
    /// What it is counted for in [`Cluster::stack_bytes`].
    stack_bytes: usize,
    tensor: tensor::State,
    /// A hash of its registers and local memory, after its last turn in a stall.
    stalled_as: u64,
}

struct Cluster<'k, 'm> {
    machine: Machine<'m>,
    kernel: &'k Linked,
    dynamic_shared: u32,
    console: &'k Console,
    /// For each warp.
    parked: Vec<Parked>,
    stack_bytes: usize,
}

/// Runs every thread of a cluster to its end, or to the first fault.
pub fn run_cluster(machine: Machine, kernel: &Linked, dynamic_shared: u32, console: &Console) -> Checked<Counts> {
    let mut threads: Vec<_> = machine.threads.iter().map(|_| Thread::default()).collect();
    let parked = machine.warps.iter().map(|_| Parked::default()).collect();
    let mut cluster = Cluster { machine, kernel, dynamic_shared, console, parked, stack_bytes: 0 };
    while let Some(current) = cluster.machine.next_thread()? {
        let thread = &mut threads[current];
        let exited = cluster.turn(thread).map_err(|fault| cluster.blame(fault, thread))?;
        cluster.machine.end_turn(exited)?;
        if cluster.machine.polls.is_stalled() {
            let state = FxBuildHasher.hash_one((&thread.regs, &thread.local));
            cluster.machine.polls.has_moved |= std::mem::replace(&mut thread.stalled_as, state) != state;
        }
        if exited {
            cluster.stack_bytes -= std::mem::take(thread).stack_bytes;
        }
        cluster.unpark(&threads);
    }
    Ok(cluster.machine.finish())
}

impl Cluster<'_, '_> {
    /// Runs the current thread until it gives way. True if it has exited.
    fn turn(&mut self, thread: &mut Thread) -> Checked<bool> {
        if thread.frames.is_empty() {
            self.enter(thread, 0)?;
        }
        loop {
            match self.run(thread)? {
                Stop::Pause => return Ok(false),
                Stop::Call(call) => self.call(thread, call)?,
                Stop::Return if thread.frames.len() > 1 => self.leave(thread),
                Stop::Return | Stop::Exit => return Ok(true),
            }
            if self.machine.pause {
                return Ok(false);
            }
        }
    }

    /// Pins a fault on the innermost call that is not in a library, and says where in the PTX it happened.
    #[cold]
    fn blame(&self, mut fault: Box<Fault>, thread: &Thread) -> Box<Fault> {
        let program = &self.kernel.program;
        let mut notes = thread.frames.iter().rev().map(|frame| &self.kernel.function(frame.body).notes[frame.pc]);
        let innermost = notes.clone().next().unwrap_or(&self.kernel.function(0).notes[0]);
        let users = notes.find(|note| note.source.is_some_and(|source| !source.is_library));
        let blamed = users.unwrap_or(innermost);
        if blamed.source.is_some() && fault.culprit.is_none() {
            fault.detail += &format!(" (the instruction is at {}:{})", program.file, innermost.line);
        }
        self.machine.blame(fault, self.machine.current, program.line(blamed))
    }
}
