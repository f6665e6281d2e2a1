//! Turning what went wrong into words: who, where, against whom, and the likely cure.

use super::Machine;
use super::barrier::Wait;
use super::fault::{Checked, Culprit, Fault, Index, Kind, Line, require};
use super::shadow::{Access, Op};

impl Machine<'_> {
    /// Pins a fault on a thread, unless it has a culprit already.
    pub fn blame(&self, mut fault: Box<Fault>, thread: usize, line: Line) -> Box<Fault> {
        let thread = &self.threads[thread];
        fault.culprit.get_or_insert(Culprit { line, block: self.blocks[thread.rank].index, thread: thread.index });
        fault
    }

    /// A fault that working code often has: unless the launch is strict, the first at each place is only a warning.
    #[cold]
    pub fn tolerate(&self, kind: Kind, fault: impl FnOnce() -> Box<Fault>) -> Checked {
        if self.launch.strict {
            return Err(fault());
        }
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.iter().any(|(site, known)| site.is(self.site) && known.kind == kind) {
            warnings.push((self.site, *self.blame(fault(), self.current, self.site.into())));
        }
        Ok(())
    }

    pub fn name_block(&self, rank: usize) -> String {
        format!("block {}", Index(self.blocks[rank].index))
    }

    pub fn name_thread(&self, thread: usize) -> String {
        let thread = &self.threads[thread];
        let block =
            if thread.rank == self.me().rank { String::new() } else { format!(" of {}", self.name_block(thread.rank)) };
        format!("thread {}{block}", Index(thread.index))
    }

    pub fn name_access(&self, access: &Access) -> String {
        let who = self.thread_of(access.agent).map(|thread| format!(" by {}", self.name_thread(thread)));
        let line = access.site.map(|site| format!(" at {}", Line::from(site)));
        format!("the {}{}{}", access.op, who.unwrap_or_default(), line.unwrap_or_default())
    }

    /// The fault for an access at `place` that nothing orders after `other`.
    pub fn conflict(&self, race: Kind, place: String, other: &Access) -> Box<Fault> {
        let name = self.name_access(other);
        if other.needs_wait() {
            Fault::new(Kind::MissingWait, format!("{place} while {name} may still be running: wait for it first"))
        } else if self.me().view.knows_is_over(other.agent, other.epoch, self.threads.len()) {
            let cause =
                "the arrival between them doesn't release that far; give it .release.cluster, or a fence before it";
            Fault::new(race, format!("{place} races with {name}: {cause}"))
        } else {
            Fault::new(race, format!("{place} races with {name}: no barrier lies between them"))
        }
    }

    #[inline]
    pub fn check_alignment(&self, space: &str, address: u64, alignment: usize, op: Op) -> Checked {
        require!(
            address & (alignment as u64 - 1) == 0,
            Misaligned,
            "{op} at {space} address {address:#x}: {} needs a multiple of {alignment} here",
            self.instruction
        );
        Ok(())
    }

    /// Explains why no thread can run.
    pub fn stalemate(&self) -> Box<Fault> {
        let sleepers = || self.threads.iter().enumerate().filter_map(|(id, thread)| Some((id, thread.waiting?)));
        let mut crowds = Vec::<((Line, &str), usize)>::new();
        for (_, (_, site, name)) in sleepers() {
            let place = (Line::from(site), name);
            match crowds.binary_search_by(|(known, _)| known.cmp(&place)) {
                Ok(at) => crowds[at].1 += 1,
                Err(at) => crowds.insert(at, (place, 1)),
            }
        }
        let mut census: Vec<_> =
            crowds.iter().map(|((line, name), count)| format!("{count} in {name} at {line}")).collect();
        let exited = self.threads.iter().filter(|thread| thread.exited).count();
        census.extend((exited > 0).then(|| format!("{exited} exited")));
        let census = census.join("; ");

        // Whoever waits for an mbarrier holds up the rest, so it is the one to name.
        let chosen = sleepers().min_by_key(|(_, (wait, ..))| match wait {
            Wait::Mbarrier { .. } => 0,
            Wait::Barrier { .. } => 1,
            Wait::Everyone(_) => 2,
        });
        let (id, (wait, site, name)) = chosen.expect("a thread that neither runs nor has exited is asleep");
        let (kind, cause) = match wait {
            Wait::Mbarrier { index } => {
                (Kind::Deadlock, self.blocks[self.threads[id].rank].mbarriers[index].describe())
            }
            Wait::Barrier { id: number } => {
                (Kind::Deadlock, self.blocks[self.threads[id].rank].barriers[number as usize].describe(number))
            }
            Wait::Everyone(group) => (Kind::Divergence, format!("only some threads of the {group} reach this {name}")),
        };
        self.blame(Fault::new(kind, format!("{cause}. Threads: {census}")), id, site.into())
    }

    pub fn check_alive(&self, rank: usize, op: Op) -> Checked {
        require!(rank < self.blocks.len(), OutOfBounds, "block {rank} of a cluster of {}", self.blocks.len());
        require!(
            self.blocks[rank].running > 0,
            EarlyExit,
            "{op} reaches the shared memory of {}, which has exited: end the kernel with a cluster barrier",
            self.name_block(rank)
        );
        Ok(())
    }

    /// Notes an access that block `rank` must outlive.
    pub fn visit(&mut self, rank: usize, access: Access) -> Checked {
        self.check_alive(rank, access.op)?;
        let visitors = &mut self.blocks[rank].visitors;
        match visitors.iter_mut().find(|visitor| visitor.agent == access.agent) {
            Some(visitor) => *visitor = access,
            None => visitors.push(access),
        }
        Ok(())
    }

    /// Called as a block's last thread exits.
    pub fn check_no_visitors(&self) -> Checked {
        let rank = self.me().rank;
        let arriving = self.loads.iter().find(|load| load.rank == rank).map(|load| &load.access);
        let Some(access) = arriving.or(self.blocks[rank].visitors.first()) else { return Ok(()) };
        let detail = format!(
            "the block exits while {} may still be using its shared memory: wait for that first",
            self.name_access(access)
        );
        Err(self.blame(Fault::new(Kind::EarlyExit, detail), self.current, access.site.unwrap_or(self.site).into()))
    }
}
