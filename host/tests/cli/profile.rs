use serde_json::Value;

use crate::support::{Outcome, Sandbox, oxgemm};

/// The raw page of a real `profile` on an H100, as Nsight Compute 2025.3.1 exports it.
const RECORDED: &str = include_str!("../data/profilers/ladder-h100.csv");

fn import(page: &str, options: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("raw.csv", page);
    sandbox.run(&format!("profile --import raw.csv {options}"))
}

fn profile_of<'a>(file: &'a Value, variant: &str) -> &'a Value {
    file["results"].as_array().unwrap().iter().find(|profile| profile["variant"] == variant).unwrap()
}

#[test]
fn each_recorded_rung_gets_its_verdict() {
    let file = import(RECORDED, "--json").json();
    assert_eq!(file["device"], "NVIDIA H100 80GB HBM3");
    for (variant, bound) in [
        ("naive", "uncoalesced global loads"),
        ("coalesced", "global loads through L1"),
        ("tiled", "shared-memory bandwidth"),
        ("register-tiled", "bank conflicts"),
        ("vectorized", "f32 arithmetic and waits for global loads"),
        ("mma", "issuing tensor instructions"),
        ("hopper", "tensor-core throughput"),
    ] {
        assert_eq!(profile_of(&file, variant)["verdict"]["bound"], bound);
    }
}

#[test]
fn the_roofs_are_the_dense_peaks() {
    let file = import(RECORDED, "--json").json();
    let roofs = &profile_of(&file, "naive")["launches"][0]["roofs"];
    // 132 SMs at 1.98 GHz, with 256, 2048 and 4096 operations a cycle.
    for (roof, peak) in
        [("f32_tflops", 66.9), ("tf32_tflops", 535.3), ("f16_tflops", 1070.5), ("dram_gb_per_s", 3352.0)]
    {
        assert!((roofs[roof].as_f64().unwrap() / peak - 1.0).abs() < 0.01, "{roofs}");
    }
}

#[test]
fn the_reading_names_each_counter() {
    let text = import(RECORDED, "").ok().stdout;
    for line in [
        "register-tiled f32 4096x4096x4096 nn\n",
        "Memory Throughput  79% (L1 82%, L2 13%, DRAM 3%)",
        "SM Active Cycles   8.58 M",
        "25% achieved, 25% allowed: blocks per SM 2, limited by registers\n",
        "Bank conflicts     391 M, 47% of",
        "Tensor cores       90% busy",
        "30.7 TFLOP/s at 314 FLOP a byte: 46% of the arithmetic roof",
        // Of split's six launches the longest is read, all are counted, and the roof is a third of f16's.
        "Kernel             split_128x128, 0.579 ms\n  Other launches     split_cut_rows",
        "195 TFLOP/s at 175 FLOP a byte: 70% of the arithmetic roof, 279 TFLOP/s",
    ] {
        assert!(text.contains(line), "no {line:?} in {text}");
    }
}

#[test]
fn messages_around_the_table_and_windows_line_ends_change_nothing() {
    let wrapped =
        format!("\u{feff}==PROF== Connected to process 7\nthe program's own line\n{RECORDED}==PROF== Disconnected\n\n");
    assert_eq!(import(&wrapped.replace('\n', "\r\n"), "").ok().stdout, import(RECORDED, "").ok().stdout);
}

#[test]
fn what_cannot_be_read_says_why() {
    import(&RECORDED[..RECORDED.len() - 500], "").fails(2, "raw.csv").fails(2, "cut short");
    import("==ERROR== ERR_NVGPUCTRPERM - no permission\n", "").fails(3, "administrator").fails(3, "oxgemm explain");
    import("==ERROR== Failed to initialize the profiler: LibraryNotLoaded\n", "").fails(3, "oxgemm explain");

    let sandbox = Sandbox::new();
    sandbox.write("a.ncu-rep", "NVR\0");
    Outcome::of(sandbox.command("profile --import a.ncu-rep").env("OXGEMM_NCU", "absent"))
        .fails(3, "(ncu) was not found");
}

#[test]
fn bad_input_comes_before_the_missing_gpu() {
    oxgemm("profile --variant tiled --dtype f16").fails(2, "takes f32");
    oxgemm("profile --shape 0x4x4").fails(2, "nothing to profile");
    oxgemm("profile --variant tiled").fails(3, "oxgemm explain");
}
