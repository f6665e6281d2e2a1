use crate::support::{Sandbox, oxgemm};

#[test]
fn all_seven_are_right_on_the_emulator_and_show_no_speed() {
    let sandbox = Sandbox::new();
    let file = sandbox.run("primitives --json --out p.json").json();
    let results = file["results"].as_array().unwrap();
    let names: Vec<_> = results.iter().map(|primitive| primitive["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["vector-add", "bandwidth", "latency", "transpose", "reduce", "streams", "unified"]);
    for primitive in results {
        let trials = primitive["trials"].as_array().unwrap();
        assert!(!trials.is_empty() && primitive["findings"].as_array().unwrap().is_empty(), "{primitive}");
        for trial in trials {
            assert_eq!(trial["passed"], true, "{trial}");
            assert!(trial["time_ms"].is_null() && trial["gb_per_s"].is_null() && trial["cycles"].is_null(), "{trial}");
        }
    }
    sandbox.run("report p.json -o p.html").ok();
    assert!(sandbox.read("p.html").contains("warp shuffles"));
}

#[test]
fn the_tile_mends_the_stores_and_padding_the_bank_conflicts() {
    let file = oxgemm("primitives transpose --json").json();
    let count = |name: &str| [0, 1, 2].map(|trial| file["results"][0]["trials"][trial][name].as_u64().unwrap());
    // A tile is 4096 words: 512 sectors by rows, and 4096 by columns.
    assert_eq!(count("global_sectors"), [512 + 4096, 1024, 1024]);
    // Its columns take 128 warp-wide reads, each of which finds all 32 words in one bank.
    assert_eq!(count("shared_bank_conflicts"), [0, 128 * 31, 0]);
}

#[test]
fn bad_input_is_named() {
    oxgemm("primitives vector").fails(2, "vector-add");
    oxgemm("primitives --out no-folder/p.json").fails(2, "no-folder");
}
