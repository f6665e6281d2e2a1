//! The timing method, on a mock card whose cuBLAS takes known times.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

/// A folder that holds the mock under the names of the driver and of both cuBLAS libraries.
struct MockCard(Sandbox);

impl MockCard {
    fn new() -> Self {
        let sandbox = Sandbox::with_mock_driver(include_str!("mock_cublas.c"));
        for name in ["libcublas.so.13", "libcublasLt.so.13"] {
            std::os::unix::fs::symlink("libcuda.so.1", sandbox.path(name)).unwrap();
        }
        Self(sandbox)
    }

    fn run(&self, line: &str) -> Outcome {
        let (mut command, folder) = (self.0.command(line), self.0.path(""));
        Outcome::of(command.env("OXGEMM_BACKEND", "gpu").env("LD_LIBRARY_PATH", &folder).env("OXGEMM_CUBLAS", &folder))
    }
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 1e-4, "{value} is not {expected}");
}

#[test]
fn the_fastest_algorithm_is_timed_cold_in_every_layout() {
    let card = MockCard::new();
    let options = "--shape 5x7x3,1x6x4,6x1x4,4x6x1 --layout nn,nt,tn,tt --alpha 0.7 --beta 1.3 --rounds 2 --json";
    let file = card.run(&format!("bench --variant cublas {options}")).json();
    let records = file["results"].as_array().unwrap();
    assert_eq!((records.len(), &file["machine"]["cublas"]), (16, &json!("13.0.0")));
    for record in records {
        assert_eq!(record["cublas"]["algorithm"], "cublasLt #3");
        assert_eq!(record["time_ms"]["samples"].as_array().unwrap().len(), 2);
        // Ten calls of 0.2 ms, and the graph's launch.
        assert_near(&record["time_ms"]["median"], 0.201);
        assert_near(&record["cublas"]["ratio"], 1.0);
    }
    assert_near(&records[0]["tflops"], 2.0 * 105.0 / 0.201e-3 / 1e12);
}

#[test]
fn hot_and_sustained_are_measured_apart_and_labelled() {
    let file = MockCard::new().run("bench --variant cublas --size 4 --hot --sustained 1 --sample-ms 0.1 --json").json();
    assert_eq!((&file["settings"]["cache"], &file["settings"]["sustained_s"]), (&json!("hot"), &json!(1.0)));
    assert_near(&file["results"][0]["sustained"]["cublas"]["ratio"], 1.0);
    let file = MockCard::new().run("bench --variant cublas --size 4 --hot --json").json();
    assert!(file["results"][0]["time_ms"]["median"].as_f64().unwrap() < 0.12);
}

#[test]
fn the_run_goes_on_after_a_wrong_result_and_after_a_fault() {
    let card = MockCard::new();
    let outcome =
        card.run("bench --variant cublas --size 4,13,14,5 --out out.json").fails(1, "1 of 4 results were wrong");
    assert!(outcome.stderr.contains("a new process goes on"), "{}", outcome.stderr);
    let rows: Vec<_> = outcome.stdout.lines().skip(2).collect();
    assert!(rows[1].contains("NOT RUN") && rows[2].contains("FAILED") && rows[3].contains("1.000"), "{rows:#?}");
    assert_eq!(rows[6].split_whitespace().collect::<Vec<_>>(), ["cublas", "f32", "given", "4", "2", "1.000", "1.000"]);

    let file: Value = serde_json::from_str(&card.0.read("out.json")).unwrap();
    let timed: Vec<_> = file["results"].as_array().unwrap().iter().map(|record| record["tflops"].is_f64()).collect();
    assert_eq!(timed, [true, false, false, true]);
}

#[test]
fn accuracy_has_the_errors_of_cublas_on_the_same_elements() {
    let file = MockCard::new().run("accuracy --variant cublas --size 32 --data normal --json").json();
    let accuracy = &file["results"][0]["accuracy"];
    assert!(accuracy["rms"].as_f64().unwrap() > 0.0);
    assert_eq!(accuracy["cublas_f32"], json!({"rms": accuracy["rms"], "worst": accuracy["worst"]}));
}
