//! The history of global memory: who last wrote and read each byte, and whether the next access races with them.

use super::Machine;
use super::clock::Agent;
use super::fault::{Fault, Index, Kind, Line};
use super::ordering::Scope;
use super::region::Use;
use super::shadow::{Access, Op, Page, Site};

/// Marks a cell that several clusters have read.
pub const SEVERAL: u32 = 1 << 31;
/// The number of the host, as a writer. Clusters follow.
pub const HOST: u32 = 1;

/// An access, packed: there is one of these for every element of the output.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// Clusters are numbered on through the launches, so old stamps need no clearing.
    cluster: u32,
    epoch: u32,
    agent: Agent,
    /// An index into the page's `sources`.
    source: u16,
}

/// One page's history.
#[derive(Default)]
pub struct History {
    writes: Page<Stamp>,
    /// The latest read, and one that it is not after: a thread's own read must not hide another's from its write.
    reads: Page<[Stamp; 2]>,
    sources: Vec<(Option<Site>, Op)>,
    /// The bytes themselves, if the memory is a phantom.
    pub contents: Vec<u8>,
}

impl History {
    fn pack(&mut self, access: Access, cluster: u32) -> Stamp {
        let same = |&(site, op): &(Option<Site>, Op)| {
            op == access.op && site.zip(access.site).is_some_and(|(known, site)| known.is(site))
        };
        let source = self.sources.iter().position(same).unwrap_or_else(|| {
            self.sources.push((access.site, access.op));
            self.sources.len() - 1
        });
        Stamp { cluster, epoch: access.epoch, agent: access.agent, source: source as u16 }
    }

    /// Leaves bytes as if only the host had touched them, or nobody.
    pub fn reset(&mut self, start: usize, len: usize, written: bool) {
        let write = Stamp { cluster: if written { HOST } else { 0 }, ..Stamp::default() };
        self.writes.cells(start, len).for_each(|(_, cell)| *cell = write);
        if !self.reads.is_untouched() {
            self.reads.cells(start, len).for_each(|(_, cell)| *cell = Default::default());
        }
    }

    /// The instruction that left a stamp of this launch.
    pub fn source(&self, stamp: Stamp) -> (Option<Site>, Op) {
        self.sources[usize::from(stamp.source)]
    }
}

impl Machine<'_> {
    /// This cluster's number among those of all launches.
    #[inline]
    pub(super) fn cluster_number(&self) -> u32 {
        self.memory.clusters.start + self.cluster as u32
    }

    #[inline(always)]
    fn is_after(&self, other: &Stamp) -> bool {
        other.cluster & !SEVERAL < self.memory.clusters.start
            || other.cluster == self.cluster_number() && self.me().view.knows(other.agent, other.epoch)
            || !self.imports.is_empty() && self.is_after_foreign(other)
    }

    fn is_after_foreign(&self, &Stamp { cluster, epoch, agent, .. }: &Stamp) -> bool {
        if cluster & !SEVERAL != self.cluster_number() {
            return self.knows_foreign(cluster & !SEVERAL, agent, epoch);
        }
        // Who else read it is forgotten.
        cluster & SEVERAL != 0 && self.me().view.knows(agent, epoch) && self.has_heard_of_others()
    }

    /// Whether `op` may meet an access that it is not after.
    fn may_meet(&self, op: Op, other: &Stamp, sources: &[(Option<Site>, Op)]) -> bool {
        let apart = match self.thread_of(other.agent) {
            _ if other.cluster != self.cluster_number() => Scope::Gpu,
            Some(thread) if self.threads[thread].rank == self.me().rank => Scope::Block,
            _ => Scope::Cluster,
        };
        op.may_meet(sources[usize::from(other.source)].1, apart)
    }

    /// Checks and records an access within one page. Gives the first offset that it reads and nothing has written,
    /// or fails with an offset and the access that it races with there.
    pub(super) fn stamp(
        &self,
        history: &mut History,
        usage: Use,
        (start, len): (usize, usize),
        access: Access,
        writes: bool,
    ) -> Result<Option<usize>, (usize, Stamp)> {
        let (op, mine) = (access.op, history.pack(access, self.cluster_number()));
        let History { writes: written, reads, sources, .. } = history;
        let is_old = |other: &Stamp| other.cluster & !SEVERAL < self.memory.clusters.start;
        let is_strong = |other: &Stamp| !is_old(other) && sources[usize::from(other.source)].1.scope().is_some();
        // The next atomic may meet an atomic, but not the plain accesses before it. So those stay among the reads.
        let stays = |other: &Stamp| op.scope().is_some() && !is_old(other) && !is_strong(other);
        let (mut unwritten, mut displaced) = (None, None);
        for (at, write) in written.cells(start, len) {
            if write.cluster == 0 && usage != Use::InOut && (!writes || op.updates()) {
                unwritten.get_or_insert(at);
            }
            // Whoever has seen a flag set may read or reset it plainly.
            let saw = |[read, _]: &[Stamp; 2]| is_strong(write) && is_strong(read) && self.is_after(read);
            if !(self.is_after(write) || self.may_meet(op, write, sources) || reads.get(at).is_some_and(saw)) {
                return Err((at, *write));
            } else if writes {
                displaced = displaced.or((at == start && stays(write)).then_some(*write));
                *write = mine;
            }
        }
        if writes && reads.is_untouched() && displaced.is_none() {
            return Ok(unwritten);
        }
        for (at, [read, earlier]) in reads.cells(start, len) {
            if writes {
                for read in [read, &mut *earlier] {
                    let is_over = read.cluster == mine.cluster
                        && self.me().view.knows_is_over(read.agent, read.epoch, self.threads.len());
                    if !(is_over || self.is_after(read) || self.may_meet(op, read, sources)) {
                        return Err((at, *read));
                    } else if !stays(read) {
                        *read = Stamp::default();
                    }
                }
                *earlier = displaced.take().unwrap_or(*earlier);
            } else if is_old(read) || is_strong(read) {
                *read = mine;
            } else if op.scope().is_some() {
                // The plain read can race with more, so it is the one to remember.
            } else if read.cluster == mine.cluster {
                if !self.me().view.knows(read.agent, read.epoch) && sources[usize::from(read.source)].1 == Op::Read {
                    *earlier = *read;
                }
                *read = mine;
            } else if read.cluster & !SEVERAL != mine.cluster {
                read.cluster |= SEVERAL;
            }
        }
        Ok(unwritten)
    }

    #[cold]
    pub(super) fn global_race(&self, place: String, other: Stamp, history: &History) -> Box<Fault> {
        let (Stamp { cluster, epoch, agent, .. }, (site, op)) = (other, history.source(other));
        let number = u64::from((cluster & !SEVERAL) - self.memory.clusters.start);
        let who = if number != self.cluster {
            let rank = self.thread_of(agent).map_or(0, |thread| thread / self.block_size);
            format!("block {}", Index(self.launch.block_index(number, rank)))
        } else if cluster & SEVERAL != 0 {
            "several blocks".to_owned()
        } else {
            return self.conflict(Kind::GlobalRace, place, &Access { site, epoch, agent, op });
        };
        let line = site.map(|site| format!(" at {}", Line::from(site))).unwrap_or_default();
        let cause = "blocks run in any order, and no release and acquire at the GPU's scope lie between them";
        Fault::new(Kind::GlobalRace, format!("{place} races with the {op} by {who}{line}: {cause}"))
    }
}
