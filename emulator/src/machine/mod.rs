//! One cluster while it runs: its blocks and its threads.

pub mod access;
pub mod barrier;
pub mod bulk;
pub mod crew;
pub mod foreign;
pub mod fragment;
pub mod history;
pub mod lanes;
pub mod named;
pub mod ordering;
pub mod site;
pub mod wmma;

pub mod blame;
pub mod clock;
pub mod counter;
pub mod counts;
mod counts_text;
pub mod cp_async;
pub mod descriptor;
pub mod element;
pub mod fault;
pub mod global;
pub mod launch;
pub mod mbarrier;
pub mod region;
pub mod shadow;
pub mod shared;
pub mod tensor_core;
pub mod tensor_map;
pub mod tiled_map;
pub mod tma;
mod turn;
pub mod wgmma;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::Location;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard};

use corosensei::Yielder;

use self::access::Place;
use self::barrier::{ClusterBarrier, Wait, Warp};
use self::clock::{Agent, Clock, Joins, News, View};
use self::counter::Counter;
use self::counts::Counts;
use self::crew::{Outlook, Polls, Stall};
use self::fault::Fault;
use self::foreign::Imports;
use self::global::Memory;
use self::lanes::Met;
use self::launch::{Launch, unflatten, volume};
use self::mbarrier::Mbarrier;
use self::named::NamedBarrier;
use self::ordering::{Fences, Flags, Scope};
use self::shadow::{Access, Op, Site};
use self::shared::Shared;

/// The kernel launched before this one. Its only epoch is its end.
pub const PRIOR_GRID: Agent = 0;
/// The agent of the cluster's first thread.
pub const FIRST_THREAD: Agent = 1;

/// Locks a mutex whose contents stay usable after a kernel's panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// A stable sort of a few items. The standard library's would add seconds to this crate's build.
pub fn sort_few<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    for mut at in 1..items.len() {
        while at > 0 && key(&items[at - 1]) > key(&items[at]) {
            items.swap(at - 1, at);
            at -= 1;
        }
    }
}

pub struct Thread {
    /// Its block's rank in the cluster.
    pub rank: usize,
    /// Its number in the block, and the same as coordinates.
    pub number: usize,
    pub index: [u32; 3],
    /// Its warp's number in the cluster.
    pub warp: usize,
    pub view: View,
    /// The epochs that ended with a proxy fence, and what it knew at the last.
    pub fences: Vec<u32>,
    pub view_at_fence: Option<View>,
    /// The last epoch that ended with a fence which publishes new mbarriers.
    pub init_fence: u32,
    pub ordering: Option<Box<Fences>>,
    /// What its last strong read found.
    pub polled: Option<(Place, u64)>,
    pub tries: mbarrier::Tries,
    /// The true votes at its last block barrier, and all votes.
    pub tally: (u32, u32),
    pub met: Option<Rc<Met>>,
    pub waiting: Option<(Wait, Site, &'static str)>,
    pub exited: bool,
    /// Whether it has written global memory since its last block barrier.
    pub has_stored: bool,
    /// The phase of the cluster barrier at which it has arrived and not yet waited.
    pub cluster_phase: Option<u32>,
    pub copies: cp_async::Copies,
    pub stores: bulk::Stores,
    pub wgmma: wgmma::Issuer,
    pub yielder: *const Yielder<(), ()>,
}

impl Thread {
    /// What it knew at its last fence that releases to the cluster.
    pub fn fenced_for_cluster(&self) -> Option<&View> {
        self.ordering.as_ref()?.released[Scope::Cluster as usize].as_ref()
    }
}

pub struct Block {
    pub index: [u32; 3],
    pub shared: Shared,
    pub barriers: [NamedBarrier; 16],
    pub mbarriers: Vec<Mbarrier>,
    pub warpgroups: Vec<wgmma::Warpgroup>,
    pub running: usize,
    /// The latest access by each agent that needs this block alive, less those that a thread knew of as it exited.
    pub visitors: Vec<Access>,
}

pub struct Machine<'a> {
    pub launch: &'a Launch,
    pub memory: &'a Memory,
    pub params: &'a [u8],
    /// The cluster's number in the launch.
    pub cluster: u64,
    pub block_size: usize,
    pub blocks: Vec<Block>,
    pub warps: Vec<Warp>,
    pub threads: Vec<Thread>,
    pub cluster_barrier: ClusterBarrier,
    pub loads: VecDeque<bulk::Load>,
    pub joins: Joins,
    flags: Flags,
    imports: Imports,
    /// Tells the other clusters whether this one waits for them.
    report_stall: &'a dyn Fn(Stall) -> Outlook,
    pub polls: Polls,
    warnings: RefCell<Vec<(Site, Fault)>>,
    pub counter: Option<Counter>,
    /// The running thread, its line and its instruction.
    pub current: usize,
    pub site: Site,
    pub instruction: &'static str,
    /// Set when the running thread must give way.
    pub pause: bool,
    pub fault: Option<Box<Fault>>,
    ready: VecDeque<usize>,
    agents: Agent,
    pub steps: u64,
    /// What releases have cost, in steps. Kept apart, since turns end at round numbers of `steps`.
    toil: u64,
}

impl<'a> Machine<'a> {
    pub fn new(
        launch: &'a Launch,
        memory: &'a Memory,
        params: &'a [u8],
        cluster: u64,
        report_stall: &'a dyn Fn(Stall) -> Outlook,
    ) -> Self {
        let (block_size, ranks) = (volume(launch.block) as usize, volume(launch.cluster) as usize);
        let (count, warps_per_block, nothing) = (ranks * block_size, block_size.div_ceil(32), Clock::default());
        let thread = |id: usize| {
            let (rank, number) = (id / block_size, id % block_size);
            Thread {
                rank,
                number,
                index: unflatten(number as u64, launch.block),
                warp: rank * warps_per_block + number / 32,
                view: View { agent: FIRST_THREAD + id as Agent, epoch: 1, others: nothing.clone() },
                fences: Vec::new(),
                view_at_fence: None,
                init_fence: 0,
                ordering: None,
                polled: None,
                tries: Default::default(),
                tally: (0, 0),
                met: None,
                waiting: None,
                exited: false,
                has_stored: false,
                cluster_phase: None,
                copies: Default::default(),
                stores: Default::default(),
                wgmma: Default::default(),
                yielder: std::ptr::null(),
            }
        };
        let block = |rank| Block {
            index: launch.block_index(cluster, rank),
            shared: Shared::new(launch.shared_bytes, launch.reserved_shared),
            barriers: Default::default(),
            mbarriers: Vec::new(),
            warpgroups: (0..block_size / 128).map(|_| Default::default()).collect(),
            running: block_size,
            visitors: Vec::new(),
        };
        let warp = |warp: usize| Warp::new((block_size - warp % warps_per_block * 32).min(32));
        Self {
            launch,
            memory,
            params,
            cluster,
            block_size,
            blocks: (0..ranks).map(block).collect(),
            warps: (0..ranks * warps_per_block).map(warp).collect(),
            threads: (0..count).map(thread).collect(),
            cluster_barrier: ClusterBarrier::new(count),
            loads: VecDeque::new(),
            joins: Joins::default(),
            flags: Flags::default(),
            imports: Imports::new(),
            report_stall,
            polls: Polls::default(),
            warnings: RefCell::default(),
            counter: launch.count.then(|| Counter::new(ranks * warps_per_block)),
            current: 0,
            site: Location::caller().into(),
            instruction: "",
            pause: false,
            fault: None,
            ready: (0..count).collect(),
            agents: FIRST_THREAD + 2 * count as Agent,
            steps: 0,
            toil: 0,
        }
    }

    #[inline]
    pub fn me(&self) -> &Thread {
        &self.threads[self.current]
    }

    #[inline]
    pub fn me_mut(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    #[inline]
    pub fn lane(&self) -> usize {
        self.me().number % 32
    }

    /// An access by the current thread, now.
    #[inline]
    pub fn access(&self, op: Op) -> Access {
        let view = &self.me().view;
        Access { site: Some(self.site), epoch: view.epoch, agent: view.agent, op }
    }

    /// Names a unit that works asynchronously.
    pub fn new_agent(&mut self) -> Agent {
        self.agents += 1;
        self.agents - 1
    }

    /// The thread that an agent stands for, unless it is an asynchronous unit.
    pub fn thread_of(&self, agent: Agent) -> Option<usize> {
        Some(usize::from(agent.checked_sub(FIRST_THREAD)?)).filter(|&thread| thread < self.threads.len())
    }

    /// `griddepcontrol.wait`
    pub fn wait_for_prior_grid(&mut self) {
        if self.launch.overlaps {
            self.learn(self.current, News::Epoch(PRIOR_GRID, 1));
        }
    }

    pub fn learn(&mut self, thread: usize, news: News) {
        self.joins.learn(&mut self.threads[thread].view, news);
    }

    pub fn finish(self) -> Counts {
        self.memory.releases.close(self.cluster_number());
        let warnings = self.warnings.into_inner().into_iter().map(|(_, warning)| warning).collect();
        let lines = self.counter.map(Counter::into_lines).unwrap_or_default();
        Counts { blocks: self.blocks.len() as u64, lines, warnings }
    }
}
