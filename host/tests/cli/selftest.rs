//! `oxgemm selftest`, and through it the conformance cases on the emulator.

use std::collections::BTreeSet;

use lab::ops::OPERATIONS;

use crate::support::{Outcome, Sandbox, oxgemm};

#[test]
fn every_kernel_conforms() {
    assert_every_kernel_passes("selftest --json");
}

/// Each case on integers is also run from the source, and must give the same bits.
#[test]
#[ignore = "takes minutes; `.ci/run compiled` runs it"]
fn every_kernel_conforms_from_its_ptx() {
    assert_every_kernel_passes("selftest --json --group kernels,operations --emulate ptx");
    oxgemm("primitives --emulate ptx").ok();
}

fn assert_every_kernel_passes(command: &str) {
    let report = oxgemm(command).json();
    let ran: BTreeSet<_> = report["kernels"].as_array().unwrap().iter().filter_map(|name| name.as_str()).collect();
    let is_primitive = |name| kernels_gpu::primitives::KERNELS.iter().any(|primitive| primitive.name == name);
    let compiled = kernels_gpu::registry::kernels().map(|kernel| kernel.name);
    let missed: Vec<_> = compiled.filter(|&name| !is_primitive(name) && !ran.contains(name)).collect();
    assert!(missed.is_empty(), "no case ran {missed:?}");
    assert_eq!(report["variants"].as_object().unwrap().len(), oxgemm::Variant::all().len() + OPERATIONS.len());
}

#[test]
fn filters_choose_cases_and_a_listed_case_runs_alone() {
    let listed = oxgemm("selftest --list --variant mma --dtype bf16 --group hard --kernel scale").ok().stdout;
    assert!(
        listed.lines().all(|case| case.starts_with("mma bf16 ") && (case.contains("alpha=0") || case.contains("x0 ")))
    );
    let case = listed.lines().next().unwrap();
    let report = Outcome::of(Sandbox::new().command("selftest --json --case").arg(case)).json();
    assert_eq!((&report["passed"], &report["backend"]), (&1.into(), &"emulator".into()));
}

#[test]
fn a_full_run_has_the_whole_blas_grid() {
    let listed = oxgemm("selftest --list --full --variant tiled --group blas").ok().stdout;
    assert_eq!(listed.lines().count(), 6 * 6 * 6 * 4 * 3 * 3);
}

#[test]
fn bad_requests() {
    oxgemm("selftest --variant tiled --dtype f16").fails(2, "leave no case");
    oxgemm("selftest --variant hopper --target sm_80").fails(3, "needs sm_90a");
    for (case, message) in [
        ("tiled f32 f32 4x4", "MxNxK"),
        ("tiled f16 f16 4x4x4", "takes f32"),
        ("tiled f32 f32 4x4x4 c=0,1,0", "overlaps itself"),
        ("tiled f32 f32 4x4x4 plan=other", "no plan has the case's label"),
    ] {
        Outcome::of(Sandbox::new().command("selftest --case").arg(case)).fails(2, message);
    }
}

/// On a mock card whose first launch in each process crashes the context, or never ends.
#[cfg(target_os = "linux")]
#[test]
fn it_goes_on_after_losing_the_gpu() {
    const FAULTY: &str = "static int launched;
        int cuCtxPushCurrent_v2(void) { return 0; }
        int cuCtxPopCurrent_v2(void) { return 0; }
        int cuLaunchKernel(void) { return launched = 1, 0; }
        int cuLaunchKernelEx(void) { return launched = 1, 0; }
        int cuMemcpyHtoD_v2(void) { return launched ? 700 : 0; }
        int cuStreamSynchronize(void) { while (launched && HANGS) pause(); return launched ? 700 : 0; }";
    for (hangs, message) in [(0, "tiled: "), (1, "no answer in 2s")] {
        let sandbox = Sandbox::with_mock_driver(&format!("#include <unistd.h>\n#define HANGS {hangs}\n{FAULTY}"));
        let mut command = sandbox.command("selftest --backend gpu --json --timeout 2");
        for shape in ["4x4x4", "5x5x5", "0x4x4"] {
            command.arg(format!("--case=tiled f32 f32 {shape}"));
        }
        let outcome = Outcome::of(command.env("LD_LIBRARY_PATH", sandbox.path(""))).fails(1, "1 of 3 cases failed");
        let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(["failed", "skipped", "passed"].map(|count| &report[count]), [1, 1, 1], "{report}");
        assert!(report["failures"][0]["error"].as_str().unwrap().contains(message), "{report}");
    }
}
