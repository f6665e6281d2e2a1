//! `core`'s atomics. LLVM drops the ordering of a read-modify-write and narrows its scope to the card, and a card
//! ignores an atomic on a thread's own stack. LLVM also reads a narrow atomic's word with a plain load, which races, and
//! stops at a `compiler_fence`.

use super::ir::{Global, Instruction, Module, split_outer};

/// Turns each atomic into a call of a function that is right for any address. Once that is inlined, the test of the
/// address folds away wherever LLVM knows the space.
pub fn mend(module: &mut Module) {
    let mut functions: Vec<String> = Vec::new();
    module.change_instructions(|instruction| {
        if instruction.opcode == "fence" && instruction.operands.contains("singlethread") {
            return Some(instruction.as_call(r#"void asm sideeffect "", "~{memory}"()"#));
        }
        let atomic = Atomic::parse(instruction)?;
        let definition = atomic.definition();
        let index = functions.iter().position(|known| *known == definition).unwrap_or_else(|| {
            functions.push(definition);
            functions.len() - 1
        });
        Some(instruction.as_call(&format!("{} @oxgemm.atomic.{index}({})", atomic.result, atomic.arguments.join(", "))))
    });
    if functions.iter().any(|text| text.contains("%word")) {
        for line in &mut module.lines {
            if let Some(new) = Global::parse(line).and_then(in_whole_words) {
                *line = new;
            }
        }
    }
    let named =
        functions.iter().enumerate().map(|(index, text)| text.replace("@NAME", &format!("@oxgemm.atomic.{index}")));
    module.lines.extend(named.flat_map(|text| text.lines().map(String::from).collect::<Vec<_>>()));
}

/// A narrow atomic touches the whole word around it, which must not reach outside its static. The host checks the size of
/// an exported one.
fn in_whole_words(global: Global) -> Option<String> {
    let Global { name, linkage, is_mutable, definition } = global;
    let definition = definition.strip_suffix(", align 1").or_else(|| definition.strip_suffix(", align 2"))?;
    let (value, section) = definition.split_at(definition.rfind(", section \"oxgemm.").unwrap_or(definition.len()));
    let of = split_outer(value, ' ').next().filter(|_| is_mutable && !global.is_exported())?;
    let size = of.strip_prefix('[').and_then(|of| of.strip_suffix(" x i8]")?.parse::<usize>().ok());
    let rest = format!("[{} x i8]", size.map_or(3, |size| size.next_multiple_of(4) - size));
    Some(format!(
        "@{name} ={linkage} global <{{ {of}, {rest} }}> <{{ {value}, {rest} zeroinitializer }}>{section}, align 4"
    ))
}

/// The function's parameters are `%p`, and then `%a` and `%b` if it has them.
struct Atomic {
    result: String,
    /// With their types.
    arguments: Vec<String>,
    /// What other threads can see. It leaves its result in `%r`.
    atomic: String,
    /// The same for memory that no other thread can reach. It leaves its result in `%s`.
    plain: String,
}

impl Atomic {
    fn parse(&Instruction { opcode, operands, .. }: &Instruction) -> Option<Self> {
        let operands = match opcode {
            "load" | "store" => operands.strip_prefix("atomic ")?,
            "atomicrmw" | "cmpxchg" => operands.strip_prefix("weak ").unwrap_or(operands),
            _ => return None,
        };
        let mut parts: Vec<_> = split_outer(operands.strip_prefix("volatile ").unwrap_or(operands), ',').collect();
        let align = parts.pop()?;
        // The orderings follow the last operand.
        let is_ordering = |word: &&str| ["monotonic", "acquire", "release", "acq_rel", "seq_cst"].contains(word);
        let words: Vec<_> = split_outer(parts.pop()?, ' ').collect();
        let (last, order) = words.split_at(words.iter().position(is_ordering)?);
        let (last, order) = (last.join(" "), order.join(" "));
        let type_of = |operand: &str| operand.split(' ').next().unwrap_or_default().to_string();

        let (result, arguments, atomic, plain) = match (opcode, &parts[..]) {
            ("load", &[t]) => {
                let atomic = format!("%r = load atomic {t}, ptr %p {order}, {align}");
                (t.into(), vec![last], atomic, format!("%s = load {t}, ptr %p, {align}"))
            }
            ("store", &[value]) => {
                let t = type_of(value);
                let atomic = format!("store atomic {t} %a, ptr %p {order}, {align}");
                ("void".into(), vec![last, value.into()], atomic, format!("store {t} %a, ptr %p, {align}"))
            }
            ("cmpxchg", &[pointer, expected]) => {
                let t = type_of(expected);
                let atomic = format!("%r = cmpxchg ptr %p, {t} %a, {t} %b {order}, {align}");
                let update = format!(
                    "%.same = icmp eq {t} %.old, %a\n%.new = select i1 %.same, {t} %b, {t} %.old\n\
                     %.half = insertvalue {{ {t}, i1 }} poison, {t} %.old, 0\n\
                     %. = insertvalue {{ {t}, i1 }} %.half, i1 %.same, 1"
                );
                let atomic = within_word(&t, &update).map_or(atomic, |atomic| fenced(&atomic, &order));
                let plain = in_place(&t, &update);
                (format!("{{ {t}, i1 }}"), vec![pointer.into(), expected.into(), last], atomic, plain)
            }
            ("atomicrmw", &[first]) => {
                let (t, (operation, pointer)) = (type_of(&last), first.split_once(' ')?);
                let atomic = format!("%r = atomicrmw {operation} ptr %p, {t} %a monotonic, {align}");
                let new = match operation {
                    "xchg" => format!("%.new = freeze {t} %a"),
                    "nand" => format!("%.both = and {t} %.old, %a\n%.new = xor {t} %.both, -1"),
                    "max" | "min" => format!("%.new = call {t} @llvm.s{operation}.{t}({t} %.old, {t} %a)"),
                    "umax" | "umin" => format!("%.new = call {t} @llvm.{operation}.{t}({t} %.old, {t} %a)"),
                    _ => format!("%.new = {operation} {t} %.old, %a"),
                };
                let update = format!("{new}\n%. = bitcast {t} %.old to {t}");
                let (atomic, plain) = (within_word(&t, &update).unwrap_or(atomic), in_place(&t, &update));
                (t, vec![pointer.into(), last], fenced(&atomic, &order), plain)
            }
            _ => return None,
        };
        Some(Self { result, arguments, atomic, plain })
    }

    fn definition(&self) -> String {
        let Self { result, arguments, atomic, plain } = self;
        let types = arguments.iter().filter_map(|argument| argument.split(' ').next());
        let parameters: Vec<_> = types.zip(["%p", "%a", "%b"]).map(|(t, name)| format!("{t} {name}")).collect();
        let [r, s] = if result == "void" { [""; 2] } else { ["%r", "%s"] };
        format!(
            "define internal {result} @NAME({}) alwaysinline {{\n\
             %local = call i1 @llvm.nvvm.isspacep.local(ptr %p)\nbr i1 %local, label %own, label %seen\n\
             own:\n{plain}\nret {result} {s}\nseen:\n{atomic}\nret {result} {r}\n}}",
            parameters.join(", ")
        )
    }
}

/// `order` has two words for a compare-and-swap.
fn fenced(atomic: &str, order: &str) -> String {
    let has = |wanted: &[&str]| order.split(' ').any(|word| wanted.contains(&word));
    let release = if has(&["release", "acq_rel"]) { "fence acq_rel" } else { "" };
    let before = if has(&["seq_cst"]) { "fence seq_cst" } else { release };
    let after = if has(&["acquire", "acq_rel", "seq_cst"]) { "fence acq_rel" } else { "" };
    format!("{before}\n{atomic}\n{after}")
}

/// `update` works out `%.new`, and the result `%.`, from `%.old`.
fn in_place(t: &str, update: &str) -> String {
    format!("%.old = load {t}, ptr %p\n{update}\nstore {t} %.new, ptr %p").replace("%.", "%s")
}

/// The same as a loop of compare-and-swap on the word around the value, if that is narrower than any atomic of a card.
fn within_word(t: &str, update: &str) -> Option<String> {
    let text = format!(
        "%word = call ptr @llvm.ptrmask.p0.i64(ptr %p, i64 -4)
        %address = ptrtoint ptr %p to i32
        %byte = and i32 %address, 3
        %shift = shl i32 %byte, 3
        %first = load atomic i32, ptr %word monotonic, align 4
        br label %again
        again:
        %guess = phi i32 [%first, %seen], [%found, %again]
        %low = lshr i32 %guess, %shift
        %.old = trunc i32 %low to {t}
        {update}
        %flips = xor {t} %.old, %.new
        %wide = zext {t} %flips to i32
        %placed = shl i32 %wide, %shift
        %wanted = xor i32 %guess, %placed
        %outcome = cmpxchg ptr %word, i32 %guess, i32 %wanted monotonic monotonic, align 4
        %found = extractvalue {{ i32, i1 }} %outcome, 0
        %swapped = extractvalue {{ i32, i1 }} %outcome, 1
        br i1 %swapped, label %done, label %again
        done:"
    );
    matches!(t, "i8" | "i16").then(|| text.replace("%.", "%r"))
}

/// Rust's atomics have no scope, so they hold against the host and other cards too. Inline PTX is left as written.
pub fn widen_scope(ptx: &str) -> String {
    let mut inline = false;
    let widen = |line: &str| {
        let code = line.trim_start();
        inline = code == "// begin inline asm" || inline && code != "// end inline asm";
        let has_scope = || [".sys", ".gpu", ".cta", ".shared"].iter().any(|scope| code.contains(scope));
        let narrow = !inline && code.starts_with("atom.") && !has_scope();
        (if narrow { line.replacen("atom.", "atom.sys.", 1) } else { line.into() }) + "\n"
    };
    ptx.lines().map(widen).collect()
}
