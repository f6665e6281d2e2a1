//! A launch on the emulator.

use anyhow::{Result, ensure};
use driver::Geometry;
use emulator::{Kind, Launch, Memory, Region};
use runtime::backend::refusal;
use runtime::backend::{Backend, Choice, Selection};
use runtime::{Card, Error};

use super::{Job, Outcome};

/// Even the shortest kernel takes minutes over more threads than this.
const MOST_THREADS: u64 = 1 << 27;
/// Beside a GPU the emulator only counts, and about this many threads are enough for that.
const SAMPLE_THREADS: u64 = 1 << 15;

/// How closely the emulator watches.
#[derive(Clone, Copy)]
pub struct Watch {
    pub explain: bool,
    pub strict: bool,
    pub no_limit: bool,
}

pub(super) fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

pub(super) fn run(job: &Job, backend: &Backend, watch: Watch, outcome: &mut Outcome) -> Result<()> {
    let kernel = job.module.kernel(&job.entry).map_err(refusal)?;
    let Geometry { grid, block, cluster, shared_bytes, .. } = job.geometry;
    let mut launch = Launch::new(grid, block);
    (launch.cluster, launch.shared_bytes) = (cluster, shared_bytes);
    (launch.count, launch.strict) = (watch.explain, watch.strict);
    let is_sample = backend.gpu().is_some();
    if is_sample {
        launch.sample = SAMPLE_THREADS.div_ceil(volume(block).saturating_mul(volume(cluster)).max(1));
    } else {
        admit(job, backend.card(), kernel.static_shared_bytes(), watch)?;
    }
    if watch.no_limit {
        launch.patience = u64::MAX / 2;
    }

    let host = Backend::open(&Selection { choice: Choice::Emulator, ..Selection::default() })?;
    let (buffers, params) = job.arguments.upload(&host)?;
    let regions = job.arguments.arrays().zip(&buffers).map(|(array, buffer)| {
        Region::bytes(&array.path.display().to_string(), buffer.address(), array.bytes as u64, array.usage)
    });
    // SAFETY: each region is a buffer of ours, which outlives the memory and is not touched meanwhile.
    let report = kernel.run(&launch, &mut unsafe { Memory::new(regions.collect()) }, &params);
    let counts = report.result.map_err(|fault| {
        // What it printed may be a panic's message.
        crate::output::to_stderr(format_args!("{}", report.printed));
        let message = format!("kernel `{}`: {fault}", job.entry);
        match fault.kind {
            Kind::Resources => Error::lacking(message),
            Kind::Illegal if fault.culprit.is_none() => Error::input(message),
            _ => Error::Kernel(message),
        }
    })?;
    outcome.warnings = report.warnings;
    outcome.counts = watch.explain.then_some(counts);
    if !is_sample {
        (outcome.printed, outcome.results) = (report.printed, job.arguments.download(&buffers)?);
    }
    Ok(())
}

/// Refuses what the card that is played couldn't run, and what would take too long.
fn admit(job: &Job, card: &Card, static_shared: u32, watch: Watch) -> Result<()> {
    job.module.check_card(card.arch).map_err(refusal)?;
    let Geometry { grid, block, cluster, shared_bytes, .. } = job.geometry;
    ensure!(card.arch >= 90 || cluster == [1; 3], "--cluster needs sm_90, and the {} is sm_{}", card.name, card.arch);
    let (shared, most) = (static_shared.saturating_add(shared_bytes), card.shared_per_block);
    ensure!(shared <= most, "a block needs {shared} bytes of shared memory, and the {} gives it {most}", card.name);
    let threads = volume(grid).saturating_mul(volume(block));
    ensure!(
        watch.no_limit || threads <= MOST_THREADS,
        "{threads} threads would take the emulator minutes or more, and its limit is {MOST_THREADS}; \
         try a smaller grid, or lift the limit with --no-limit"
    );
    Ok(())
}
