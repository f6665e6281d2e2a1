//! Runs rustc for the GPU, against a private sysroot that holds only `core`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::error::{Error, Result, at};
use crate::scratch::Scratch;
use crate::toolkit::run;
use crate::{fingerprint, llvm};

/// rustc's name for the GPU.
pub const TARGET: &str = "nvptx64-nvidia-cuda";

/// rustc does not know that all threads must reach the same copy of a barrier or shuffle. This
/// pass would copy one into the arms of a branch, in a kernel or in a generic function of `core`.
pub const NO_MIR_JUMP_THREADING: &str = "-Zmir-enable-passes=-JumpThreading";

/// All that shapes a kernel's code, and so is part of the fingerprint.
pub const KERNEL_FLAGS: &[&str] = &[
    "-Copt-level=3",
    "-Ccodegen-units=1",
    // Later instructions are inline PTX, so one compilation serves every architecture.
    "-Ctarget-cpu=sm_70",
    NO_MIR_JUMP_THREADING,
    // LLVM's four ways to copy a barrier.
    "-Cllvm-args=-jump-threading-threshold=0",
    "-Cllvm-args=-simplifycfg-max-small-block-size=0",
    "-Cllvm-args=-enable-nontrivial-unswitch=false",
    "-Cllvm-args=-callsite-splitting-duplication-threshold=0",
    // Inline all but `#[inline(never)]`: a call would send the arrays that it borrows to local memory.
    "-Cllvm-args=-inline-threshold=1000000",
    "-Cllvm-args=-inlinecold-threshold=1000000",
    "-Cllvm-args=-inline-cold-callsite-threshold=1000000",
    // Unroll every loop of constant length, so that arrays live in registers, and no other loop:
    // a remainder or a peeled turn is a second copy of any barrier inside.
    "-Cllvm-args=-unroll-threshold=100000",
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-partial=false",
    "-Cllvm-args=-unroll-peel-max-count=0",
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
    let mut compiler = Compiler { sysroot: sysroot(cache)?, flags, crates: vec![macros(cache)?] };
    compiler.add_layers(device, cache)?;
    let work = Scratch::new_in(cache)?;
    let mut top = compiler.library(root, if device.is_some() { "" } else { "kernels-gpu" }, "kernels", work.path());
    top.args(["--extern=cuda_std", "--cfg=feature=\"entries\""]);
    if device.is_some() {
        top.args(["--extern=kernels_gpu", "-Zcrate-attr=feature(abi_ptx,asm_experimental_arch)"]);
    }
    eprint!("{}", run(&mut top)?.stderr);
    llvm::lower_to_split(&compiler.link(work.path())?, flags, cache)
}

/// rustc, as it is run for a crate of kernels and for those below it.
struct Compiler<'a> {
    sysroot: PathBuf,
    flags: &'a [String],
    /// Folders of crates that are compiled already.
    crates: Vec<PathBuf>,
}

impl Compiler<'_> {
    fn command(&self, crate_name: &str, folder: &Path) -> Command {
        let mut command = for_gpu(&self.sysroot, crate_name, folder);
        command.args(self.flags).args(self.crates.iter().flat_map(|crates| [Path::new("-L"), crates]));
        command
    }

    fn library(&self, root: &Path, shown_as: &str, crate_name: &str, folder: &Path) -> Command {
        let mut command = self.command(crate_name, folder);
        command.arg(root.join("src/lib.rs")).arg(remap(root, shown_as)).arg("--crate-type=rlib");
        // The lines tell copies of one barrier from different barriers.
        command.arg("-Cdebuginfo=line-tables-only");
        command
    }

    /// Compiles `cuda_std` and `device`. They take longer than most kernels, and so are kept.
    fn add_layers(&mut self, device: Option<&Path>, cache: &Path) -> Result<()> {
        let digest = fingerprint::of(&layer_sources(device), &[self.flags, &[version()?]].concat())?;
        let folder = cached(&cache.join(format!("layers-{digest}")), |draft| {
            let mut layer = self.library(&rust_cuda("cuda_std"), "cuda_std", "cuda_std", draft);
            run(layer.args(["--cfg=oxgemm_split", "--cap-lints=allow", "--extern=cuda_std_macros"]))?;
            let Some(device) = device else { return Ok(()) };
            // Its functions must be inlined into other crates' kernels as they are into its own.
            let options = ["--extern=cuda_std", "--cap-lints=allow", "-Zcross-crate-inline-threshold=always"];
            run(self.library(device, "kernels-gpu", "kernels_gpu", draft).args(options)).map(drop)
        })?;
        self.crates.push(folder);
        Ok(())
    }

    /// The LLVM IR of the crate in `folder`, joined with what it calls in others, such as a panic's formatting.
    fn link(&self, folder: &Path) -> Result<String> {
        let (source, module) = (folder.join("module.rs"), folder.join("module.ll"));
        fs::write(&source, "#![no_std] extern crate kernels;").map_err(at(&source))?;
        // rustc merges crates only on the way to a linker, so we ask for one and stop short of it.
        let options =
            ["--crate-type=cdylib", "-Clto=fat", "--emit=llvm-ir,link", "-Zno-link", "-Cno-prepopulate-passes"];
        run(self.command("module", folder).arg(source).args(options))?;
        fs::read_to_string(&module).map_err(at(&module))
    }
}

/// The `src` folders of the crates below a crate of kernels. `device` is as for [`compile`].
pub fn layer_sources(device: Option<&Path>) -> Vec<PathBuf> {
    let roots = ["cuda_std_macros", "cuda_std"].map(rust_cuda).into_iter().chain(device.map(Path::to_owned));
    roots.map(|root| root.join("src")).collect()
}

/// One of the crates in `rust-cuda/`. A vendor folder has them beside this one.
pub fn rust_cuda(name: &str) -> PathBuf {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let nested = here.with_file_name("rust-cuda").join(name);
    if nested.is_dir() { nested } else { here.with_file_name(name) }
}

/// The folder that holds `cuda_std`'s attributes, which are compiled for this machine on first use.
fn macros(cache: &Path) -> Result<PathBuf> {
    let source = rust_cuda("cuda_std_macros").join("src");
    let digest = fingerprint::of(std::slice::from_ref(&source), &[version()?])?;
    cached(&cache.join(format!("macros-{digest}")), |draft| {
        let mut command = rustc();
        command.args([
            "--crate-name=cuda_std_macros",
            "--crate-type=proc-macro",
            "--edition=2024",
            "--extern=proc_macro",
        ]);
        run(command.arg(source.join("lib.rs")).arg("--out-dir").arg(draft)).map(drop)
    })
}

/// `folder`, which `fill` makes unless it is there. It appears whole.
pub fn cached(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    if !folder.is_dir() {
        let draft = Scratch::new_in(&folder.with_file_name(""))?;
        fill(draft.path())?;
        // If another build got there first, its copy is as good.
        fs::rename(draft.path(), folder)
            .or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(at(folder)(cause)) })?;
    }
    Ok(folder.into())
}

/// Compiles `core` on first use, once for each compiler.
pub fn sysroot(cache: &Path) -> Result<PathBuf> {
    let source = rust_src()?;
    cached(&cache.join(format!("nvptx-core-{}", version()?)), |draft| {
        let (builtins, folder) = (draft.join("builtins.rs"), draft.join("lib/rustlib").join(TARGET).join("lib"));
        // LLVM expands memcpy and its kin in place on this target, so the crate only has to exist.
        fs::write(&builtins, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")
            .map_err(at(&builtins))?;
        standard_crate(draft, "core", &source.join(CORE), &folder)?;
        standard_crate(draft, "compiler_builtins", &builtins, &folder)
    })
}

/// The folder of `alloc`, which only crates that cargo builds can use.
pub fn alloc(cache: &Path) -> Result<PathBuf> {
    let (sysroot, source) = (sysroot(cache)?, rust_src()?.join("library/alloc/src/lib.rs"));
    cached(&cache.join(format!("nvptx-alloc-{}", version()?)), |draft| {
        standard_crate(&sysroot, "alloc", &source, draft)
    })
}

fn standard_crate(sysroot: &Path, name: &str, file: &Path, folder: &Path) -> Result<()> {
    let mut command = for_gpu(sysroot, name, folder);
    command.arg(file).arg(remap(&rust_src()?, "rust"));
    command.args(["--crate-type=rlib", "--cap-lints=allow", "-Zforce-unstable-if-unmarked"]);
    run(command.args(["-Copt-level=3", NO_MIR_JUMP_THREADING])).map(drop)
}

fn version() -> Result<String> {
    Ok(fingerprint::digest(&run(rustc().arg("-vV"))?.stdout))
}

/// The compiler that cargo uses.
pub fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
}

/// The crate is written to `folder`, and can use those that are there.
fn for_gpu(sysroot: &Path, crate_name: &str, folder: &Path) -> Command {
    let mut command = rustc();
    command.env("RUSTC_BOOTSTRAP", "1").arg("--sysroot").arg(sysroot);
    command.arg("--out-dir").arg(folder).arg("-L").arg(folder);
    command.args(["--target", TARGET, "--edition=2024", "-Cpanic=abort", "--crate-name", crate_name]);
    command
}

/// Panic messages hold file names, which must not depend on where the sources lie.
fn remap(folder: &Path, shown_as: &str) -> OsString {
    let mut flag = OsString::from("--remap-path-prefix=");
    flag.extend([folder.as_os_str(), "=".as_ref(), shown_as.as_ref()]);
    flag
}
