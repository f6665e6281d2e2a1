//! Runs cases to the last one, whatever happens to those before it.

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use super::tally::{Ending, Tally};
use crate::Error;
use crate::backend::{Backend, Choice, Selection};
use crate::cli::conformance::{Case, trial};
use crate::cli::options::BackendOptions;
use crate::cli::{output, restart};
use crate::plan::Plan;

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
    pub fn new(own: Backend, options: &BackendOptions, cases: &[Case]) -> Self {
        let mut targets = HashMap::new();
        for target in cases.iter().filter_map(|case| case.target.as_ref()) {
            targets.entry(target.clone()).or_insert_with(|| open_for(&own, options, target));
        }
        Self { own, targets, quiet: false }
    }

    pub fn backend(&self) -> &Backend {
        &self.own
    }

    fn backend_of(&self, case: &Case) -> Result<&Backend, &Error> {
        case.target.as_ref().map_or(Ok(&self.own), |target| self.targets[target].as_ref())
    }

    fn plan_of(&self, case: &Case) -> Option<Plan> {
        let card = self.backend_of(case).ok()?.card();
        unwinding(|| case.plan(card)).ok()
    }

    /// Whether `text` is in the label of the case's plan, or in the name of one of its kernels.
    pub fn mentions(&self, case: &Case, text: &str) -> bool {
        self.plan_of(case)
            .is_some_and(|plan| kernels(&plan).iter().chain([&plan.label]).any(|name| name.contains(text)))
    }

    /// Runs the cases that `tally` doesn't count yet.
    pub fn run(&self, cases: &[Case], mut tally: Tally, timeout: Duration) -> Tally {
        let (next, fatal) = (AtomicUsize::new(tally.count()), tally.fatal.clone());
        let bar = output::progress(cases.len()).with_position(tally.count() as u64);
        // A GPU takes one case at a time, so that a crash has one suspect.
        let (workers, timeout) = match self.own.gpu() {
            Some(_) => (1, timeout),
            None => (thread::available_parallelism().map_or(1, usize::from), Duration::MAX),
        };
        self.compile_ahead(&cases[tally.count()..]);
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            for sender in vec![sender; workers] {
                let (next, fatal) = (&next, &fatal);
                scope.spawn(move || {
                    while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let (kernels, ending) = self.attempt(case, fatal);
                        let is_lost = matches!(ending, Ending::Failed(_)) && !self.is_alive();
                        if sender.send((case, kernels, ending, is_lost)).is_err() || is_lost {
                            break;
                        }
                    }
                });
            }
            loop {
                let (case, kernels, ending, is_lost) = match receiver.recv_timeout(timeout) {
                    Ok(finished) => finished,
                    Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) => {
                        let case = &cases[tally.count()];
                        let error = format!("no answer in {timeout:?}: a kernel hangs, or --timeout is too short");
                        (
                            case,
                            self.plan_of(case).as_ref().map(kernels).unwrap_or_default(),
                            Ending::Failed(error),
                            true,
                        )
                    }
                };
                if is_lost && !kernels.is_empty() {
                    tally.fatal.push(kernels.clone());
                }
                if let Some(lines) = tally.add(case, kernels, ending).filter(|_| !self.quiet) {
                    bar.suspend(|| outln!("{lines}"));
                }
                bar.inc(1);
                if is_lost {
                    bar.finish_and_clear();
                    restart::with(&tally);
                }
            }
        });
        tally
    }

    /// The driver takes up to a second for each kernel that it hasn't cached, so all cores share that work.
    fn compile_ahead(&self, cases: &[Case]) {
        let Some(gpu) = self.own.gpu() else { return };
        let launches = cases.par_iter().filter_map(|case| self.plan_of(case)).flat_map(|plan| plan.launches);
        let kernels: HashMap<_, _> = launches.map(|launch| (launch.kernel.name, launch.kernel)).collect();
        // A kernel that doesn't compile fails its cases.
        kernels.par_iter().for_each(|(_, kernel)| drop(gpu.compile(kernel)));
    }

    fn attempt(&self, case: &Case, fatal: &[Vec<String>]) -> (Vec<String>, Ending) {
        let backend = match self.backend_of(case) {
            Ok(backend) => backend,
            Err(error) => return (Vec::new(), Ending::Skipped(error.to_string())),
        };
        let plan = match unwinding(|| case.plan(backend.card())) {
            Ok(plan) => plan,
            Err(error) => return (Vec::new(), Ending::Failed(format!("no plan: {error:#}"))),
        };
        let kernels = kernels(&plan);
        if fatal.iter().any(|fatal| fatal.iter().all(|kernel| kernels.contains(kernel))) {
            return (kernels, Ending::Skipped("the same kernels have already crashed or hung".into()));
        }
        let ending = match unwinding(|| trial::run(case, &plan, backend)) {
            Ok(()) => Ending::Passed,
            Err(error) if matches!(error.downcast_ref(), Some(Error::OutOfMemory { .. })) => {
                Ending::Skipped("there is too little memory for the case".into())
            }
            Err(error) => Ending::Failed(format!("{}: {error:#}", plan.label)),
        };
        (kernels, ending)
    }

    fn is_alive(&self) -> bool {
        self.own.upload(&[0]).is_ok()
    }
}

fn kernels(plan: &Plan) -> Vec<String> {
    plan.launches.iter().map(|launch| launch.kernel.name.to_owned()).collect()
}

/// A planner may be the user's own, and its panic is one more failure.
fn unwinding<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked; stderr says where")))
}
