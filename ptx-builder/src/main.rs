//! Keeps `kernels-gpu/ptx` fresh, and checks it.

use std::path::Path;
use std::process::ExitCode;

use ptx_builder::{Ptx, PtxBuilder, Result, toolkit};

const USAGE: &str = "\
usage: cargo run -p ptx-builder [-- OPTION]

  (none)                    compile kernels-gpu into kernels-gpu/ptx
  --check                   fail unless kernels-gpu/ptx is exactly what the sources compile to
  --assemble ARCH [NAME]    run ptxas on each kernel whose name contains NAME, and fail on a spill,
                            local memory or a warning; ARCH is sm_90a or the like, or `own` for
                            each kernel's least architecture";

fn main() -> ExitCode {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    let kernels = workspace.join("kernels-gpu");
    let builder = PtxBuilder::new(&kernels).copy_to(kernels.join("ptx")).cache(workspace.join("target/ptx"));
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => refresh(&builder),
        ["--check"] => check(&builder),
        ["--assemble", arch] => assemble(&builder, arch, ""),
        ["--assemble", arch, name] => assemble(&builder, arch, name),
        ["--help" | "-h"] => {
            println!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn refresh(builder: &PtxBuilder) -> Result<ExitCode> {
    let kernels = builder.build()?;
    let bytes: usize = kernels.iter().map(|ptx| ptx.text.len()).sum();
    println!("wrote {} kernels, {} kB, to kernels-gpu/ptx", kernels.len(), bytes / 1000);
    Ok(ExitCode::SUCCESS)
}

fn check(builder: &PtxBuilder) -> Result<ExitCode> {
    builder.check()?;
    println!("kernels-gpu/ptx is fresh");
    Ok(ExitCode::SUCCESS)
}

fn assemble(builder: &PtxBuilder, arch: &str, name: &str) -> Result<ExitCode> {
    let (mut passed, mut failed) = (0, 0);
    for Ptx { entry, text, .. } in builder.stored()?.iter().filter(|ptx| ptx.entry.contains(name)) {
        let arch = toolkit::target(text).filter(|_| arch == "own").unwrap_or(arch);
        let clean = match toolkit::assemble(text, entry, arch) {
            Ok(toolkit::Assembled { usage, .. }) => {
                let (registers, spilled, local) = (usage.registers, usage.spill_bytes, usage.local_bytes);
                println!("{entry:40} {arch:7} {registers:3} registers, {spilled} B spilled, {local} B local");
                usage.warnings.iter().for_each(|warning| println!("    {warning}"));
                usage.is_clean()
            }
            Err(error @ ptx_builder::Error::Tool { .. }) => {
                println!("{entry:40} {arch:7} {error}");
                false
            }
            Err(error) => return Err(error),
        };
        *(if clean { &mut passed } else { &mut failed }) += 1;
    }
    println!("ptxas: {passed} passed, {failed} failed");
    Ok(if passed > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
