//! Has cargo compile the crate and its dependencies for the GPU, as far as one module of unoptimised LLVM IR.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs, io};

use ptx_builder::parts;

use crate::build::Result;
use crate::{CudaBuilder, EmitOption};

pub struct Compiled {
    pub ir: String,
    /// If it was asked for.
    pub bitcode: Vec<u8>,
    /// The files of the crate, and of those that it depends on by path.
    pub sources: Vec<PathBuf>,
}

/// These replace the project's own profile, which is meant for the host.
const PROFILE: [(&str, &str); 7] = [
    ("LTO", "fat"),
    ("CODEGEN_UNITS", "1"),
    ("OPT_LEVEL", "3"),
    ("PANIC", "abort"),
    ("INCREMENTAL", "false"),
    ("DEBUG", "line-tables-only"),
    ("STRIP", "none"),
];

/// `work` is this build's own folder. Dependencies are kept in `cache`, for all builds.
pub fn compile(builder: &CudaBuilder, cache: &Path, work: &Path) -> Result<Compiled> {
    println!("cargo::rerun-if-env-changed=OXGEMM_RUST_SRC");
    let flags = rustflags(builder, cache)?.join("\x1f");
    fs::create_dir_all(work)?;
    // Two profiles of the host may ask for the same build at once.
    let lock = fs::File::create(work.join("lock"))?;
    lock.lock()?;

    let (ir, bitcode) = (work.join("module.ll"), work.join("module.bc"));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // A static library is the one way to have rustc merge crates that needs no linker.
    cargo.args(["rustc", "--quiet", "--release", "--lib", "--crate-type=staticlib", "--target", parts::TARGET]);
    cargo
        .arg("--target-dir")
        .arg(work)
        .args(&builder.build_args)
        .args(["--", &format!("--emit=llvm-ir={}", ir.display())]);
    cargo.args((builder.emit == Some(EmitOption::Bitcode)).then(|| format!("--emit=llvm-bc={}", bitcode.display())));
    // Cargo keeps a build for each set of features, but they all write one file of IR. So the crate is made to depend on
    // a variable that is always new, and an earlier build never passes for fresh.
    cargo.arg(r#"-Zcrate-attr=doc=env!("OXGEMM_BUILD")"#).env("OXGEMM_BUILD", format!("{:?}", SystemTime::now()));
    cargo.current_dir(&builder.root).env("CARGO_BUILD_BUILD_DIR", cache.join("cargo"));
    cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.envs(PROFILE.map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
    // This program's standard output is read by the outer cargo.
    if !cargo.stdout(io::stderr()).status()?.success() {
        return Err(format!("the crate in {} does not compile for the GPU", builder.root.display()).into());
    }

    let sources = sources(&work.join(parts::TARGET).join("release"))?;
    Ok(Compiled { ir: fs::read_to_string(ir)?, bitcode: fs::read(bitcode).unwrap_or_default(), sources })
}

fn rustflags(builder: &CudaBuilder, cache: &Path) -> Result<Vec<String>> {
    let checks = if builder.release { "no" } else { "yes" };
    let mut flags = vec![
        format!("--sysroot={}", parts::sysroot(cache)?.display()),
        format!("-L{}", parts::alloc(cache)?.display()),
        format!("-Cdebug-assertions={checks}"),
        format!("-Coverflow-checks={checks}"),
    ];
    let fixed = [
        // LLVM runs later, on the whole module, once it has been told about barriers and address spaces.
        "-Cno-prepopulate-passes",
        "-Ctarget-cpu=sm_70",
        parts::NO_MIR_JUMP_THREADING,
        // A kernel crate doesn't say so itself, since it also compiles for the host.
        "-Zcrate-attr=no_std",
        "-Aunused_attributes",
        "-Aexplicit_builtin_cfgs_in_flags",
    ];
    flags.extend(fixed.map(String::from));
    flags.extend(builder.arch.all_target_features().iter().map(|arch| format!("--cfg=target_feature=\"{arch}\"")));
    Ok(flags)
}

/// Cargo lists them for make, beside the library: after a colon, and parted by blanks that are not escaped.
fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "d") {
            let rule = fs::read_to_string(path)?.replace("\\ ", "\0");
            files.extend(rule.split_whitespace().skip(1).map(|file| PathBuf::from(file.replace('\0', " "))));
        }
    }
    Ok(files)
}
