//! What a driver sees of the example. No card is needed.

#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::process::Command;

#[test]
fn kernels_get_cudarcs_buffers_and_stream_and_nothing_is_copied_or_awaited() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/cudarc");
    std::fs::create_dir_all(folder).unwrap();
    // cudarc asks for `libcuda.so`, and oxgemm for `libcuda.so.1`. Both must get the same library.
    let options = "-shared -fPIC -Wl,--allow-multiple-definition tests/witness.c ../../host/tests/cli/mock_driver.c -o";
    let library = format!("{folder}/libcuda.so.1");
    assert!(Command::new("cc").args(options.split(' ')).arg(library).status().unwrap().success());
    let _ = std::os::unix::fs::symlink("libcuda.so.1", format!("{folder}/libcuda.so"));

    let mut example = Command::new(env!("CARGO_BIN_EXE_cudarc-example"));
    let run = example.env_clear().env("LD_LIBRARY_PATH", folder).output().unwrap();
    let [log, errors] = [run.stdout, run.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // No kernel has run, and the example's own check must notice.
    assert!(errors.contains("the product is wrong"), "{errors}");
    let lines: Vec<_> = log.lines().collect();
    let ["upload", "clear", ours @ .., "download"] = &lines[..] else { panic!("{log}") };
    assert_eq!(BTreeSet::from_iter(ours.iter().copied()), ["kernel on A", "kernel on C", "launch"].into());
}
