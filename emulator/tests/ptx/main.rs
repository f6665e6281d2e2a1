//! The PTX front end, on small kernels that are written straight in PTX.

mod bad_input;
mod calls;
mod faults;
mod lenient;
mod memory;
mod rare;
mod tensor;
mod warps;

use emulator::ptx::{Kernel, Module, Report};
use emulator::{Fault, Kind, Launch, Memory, Region, Use};

const HEADER: &str = ".version 8.3\n.target sm_90a\n.address_size 64\n";

/// A module of `items` and the kernel `k`. In its body `%t` is the thread's index, `%x` the address of the words that
/// it is given, and `%mine` that of word `%t`.
fn text(items: &str, body: &str) -> String {
    format!(
        "{HEADER}{items}
        .visible .entry k(.param .u64 x) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<16>; .reg .b64 %x, %mine, %d<16>;
            mov.u32 %t, %tid.x; ld.param.u64 %x, [x]; mad.wide.u32 %mine, %t, 4, %x;
            {body}
        }}"
    )
}

#[track_caller]
fn load(text: &str) -> Kernel {
    Module::parse("k.ptx", text).and_then(|module| module.kernel("k")).unwrap_or_else(|error| panic!("{error}"))
}

fn launch(blocks: u32, threads: u32) -> Launch {
    Launch::new([blocks, 1, 1], [threads, 1, 1])
}

#[repr(align(128))]
struct Words([u32; 256]);

/// Runs a kernel on 256 zeros, and gives them afterwards.
fn run_with(kernel: &Kernel, launch: &Launch, usage: Use) -> (Report, Vec<u32>) {
    let mut words = Words([0; 256]);
    let address = words.0.as_mut_ptr() as u64;
    // SAFETY: the words outlive the memory, and are not touched meanwhile.
    let mut memory = unsafe { Memory::new(vec![Region::bytes("X", address, size_of::<Words>() as u64, usage)]) };
    (kernel.run(launch, &mut memory, &address.to_le_bytes()), words.0.to_vec())
}

/// The words that a right kernel leaves.
#[track_caller]
fn words_of(kernel: &Kernel, launch: &Launch) -> Vec<u32> {
    let (report, words) = run_with(kernel, launch, Use::InOut);
    report.result.map(|_| words).unwrap_or_else(|fault| panic!("{fault}"))
}

/// The same for one block.
#[track_caller]
fn words(threads: u32, items: &str, body: &str) -> Vec<u32> {
    words_of(&load(&text(items, body)), &launch(1, threads))
}

/// What each thread of one block leaves in `%r0`.
#[track_caller]
fn each(threads: u32, items: &str, body: &str) -> Vec<u32> {
    words(threads, items, &format!("{body}\nst.global.u32 [%mine], %r0;"))[..threads as usize].to_vec()
}

fn by_thread(threads: u32, value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..threads).map(value).collect()
}

/// The number of the line that has the comment `// here`.
#[track_caller]
fn marked_line(text: &str) -> u32 {
    text.lines().position(|line| line.contains("// here")).expect("a line is marked") as u32 + 1
}

/// Asserts a fault of this kind on the marked line, whose report holds `words`.
#[track_caller]
fn assert_caught(launch: &Launch, text: &str, kind: Kind, words: &str) -> Box<Fault> {
    let fault = run_with(&load(text), launch, Use::InOut).0.result.expect_err("the bug went unnoticed");
    assert!(fault.kind == kind && fault.to_string().contains(words), "{fault}");
    let line = fault.culprit.as_ref().map(|culprit| culprit.line.to_string());
    assert_eq!(line, Some(format!("k.ptx:{}", marked_line(text))), "{fault}");
    fault
}
