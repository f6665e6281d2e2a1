//! The CUDA toolkit's view of a kernel. Nothing here is needed to build or run one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::error::{Error, Result, at};
use crate::scratch::Scratch;

/// Finds one of the toolkit's programs: under `$CUDA_HOME` or `$CUDA_PATH`, on `PATH`, or in `/usr/local/cuda`.
pub fn find(tool: &'static str) -> Result<PathBuf> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let path = env::var_os("PATH").unwrap_or_default();
    (homes.map(|home| Path::new(&home).join("bin")))
        .chain(env::split_paths(&path))
        .chain(["/usr/local/cuda/bin".into()])
        .map(|folder| folder.join(format!("{tool}{}", env::consts::EXE_SUFFIX)))
        .find(|program| program.is_file())
        .ok_or(Error::NoTool(tool))
}

/// The architecture in a module's `.target` line.
pub fn target(ptx: &str) -> Option<&str> {
    ptx.lines().find_map(|line| line.trim().strip_prefix(".target")?.split([' ', '\t', ',']).find(|w| !w.is_empty()))
}

/// What `ptxas` reports of a kernel.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Registers for each thread.
    pub registers: u32,
    /// Bytes of registers that were spilled to local memory.
    pub spill_bytes: u32,
    /// Bytes of local memory for each thread, spills included.
    pub local_bytes: u32,
    /// Its warnings, and its notes that `wgmma` was serialised or `setmaxnreg` ignored.
    pub warnings: Vec<String>,
}

impl Usage {
    /// Whether the kernel lives in registers and was assembled as written.
    pub fn is_clean(&self) -> bool {
        self.spill_bytes == 0 && self.local_bytes == 0 && self.warnings.is_empty()
    }

    fn parse(log: &str) -> Self {
        // The entry and each function that it calls have a line of their own.
        let most = |unit: &str| {
            let before = log.match_indices(unit).filter_map(|(end, _)| log[..end].rsplit(' ').next()?.parse().ok());
            before.max().unwrap_or(0)
        };
        let serious = |line: &&str| line.contains("warning") || SLOW_CODE.iter().any(|code| line.contains(code));
        Self {
            registers: most(" registers"),
            spill_bytes: most(" bytes spill stores"),
            local_bytes: most(" bytes stack frame").max(most(" bytes cumulative stack size")),
            warnings: log.lines().filter(serious).map(Into::into).collect(),
        }
    }
}

/// ptxas files these under "info", though each costs a Hopper kernel much of its speed.
const SLOW_CODE: [&str; 6] = ["C7506", "C7508", "C7510", "C7511", "C7515", "Potential Performance Loss"];

/// A kernel in machine code.
#[derive(Debug)]
pub struct Assembled {
    /// The resources that it takes.
    pub usage: Usage,
    folder: Scratch,
}

const CUBIN: &str = "kernel.cubin";

/// Assembles one entry of a module for `arch`, such as `sm_90a`.
pub fn assemble(ptx: &str, entry: &str, arch: &str) -> Result<Assembled> {
    let folder = Scratch::new_in(&env::temp_dir())?;
    let source = folder.path().join("kernel.ptx");
    fs::write(&source, ptx).map_err(at(&source))?;
    let mut ptxas = Command::new(find("ptxas")?);
    ptxas.args(["--verbose", "--gpu-name", arch, "--entry", entry, "-o"]).arg(folder.path().join(CUBIN)).arg(source);
    let log = run(&mut ptxas)?;
    Ok(Assembled { usage: Usage::parse(&(log.stdout + &log.stderr)), folder })
}

impl Assembled {
    /// Its SASS, from `nvdisasm`.
    pub fn sass(&self) -> Result<String> {
        Ok(run(Command::new(find("nvdisasm")?).arg("--print-code").arg(self.folder.path().join(CUBIN)))?.stdout)
    }
}

pub(crate) struct Printed {
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end. If it fails, its log is the error.
pub(crate) fn run(command: &mut Command) -> Result<Printed> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().map_err(at(&program))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() {
        return Ok(Printed { stdout, stderr });
    }
    let tool = program.file_stem().unwrap_or_default().to_string_lossy();
    Err(Error::Tool { tool: format!("{tool} ({})", output.status), log: (stderr + &stdout).trim_end().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "ptxas info    : Function properties for k\n    \
        0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
        ptxas info    : Used 168 registers, used 1 barriers, 400 bytes cmem[0]\n";

    #[test]
    fn a_spill_local_memory_or_serialised_wgmma_is_not_clean() {
        assert_eq!(Usage::parse(CLEAN), Usage { registers: 168, ..Usage::default() });
        assert!(Usage::parse(CLEAN).is_clean());
        let spilled = Usage::parse(&CLEAN.replace("0 bytes spill stores", "24 bytes spill stores"));
        let local = Usage::parse(&CLEAN.replace("0 bytes stack", "512 bytes stack"));
        let serial = Usage::parse(&format!("{CLEAN}ptxas info    : (C7510) wgmma.mma_async is serialized"));
        assert_eq!((spilled.spill_bytes, local.local_bytes, serial.warnings.len()), (24, 512, 1));
        assert!(!spilled.is_clean() && !local.is_clean() && !serial.is_clean());
    }
}
