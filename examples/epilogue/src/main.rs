//! The `oxgemm` command, in which `linear:own` has this epilogue.
fn main() -> std::process::ExitCode {
    // SAFETY: the function touches no memory, and the PTX is this crate's.
    let epilogue = unsafe { oxgemm::own::OwnEpilogue::new(&epilogue::QUICK_GELU, oxgemm::include_ptx!()) };
    oxgemm::own::main_with_epilogue(epilogue)
}
