//! mbarriers: phases that end when enough threads and bytes have arrived.

use super::Machine;
use super::barrier::Wait;
use super::clock::{Agent, Clock, News, Union};
use super::fault::{Checked, Fault, Kind, require};
use super::ordering::Scope;
use super::shadow::{Access, Op, Site};

/// Counts of arrivals and of bytes have 20 bits.
const MOST: u32 = (1 << 20) - 1;

/// What a thread does to an mbarrier.
#[derive(Clone, Copy)]
pub struct Signal {
    /// More bytes to expect, first; or fewer.
    pub bytes: i64,
    pub arrivals: u32,
    /// Whether later phases expect that many arrivals less.
    pub drops: bool,
    /// The scope at which it releases, unless it is relaxed.
    pub release: Option<Scope>,
}

impl Signal {
    /// A plain `mbarrier.arrive`.
    pub const ARRIVE: Self = Self { bytes: 0, arrivals: 1, drops: false, release: Some(Scope::Block) };
}

/// A thread's failed tests of mbarriers since the last that succeeded.
#[derive(Default)]
pub struct Tries {
    last: Option<(Site, u32)>,
    repeats: u32,
    failures: u32,
}

pub struct Mbarrier {
    address: u32,
    init: Access,
    count: u32,
    /// Arrivals and bytes that the current phase still lacks. Bytes may come before they are expected.
    pending: u32,
    bytes: i64,
    /// Phases ended since it was initialised.
    phase: u32,
    /// Stands for the TMA loads that signal it, with an epoch for each phase.
    agent: Agent,
    epoch: u32,
    known: Union,
    passed: Clock,
    sleepers: Vec<usize>,
}

impl Mbarrier {
    /// The agent and epoch that the current phase's waiters will learn.
    pub fn current_phase(&self) -> (Agent, u32) {
        (self.agent, self.epoch)
    }

    /// The same, for copies that have ended by the time the phase does.
    pub fn take_on_copies(&mut self) -> (Agent, u32) {
        self.known.add(self.agent, self.epoch);
        self.current_phase()
    }

    pub fn describe(&self) -> String {
        let Self { address, phase, pending, count, bytes, .. } = self;
        format!(
            "phase {phase} of the mbarrier at shared address {address:#x} never ends: \
             it lacks {pending} of {count} arrivals and {bytes} bytes"
        )
    }
}

impl Machine<'_> {
    pub fn init_mbarrier(&mut self, address: u32, count: u32) -> Checked {
        require!((1..=MOST).contains(&count), Illegal, "an mbarrier for {count} arrivals: it takes 1 to {MOST}");
        self.check_alignment("shared", address.into(), 8, Op::Mbarrier)?;
        let (rank, init) = (self.me().rank, self.access(Op::Mbarrier));
        self.write_shared(rank, address, 8, init)?;
        let old = self.blocks[rank].mbarriers.iter().position(|barrier| barrier.address == address);
        let (agent, epoch) = match old.map(|index| &self.blocks[rank].mbarriers[index]) {
            Some(old) => {
                require!(old.sleepers.is_empty(), SharedRace, "threads still wait on the mbarrier at {address:#x}");
                (old.agent, old.epoch + 1)
            }
            None => (self.new_agent(), 1),
        };
        let (known, passed, sleepers) = Default::default();
        let new = Mbarrier {
            address,
            init,
            count,
            pending: count,
            bytes: 0,
            phase: 0,
            agent,
            epoch,
            known,
            passed,
            sleepers,
        };
        match old {
            Some(index) => self.blocks[rank].mbarriers[index] = new,
            None => self.blocks[rank].mbarriers.push(new),
        }
        Ok(())
    }

    /// The index of the mbarrier at `address` in block `rank`, if the current thread may use it.
    pub fn find_mbarrier(&self, rank: usize, address: u32) -> Checked<usize> {
        let block = &self.blocks[rank];
        let place = || format!("{} on shared address {address:#x} of {}", self.instruction, self.name_block(rank));
        let Some(index) = block.mbarriers.iter().position(|barrier| barrier.address == address) else {
            block.shared.offset(address, 8, Op::Mbarrier)?;
            let detail = format!("{}, where no mbarrier is initialised yet; is a barrier missing?", place());
            return Err(Fault::new(Kind::Unwritten, detail));
        };
        let init = &block.mbarriers[index].init;
        if !self.me().view.knows(init.agent, init.epoch) {
            return Err(self.conflict(Kind::SharedRace, place(), init));
        }
        let last = block.shared.last_write(address);
        require!(last.op == Op::Mbarrier, SharedRace, "{}, which {} overwrote", place(), self.name_access(&last));
        Ok(index)
    }

    /// The same for the TMA unit, which sees an mbarrier only after a fence.
    pub fn find_mbarrier_for_tma(&self, rank: usize, address: u32) -> Checked<usize> {
        let index = self.find_mbarrier(rank, address)?;
        let init = &self.blocks[rank].mbarriers[index].init;
        let fenced = |thread: usize| self.threads[thread].init_fence >= init.epoch;
        if !(self.thread_of(init.agent).is_some_and(fenced) || self.is_fenced(init)) {
            // Triton leaves this fence out too.
            self.tolerate(Kind::MissingFence, || {
                let (init, cure) = (self.name_access(init), "follow it with fence.mbarrier_init");
                Fault::new(Kind::MissingFence, format!("TMA may not see {init} of shared address {address:#x}: {cure}"))
            })?;
        }
        Ok(index)
    }

    /// `fence.mbarrier_init`
    pub fn fence_mbarrier_init(&mut self) {
        let me = self.me_mut();
        me.init_fence = me.view.epoch;
        me.view.epoch += 1;
    }

    /// `mbarrier.inval`
    pub fn invalidate_mbarrier(&mut self, address: u32) -> Checked {
        let rank = self.me().rank;
        self.find_mbarrier(rank, address)?;
        self.write_shared(rank, address, 8, self.access(Op::Write)).map(drop)
    }

    /// Arrives, or changes the bytes expected, or both. Gives the phase and its pending arrivals as they were.
    pub fn signal_mbarrier(&mut self, rank: usize, address: u32, signal: Signal) -> Checked<(u32, u32)> {
        if rank != self.me().rank {
            self.visit(rank, self.access(Op::Arrival))?;
        }
        let index = self.find_mbarrier(rank, address)?;
        let barrier = &mut self.blocks[rank].mbarriers[index];
        let before = (barrier.phase, barrier.pending);
        barrier.bytes += signal.bytes;
        require!(barrier.bytes <= MOST.into(), Illegal, "the mbarrier at {address:#x} expects more than {MOST} bytes");
        require!(
            barrier.pending >= signal.arrivals,
            Illegal,
            "the mbarrier at shared address {address:#x} has had {} of its {} arrivals and still waits for {} bytes, \
             so it can't take {} more",
            barrier.count - barrier.pending,
            barrier.count,
            barrier.bytes,
            signal.arrivals
        );
        barrier.pending -= signal.arrivals;
        barrier.count -= if signal.drops { signal.arrivals } else { 0 };
        let (count, me) = (self.threads.len(), &mut self.threads[self.current]);
        let needed = if rank == me.rank { Scope::Block } else { Scope::Cluster };
        if signal.release >= Some(needed) {
            barrier.known.release(&mut me.view);
        } else if signal.arrivals > 0 {
            // It still shows that this thread has finished reading, which is all that a ring's consumers need to say.
            if let Some(fenced) = me.ordering.as_ref().and_then(|fences| fences.released[needed as usize].as_ref()) {
                barrier.known.include(fenced);
            }
            barrier.known.echo(&mut me.view, count);
        }
        self.advance_mbarrier(rank, index);
        Ok(before)
    }

    /// Counts the bytes of a TMA load, and gives the agent and epoch that its phase's waiters will learn.
    pub fn deliver_to_mbarrier(&mut self, rank: usize, index: usize, bytes: usize) -> (Agent, u32) {
        let barrier = &mut self.blocks[rank].mbarriers[index];
        let (agent, epoch) = barrier.take_on_copies();
        barrier.bytes -= bytes as i64;
        self.advance_mbarrier(rank, index);
        (agent, epoch)
    }

    fn advance_mbarrier(&mut self, rank: usize, index: usize) {
        let barrier = &mut self.blocks[rank].mbarriers[index];
        if barrier.pending == 0 && barrier.bytes == 0 {
            (barrier.pending, barrier.passed) = (barrier.count, barrier.known.clock());
            barrier.phase += 1;
            barrier.epoch += 1;
            let sleepers = std::mem::take(&mut barrier.sleepers);
            self.wake(&sleepers);
        }
    }

    /// `test_wait` and `try_wait` in PTX, which may be a glance ahead: only a thread that keeps asking sleeps.
    pub fn test_mbarrier(&mut self, address: u32, parity: u32) -> Checked<bool> {
        let (question, tries) = (Some((self.site, address)), &mut self.threads[self.current].tries);
        let repeats = if tries.last == question { tries.repeats + 1 } else { 0 };
        *tries = Tries { last: question, repeats, failures: tries.failures.saturating_add(1) };
        let (sleeps, spins) = (repeats >= 2, tries.failures > 8);
        let ended = self.try_mbarrier(address, parity, sleeps)?;
        if ended {
            self.me_mut().tries = Tries::default();
        } else if spins && !sleeps {
            self.idle()?;
        }
        Ok(ended)
    }

    /// Whether the phase with this parity has ended. If not, a thread that `sleeps` does until the current one has.
    pub fn try_mbarrier(&mut self, address: u32, parity: u32, sleeps: bool) -> Checked<bool> {
        if parity > 1 {
            // Triton gives -1, and a card looks only at the lowest bit.
            self.tolerate(Kind::Illegal, || {
                Fault::new(Kind::Illegal, format!("a phase parity of {parity}: it is 0 or 1"))
            })?;
        }
        let rank = self.me().rank;
        let index = self.find_mbarrier(rank, address)?;
        let barrier = &mut self.blocks[rank].mbarriers[index];
        let ended = barrier.phase % 2 != parity % 2;
        if ended {
            let news = News::Clock(barrier.passed.clone());
            self.learn(self.current, news);
        } else if sleeps {
            barrier.sleepers.push(self.current);
            self.sleep(Wait::Mbarrier { index });
        }
        Ok(ended)
    }
}
