//! Running a launch's clusters side by side, and more of them when those that run all wait for another.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::Duration;

use rayon::prelude::*;

use super::access::Place;
use super::counts::Counts;
use super::fault::{Checked, Fault, require};
use super::global::Memory;
use super::launch::{Launch, volume};
use super::{Machine, lock};

/// The most clusters that run at once, each on a thread of this process.
const MOST_RESIDENT: u64 = 1024;
/// A cluster whose threads read this many unchanged flags in a row is taken to wait for another.
const STALL: u64 = 256;
/// After so many stalls in a row in which nothing changed anywhere, nothing ever will.
const MOST_STALLS: u32 = 1 << 12;
/// A read of a flag takes as long as this many steps, since it changes threads.
const POLL_STEPS: u64 = 8;

/// A front end: runs one cluster to its end.
pub type RunCluster<'a> = &'a (dyn Fn(Machine) -> Checked<Counts> + Sync);

/// Whether a cluster waits for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    No,
    Still,
    /// Its flags stay the same, but its registers don't: it may be in a long loop that ends.
    Restless,
}

/// A cluster's reads of flags, since the last one that found something new.
#[derive(Default)]
pub struct Polls {
    pub idle: u64,
    hopeless_stalls: u32,
    /// Set by a front end that sees a thread change during a stall.
    pub has_moved: bool,
}

impl Polls {
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.idle >= STALL
    }
}

/// What a cluster that waits for another may expect.
pub enum Outlook {
    Hopeful,
    /// As the next, but one of them is restless.
    Doubtful,
    /// All that run wait, and no other can start.
    Hopeless,
    /// Another has found a fault.
    Abandoned,
}

/// Whether this process is a fork of one that has launched. Rayon's threads stayed behind, and would be waited for.
fn is_forked() -> bool {
    static FIRST: OnceLock<u32> = OnceLock::new();
    *FIRST.get_or_init(std::process::id) != std::process::id()
}

struct Crew<'a> {
    launch: &'a Launch,
    memory: &'a Memory,
    params: &'a [u8],
    run_cluster: RunCluster<'a>,
    /// How many clusters to run in all, and at once.
    wanted: u64,
    most: u64,
    next: AtomicU64,
    running: AtomicU64,
    stalled: AtomicU64,
    restless: AtomicU64,
    /// The counts so far, or the fault of the lowest turn, so that a bug common to all reads the same every time.
    outcome: Mutex<Result<Counts, (u64, Box<Fault>)>>,
}

impl Launch {
    /// Gives each cluster's machine to a front end's `run_cluster`, with at most `most_threads` alive at a time.
    pub(crate) fn drive(
        &self,
        memory: &mut Memory,
        params: &[u8],
        most_threads: usize,
        run_cluster: RunCluster,
    ) -> Checked<Counts> {
        self.validate()?;
        let clusters = volume(self.clusters());
        memory.begin_launch(clusters)?;
        let wanted = clusters.min(self.sample);
        let most = (most_threads as u64 / (volume(self.block) * volume(self.cluster))).clamp(1, MOST_RESIDENT);
        let ([next, running, stalled, restless], outcome) = (Default::default(), Mutex::new(Ok(Counts::default())));
        let crew =
            Crew { launch: self, memory, params, run_cluster, wanted, most, next, running, stalled, restless, outcome };
        thread::scope(|scope| {
            let work = |_| {
                crew.running.fetch_add(1, SeqCst);
                while crew.run_next(scope) {}
                crew.running.fetch_sub(1, SeqCst);
            };
            if is_forked() {
                work(0);
            } else {
                (0..wanted.min(most).min(rayon::current_num_threads() as u64)).into_par_iter().for_each(work);
            }
        });
        crew.outcome.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()).map_err(|(_, fault)| fault)
    }
}

impl Crew<'_> {
    /// False if no cluster was left.
    fn run_next<'s>(&'s self, scope: &'s Scope<'s, '_>) -> bool {
        let turn = self.next.fetch_add(1, SeqCst);
        if turn >= self.wanted {
            return false;
        }
        let (last, is_abandoned) = (Cell::new(Stall::No), Cell::new(false));
        let report = |stall: Stall| {
            let before = last.replace(stall);
            let change = |count: &AtomicU64, was: bool, is: bool| {
                count.fetch_add(u64::from(is).wrapping_sub(was.into()), SeqCst);
            };
            change(&self.restless, before == Stall::Restless, stall == Stall::Restless);
            change(&self.stalled, before != Stall::No, stall != Stall::No);
            let outlook = if stall == Stall::No { Outlook::Hopeful } else { self.wait(scope) };
            is_abandoned.set(is_abandoned.get() || matches!(outlook, Outlook::Abandoned));
            outlook
        };
        let clusters = volume(self.launch.clusters());
        let cluster = (turn * clusters + clusters / 2) / self.wanted;
        let result = (self.run_cluster)(Machine::new(self.launch, self.memory, self.params, cluster, &report));
        report(Stall::No);
        match (&mut *lock(&self.outcome), result) {
            (Ok(counts), Ok(more)) => counts.add(more),
            (Err((first, _)), Err(_)) if *first < turn || is_abandoned.get() => {}
            (Err(_), Ok(_)) => {}
            (outcome, Err(fault)) => {
                self.next.store(self.wanted, SeqCst);
                *outcome = Err((turn, fault));
            }
        }
        true
    }

    fn wait<'s>(&'s self, scope: &'s Scope<'s, '_>) -> Outlook {
        if lock(&self.outcome).is_err() {
            return Outlook::Abandoned;
        }
        let running = self.running.load(SeqCst);
        if self.stalled.load(SeqCst) >= running {
            if running >= self.most || self.next.load(SeqCst) >= self.wanted {
                thread::yield_now();
                return if self.restless.load(SeqCst) > 0 { Outlook::Doubtful } else { Outlook::Hopeless };
            }
            let help = move || {
                self.run_next(scope);
                self.running.fetch_sub(1, SeqCst);
            };
            if self.running.compare_exchange(running, running + 1, SeqCst, SeqCst).is_ok()
                && thread::Builder::new().spawn_scoped(scope, help).is_err()
            {
                self.running.fetch_sub(1, SeqCst);
                return Outlook::Hopeless;
            }
        }
        thread::sleep(Duration::from_micros(50 * running));
        Outlook::Hopeful
    }
}

impl Machine<'_> {
    /// Notes what a strong read found. A thread that finds the same again is waiting, and lets others work.
    /// One that `may_work`, as with an atomic maximum, is as likely to be in a loop that ends.
    pub fn poll(&mut self, place: Place, bytes: &[u8], may_work: bool) -> Checked {
        let value = bytes.iter().fold(0u64, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
        if self.me_mut().polled.replace((place, value)) != Some((place, value)) {
            if std::mem::take(&mut self.polls).is_stalled() {
                (self.report_stall)(Stall::No);
            }
            return Ok(());
        }
        self.polls.idle += 1;
        if self.polls.idle.is_multiple_of(STALL) && matches!(place, Place::Global(_)) {
            let is_restless = std::mem::take(&mut self.polls.has_moved) || may_work;
            let stalls = std::mem::take(&mut self.polls.hopeless_stalls);
            match (self.report_stall)(if is_restless { Stall::Restless } else { Stall::Still }) {
                Outlook::Hopeful => {}
                Outlook::Doubtful => self.toil += if may_work { 0 } else { POLL_STEPS * STALL },
                Outlook::Hopeless => {
                    self.polls.hopeless_stalls = stalls + 1;
                    require!(
                        stalls < MOST_STALLS,
                        Deadlock,
                        "it waits for a change at global address {:#x}, and so the loop never ends: every block that \
                         runs is waiting too, and no other can start",
                        place.number()
                    );
                }
                Outlook::Abandoned => self.steps = self.steps.max(self.launch.patience.saturating_add(1)),
            }
        }
        self.idle()
    }
}
