//! Arithmetic that LLVM gets wrong, or can't compile, for this target. `cuda_std`'s `builtins` does it instead.

use std::collections::HashMap;

use super::ir::{self, Instruction, Module, split_outer};

/// Matches the names of those functions.
pub const BUILTINS: &str = "__oxgemm_*";

/// LLVM computes `x % y` as `x - trunc(x / y) * y`, and crashes on a cast between a float and 128 bits.
pub fn mend(module: &mut Module) {
    module.change_instructions(|instruction| replacement(instruction).map(|call| instruction.as_call(&call)));
}

fn replacement(&Instruction { opcode, operands, .. }: &Instruction) -> Option<String> {
    // Flags may come before the first type.
    let from = |types: &[&'static str]| {
        let found = types.iter().filter_map(|name| Some((operands.find(&format!("{name} "))?, *name))).min()?;
        (!operands[..found.0].contains('<')).then(|| (found.1, &operands[found.0..]))
    };
    match opcode {
        "frem" => {
            let (float, operands) = from(&["float", "double"])?;
            let mut both = split_outer(operands, ',');
            Some(format!("{float} @__oxgemm_frem_{float}({}, {float} {})", both.next()?, both.next()?))
        }
        "sitofp" | "uitofp" => {
            let (value, float) = from(&["i128"])?.1.rsplit_once(" to ")?;
            Some(format!("{float} @__oxgemm_{opcode}_{float}({value})"))
        }
        "fptosi" | "fptoui" => {
            let (float, operands) = from(&["float", "double"])?;
            Some(format!("i128 @__oxgemm_{opcode}_{float}({})", operands.strip_suffix(" to i128")?))
        }
        "call" => {
            let (sign, rest) = operands.split_once("@llvm.fpto")?.1.split_once(".sat.i128.")?;
            let (bits, rest) = rest.split_once('(')?;
            let float = if bits == "f32" { "float" } else { "double" };
            Some(format!("i128 @__oxgemm_fpto{sign}_{float}({rest}"))
        }
        _ => None,
    }
}

/// LLVM can't compile `core`'s intrinsics for `sin`, `exp` and the like. All of `cuda_std` has a function for each.
pub fn call_maths(module: &mut Module) {
    let defined = module.defined(|line| line.starts_with("define ") && line.contains("@__oxgemm_llvm_"));
    module.change_instructions(|call| {
        let callee = ir::symbols(call.operands).next().filter(|name| name.starts_with("llvm."))?;
        let ours = format!("__oxgemm_{}", callee.replace('.', "_"));
        defined.contains(&ours).then(|| call.with_operands(&call.operands.replacen(callee, &ours, 1)))
    });
}

/// A function that still has LLVM's own remainder, which is inexact. Only unstable types leave one.
pub fn inexact_remainder(module: &Module) -> Option<&str> {
    let at = module.lines.iter().position(|line| Instruction::parse(line).is_some_and(|it| it.opcode == "frem"))?;
    ir::symbols(module.lines[..at].iter().rfind(|line| line.starts_with("define "))?).next()
}

/// LLVM 22's straight-line strength reduction looks through an index's sign extension, and forgets that the narrow sum
/// may have wrapped. That breaks `p.sub(!flag as usize)`, and with it `sort`. It does not look through a `freeze`.
pub fn hide_sign_extensions(module: &mut Module) {
    let mut count = 0;
    module.change_instructions(|extension| {
        (extension.opcode == "sext" && extension.operands.ends_with(" to i64")).then(|| {
            count += 1;
            let Instruction { result, operands, metadata, .. } = extension;
            format!("  %oxgemm.wide.{count} = sext {operands}{metadata}\n{result}freeze i64 %oxgemm.wide.{count}")
        })
    });
}

/// Sends calls of the `libm` crate's exactly rounded functions to the instructions that give the same results.
pub fn use_instructions_for_libm(module: &mut Module) {
    let names = ["sqrt", "fma", "floor", "ceil", "trunc", "rint", "fabs"];
    let instruction = |symbol: &str| {
        // Under either of rustc's manglings, a path is its parts with their lengths.
        let mut forms = names.iter().flat_map(|name| [(name, "", "f64"), (name, "f", "f32")]);
        forms.find_map(|(name, suffix, float)| {
            let path = format!("4libm4math{}{name}{}{name}{suffix}", name.len(), name.len() + suffix.len());
            let rest = symbol.split_once(&path)?.1;
            (rest.is_empty() || rest.starts_with("17h") || rest.starts_with("Cs"))
                .then(|| format!("@llvm.{name}.{float}"))
        })
    };
    let defined = module.defined(|line| line.starts_with("define ") && line.contains("4libm4math"));
    let new: HashMap<_, _> = defined.into_iter().filter_map(|name| Some((name.clone(), instruction(&name)?))).collect();
    module.change_instructions(|call| {
        // An intrinsic has no address, so a use as an argument stays.
        let callee = ir::symbols(call.operands).next().filter(|_| call.opcode == "call")?;
        let (result, arguments) = call.operands.split_once(&format!(" @{callee}("))?;
        let (float, arguments) = (result.rsplit(' ').next()?, arguments.rsplit_once(')')?.0);
        Some(call.as_call(&format!("{float} {}({arguments})", new.get(callee)?)))
    });
}
