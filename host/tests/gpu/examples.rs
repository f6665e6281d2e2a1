//! The examples, and the shared library as other languages see it.

use std::collections::BTreeSet;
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

pub fn trials() -> Vec<Trial> {
    let lacks = |program: &str| !cfg!(target_os = "linux") || Command::new(program).arg("--version").output().is_err();
    vec![
        trial("any::rust_examples".into(), false, || multiply::main().and_then(|()| streams::main()).unwrap()),
        trial("any::c_example".into(), lacks("cc"), c_example),
        trial("emulator::a_forked_child_multiplies".into(), lacks("cc"), a_forked_child_multiplies),
        trial("any::only_the_header_is_exported".into(), lacks("nm"), only_the_header_is_exported),
        trial("any::all_of_cust_is_forwarded".into(), false, all_of_cust_is_forwarded),
    ]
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

/// What a C program prints.
fn run_c(source: &str, variables: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| Path::join(folder.path(), name);
    fs::write(path("oxgemm.h"), HEADER).unwrap();
    fs::write(path("multiply.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]).arg(path("multiply.c")).arg(library());
    stdout_of(cc.arg("-o").arg(path("multiply")));
    stdout_of(Command::new(path("multiply")).envs(variables.iter().copied()))
}

fn c_example() {
    assert_eq!(run_c(include_str!("../../examples/multiply.c"), &[]), "58 64\n139 154\n");
    let layers = "linear 13 0 17 0\nbatched 6 -2\ngrouped -1 -1\nscaled 2 2\nattention 1 1.5 2.5 3.5\n";
    assert_eq!(run_c(include_str!("../../examples/layers.c"), &[]), layers);
}

/// As Python's `multiprocessing` would.
fn a_forked_child_multiplies() {
    assert_eq!(run_c(include_str!("fork.c"), &[("OXGEMM_BACKEND", "emulator")]), "6\n");
}

/// An exported `cuInit` would shadow the driver's, and an undefined one would need a driver to start.
fn only_the_header_is_exported() {
    let symbols = |which| stdout_of(Command::new("nm").args(["-D", "--format=just-symbols", which]).arg(library()));
    let declarations =
        HEADER.lines().filter(|line| ["int ", "size_t ", "const char *"].iter().any(|it| line.starts_with(it)));
    let mut declared: Vec<_> =
        declarations.filter_map(|line| line.split('(').next()?.rsplit([' ', '*']).next()).collect();
    declared.sort_unstable();
    let (defined, undefined) = (symbols("--defined-only"), symbols("--undefined-only"));
    let mut exported: Vec<_> = defined.lines().collect();
    exported.sort_unstable();
    assert_eq!(exported, declared);
    assert_eq!(undefined.lines().find(|symbol| symbol.starts_with("cu")), None);
}

/// A program that depends on us may call any part of cust, and would not link if a function were missing.
fn all_of_cust_is_forwarded() {
    // Cargo lists each crate's sources beside this program. Only the published cust has this file.
    let lists = library().parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_of_cust = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("cust-");
    let lists = lists.filter(|path| is_of_cust(path) && path.extension().is_some_and(|extension| extension == "d"));
    let list = lists.map(|path| fs::read_to_string(path).unwrap()).find(|list| list.contains("malloc.rs")).unwrap();
    let mut called = BTreeSet::new();
    for path in list.lines().filter_map(|line| line.strip_suffix(".rs:")).map(|path| path.replace("\\ ", " ") + ".rs") {
        for line in fs::read_to_string(path).unwrap().lines().filter(|line| !line.trim_start().starts_with("//")) {
            let words = line.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let is_call = |word: &&str| {
                word.ends_with('(') && word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
            };
            called.extend(words.filter(is_call).map(str::to_owned));
        }
    }
    assert!(called.len() > 100, "only {} calls were found", called.len());
    called.retain(|call| !include_str!("../../../driver/src/sys.rs").contains(&format!("    {call}")));
    assert_eq!(called, BTreeSet::new());
}
