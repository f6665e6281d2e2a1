//! Refuses a kernel that the driver would, so that the build fails and not the first launch.

use crate::module::{self, Item};

/// The functions that the driver supplies.
const DRIVER_CALLS: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];

/// How opcodes start, and the first architecture that has them. The first match counts.
const INTRODUCED: [(&[&str], &str); 4] = [
    (&["wgmma.", "setmaxnreg."], "sm_90a"),
    (
        &[
            "cp.async.bulk",
            "cp.reduce.async",
            "mbarrier.try_wait",
            "mbarrier.arrive.expect_tx",
            "stmatrix.",
            "elect.",
            "griddepcontrol.",
            "barrier.cluster",
            "mapa.",
            "fence.proxy.async",
            "fence.mbarrier_init",
            "prefetch.tensormap",
        ],
        "sm_90",
    ),
    (
        &[
            "cp.async.",
            "mbarrier.",
            "redux.",
            "mma.sync.aligned.m16n8k16",
            "mma.sync.aligned.m16n8k8.row.col.f32.tf32",
            "cvt.rn.f16x2",
            "cvt.rn.bf16",
        ],
        "sm_80",
    ),
    (&["ldmatrix.", "tanh.approx"], "sm_75"),
];

/// `used` is all that `entry` refers to. An error continues "kernel `name` ".
pub fn check(entry: &Item, used: &[&Item], target: &str) -> Result<(), String> {
    for item in used.iter().filter(|item| item.is(".extern") && !item.is(".shared")) {
        if !DRIVER_CALLS.contains(&item.name.as_str()) {
            let verb = if item.is(".func") { "calls" } else { "uses" };
            return Err(format!("{verb} `{}`, which does not exist on the GPU", item.name));
        }
    }
    let lines = || used.iter().chain([&entry]).flat_map(|item| item.text.lines());
    let number = |target: &str| target.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().unwrap_or(0);
    let mut opcodes: Vec<_> =
        lines().flat_map(|line| line.split([' ', ';'])).filter(|word| word.contains('.')).collect();
    opcodes.sort_unstable();
    opcodes.dedup();
    for opcode in opcodes {
        let first = INTRODUCED.iter().find(|(starts, _)| starts.iter().any(|start| opcode.starts_with(start)));
        let lacks = |first: &&str| match first.ends_with('a') {
            true if opcode.starts_with("setmaxnreg.") => !target.ends_with(['a', 'f']),
            true => *first != target,
            false => number(target) < number(first),
        };
        if let Some(first) = first.map(|(_, first)| *first).filter(lacks) {
            return Err(format!(
                "uses `{opcode}`, which needs {first}, but is built for {target}: raise `arch` in its `Needs` or its `CudaBuilder`"
            ));
        }
    }
    let bytes: u64 = lines().filter_map(|line| declared_bytes(line, "shared")).sum();
    if bytes > 48 << 10 {
        return Err(format!(
            "has {bytes} bytes of statics in `.shared` memory, and a card takes 48 KiB: use dynamic shared memory"
        ));
    }
    if let Some(bytes) = lines().filter_map(|line| declared_bytes(line, "local")).find(|&bytes| bytes > 512 << 10) {
        return Err(format!("needs {bytes} bytes of stack, and a thread can have 512 KiB: use global memory"));
    }
    // More need PTX 8.1, which only these targets are written in.
    let most = if number(target) < 100 { 4352 } else { 32764 };
    let head = entry.text.lines().take_while(|line| *line != "{");
    let bytes: u64 = head.filter_map(|line| declared_bytes(line, "param")).sum();
    if entry.is(".entry") && bytes > most {
        return Err(format!("has {bytes} bytes of parameters, and may have {most}: pass a pointer or a slice"));
    }
    let statics = used.iter().filter(|item| item.is(".global") || item.is(".const"));
    let held: Vec<_> = statics.flat_map(|item| module::names(&item.text)).collect();
    // LLVM declares a shared static inside the kernel, if only one uses it.
    let shared = lines().filter(|line| line.starts_with('.') && line.contains(".shared "));
    if let Some(name) = shared.flat_map(module::names).find(|name| held.contains(name)) {
        let name = name.split('$').next().unwrap_or(name);
        return Err(format!(
            "uses a table that holds the address of the shared `{name}`, which PTX doesn't allow: take the address in the \
             kernel, through `core::hint::black_box`"
        ));
    }
    Ok(())
}

/// Constant memory is limited for a module as a whole. Gives its bytes, once a kernel has added `items` to those `before`.
pub fn add_constants<'a>(before: u64, items: impl Iterator<Item = &'a Item>) -> Result<u64, String> {
    let lines = items.flat_map(|item| item.text.lines());
    match before + lines.filter_map(|line| declared_bytes(line, "const")).sum::<u64>() {
        bytes @ ..=65_536 => Ok(bytes),
        bytes => Err(format!(
            "brings its module's statics in `.const` memory to {bytes} bytes, and a card takes 64 KiB: use global memory"
        )),
    }
}

fn declared_bytes(line: &str, space: &str) -> Option<u64> {
    let declaration = line.strip_prefix(".visible ").unwrap_or(line).strip_prefix('.')?.strip_prefix(space)?;
    let bits = |piece: &str| piece.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok();
    let count = declaration.split(['[', ']']).nth(1).map_or(Some(1), |count| count.parse().ok())?;
    Some(count * module::pieces(declaration).find_map(bits)? / 8)
}
