//! Finds NVIDIA's profilers, which installers seldom put on `PATH`, and runs this program under them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Result, anyhow};
use lab::status::Failure;

/// What to do when Nsight Compute may not read the counters.
pub(crate) const COUNTERS_REMEDY: &str = "ask the administrator to load the nvidia kernel module with \
    NVreg_RestrictProfilingToAdminUsers=0 (in a container: to grant CAP_SYS_ADMIN); meanwhile `oxgemm explain` \
    counts memory traffic and bank conflicts without them";

/// Nsight Compute: `OXGEMM_NCU`, else on `PATH`, else where the toolkit puts it.
pub(crate) fn find_ncu() -> Option<PathBuf> {
    find("ncu", "OXGEMM_NCU", || newest_first("/opt/nvidia/nsight-compute"))
}

/// Nsight Systems: `OXGEMM_NSYS`, else on `PATH`, else where the toolkit puts it, else the copy inside Nsight Compute.
pub(crate) fn find_nsys() -> Option<PathBuf> {
    find("nsys", "OXGEMM_NSYS", || {
        let own = newest_first("/opt/nvidia/nsight-systems").into_iter().map(|folder| folder.join("bin"));
        let beside_ncu = find_ncu().and_then(|ncu| Some(ncu.canonicalize().ok()?.parent()?.to_owned()));
        let compute = beside_ncu.into_iter().chain(newest_first("/opt/nvidia/nsight-compute"));
        own.chain(compute.map(|folder| folder.join("host/target-linux-x64"))).collect()
    })
}

/// A setting that names a missing file finds nothing: running some other copy would hide the mistake.
fn find(program: &str, setting: &str, installs: impl FnOnce() -> Vec<PathBuf>) -> Option<PathBuf> {
    if let Some(named) = env::var_os(setting) {
        return Some(PathBuf::from(named)).filter(|path| path.is_file());
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
    let folders = env::split_paths(&path).chain(toolkits.map(|root| Path::new(&root).join("bin"))).chain(installs());
    folders.map(|folder| folder.join(format!("{program}{}", env::consts::EXE_SUFFIX))).find(|path| path.is_file())
}

/// The folders in `parent`, which are named after versions such as 2025.3.1.
fn newest_first(parent: &str) -> Vec<PathBuf> {
    let mut folders: Vec<_> = std::fs::read_dir(parent).into_iter().flatten().flatten().map(|e| e.path()).collect();
    folders.sort_by(|a, b| b.cmp(a));
    folders
}

/// Set for the copy of this program that a profiler starts.
const PROFILED: &str = "OXGEMM_UNDER_PROFILER";

pub(crate) fn is_profiled_run() -> bool {
    env::var_os(PROFILED).is_some()
}

/// Has `profiler` run this program again with the same arguments.
pub(crate) fn run_again_under(profiler: &mut Command) -> Result<Output> {
    output_of(profiler.arg(super::process::program()?).args(super::process::arguments().skip(1)).env(PROFILED, "1"))
}

/// Fails if the program, and not its profiler, reported an error. The profilers pass its status on.
pub(crate) fn own_failure(output: &Output) -> Result<(), Failure> {
    match everything_said(output).lines().find_map(|line| line.strip_prefix("error: ")) {
        Some(error) if output.status.code() == Some(1) => Err(Failure::Check(error.to_owned())),
        // Its input was checked before the profiler started.
        Some(error) => Err(Failure::Lacking(error.to_owned())),
        None => Ok(()),
    }
}

pub(crate) fn output_of(tool: &mut Command) -> Result<Output> {
    let output = tool.output();
    output.map_err(|error| anyhow!(Failure::Lacking(format!("cannot start {}: {error}", tool.get_program().display()))))
}

/// Which stream a message takes differs by version.
pub(crate) fn everything_said(output: &Output) -> String {
    format!("{}\n{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}
