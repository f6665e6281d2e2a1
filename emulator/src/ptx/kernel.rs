//! A loaded kernel, and launching it.

use std::fmt;
use std::sync::Arc;

use super::limits;
use super::link::Linked;
use super::param::Param;
use super::run::{Console, run_cluster};
use super::space::Space;
use crate::machine::Machine;
use crate::machine::counts::Counts;
use crate::machine::fault::{Checked, Fault, require};
use crate::machine::global::Memory;
use crate::machine::launch::{Launch, volume};
use crate::machine::region::{Region, Use};

/// The most threads that exist at one time, over all clusters.
const MOST_THREADS: usize = 1 << 16;
/// What a tensor map among the parameters may need.
const PARAMS_ALIGN: usize = 128;

/// One entry of a [`Module`](super::Module).
#[derive(Clone)]
pub struct Kernel(Arc<Linked>);

/// All that came of a launch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// What it did, or its first fault.
    pub result: Result<Counts, Box<Fault>>,
    /// What a [strict](Launch::strict) launch would have stopped at.
    pub warnings: Vec<Fault>,
    /// What it printed, a cluster at a time in the order of the grid.
    pub printed: String,
}

impl Kernel {
    pub(super) fn new(linked: Linked) -> Self {
        Self(Arc::new(linked))
    }

    /// Its name in the PTX.
    pub fn name(&self) -> &str {
        &self.0.function(0).name
    }

    /// Its parameters, in order.
    pub fn params(&self) -> &[Param] {
        &self.0.entry().params
    }

    /// The bytes of all its parameters, with the padding between them.
    pub fn param_bytes(&self) -> usize {
        self.params().last().map_or(0, |param| param.offset + param.size)
    }

    /// The bytes of its shared variables. Dynamic shared memory comes on top.
    pub fn static_shared_bytes(&self) -> u32 {
        self.0.shared.static_bytes as u32
    }

    /// The most threads that a block may have, if it says so with `.maxntid` or `.reqntid`.
    pub fn max_threads(&self) -> Option<u32> {
        self.0.entry().max_threads.or(self.required_block().map(|size| size.into_iter().fold(1, u32::saturating_mul)))
    }

    /// Its `.reqntid`.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.0.entry().required_block
    }

    /// Its `.reqnctapercluster`. A launch with no clusters gets these.
    pub fn required_cluster(&self) -> Option<[u32; 3]> {
        self.0.entry().required_cluster
    }

    /// Its `.maxnreg`.
    pub fn max_registers(&self) -> Option<u32> {
        self.0.entry().max_registers
    }

    /// Runs it. `params` holds each parameter at its [offset](Param::offset), and `launch.shared_bytes` counts only
    /// dynamic shared memory. Besides `memory`, the kernel may use its module's variables and heap.
    pub fn run(&self, launch: &Launch, memory: &mut Memory, params: &[u8]) -> Report {
        let console = Console::default();
        let mut result = self.admit(launch, params).and_then(|whole| {
            let mut buffer = vec![0; self.param_bytes() + PARAMS_ALIGN];
            let padding = buffer.as_ptr().addr().wrapping_neg() % PARAMS_ALIGN;
            let aligned = &mut buffer[padding..][..self.param_bytes()];
            aligned.copy_from_slice(&params[..self.param_bytes()]);
            let lent = Lent::new(memory, self.regions());
            let run = |machine: Machine| run_cluster(machine, &self.0, launch.shared_bytes, &console);
            whole.drive(lent.memory, aligned, MOST_THREADS, &run)
        });
        let warnings = result.as_mut().map(|counts| std::mem::take(&mut counts.warnings)).unwrap_or_default();
        Report { result, warnings, printed: console.into_text() }
    }

    /// Refuses what the driver would, and gives the launch with all of its shared memory and its clusters.
    fn admit(&self, launch: &Launch, params: &[u8]) -> Checked<Launch> {
        let (mut whole, block, wanted) = (launch.clone(), launch.block, self.param_bytes());
        require!(params.len() >= wanted, Illegal, "{} bytes of parameters: the kernel takes {wanted}", params.len());
        if let Some(required) = self.required_block() {
            require!(block == required, Illegal, "a block of {block:?}: the kernel requires {required:?}");
        } else if let Some(most) = self.max_threads() {
            let fits = block.iter().all(|&side| side <= 1024) && volume(block) <= most.into();
            require!(fits, Illegal, "a block of {block:?}: the kernel takes at most {most} threads");
        }
        if let Some(required) = self.required_cluster() {
            let cluster = std::mem::replace(&mut whole.cluster, required);
            let agrees = cluster == required || cluster == [1; 3];
            require!(agrees, Illegal, "a cluster of {cluster:?}: the kernel requires {required:?}");
        }
        let shared = &self.0.shared;
        whole.reserved_shared = shared.reserved as usize;
        whole.shared_bytes = match launch.shared_bytes {
            0 => shared.spread_bytes as u32,
            dynamic => dynamic.saturating_add(shared.dynamic_start as u32).max(shared.spread_bytes as u32),
        };
        Ok(whole)
    }

    fn regions(&self) -> Vec<Region> {
        let program = &self.0.program;
        let variables = program.variables.iter().map(|variable| {
            let usage = if variable.space == Space::Const { Use::Input } else { Use::InOut };
            variable.storage.region(&format!("the variable `{}`", variable.name), usage)
        });
        let name = format!("the heap of {} MiB", limits::HEAP >> 20);
        variables.chain(program.heap.as_ref().map(|heap| heap.storage.region(&name, Use::InOut))).collect()
    }
}

/// A module's own memory, declared for the length of one launch.
struct Lent<'a> {
    memory: &'a mut Memory,
    addresses: Vec<u64>,
}

impl<'a> Lent<'a> {
    fn new(memory: &'a mut Memory, mut regions: Vec<Region>) -> Self {
        regions.retain(|region| region.span > 0 && !memory.declares(region.address));
        let addresses = regions.iter().map(|region| region.address).collect();
        for region in regions {
            // SAFETY: the module owns these bytes, and outlives this value, which takes them out again.
            unsafe { memory.add(region) };
        }
        Self { memory, addresses }
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        for &address in &self.addresses {
            self.memory.remove(address);
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}
