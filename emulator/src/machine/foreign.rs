//! What one cluster knows of the others, through releases and acquires at the GPU's scope.
//!
//! A vector clock over a whole grid would grow with the grid. So each cluster posts what it has released, and a
//! thread keeps only which clusters it has heard from, and when. Every simplification here errs towards knowing
//! more, so none reports a race that isn't there.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::clock::{Agent, View};
use super::ordering::SLOTS;
use super::{Machine, lock};

const RANGES: usize = 4;
/// How many [`Released`] are kept of the clusters that have ended.
const KEPT: usize = 1 << 14;

/// All that some clusters had released by some time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Heard {
    time: u64,
    /// Starts and ends, in order. Those not in use are empty.
    clusters: [(u32, u32); RANGES],
}

impl Heard {
    fn includes(&self, cluster: u32) -> bool {
        self.clusters.iter().any(|&(start, end)| (start..end).contains(&cluster))
    }

    pub fn join(&mut self, other: &Self) {
        self.time = self.time.max(other.time);
        if self.clusters == other.clusters {
            return;
        }
        let mut ranges = Vec::with_capacity(2 * RANGES);
        for range in self.clusters.into_iter().chain(other.clusters).filter(|(start, end)| start < end) {
            ranges.insert(ranges.partition_point(|known| *known < range), range);
        }
        // The nearest neighbours merge, for as long as they touch or there are too many.
        while let Some((gap, at)) =
            (1..ranges.len()).map(|at| (ranges[at].0.saturating_sub(ranges[at - 1].1), at)).min()
            && (gap == 0 || ranges.len() > RANGES)
        {
            let (_, end) = ranges.remove(at);
            ranges[at - 1].1 = ranges[at - 1].1.max(end);
        }
        self.clusters = std::array::from_fn(|at| ranges.get(at).copied().unwrap_or_default());
    }
}

/// How far a cluster has released the agents from `agent` to the next entry's: to `latest` at `time`, and to `older`
/// before.
#[derive(Clone, Copy, Default)]
struct Released {
    agent: Agent,
    older: u32,
    latest: u32,
    time: u64,
}

struct Record {
    cluster: u32,
    has_ended: bool,
    agents: Vec<Released>,
}

#[derive(Default)]
struct Board {
    time: u64,
    flags: Vec<Heard>,
    /// In the order of their clusters.
    records: VecDeque<Record>,
    kept: usize,
    /// A cluster below this that has no record may have had one. It counts as having released all that it did.
    forgotten: u32,
}

impl Board {
    fn find(&self, cluster: u32) -> Result<usize, usize> {
        self.records.binary_search_by_key(&cluster, |record| record.cluster)
    }

    fn close(&mut self, cluster: u32) {
        let Ok(at) = self.find(cluster) else { return };
        let Record { has_ended, agents, .. } = &mut self.records[at];
        agents.dedup_by(|next, kept| {
            let same = (next.older, next.latest) == (kept.older, kept.latest);
            kept.time = if same { kept.time.min(next.time) } else { kept.time };
            same
        });
        // Shrinking in place would leave the heap full of holes.
        (*has_ended, *agents) = (true, agents.to_vec());
        self.kept += agents.len();
        while self.kept > KEPT
            && let Some(oldest) = self.records.iter().position(|record| record.has_ended)
            && let Some(record) = self.records.remove(oldest)
        {
            self.kept -= record.agents.len();
            self.forgotten = self.forgotten.max(record.cluster + 1);
        }
    }
}

/// The releases of one launch.
#[derive(Default)]
pub struct Releases {
    /// Spares the lock to kernels whose atomics are all relaxed.
    any: AtomicBool,
    board: Mutex<Board>,
}

impl Releases {
    pub fn heard_at(&self, slot: usize) -> Option<Heard> {
        self.any.load(SeqCst).then(|| lock(&self.board).flags[slot]).filter(|heard| heard.time > 0)
    }

    /// Shrinks the record of a cluster that has ended, and forgets the oldest if there are too many.
    pub fn close(&self, cluster: u32) {
        if self.any.load(SeqCst) {
            lock(&self.board).close(cluster);
        }
    }
}

/// What each thread has acquired, each with the epoch from which that holds: all of it, then all but the last.
/// Whoever knows of that epoch knows as much. In the order of the agents.
pub type Imports = Vec<(Agent, [(u32, Heard); 2])>;

impl Machine<'_> {
    fn heard_by(&self, view: &View) -> impl Iterator<Item = &Heard> {
        self.imports.iter().filter_map(|(agent, steps)| {
            steps.iter().find(|(epoch, _)| view.knows(*agent, *epoch)).map(|(_, heard)| heard)
        })
    }

    pub(super) fn export(&self, slot: usize, view: &View) {
        let (releases, cluster) = (&self.memory.releases, self.cluster_number());
        let mut heard = Heard::default();
        heard.clusters[0] = (cluster, cluster + 1);
        self.heard_by(view).for_each(|more| heard.join(more));
        let board = &mut *lock(&releases.board);
        board.time += 1;
        heard.time = board.time;
        let at = board.find(cluster).unwrap_or_else(|at| {
            board.records.insert(at, Record { cluster, has_ended: false, agents: Vec::new() });
            at
        });
        let agents = &mut board.records[at].agents;
        // The last entry stands for all later agents, so it stays empty.
        let needed = view.others.len().max(usize::from(view.agent) + 1) + 1;
        agents.extend((agents.len()..needed).map(|agent| Released { agent: agent as Agent, ..Released::default() }));
        for (agent, epoch) in view.others.iter().copied().enumerate().chain([(view.agent.into(), view.epoch)]) {
            let known = &mut agents[agent];
            if epoch > known.latest {
                *known = Released { older: known.latest, latest: epoch, time: board.time, ..*known };
            }
        }
        board.flags.resize(SLOTS, Heard::default());
        board.flags[slot].join(&heard);
        releases.any.store(true, SeqCst);
    }

    pub(super) fn import(&mut self, heard: &Heard) {
        if heard.time == 0 {
            return;
        }
        let View { agent, epoch, .. } = self.me().view;
        let at = self.imports.binary_search_by_key(&agent, |import| import.0).unwrap_or_else(|at| {
            self.imports.insert(at, (agent, [(epoch, Heard::default()); 2]));
            at
        });
        let [latest, older] = &mut self.imports[at].1;
        if latest.0 != epoch {
            (older.1, latest.0) = (latest.1, epoch);
        }
        latest.1.join(heard);
    }

    pub(super) fn has_heard_of_others(&self) -> bool {
        self.heard_by(&self.me().view).any(|heard| heard.time > 0)
    }

    /// Whether the current thread knows of an epoch in another cluster.
    pub(super) fn knows_foreign(&self, cluster: u32, agent: Agent, epoch: u32) -> bool {
        let mut heard = self.heard_by(&self.me().view).filter(|heard| heard.includes(cluster)).peekable();
        let released = heard.peek().and_then(|_| {
            let board = lock(&self.memory.releases.board);
            let Ok(at) = board.find(cluster) else {
                return (cluster < board.forgotten).then_some(Released { older: u32::MAX, ..Released::default() });
            };
            let agents = &board.records[at].agents;
            Some(agents[agents.partition_point(|entry| entry.agent <= agent) - 1])
        });
        released.is_some_and(|Released { older, latest, time, .. }| {
            epoch <= older || epoch <= latest && heard.any(|heard| heard.time >= time)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_board_forgets_the_oldest_clusters_that_have_ended() {
        let mut board = Board::default();
        for cluster in 0..2 * KEPT as u32 {
            board.records.push_back(Record { cluster, has_ended: false, agents: vec![Released::default()] });
            if cluster > 0 {
                board.close(cluster);
            }
        }
        assert_eq!((board.records.len(), board.find(0), board.forgotten), (KEPT + 1, Ok(0), KEPT as u32));
    }

    #[test]
    fn too_many_ranges_close_their_smallest_gap() {
        let mut heard = Heard::default();
        for cluster in [40, 10, 11, 30, 20, 23] {
            heard.join(&Heard { time: 1, clusters: [(cluster, cluster + 1), (0, 0), (0, 0), (0, 0)] });
        }
        assert_eq!(heard.clusters, [(10, 12), (20, 24), (30, 31), (40, 41)]);
    }
}
