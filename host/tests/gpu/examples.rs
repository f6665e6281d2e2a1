//! The examples, and the shared library as other languages see it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::Trial;

use crate::trial;

#[path = "../../examples/multiply.rs"]
mod multiply;
#[path = "../../examples/streams.rs"]
mod streams;

const HEADER: &str = include_str!("../../include/oxgemm.h");

pub fn trials(no_gpu: bool) -> Vec<Trial> {
    let lacks = |program: &str| !cfg!(target_os = "linux") || Command::new(program).arg("--version").output().is_err();
    let lacks_torch = || !python().args(["-c", FIND_TORCH]).status().is_ok_and(|status| status.success());
    vec![
        trial("any::rust_examples".into(), false, || multiply::main().and_then(|()| streams::main()).unwrap()),
        trial("any::c_example".into(), lacks("cc"), c_example),
        trial("any::only_the_header_is_exported".into(), lacks("nm"), only_the_header_is_exported),
        trial("gpu::torch_example".into(), no_gpu || lacks_torch(), torch_example),
    ]
}

const FIND_TORCH: &str = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)";

fn python() -> Command {
    Command::new(env::var_os("OXGEMM_PYTHON").unwrap_or("python3".into()))
}

/// Cargo leaves it beside this program.
fn library() -> PathBuf {
    env::current_exe().unwrap().with_file_name("liboxgemm.so")
}

#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn c_example() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| Path::join(folder.path(), name);
    fs::write(path("oxgemm.h"), HEADER).unwrap();
    fs::write(path("multiply.c"), include_str!("../../examples/multiply.c")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]).arg(path("multiply.c")).arg(library());
    stdout_of(cc.arg("-o").arg(path("multiply")));
    assert_eq!(stdout_of(&mut Command::new(path("multiply"))), "58 64\n139 154\n");
}

/// An exported `cuInit` would shadow the driver's, and an undefined one would need a driver to start.
fn only_the_header_is_exported() {
    let symbols = |which| stdout_of(Command::new("nm").args(["-D", "--format=just-symbols", which]).arg(library()));
    let declarations = HEADER.lines().filter(|line| line.starts_with("int ") || line.starts_with("const char *"));
    let mut declared: Vec<_> =
        declarations.filter_map(|line| line.split('(').next()?.rsplit([' ', '*']).next()).collect();
    declared.sort_unstable();
    let (defined, undefined) = (symbols("--defined-only"), symbols("--undefined-only"));
    let mut exported: Vec<_> = defined.lines().collect();
    exported.sort_unstable();
    assert_eq!(exported, declared);
    assert_eq!(undefined.lines().find(|symbol| symbol.starts_with("cu")), None);
}

fn torch_example() {
    let printed = stdout_of(python().args(["-c", include_str!("../../examples/torch_matmul.py")]).arg(library()));
    assert!(printed.contains("agrees with PyTorch"), "{printed}");
}
