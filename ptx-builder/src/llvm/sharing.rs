//! References to memory that other threads use too.

use std::collections::HashSet;

use super::ir::{Instruction, Module, symbols};

/// rustc promises that nothing else touches what a reference parameter points to, and LLVM then moves its accesses across
/// a barrier. But a slice of shared memory is the natural thing to hand to a helper. So the promise is taken back in every
/// function that may wait for another thread. A kernel's own slices are only read, and keep it.
pub fn allow_aliases(module: &mut Module) {
    let waiting = waiting(module);
    let mut is_inside = false;
    for line in &mut module.lines {
        if line.starts_with("define ") {
            is_inside = symbols(line).next().is_some_and(|name| waiting.contains(name));
        }
        if is_inside && (line.starts_with(' ') || line.starts_with("define ") && !line.contains(" ptx_kernel ")) {
            *line = line.replace("ptr noalias ", "ptr ");
        }
    }
}

/// The functions in which a thread may wait for another.
fn waiting(module: &Module) -> HashSet<String> {
    let users = |wanted: &dyn Fn(&Instruction) -> bool| {
        module.users_of(|line| Instruction::parse(line).is_some_and(|instruction| wanted(&instruction)))
    };
    let waits = |it: &Instruction| {
        let orders = |text: &str| ["bar", "fence", ".sync", ".acq"].iter().any(|part| text.contains(part));
        it.opcode == "fence" || it.assembly().is_some_and(orders)
    };
    let direct = users(&waits);
    let takes_address =
        |line: &String| symbols(line).any(|name| direct.contains(name) && !line.contains(&format!("@{name}(")));
    if !module.lines.iter().any(takes_address) {
        return direct;
    }
    users(&|it| waits(it) || is_indirect_call(it))
}

fn is_indirect_call(instruction: &Instruction) -> bool {
    let is_callee = |word: &str| word.starts_with('%') && word.contains('(');
    instruction.opcode == "call" && instruction.operands.split(' ').any(is_callee)
}
