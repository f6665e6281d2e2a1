//! Runs plans on the emulator.

use ::emulator::{Counts, Kind, MapElement, Memory, Region, Use};
use kernels_gpu::Needs;
use kernels_gpu::device::tma::TensorMap;

use super::{Call, Operand};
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
            "{m}x{n}x{k} could take the emulator about {:.0} minutes of processor time, and its limit is {:.0}; \
             try a smaller problem, or lift the limit with --no-limit (in a program: OXGEMM_NO_LIMIT=1)",
            (seconds / 60.0).ceil(),
            LIMIT_SECONDS / 60.0
        )))
    }

    /// Runs a plan with every check on, and gives each launch's counts.
    ///
    /// # Safety
    /// The call's elements and the plan's scratch must be host memory, which nothing else changes meanwhile.
    /// C and the scratch must be writable.
    pub unsafe fn run(&self, plan: &Plan, call: &Call, scratch: u64) -> Result<Vec<Counts>> {
        // SAFETY: the caller's promise.
        unsafe { self.run_watched(plan, call, scratch, &|_| ()) }
    }

    /// The same, with a say in how each launch is watched.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn run_watched(&self, plan: &Plan, call: &Call, scratch: u64, watch: Watch) -> Result<Vec<Counts>> {
        // SAFETY: the caller's promise.
        self.run_in(unsafe { Memory::new(regions(plan, call, scratch)) }, plan, call, scratch, watch)
    }

    /// Counts what at most `clusters` clusters of each launch do. No matrix is allocated: all hold zeros.
    pub fn count(&self, plan: &Plan, problem: &Problem, clusters: u64) -> Result<Vec<Counts>> {
        // Far enough apart for any matrix, and no better aligned than the problem says.
        let operand = |index: u64, rows: u32, cols: u32, Storage { row_stride, col_stride, alignment }, dtype| {
            let address = (index << 61) + u64::from(alignment % 16);
            Operand { address, rows: rows.into(), cols: cols.into(), row_stride, col_stride, dtype }
        };
        let factor = |is_zero| if is_zero { 0.0 } else { 1.0 };
        let call = Call {
            a: operand(1, problem.m, problem.k, problem.a, problem.dtype),
            b: operand(3, problem.k, problem.n, problem.b, problem.dtype),
            c: operand(5, problem.m, problem.n, problem.c, problem.out_dtype),
            alpha: factor(problem.alpha_is_zero),
            beta: factor(problem.beta_is_zero),
        };
        let scratch = 7 << 61;
        let watch = |launch: &mut ::emulator::Launch| (launch.count, launch.sample) = (true, clusters);
        self.run_in(Memory::phantom(regions(plan, &call, scratch)), plan, &call, scratch, &watch)
    }

    fn run_in(&self, mut memory: Memory, plan: &Plan, call: &Call, scratch: u64, watch: Watch) -> Result<Vec<Counts>> {
        // No kernel that ends needs more instructions than this, even with one block and a large tile.
        let needed = 4.0 * padded_products(&call.problem()?, 128, 1);
        let watch = |launch: &mut ::emulator::Launch| {
            launch.patience = launch.patience.max(needed as u64);
            watch(launch);
        };
        let bindings = call.bindings(scratch, &encode);
        plan.launches.iter().map(|launch| self.start(launch, &mut memory, &bindings, &watch)).collect()
    }

    /// Runs one kernel, whose parameter needs no bindings, and counts what it does.
    ///
    /// # Safety
    /// As for [`Memory::new`].
    pub unsafe fn launch(&self, launch: &Launch, regions: &[Region]) -> Result<Counts> {
        // SAFETY: the caller's promise.
        let mut memory = unsafe { Memory::new(regions.to_vec()) };
        self.start(launch, &mut memory, &Call::NONE.bindings(0, &encode), &|launch| launch.count = true)
    }

    fn start(&self, launch: &Launch, memory: &mut Memory, bindings: &Bindings, watch: Watch) -> Result<Counts> {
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
        let params = launch.params(bindings)?;
        // SAFETY: the bytes are those of `params`, and the emulator reads only the tensor maps among them.
        let bytes = unsafe { std::slice::from_raw_parts(params.as_ptr(), size_of::<Params>()) };
        // SAFETY: the launch made this parameter for this kernel.
        let thread = || unsafe { (kernel.emulate)(params.as_ptr()) };
        emulated.run(memory, bytes, &thread).map_err(|fault| match fault.kind {
            Kind::Resources => Error::lacking(fault.detail),
            _ => failure(fault.to_string()),
        })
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
fn regions(plan: &Plan, call: &Call, scratch: u64) -> Vec<Region> {
    let output = if call.beta == 0.0 { Use::Output } else { Use::InOut };
    let region = |(matrix, name): (&Operand, &str)| {
        let axes = [(matrix.rows, matrix.row_stride), (matrix.cols, matrix.col_stride)];
        let usage = if name == "C" { output } else { Use::Input };
        Region::matrix(name, matrix.address, matrix.dtype.size() as u64, axes, usage)
    };
    let scratch = Region::bytes("the scratch memory", scratch, plan.scratch_bytes, Use::Output);
    call.touched().map(region).chain((plan.scratch_bytes > 0).then_some(scratch)).collect()
}

/// Multiply-adds, when tiles are at least `side` square and `step` deep.
fn padded_products(problem: &Problem, side: u32, step: u32) -> f64 {
    let k = if problem.alpha_is_zero { 0 } else { problem.k };
    f64::from(problem.m.max(side)) * f64::from(problem.n.max(side)) * f64::from(k.max(step))
}

/// Roughly how long one core takes over a plan. It depends on no clock, so a job is refused everywhere or nowhere.
pub fn seconds(problem: &Problem, plan: &Plan) -> f64 {
    let volume = |size: [u32; 3]| size.into_iter().map(f64::from).product::<f64>();
    let threads: f64 = plan.launches.iter().map(|launch| volume(launch.grid) * volume(launch.block)).sum();
    let Some(main) = plan.launches.iter().max_by_key(|launch| launch.shared_bytes) else { return 0.0 };
    // Nanoseconds for a multiply-add, and the least tile. Every access is checked, so the fewer the quicker.
    let Needs { arch, threads: block, .. } = main.kernel.needs;
    let (nanoseconds, side, step) = match problem.dtype {
        _ if main.shared_bytes == 0 || main.kernel.name.starts_with("gemv") => (35.0, 1, 1),
        // `split` is several times quicker, but its data may call for plain multiply-adds.
        DType::F32 if arch == 90 => (12.0, 16, 16),
        _ if arch == 90 => (0.4, 128, 64),
        DType::F32 if block == 1024 => (65.0, 32, 32),
        DType::F32 => (15.0, 128, 8),
        _ => (3.0, 128, 32),
    };
    let outputs = f64::from(problem.m) * f64::from(problem.n);
    (nanoseconds * padded_products(problem, side, step) + 100.0 * outputs + 500.0 * threads) * 1e-9
}
