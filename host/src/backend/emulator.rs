//! Runs plans on the emulator.

use ::emulator::{Counts, MapElement, Memory, Region, Use};
use kernels_gpu::device::tma::TensorMap;

use crate::plan::{Bindings, Launch, Params, Plan, TensorSpec};
use crate::{Card, DType, Error, Problem, Result, Storage};

/// The longest job that is taken on without `--no-limit`, in seconds of one core.
const LIMIT_SECONDS: f64 = 120.0;

/// The emulator, playing one card.
#[derive(Clone, Debug)]
pub struct Emulator {
    card: Card,
    no_limit: bool,
}

/// Where a call's memory is, and its factors.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    /// The addresses of the first elements of A, B and C.
    pub matrices: [u64; 3],
    /// The address of the plan's scratch memory.
    pub scratch: u64,
    /// α.
    pub alpha: f32,
    /// β.
    pub beta: f32,
}

impl Arguments {
    const NONE: Self = Self { matrices: [0; 3], scratch: 0, alpha: 0.0, beta: 0.0 };

    fn bindings(self) -> Bindings<'static> {
        let Self { matrices: [a, b, c], scratch, alpha, beta } = self;
        Bindings { a, b, c, scratch, alpha, beta, encode: &encode }
    }
}

/// Changes how a launch is watched: whether it is counted or sampled, or leaves a barrier out.
pub type Watch<'a> = &'a dyn Fn(&mut ::emulator::Launch);

impl Emulator {
    /// With `no_limit`, it takes on jobs of any length.
    pub fn new(card: &Card, no_limit: bool) -> Self {
        Self { card: card.clone(), no_limit }
    }

    /// Refuses a job that would take minutes.
    pub fn admit(&self, problem: &Problem, plan: &Plan) -> Result<()> {
        self.admit_seconds(problem, seconds(problem, plan))
    }

    /// The same, for a job of which the caller knows the length.
    pub fn admit_seconds(&self, problem: &Problem, seconds: f64) -> Result<()> {
        if self.no_limit || seconds <= LIMIT_SECONDS {
            return Ok(());
        }
        let Problem { m, n, k, .. } = problem;
        Err(Error::input(format!(
            "{m}x{n}x{k} would take the emulator about {:.0} minutes of processor time, and its limit is {:.0}; \
             try a smaller problem, or lift the limit with --no-limit (in a program: OXGEMM_NO_LIMIT=1)",
            (seconds / 60.0).ceil(),
            LIMIT_SECONDS / 60.0
        )))
    }

    /// Runs a plan with every check on, and gives each launch's counts.
    ///
    /// # Safety
    /// The problem's elements and the plan's scratch must be host memory at these addresses, which nothing else
    /// changes meanwhile. C and the scratch must be writable.
    pub unsafe fn run(
        &self,
        plan: &Plan,
        problem: &Problem,
        arguments: Arguments,
        watch: Watch,
    ) -> Result<Vec<Counts>> {
        // SAFETY: the caller's promise.
        let memory = unsafe { Memory::new(regions(plan, problem, arguments)) };
        self.run_in(memory, plan, problem, arguments, watch)
    }

    /// Counts what at most `clusters` clusters of each launch do. No matrix is allocated: all reads give zeros.
    pub fn count(&self, plan: &Plan, problem: &Problem, clusters: u64) -> Result<Vec<Counts>> {
        // Far enough apart for any matrix, and no better aligned than the problem says.
        let place = |index: u64, storage: Storage| (index << 61) + u64::from(storage.alignment % 16);
        let factor = |is_zero| if is_zero { 0.0 } else { 1.0 };
        let arguments = Arguments {
            matrices: [place(1, problem.a), place(2, problem.b), place(3, problem.c)],
            scratch: 4 << 61,
            alpha: factor(problem.alpha_is_zero),
            beta: factor(problem.beta_is_zero),
        };
        let memory = Memory::phantom(regions(plan, problem, arguments));
        self.run_in(memory, plan, problem, arguments, &|launch| (launch.count, launch.sample) = (true, clusters))
    }

    fn run_in(
        &self,
        mut memory: Memory,
        plan: &Plan,
        problem: &Problem,
        arguments: Arguments,
        watch: Watch,
    ) -> Result<Vec<Counts>> {
        // No kernel that ends needs more instructions than this, even with one block and a large tile.
        let needed = 4.0 * padded_products(problem, 128);
        let watch = |launch: &mut ::emulator::Launch| {
            launch.patience = launch.patience.max(needed as u64);
            watch(launch);
        };
        plan.launches.iter().map(|launch| self.start(launch, &mut memory, arguments, &watch)).collect()
    }

    /// Runs one kernel, whose parameter needs no bindings, and counts what it does.
    ///
    /// # Safety
    /// As for [`Memory::new`].
    pub unsafe fn launch(&self, launch: &Launch, regions: &[Region]) -> Result<Counts> {
        // SAFETY: the caller's promise.
        let mut memory = unsafe { Memory::new(regions.to_vec()) };
        self.start(launch, &mut memory, Arguments::NONE, &|launch| launch.count = true)
    }

    fn start(&self, launch: &Launch, memory: &mut Memory, arguments: Arguments, watch: Watch) -> Result<Counts> {
        let (kernel, card) = (launch.kernel, &self.card);
        let failure = |why: String| Error::Kernel(format!("kernel `{}`: {why}", kernel.name));
        let threads = launch.block.iter().map(|&side| u64::from(side)).product::<u64>();
        if threads > kernel.needs.threads.into() {
            return Err(failure(format!(
                "a block of {threads} threads, but it states at most {}",
                kernel.needs.threads
            )));
        }
        if !launch.fits(card) {
            return Err(Error::lacking(format!("the {} can't launch {launch:?}", card.name)));
        }
        let mut emulated = ::emulator::Launch::new(launch.grid, launch.block);
        (emulated.cluster, emulated.shared_bytes, emulated.overlaps) =
            (launch.cluster, launch.shared_bytes, launch.overlaps);
        watch(&mut emulated);
        let params = launch.params(&arguments.bindings())?;
        // SAFETY: the bytes are those of `params`, and the emulator reads only the tensor maps among them.
        let bytes = unsafe { std::slice::from_raw_parts(params.as_ptr(), size_of::<Params>()) };
        // SAFETY: the launch made this parameter for this kernel.
        let thread = || unsafe { (kernel.emulate)(params.as_ptr()) };
        emulated.run(memory, bytes, &thread).map_err(|fault| failure(fault.to_string()))
    }
}

fn encode(spec: &TensorSpec) -> Result<TensorMap> {
    let element = match spec.dtype {
        DType::Tf32 => MapElement::Tf32,
        dtype if dtype.size() == 2 => MapElement::Bits16,
        _ => MapElement::Bits32,
    };
    let (address, size) = (spec.address, spec.size.map(u64::from));
    let map =
        ::emulator::TensorMap { address, element, size, stride: spec.row_bytes, tile: spec.box_size, swizzle: 128 };
    map.encode().map(TensorMap).map_err(|fault| Error::Kernel(fault.to_string()))
}

/// Exactly the memory that the edge rules let a call touch.
fn regions(plan: &Plan, problem: &Problem, arguments: Arguments) -> Vec<Region> {
    let (&Problem { m, n, k, dtype, out_dtype, .. }, [a, b, c]) = (problem, arguments.matrices);
    let matrix = |name, address, dtype: DType, rows: u32, cols: u32, storage: Storage, usage| {
        let axes = [(rows.into(), storage.row_stride), (cols.into(), storage.col_stride)];
        Region::matrix(name, address, dtype.size() as u64, axes, usage)
    };
    let mut regions = Vec::new();
    if !problem.alpha_is_zero && k > 0 {
        regions.push(matrix("A", a, dtype, m, k, problem.a, Use::Input));
        regions.push(matrix("B", b, dtype, k, n, problem.b, Use::Input));
    }
    let output = if problem.beta_is_zero { Use::Output } else { Use::InOut };
    regions.push(matrix("C", c, out_dtype, m, n, problem.c, output));
    if plan.scratch_bytes > 0 {
        regions.push(Region::bytes("the scratch memory", arguments.scratch, plan.scratch_bytes, Use::Output));
    }
    regions
}

/// Multiply-adds, when tiles are at least `side` square.
fn padded_products(problem: &Problem, side: u32) -> f64 {
    let k = if problem.alpha_is_zero { 0 } else { problem.k };
    f64::from(problem.m.max(side)) * f64::from(problem.n.max(side)) * f64::from(k.max(1))
}

/// Roughly how long one core takes over a plan. It depends on no clock, so a job is refused everywhere or nowhere.
pub fn seconds(problem: &Problem, plan: &Plan) -> f64 {
    let volume = |size: [u32; 3]| size.into_iter().map(f64::from).product::<f64>();
    let threads: f64 = plan.launches.iter().map(|launch| volume(launch.grid) * volume(launch.block)).sum();
    let Some(main) = plan.launches.iter().max_by_key(|launch| launch.shared_bytes) else { return 0.0 };
    // Nanoseconds for a multiply-add, and the side of a tile. Every access is checked, so the fewer the quicker.
    let (nanoseconds, side) = match (main.kernel.needs.arch, problem.dtype) {
        (90, DType::F32) => (1.0, 128),
        (90, _) => (0.25, 128),
        _ if main.shared_bytes == 0 => (30.0, 1),
        (_, DType::F32) if main.kernel.needs.threads == 1024 => (30.0, 32),
        (_, DType::F32) => (5.0, 128),
        _ => (2.0, 128),
    };
    let outputs = f64::from(problem.m) * f64::from(problem.n);
    (nanoseconds * padded_products(problem, side) + 100.0 * outputs + 500.0 * threads) * 1e-9
}
