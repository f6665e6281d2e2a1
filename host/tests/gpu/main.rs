//! The library as programs use it: the Rust API and the C ABI, on a card and on the emulator.
//!
//! Tests named `gpu::…` are skipped where there is no card; with `OXGEMM_REQUIRE_GPU=1` they fail instead.

mod callers;
mod cases;
mod concurrency;
mod examples;
mod job;
mod memory;
mod operations;
mod refusals;
mod rust_api;

use std::env;
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Trial};
use oxgemm::Handle;

use crate::callers::Caller;

static GPU: LazyLock<oxgemm::Result<Handle>> = LazyLock::new(|| Handle::gpu(0));

fn gpu() -> &'static Handle {
    GPU.as_ref().unwrap_or_else(|error| panic!("this test needs a GPU: {error}"))
}

fn emulator() -> &'static Handle {
    static EMULATOR: LazyLock<Handle> = LazyLock::new(|| Handle::emulator("sm_90").unwrap());
    &EMULATOR
}

/// Pairs each function with its name.
macro_rules! named {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}
pub(crate) use named;

/// Tests that each take a `T`.
type Tests<T> = &'static [(&'static str, fn(T))];

fn trial(name: String, skipped: bool, test: impl FnOnce() + Send + 'static) -> Trial {
    let runner = || {
        test();
        Ok(())
    };
    Trial::test(name, runner).with_ignored_flag(skipped)
}

/// Runs a command that checks its own results, on the card.
fn succeeds(command: &str) {
    let mut oxgemm = std::process::Command::new(env!("CARGO_BIN_EXE_oxgemm"));
    assert!(oxgemm.args([command, "--backend", "gpu"]).status().unwrap().success());
}

fn main() -> std::process::ExitCode {
    let no_gpu = GPU.is_err() && env::var_os("OXGEMM_REQUIRE_GPU").is_none_or(|value| value != "1");
    let mut trials = Vec::new();

    type Make = fn() -> Caller;
    let callers: [(&str, Make); 6] = [
        ("emulator::rust", || Caller::Rust(emulator())),
        ("emulator::rust_host", || Caller::RustHost(emulator())),
        ("any::c_host", || Caller::CHost),
        ("gpu::rust", || Caller::Rust(gpu())),
        ("gpu::rust_host", || Caller::RustHost(gpu())),
        ("gpu::c", || Caller::C(gpu())),
    ];
    for (prefix, caller) in callers {
        let skipped = no_gpu && prefix.starts_with("gpu");
        let tests = cases::ALL.iter();
        trials.extend(tests.map(|&(name, test)| trial(format!("{prefix}::{name}"), skipped, move || test(caller()))));
    }
    for &(name, test) in [rust_api::ANYWHERE, operations::ANYWHERE].into_iter().flatten() {
        trials.push(trial(format!("emulator::{name}"), false, move || test(emulator())));
    }
    let on_gpu = [rust_api::ON_GPU, operations::ON_GPU, concurrency::ON_GPU, memory::ON_GPU, refusals::ON_GPU];
    for &(name, test) in [rust_api::ANYWHERE, operations::ANYWHERE].into_iter().chain(on_gpu).flatten() {
        trials.push(trial(format!("gpu::{name}"), no_gpu, move || test(gpu())));
    }
    trials.extend(refusals::ANYWHERE.iter().map(|&(name, test)| trial(format!("any::{name}"), false, test)));
    trials.push(trial("any::c_refuses_bad_tensors".into(), false, operations::c_refuses_bad_tensors));
    trials.extend(examples::trials());
    for command in ["selftest", "primitives"] {
        trials.push(trial(format!("gpu::{command}"), no_gpu, move || succeeds(command)));
    }

    // Some tests fill the card or count its free memory.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit_code()
}
