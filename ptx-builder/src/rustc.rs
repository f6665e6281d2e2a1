//! Runs rustc for the GPU, against a private sysroot that holds only `core`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::error::{Error, Result, at};
use crate::fingerprint;
use crate::scratch::Scratch;
use crate::toolkit::run;

const TARGET: &str = "nvptx64-nvidia-cuda";

/// rustc does not know that all threads must reach the same copy of a barrier or shuffle. This
/// pass would copy one into the arms of a branch, in a kernel or in a generic function of `core`.
const NO_MIR_JUMP_THREADING: &str = "-Zmir-enable-passes=-JumpThreading";

/// All that shapes a kernel's code, and so is part of the fingerprint.
pub const KERNEL_FLAGS: &[&str] = &[
    "-Copt-level=3",
    "-Ccodegen-units=1",
    // Later instructions are inline PTX, so one compilation serves every architecture.
    "-Ctarget-cpu=sm_70",
    NO_MIR_JUMP_THREADING,
    // LLVM's three ways to copy a barrier.
    "-Cllvm-args=-jump-threading-threshold=0",
    "-Cllvm-args=-simplifycfg-max-small-block-size=0",
    "-Cllvm-args=-enable-nontrivial-unswitch=false",
    // Inline all but `#[inline(never)]`: a call would send the arrays that it borrows to local memory.
    "-Cllvm-args=-inline-threshold=1000000",
    "-Cllvm-args=-inlinecold-threshold=1000000",
    "-Cllvm-args=-inline-cold-callsite-threshold=1000000",
    // Unroll every loop of constant length, so that arrays live in registers, and no other loop:
    // a remainder or a peeled turn is a second copy of any barrier inside.
    "-Cllvm-args=-unroll-threshold=100000",
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-partial=false",
    "-Cllvm-args=-unroll-allow-peeling=false",
];

/// The folder of Rust's own source: `$OXGEMM_RUST_SRC`, or the `rust-src` component.
pub fn rust_src() -> Result<PathBuf> {
    let folder = match env::var_os("OXGEMM_RUST_SRC").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => rustlib()?.join("src/rust"),
    };
    if folder.join(CORE).is_file() { Ok(folder) } else { Err(Error::NoRustSrc(folder)) }
}

const CORE: &str = "library/core/src/lib.rs";

/// Where the toolchain keeps its components.
pub fn rustlib() -> Result<PathBuf> {
    let sysroot = run(rustc().args(["--print", "sysroot"]))?.stdout;
    Ok(Path::new(sysroot.trim_end()).join("lib/rustlib"))
}

/// One PTX module with all of the crate's kernels. `device` is `kernels-gpu`, for any other crate.
pub fn compile(root: &Path, device: Option<&Path>, flags: &[String], cache: &Path) -> Result<String> {
    let sysroot = sysroot(cache)?;
    let work = Scratch::new_in(cache)?;
    let command = |root: &Path, shown_as: &str, name: &str| {
        let mut command = for_gpu(&sysroot, name);
        command.arg(root.join("src/lib.rs")).arg(remap(root, shown_as)).args(flags);
        command
    };
    let mut top = match device {
        None => command(root, "kernels-gpu", "kernels_gpu"),
        Some(device) => {
            let library = work.path().join("libkernels_gpu.rlib");
            let mut layer = command(device, "kernels-gpu", "kernels_gpu");
            run(layer.args(["--crate-type=rlib", "--cap-lints=allow", "-o"]).arg(&library))?;
            let mut dependency = OsString::from("kernels_gpu=");
            dependency.push(library);
            let mut top = command(root, "", "kernels");
            top.arg("--extern").arg(dependency).arg("-Zcrate-attr=feature(abi_ptx,asm_experimental_arch)");
            top
        }
    };
    let module = work.path().join("module.ptx");
    top.args(["--cfg=feature=\"entries\"", "--crate-type=cdylib", "--emit=asm", "-Clto=fat", "-o"]);
    eprint!("{}", run(top.arg(&module))?.stderr);
    fs::read_to_string(&module).map_err(at(&module))
}

/// Compiles `core` on first use, once for each compiler.
fn sysroot(cache: &Path) -> Result<PathBuf> {
    let source = rust_src()?;
    let version = run(rustc().arg("-vV"))?.stdout;
    let sysroot = cache.join(format!("nvptx-core-{}", fingerprint::digest(&version)));
    if sysroot.is_dir() {
        return Ok(sysroot);
    }
    let draft = Scratch::new_in(cache)?;
    let builtins = draft.path().join("builtins.rs");
    // LLVM expands memcpy and its kin in place on this target, so the crate only has to exist.
    fs::write(&builtins, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]").map_err(at(&builtins))?;
    for (name, file) in [("core", source.join(CORE)), ("compiler_builtins", builtins)] {
        run(for_gpu(draft.path(), name)
            .arg(file)
            .arg(remap(&source, "rust"))
            .args(["--crate-type=rlib", "--cap-lints=allow", "-Zforce-unstable-if-unmarked"])
            .args(["-Copt-level=3", NO_MIR_JUMP_THREADING, "--out-dir"])
            .arg(draft.path().join("lib/rustlib").join(TARGET).join("lib")))?;
    }
    // The sysroot appears whole. If another build got there first, its copy is as good.
    match fs::rename(draft.path(), &sysroot) {
        Err(cause) if !sysroot.is_dir() => Err(at(&sysroot)(cause)),
        _ => Ok(sysroot),
    }
}

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
}

fn for_gpu(sysroot: &Path, crate_name: &str) -> Command {
    let mut command = rustc();
    command.env("RUSTC_BOOTSTRAP", "1").arg("--sysroot").arg(sysroot);
    command.args(["--target", TARGET, "--edition=2024", "-Cpanic=abort", "--crate-name", crate_name]);
    command
}

/// Panic messages hold file names, which must not depend on where the sources lie.
fn remap(folder: &Path, shown_as: &str) -> OsString {
    let mut flag = OsString::from("--remap-path-prefix=");
    flag.extend([folder.as_os_str(), "=".as_ref(), shown_as.as_ref()]);
    flag
}
