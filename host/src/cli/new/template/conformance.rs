//! Holds the kernel to the cases that oxgemm's own kernels pass.

use std::process::Command;

/// On the emulator, which also reports races, missing barriers and stray accesses, each with its line.
#[test]
fn every_case_passes() {
    let mut program = Command::new(env!(concat!("CARGO_BIN_EXE_", env!("CARGO_PKG_NAME"))));
    let status = program.args(["selftest", "--full", "--variant", "own", "--backend", "emulator"]).status().unwrap();
    assert!(status.success(), "a case failed: see above");
}
