//! `oxgemm new`. Building what it writes takes minutes, so `.ci/install` does that.

use std::path::Path;

use crate::support::{Outcome, Sandbox};

#[test]
fn cargo_reads_the_crate_and_finds_this_checkout() {
    let sandbox = Sandbox::new();
    // A workspace around it must not claim it.
    sandbox.write("Cargo.toml", "[workspace]");
    assert!(Outcome::of(sandbox.command("new").arg("course/Week 3")).ok().stdout.contains("cargo test"));

    let mut cargo = sandbox.program(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1", "--manifest-path", "course/Week 3/Cargo.toml"]);
    let package = &Outcome::of(&mut cargo).json()["packages"][0];
    assert_eq!(package["name"], "week-3");
    let host = Path::new(package["dependencies"][0]["path"].as_str().unwrap());
    assert_eq!(host.canonicalize().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap());
    assert!(sandbox.read("course/Week 3/Cargo.toml").contains("[profile.dev"));
}

#[test]
fn a_git_source_serves_the_patch_too_and_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.run(r#"new mine --git file:///srv/"ox" --rev v1"#).ok();
    let (manifest, keys) = (sandbox.read("mine/Cargo.toml"), r#"{ git = "file:///srv/\"ox\"", rev = "v1" }"#);
    for package in ["host", "kernels-gpu", "ptx-builder", "cust_core", "find_cuda_helper"] {
        assert!(manifest.contains(&format!("\n{package} = {keys}\n")), "{manifest}");
    }
}

#[test]
fn a_rust_cuda_project_is_a_workspace_with_its_kernels() {
    let sandbox = Sandbox::new();
    sandbox.run("new kernels --template rust-cuda").ok();
    let mut cargo = sandbox.program(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1", "--manifest-path", "kernels/Cargo.toml"]);
    let packages = &Outcome::of(&mut cargo).json()["packages"];
    assert_eq!([&packages[0]["name"], &packages[1]["name"]], ["kernels", "my-kernels"]);
    assert!(Path::new(packages[0]["dependencies"][0]["path"].as_str().unwrap()).join("full").is_dir());
    assert!(sandbox.read("kernels/kernels/src/lib.rs").contains("#[kernel]"));
    sandbox.run("new other --template rust-cuda --from tiled").fails(2, "cannot be used with");
}

#[test]
fn nothing_is_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.run("new .").ok();
    sandbox.write("src/lib.rs", "my work");
    sandbox.run("new .").fails(2, "not empty");
    sandbox.run("new src/lib.rs").fails(2, "cannot start a crate in src/lib.rs");
    assert_eq!(sandbox.read("src/lib.rs"), "my work");
}

#[test]
fn a_wrong_source_leaves_no_folder() {
    let sandbox = Sandbox::new();
    sandbox.run("new mine --path .").fails(2, "is not oxgemm's source");
    sandbox.run("new mine --path nowhere").fails(2, "cannot read nowhere");
    assert!(!sandbox.path("mine").exists());
}

#[test]
fn a_rung_is_copied_as_it_is_with_its_helpers() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("new mine --from mma").ok().stdout.contains("src/gemm/mma.rs"));
    assert_eq!(sandbox.read("mine/src/gemm/mma.rs"), include_str!("../../../kernels-gpu/src/gemm/mma.rs"));
    assert!(sandbox.path("mine/src/gemm/mma/fragments.rs").exists() && !sandbox.path("mine/src/gemm/wmma.rs").exists());
    sandbox.run("new plain --from hopper").ok();
    assert!(!sandbox.path("plain/src/gemm/hopper/fp8").exists());
    assert!(!sandbox.read("plain/src/gemm/hopper/mod.rs").contains("mod fp8"));
    sandbox.run("new other --from auto").fails(2, "register-tiled");
    assert!(!sandbox.path("other").exists());
}
