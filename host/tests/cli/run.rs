//! The run without a command.

use serde_json::json;

use crate::support::{Outcome, Sandbox, oxgemm};

#[test]
fn it_prints_the_problem_and_the_verdict_but_no_emulated_speed() {
    let text = oxgemm("--variant tiled --shape 35x79x19").ok().stdout;
    assert!(text.contains("35x79x19, f32, layout nn") && text.contains("passed (full)"), "{text}");
    assert!(!text.contains("TFLOP"), "{text}");
}

#[test]
fn json_has_the_documented_fields() {
    let run = oxgemm("--variant tiled --shape 9x5x3 --layout tn --alpha -0.7 --beta 1.3 --seed 7 --json").json();
    let expected = json!({
        "format": 1, "variant": "tiled", "backend": "emulator", "shape": {"m": 9, "n": 5, "k": 3}, "dtype": "f32",
        "layout": "tn", "seed": 7, "time_ms": null, "tflops": null, "cublas": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(run.get(field), Some(value), "{field}");
    }
    assert!(run["kernel"].as_str().unwrap().contains("tiled") && run["device"].is_string());
    let check = &run["check"];
    assert_eq!([&check["passed"], &check["mode"], &check["tolerance"]], [&json!(true), &json!("full"), &json!(1e-4)]);
}

#[test]
fn the_seed_decides_the_data_and_check_decides_the_coverage() {
    let check = |options: &str| oxgemm(&format!("--variant naive --size 24 --json {options}")).json()["check"].clone();
    assert_eq!(check("--seed 1"), check("--seed 1 --check"));
    assert_ne!(check("--seed 1")["max_error"], check("--seed 2")["max_error"]);
    assert_eq!(check("--check sample")["mode"], "sample");
}

#[test]
fn empty_products_pass() {
    for options in ["--shape 0x4x4", "--shape 4x0x4", "--shape 4x4x0", "--shape 4x4x0 --beta 2", "--size 4 --alpha 0"] {
        assert_eq!(oxgemm(&format!("{options} --json")).json()["check"]["passed"], true, "{options}");
    }
}

#[test]
fn what_cannot_run_is_refused_at_once() {
    oxgemm("--variant tiled --dtype f16").fails(2, "f16");
    oxgemm("--variant hopper --target sm_80").fails(3, "mma");
    oxgemm("--data small-integers").fails(2, "log-uniform");
    assert!(matches!(oxgemm("--size 2147483647 --no-limit").status, Some(2 | 3)));
}

#[test]
fn the_emulator_refuses_minutes_of_any_kind() {
    for job in ["--variant naive --size 4096", "--size 4096 --data log-uniform", "--shape 100000000x1x1"] {
        oxgemm(job).fails(2, "--no-limit");
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("plan --size 8").env("OXGEMM_BACKEND", "")).ok();
}
