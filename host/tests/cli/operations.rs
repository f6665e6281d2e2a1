//! `oxgemm attention`, and `--op` in the other commands.

use lab::ops::OPERATIONS;

use crate::support::{Sandbox, oxgemm};

#[test]
fn attention_is_checked_on_every_rung() {
    for variant in ["naive", "flash", "mma", "hopper", "auto"] {
        let line = format!("attention --variant {variant} --heads 2 --key-heads 1 --length 33 --key-length 40 --json");
        let report = oxgemm(&format!("{line} --head-size 24 --causal --backward")).json();
        assert_eq!((&report["check"]["passed"], &report["backend"]), (&true.into(), &"emulator".into()), "{report}");
        assert!(report["tflops"].is_null() && report["variant"] == variant, "{report}");
    }
    assert!(oxgemm("attention").ok().stdout.contains("explain --op attention:"));
}

#[test]
fn bad_requests() {
    oxgemm("attention --heads 3 --key-heads 2").fails(2, "multiple");
    oxgemm("attention --head-size 12").fails(2, "multiple of 8");
    oxgemm("attention --variant hopper --target sm_80").fails(3, "needs sm_90");
    oxgemm("attention --length 1000000").fails(2, "--no-limit");
    oxgemm("plan --op softmax").fails(2, "attention");
    oxgemm("plan --op linear:colour=red").fails(2, "doesn't know `colour=red`");
    oxgemm("plan --op linear:m=1,m=2").fails(2, "twice");
    oxgemm("plan --op linear --size 8").fails(2, "cannot be used with");
    oxgemm("bench --op linear:plan=9999").fails(2, "there are only");
}

#[test]
fn every_operation_is_planned_explained_measured_and_reported() {
    let sandbox = Sandbox::new();
    for name in OPERATIONS.iter().map(|operation| operation.name) {
        let plan = oxgemm(&format!("plan --op {name} --json")).json();
        let explained = oxgemm(&format!("explain --op {name} --json")).json();
        assert_eq!((&explained["operation"], &explained["plan"]), (&name.into(), &plan["plan"]["label"]));
        assert!(explained["global_sectors"].as_u64().unwrap() > 0, "{explained}");
        let file = sandbox.run(&format!("bench --op {name} --out {name}.json --json")).json();
        assert_eq!(
            (&file["results"][0]["operation"], &file["results"][0]["check"]["passed"]),
            (&name.into(), &true.into())
        );
        sandbox.run(&format!("report {name}.json -o page.html")).ok();
        assert!(sandbox.read("page.html").contains(name));
    }
}

#[test]
fn every_suite_has_plans() {
    for operation in OPERATIONS {
        for (_, job) in operation.job("").unwrap().suite().unwrap() {
            job.plan(&runtime::Card::default()).unwrap_or_else(|error| panic!("{job}: {error:#}"));
        }
    }
}
