//! `oxgemm selftest`, and through it the conformance cases on the emulator.

use std::collections::BTreeSet;

use lab::conformance::{Depth, Group, Suite};
use lab::named::Named;
use lab::ops::OPERATIONS;
use runtime::Card;
use serde_json::Value;

use crate::support::{Outcome, Sandbox, oxgemm};

/// Of the group `kernels`, which the next test runs whole, it takes one case for each kernel that the others miss.
#[test]
fn every_kernel_conforms() {
    let groups = Group::NAMED.iter().filter(|(group, ..)| *group != Group::Kernels).map(|(_, name, _)| *name);
    let report = oxgemm(&format!("selftest --json --group {}", groups.collect::<Vec<_>>().join(","))).json();
    assert_eq!(report["variants"].as_object().unwrap().len(), oxgemm::Variant::all().len() + OPERATIONS.len());

    let (sandbox, card, mut reached) = (Sandbox::new(), Card::default(), kernels_of(&report));
    let (suite, mut rest) =
        (Suite { card: &card, on_gpu: false, depth: Depth::Quick, seed: 0 }, sandbox.command("selftest --json"));
    for case in suite.cases(Group::Kernels, &suite.subjects()) {
        let card = case.target.as_deref().map_or(Ok(card.clone()), Card::named).unwrap();
        let known = reached.len();
        reached.extend(case.plan(&card).unwrap().launches.iter().map(|launch| launch.kernel.name.to_owned()));
        if reached.len() > known {
            rest.arg(format!("--case={case}"));
        }
    }
    assert_every_kernel_ran(&kernels_of(&report) | &kernels_of(&Outcome::of(&mut rest).json()));
}

/// Each plain product on integers is also run from the source, and must give the same bits.
#[test]
#[ignore = "takes minutes; `.ci/run compiled` runs it"]
fn every_kernel_conforms_from_its_ptx() {
    assert_every_kernel_ran(kernels_of(&oxgemm("selftest --json --group kernels,operations --emulate ptx").json()));
    oxgemm("primitives --emulate ptx").ok();
}

fn kernels_of(report: &Value) -> BTreeSet<String> {
    serde_json::from_value(report["kernels"].clone()).unwrap()
}

fn assert_every_kernel_ran(ran: BTreeSet<String>) {
    let is_primitive = |name| kernels_gpu::primitives::KERNELS.iter().any(|primitive| primitive.name == name);
    let compiled = kernels_gpu::registry::kernels().map(|kernel| kernel.name);
    let missed: Vec<_> = compiled.filter(|&name| !is_primitive(name) && !ran.contains(name)).collect();
    assert!(missed.is_empty(), "no case ran {missed:?}");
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
