//! The interpreter's loop.

use super::{Cluster, Thread, call};
use crate::machine::fault::{Checked, Fault, Kind, require};
use crate::ptx::code::{Call, Op};
use crate::ptx::operand::{Flow, Reg};
use crate::ptx::space::LOCAL_BASE;

/// This many instructions count as one of the machine's steps, which are what memory accesses and barriers count as.
/// So a loop that touches nothing still gives way, and is stopped in the end.
const WORK_PER_STEP: u32 = 8;

/// Why a thread leaves the loop.
pub enum Stop<'k> {
    Pause,
    Call(&'k Call),
    Return,
    Exit,
}

impl<'k> Cluster<'k, '_> {
    /// Runs the thread's innermost call. It is left at the instruction that comes next, or that stopped it.
    pub(super) fn run(&mut self, thread: &mut Thread) -> Checked<Stop<'k>> {
        let top = thread.frames.len() - 1;
        let (mut pc, mut work) = (thread.frames[top].pc, thread.work);
        let stop = self.run_from(thread, &mut pc, &mut work);
        (thread.frames[top].pc, thread.work) = (pc, work);
        stop
    }

    #[inline(always)]
    fn run_from(&mut self, thread: &mut Thread, pc: &mut usize, work: &mut u32) -> Checked<Stop<'k>> {
        let Thread { frames, regs, local, carry, stage, tensor, .. } = thread;
        let (kernel, frame) = (self.kernel, frames[frames.len() - 1]);
        let (function, sites) = (kernel.function(frame.body), &kernel.bodies[frame.body].sites[..]);
        let (code, regs) = (&function.code[..], &mut regs[frame.regs..]);
        // Whether some registers are a `wgmma`'s, and must not be read.
        let mut is_busy = tensor.is_busy();
        loop {
            let op = &code[*pc];
            *work += 1;
            if is_busy {
                if matches!(op, Op::Extract { .. } | Op::Pack { .. }) && tensor.moves_halves(op, regs) {
                    *pc += 1;
                    continue;
                }
                (self.machine.site, self.machine.instruction) = sites[*pc];
                op.reads().iter().try_for_each(|&reg| tensor.check(&self.machine, regs[reg]))?;
            }
            let mut next = *pc + 1;
            match *op {
                Op::Arith { ref arith, to, from } => regs[to] = arith.eval(gather(regs, from), carry),
                Op::Compare { ref arith, to, from } => {
                    let sources = gather(regs, from);
                    (regs[to[0]], regs[to[1]]) = (arith.eval(sources, carry), arith.second(sources));
                }
                Op::Move { to, from } => regs[to] = regs[from],
                Op::Not { to, from } => regs[to] = !regs[from] & 1,
                Op::Pack { to, from, count, bits } => {
                    let parts = from[..count.into()].iter().rev().map(|&part| regs[part] & u64::MAX >> (64 - bits));
                    regs[to] = parts.fold(0, |whole: u64, part| whole.unbounded_shl(bits.into()) | part);
                }
                Op::Extract { to, from, shift, bits } => regs[to] = regs[from] >> shift & u64::MAX >> (64 - bits),
                Op::Window { to, from, window } => regs[to] = window + u64::from(regs[from] as u32),
                Op::Branch { guard, when, .. } if (regs[guard] & 1 == 1) != when => (),
                Op::Branch { target, .. } if target as usize >= next => next = target as usize,
                _ => {
                    (self.machine.site, self.machine.instruction) = sites[*pc];
                    let mut flow = Flow::Next;
                    match *op {
                        Op::Load(ref load) if !load.is_volatile => self.load(load, regs, local)?,
                        Op::Store(ref store) if !store.is_volatile => self.store(store, regs, local)?,
                        Op::Branch { target, .. } => next = self.spend(work).map(|()| target as usize)?,
                        Op::Switch { index, table } => {
                            let (index, table) = (regs[index] as u32 as usize, &function.tables[table as usize]);
                            require!(index < table.len(), Illegal, "brx.idx to target {index} of {}", table.len());
                            next = self.spend(work).map(|()| table[index] as usize)?;
                        }
                        Op::Call(ref call) => return self.spend(work).map(|()| Stop::Call(call)),
                        Op::Return => return Ok(Stop::Return),
                        Op::Exit => return Ok(Stop::Exit),
                        Op::Tensor(ref instruction) => {
                            flow = instruction.run(&mut self.machine, regs, tensor, *stage)?;
                            is_busy = tensor.is_busy();
                        }
                        _ => flow = self.rare(op, regs, local, frame.local + function.frame_bytes, *stage)?,
                    }
                    self.machine.tick()?;
                    (next, *stage) = if flow == Flow::Next { (next, 0) } else { (*pc, stage.saturating_add(1)) };
                    if self.machine.pause {
                        *pc = next;
                        return Ok(Stop::Pause);
                    }
                }
            }
            *pc = next;
        }
    }

    /// Tells the machine of the instructions run since the last time. Every loop and every call comes by here.
    #[inline]
    fn spend(&mut self, work: &mut u32) -> Checked {
        (0..std::mem::take(work) / WORK_PER_STEP).try_for_each(|_| self.machine.tick())
    }

    /// The instructions that are kept out of the loop, so that it stays small. The call's own variables end at `floor`.
    #[inline(never)]
    fn rare(&mut self, op: &Op, regs: &mut [u64], local: &mut Vec<u8>, floor: usize, stage: u32) -> Checked<Flow> {
        match *op {
            Op::Load(ref access) | Op::Store(ref access) if stage == 0 && self.is_shared(access, regs) => {
                return Ok(self.park());
            }
            Op::Load(ref load) => self.load(load, regs, local)?,
            Op::Store(ref store) => self.store(store, regs, local)?,
            Op::Atomic(ref atomic) => self.atomic(atomic, regs)?,
            Op::Discard(line) => self.machine.discard(line.get(regs))?,
            Op::Fence(strong) if self.machine.keeps_sync() => self.machine.fence(strong.order, strong.scope),
            Op::Barrier(ref barrier) => return self.barrier(barrier, regs, stage),
            Op::Collective(ref collective) => return self.collective(collective, regs, stage),
            Op::ActiveMask { .. } if stage == 0 => return Ok(self.park()),
            Op::ActiveMask { to } => regs[to] = self.active_mask().into(),
            Op::IsIn { to, from, space, own_block } => regs[to] = self.is_in(regs[from], space, own_block).into(),
            Op::Clock { to, shift } => regs[to] = self.machine.steps >> shift,
            Op::Alloca { to, bytes, align } => {
                regs[to] = LOCAL_BASE + call::grow(local, regs[bytes], regs[align] as u32 as usize)? as u64;
            }
            Op::StackSave { to } => regs[to] = LOCAL_BASE + local.len() as u64,
            Op::StackRestore { from } => {
                let end = u64::from(regs[from] as u32).wrapping_sub(LOCAL_BASE) as usize;
                require!((floor..=local.len()).contains(&end), Illegal, "stackrestore to what no stacksave here gave");
                local.truncate(end);
            }
            Op::Trap => return Err(Fault::new(Kind::Panic, format!("the thread ran `{}`", self.machine.instruction))),
            _ => (),
        }
        Ok(Flow::Next)
    }
}

#[inline(always)]
fn gather(regs: &[u64], [a, b, c, d]: [Reg; 4]) -> [u64; 4] {
    [regs[a], regs[b], regs[c], regs[d]]
}
