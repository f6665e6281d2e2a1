//! Whose turn it is: threads give way, sleep, wake and exit.

use super::Machine;
use super::barrier::Wait;
use super::fault::{Checked, require};

/// A thread gives way after this many instructions, so that one that spins can't starve the rest.
const TURN: u64 = 1 << 12;

impl Machine<'_> {
    #[inline]
    pub fn tick(&mut self) -> Checked {
        self.steps += 1;
        if self.steps.is_multiple_of(TURN) { self.give_way() } else { Ok(()) }
    }

    #[cold]
    fn give_way(&mut self) -> Checked {
        let steps = self.steps.saturating_add(self.toil);
        require!(
            steps <= self.launch.patience,
            Deadlock,
            "still running after {steps} steps: a loop never ends, or waits for a block that may not be resident"
        );
        self.step_aside();
        Ok(())
    }

    /// Lets every other thread that is ready run first.
    pub fn step_aside(&mut self) {
        if !std::mem::replace(&mut self.pause, true) {
            self.ready.push_back(self.current);
        }
    }

    /// The current thread spins. What it waits for may be a load, which otherwise arrives only when all sleep.
    pub fn idle(&mut self) -> Checked {
        if let Some(load) = self.loads.pop_front() {
            self.land_load(load)?;
        }
        self.give_way()
    }

    /// Puts the current thread to sleep once its instruction is over.
    pub fn sleep(&mut self, wait: Wait) {
        self.threads[self.current].waiting = Some((wait, self.site, self.instruction));
        self.pause = true;
    }

    /// Wakes threads, to run next. Letting the few run far ahead of the many is what provokes bugs, and it keeps
    /// their stacks in the cache.
    pub fn wake(&mut self, threads: &[usize]) {
        for &thread in threads.iter().rev() {
            self.threads[thread].waiting = None;
            self.ready.push_front(thread);
        }
    }

    /// Chooses who runs. A TMA load arrives only when nobody can.
    pub fn next_thread(&mut self) -> Checked<Option<usize>> {
        loop {
            if let Some(thread) = self.ready.pop_front() {
                (self.current, self.pause) = (thread, false);
                return Ok(Some(thread));
            }
            match self.loads.pop_front() {
                Some(load) => self.land_load(load)?,
                None if self.blocks.iter().all(|block| block.running == 0) => return Ok(None),
                None => {
                    if self.launch.strict || !self.pass_over_exited()? {
                        return Err(self.stalemate());
                    }
                }
            }
        }
    }

    /// Takes over after the current thread has given way or exited.
    pub fn end_turn(&mut self, exited: bool) -> Checked {
        let result = match self.fault.take() {
            Some(fault) => Err(fault),
            None if exited => self.exit(),
            None => Ok(()),
        };
        result.map_err(|fault| self.blame(fault, self.current, self.site.into()))
    }

    fn exit(&mut self) -> Checked {
        self.check_wgmma_done()?;
        let (count, me) = (self.threads.len(), &mut self.threads[self.current]);
        me.exited = true;
        let block = &mut self.blocks[me.rank];
        block.running -= 1;
        block.visitors.retain(|visitor| !me.view.knows_is_over(visitor.agent, visitor.epoch, count));
        if block.running == 0 {
            self.check_no_visitors()?;
        }
        self.leave_cluster_barrier();
        self.leave_warp();
        self.count_exit();
        Ok(())
    }
}
