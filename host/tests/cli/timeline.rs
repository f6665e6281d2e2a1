use crate::support::{Outcome, Sandbox, oxgemm};

#[test]
fn it_needs_a_gpu_and_says_what_runs_without_one() {
    oxgemm("timeline").fails(3, "oxgemm primitives streams");
}

#[test]
fn a_missing_nsys_is_named() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("timeline --nsys").env("OXGEMM_NSYS", "absent"))
        .fails(3, "Nsight Systems (nsys) was not found");
}

#[test]
fn bad_input_is_named_before_the_gpu_is_missed() {
    oxgemm("timeline --shape 0x8x8").fails(2, "nothing to copy");
    oxgemm("timeline --variant tiled --dtype f16").fails(2, "takes f32");
    oxgemm("timeline --chunks 0").fails(2, "--chunks");
    oxgemm("timeline --delay 2").fails(2, "--nsys");
}
