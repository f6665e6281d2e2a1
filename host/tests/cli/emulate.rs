//! The emulator's PTX front end, under `--emulate ptx` and `--ptx FILE`.

use crate::support::{Outcome, Sandbox, oxgemm};

/// A thread for each element of C. `EXTRA` is on line 12.
const GEMM: &str = ".version 7.0 .target sm_70 .address_size 64
    .entry gemm(.param .u32 m, .param .u32 n, .param .u32 k, .param .f32 alpha, .param .u64 a, .param .u64 a_row,
        .param .u64 a_col, .param .u64 b, .param .u64 b_row, .param .u64 b_col, .param .f32 beta, .param .u64 c,
        .param .u64 c_row, .param .u64 c_col) {
    .reg .b32 r, sum, x, y; .reg .b64 row, col, i, at, step, base; .reg .pred p;
    mov.u32 x, %ctaid.y; mov.u32 y, %tid.y; mad.lo.u32 x, x, 16, y; ld.param.u32 r, [m]; setp.ge.u32 p, x, r; @p ret;
    cvt.u64.u32 row, x; mov.f32 sum, 0.0; mov.u64 i, 0;
    mov.u32 x, %ctaid.x; mov.u32 y, %tid.x; mad.lo.u32 x, x, 16, y; ld.param.u32 r, [n]; setp.ge.u32 p, x, r; @p ret;
    cvt.u64.u32 col, x;
    more: ELEMENT(a, row, i) ld.f32 x, [at]; ELEMENT(b, i, col) ld.f32 y, [at]; fma.rn.f32 sum, x, y, sum;
    add.u64 i, i, 1; ld.param.u32 base, [k]; setp.lt.u64 p, i, base; @p bra more; ELEMENT(c, row, col)
    EXTRA
    ld.param.f32 x, [alpha]; mul.f32 sum, sum, x; ld.param.f32 x, [beta]; setp.neu.f32 p, x, 0.0;
    @p ld.f32 y, [at]; @p fma.rn.f32 sum, x, y, sum; st.f32 [at], sum;
}";

fn with_gemm(extra: &str) -> Sandbox {
    let mut text = GEMM.replace("EXTRA", extra);
    for (matrix, row, col) in [("a", "row", "i"), ("b", "i", "col"), ("c", "row", "col")] {
        let address = format!(
            "ld.param.u64 step, [{matrix}_row]; mul.lo.u64 at, {row}, step; ld.param.u64 step, [{matrix}_col]; \
             mad.lo.u64 at, {col}, step, at; ld.param.u64 base, [{matrix}]; mad.lo.u64 at, at, 4, base;"
        );
        text = text.replace(&format!("ELEMENT({matrix}, {row}, {col})"), &address);
    }
    let sandbox = Sandbox::new();
    sandbox.write("gemm.ptx", text);
    sandbox
}

#[test]
fn another_compilers_gemm_is_checked_and_explained_with_no_gpu() {
    let sandbox = with_gemm("");
    assert_eq!(sandbox.run("--ptx gemm.ptx --shape 20x33x7 --json").json()["backend"], "emulator");
    sandbox.run("selftest --ptx gemm.ptx --group ragged").ok();
    assert!(sandbox.run("explain --ptx gemm.ptx --size 32").ok().stdout.contains("gemm.ptx:10"));
}

#[test]
fn its_faults_warnings_and_refusals_each_have_their_status() {
    let run = |extra: &str, command: &str| with_gemm(extra).run(&format!("{command} --ptx gemm.ptx"));
    run("st.f32 [at+4096], sum;", "--size 16").fails(1, "out-of-bounds access at gemm.ptx:12");
    let unwritten = "read of unwritten memory at gemm.ptx:12";
    assert_eq!(run("ld.f32 y, [at];", "--size 32").ok().stderr.matches(unwritten).count(), 1);
    run("ld.f32 y, [at];", "--size 32 --strict").fails(1, unwritten);
    for command in ["--size 16", "selftest", "explain"] {
        run("frobnicate.f32 y;", command)
            .fails(3, "gemm.ptx:12: the emulator doesn't know the instruction `frobnicate.f32`");
        run("add.f32 y, y;", command).fails(2, "gemm.ptx:12: in `add.f32`: expected 3 operands");
    }
}

#[test]
fn both_forms_of_a_rung_count_the_same_traffic_on_their_own_lines() {
    let line = "explain --variant tiled --size 64 --json";
    let (source, ptx) = (oxgemm(line).json(), oxgemm(&format!("{line} --emulate ptx")).json());
    for count in ["global_requests", "global_sectors", "shared_wavefronts"] {
        assert!(source[count].as_u64().unwrap() > 0 && source[count] == ptx[count], "{source}\n{ptx}");
    }
    assert!(source["lines"].to_string().contains("tiled.rs") && ptx["lines"].to_string().contains("tiled.ptx"));
    assert_eq!(Outcome::of(Sandbox::new().command(line).env("OXGEMM_EMULATE", "ptx")).json(), ptx);
    oxgemm("--emulate sass").fails(2, "source, ptx");
}

#[test]
fn a_stage_that_lanes_have_read_is_fenced_before_tma_refills_it() {
    // The tile borrows a stage for its stores, and ends within a chunk.
    let case = "hopper bf16 bf16 264x480x264 a=264,1,0 b=1,264,0 c=480,1,0 sms=1 plan=hopper_bf16_256x160";
    let report = Outcome::of(Sandbox::new().command("selftest --json --emulate ptx --case").arg(case)).json();
    assert_eq!([&report["passed"], &report["failed"]], [1, 0], "{report}");
}

#[test]
fn sorted_clusters_reach_every_tile_and_part() {
    // Each launch has enough clusters for both ways in which the card deals them.
    let (whole, parts) = ("392x648x968 a=968,1,0 b=648,1,0 c=648,1,0", "200x328x3112 a=3112,1,0 b=328,1,0 c=328,1,0");
    let plans = [(whole, "2x1"), (whole, "1x4"), (parts, "1x2 split-k 3"), (parts, "1x4 split-k 3")];
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("selftest --json");
    for (shape, plan) in plans {
        command.arg(format!("--case=hopper bf16 bf16 {shape} plan=hopper_bf16_64x64 cluster {plan} in-step"));
    }
    let report = Outcome::of(&mut command).json();
    assert_eq!([&report["passed"], &report["failed"]], [plans.len(), 0], "{report}");
}

#[test]
fn each_order_of_tiles_and_parts_gives_the_product() {
    let plans = ["in-step", "across", "split-k 6", "split-k 6 in-step", "cluster 2x1 split-k 6 across"];
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("selftest --json");
    // Blocks start in step only if the operands' rows start on cache lines.
    let (whole, parts) = ("776x456x520 a=576,1,0 b=512,1,0 c=456,1,0", "200x296x1100 a=1152,1,0 b=320,1,0 c=296,1,0");
    for (plan, shape) in plans.into_iter().zip([whole, whole, parts, parts, parts]) {
        command.arg(format!("--case=hopper bf16 bf16 {shape} plan=hopper_bf16_64x64 {plan}"));
    }
    let report = Outcome::of(&mut command).json();
    assert_eq!([&report["passed"], &report["failed"]], [plans.len(), 0], "{report}");
}
