//! Runs cases to the last one, whatever happens to those before it.

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Result, anyhow};
use lab::conformance::AnyCase;
use lab::output;
use rayon::prelude::*;
use runtime::backend::{Backend, Choice, Form, Selection};
use runtime::ops::gemm::own;
use runtime::plan::Plan;

use super::tally::{Ending, Tally};
use crate::cli::options::BackendOptions;
use crate::cli::{foreign, restart};
use crate::{Error, Variant};

/// Each holds a case's matrices, of up to a few hundred megabytes.
const MOST_WORKERS: usize = 16;

/// The same kind of back end as `backend`, planning for another card.
pub fn open_for(backend: &Backend, options: &BackendOptions, target: &str) -> crate::Result<Backend> {
    let choice = if backend.gpu().is_some() { Choice::Gpu } else { Choice::Emulator };
    Backend::open(&Selection { choice, target: Some(target.into()), ..options.selection() })
}

pub struct Runner {
    own: Backend,
    targets: HashMap<String, crate::Result<Backend>>,
    /// Whether to keep failures off stdout.
    pub quiet: bool,
}

impl Runner {
    pub fn new(own: Backend, options: &BackendOptions, cases: &[AnyCase]) -> Self {
        let mut targets = HashMap::new();
        for target in cases.iter().filter_map(|case| case.target()) {
            targets.entry(target.clone()).or_insert_with(|| open_for(&own, options, target));
        }
        Self { own, targets, quiet: false }
    }

    pub fn backend(&self) -> &Backend {
        &self.own
    }

    fn backend_of(&self, case: &AnyCase) -> Result<&Backend, &Error> {
        case.target().map_or(Ok(&self.own), |target| self.targets[target].as_ref())
    }

    fn plan_of(&self, case: &AnyCase) -> Option<Plan> {
        let card = self.backend_of(case).ok()?.card();
        unwinding(|| case.plan(card)).ok()
    }

    /// Whether `text` is in the label of the case's plan, or in the name of one of its kernels.
    pub fn mentions(&self, case: &AnyCase, text: &str) -> bool {
        self.plan_of(case)
            .is_some_and(|plan| kernels(&plan).iter().chain([&plan.label]).any(|name| name.contains(text)))
    }

    /// Runs the cases that `tally` doesn't count yet, on all cores, and counts them in order.
    pub fn run(&self, cases: &[AnyCase], mut tally: Tally, timeout: Duration) -> Tally {
        let (first, fatal) = (tally.count(), tally.fatal.clone());
        let (next, turns) = (AtomicUsize::new(first), Turns::new(self.own.gpu().map(|_| first)));
        let timeout = if self.own.gpu().is_some() { timeout } else { Duration::MAX };
        let bar = output::progress(cases.len()).with_position(first as u64);
        self.compile_ahead(&cases[first..]);
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS) {
                scope.spawn(|| {
                    let indices = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    for (index, case) in indices.map_while(|index| Some((index, cases.get(index)?))) {
                        let _ = sender.send((index, self.attempt(case, &fatal, &turns, index)));
                    }
                });
            }
            let mut finished = HashMap::new();
            for (index, case) in cases.iter().enumerate().skip(first) {
                while !finished.contains_key(&index)
                    && let Ok((done, attempt)) = receiver.recv_timeout(timeout)
                {
                    finished.insert(done, attempt);
                }
                let Attempt { kernels, ending, lost_gpu } = finished.remove(&index).unwrap_or_else(|| Attempt {
                    kernels: self.plan_of(case).as_ref().map(kernels).unwrap_or_default(),
                    ending: Ending::Failed(format!(
                        "no answer in {timeout:?}: a kernel hangs, or --timeout is too short"
                    )),
                    lost_gpu: true,
                });
                if lost_gpu && !kernels.is_empty() {
                    tally.fatal.push(kernels.clone());
                }
                if let Some(lines) = tally.add(case, kernels, ending).filter(|_| !self.quiet) {
                    bar.suspend(|| outln!("{lines}"));
                }
                bar.inc(1);
                if lost_gpu {
                    bar.finish_and_clear();
                    restart::with(&tally);
                }
            }
        });
        tally
    }

    /// PTX that is missing, or that the emulator refuses, is no failure of a case.
    pub fn load_ahead(&self, cases: &[AnyCase]) -> crate::Result<()> {
        let has_only_ptx = own::get().is_some_and(|own| !own.has_source);
        let Some(emulator) = self.own.emulator().filter(|emulator| has_only_ptx || emulator.form() == Form::Ptx) else {
            return Ok(());
        };
        cases.iter().filter_map(|case| self.plan_of(case)).try_for_each(|plan| emulator.prepare(&plan))
    }

    /// The driver's compiling must not count towards a case's timeout. A driver that can, does it on all cores.
    fn compile_ahead(&self, cases: &[AnyCase]) {
        let Some(gpu) = self.own.gpu() else { return };
        let launches = cases.par_iter().filter_map(|case| self.plan_of(case)).flat_map(|plan| plan.launches);
        let kernels: HashMap<_, _> = launches.map(|launch| (launch.kernel.name, launch.kernel)).collect();
        // A kernel that doesn't compile fails its cases.
        kernels.par_iter().for_each(|(_, kernel)| drop(gpu.compile(kernel)));
    }

    /// The error is how the case ends without running.
    fn prepare(&self, case: &AnyCase, fatal: &[Vec<String>]) -> Result<(&Backend, Plan), Ending> {
        let backend = self.backend_of(case).map_err(|error| Ending::Skipped(error.to_string()))?;
        let plan = unwinding(|| case.plan(backend.card())).map_err(|error| match foreign::takes_no_strides() {
            true if case.subject() == Variant::Own.name() => {
                Ending::Skipped("the kernel's signature has no strides".into())
            }
            _ => ending_of("no plan", &error),
        })?;
        let kernels = kernels(&plan);
        if fatal.iter().any(|fatal| fatal.iter().all(|kernel| kernels.contains(kernel))) {
            return Err(Ending::Skipped("the same kernels have already crashed or hung".into()));
        }
        Ok((backend, plan))
    }

    fn attempt(&self, case: &AnyCase, fatal: &[Vec<String>], turns: &Turns, index: usize) -> Attempt {
        let not_run = |ending| {
            turns.wait_for(index);
            turns.pass();
            Attempt { kernels: Vec::new(), ending, lost_gpu: false }
        };
        let (backend, plan) = match self.prepare(case, fatal) {
            Ok(prepared) => prepared,
            Err(ending) => return not_run(ending),
        };
        let run = match unwinding(|| case.prepare(&plan, backend)) {
            Ok(run) => run,
            Err(error) => return not_run(ending_of(&plan.label, &error)),
        };
        turns.wait_for(index);
        let result = unwinding(run);
        let lost_gpu = result.is_err() && self.own.gpu().is_some() && self.own.upload(&[0]).is_err();
        if !lost_gpu {
            turns.pass();
        }
        let verdict = result.and_then(unwinding);
        let ending = verdict.map_or_else(|error| ending_of(&plan.label, &error), |()| Ending::Passed);
        Attempt { kernels: kernels(&plan), ending, lost_gpu }
    }
}

struct Attempt {
    kernels: Vec<String>,
    ending: Ending,
    /// Whether the GPU's context has crashed or hung.
    lost_gpu: bool,
}

/// Gives a GPU to one case at a time, in order, so that a crash has one suspect. The emulator needs no turns.
struct Turns {
    current: Mutex<Option<usize>>,
    changed: Condvar,
}

impl Turns {
    fn new(first: Option<usize>) -> Self {
        Self { current: Mutex::new(first), changed: Condvar::new() }
    }

    fn wait_for(&self, index: usize) {
        let current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.changed.wait_while(current, |current| current.is_some_and(|current| current != index)));
    }

    fn pass(&self) {
        if let Some(current) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner) {
            *current += 1;
        }
        self.changed.notify_all();
    }
}

fn ending_of(label: &str, error: &anyhow::Error) -> Ending {
    match error.downcast_ref() {
        Some(Error::OutOfMemory { .. }) => Ending::Skipped("there is too little memory for the case".into()),
        _ => Ending::Failed(format!("{label}: {error:#}")),
    }
}

fn kernels(plan: &Plan) -> Vec<String> {
    plan.launches.iter().map(|launch| launch.kernel.name.to_owned()).collect()
}

/// A planner may be the user's own, and its panic is one more failure.
fn unwinding<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked; stderr says where")))
}
