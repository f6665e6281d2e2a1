//! From rustc's LLVM IR to PTX. On the way it says what rustc can't, and mends what LLVM would get wrong.

mod arithmetic;
mod atomics;
mod copies;
mod flow;
mod ir;
mod locations;
mod sharing;
mod sites;
mod spaces;
mod tool;

use std::path::Path;

use ir::{Global, Module};
use locations::Locations;
pub(crate) use locations::is_users;
use tool::Llvm;

use crate::error::{Error, Result};

/// For IR that rustc has optimised with `flags`, and whose kernels will each get a module of their own.
pub(crate) fn lower_to_split(ir: &str, flags: &[String], cache: &Path) -> Result<String> {
    let values = |flag: &'static str| flags.iter().filter_map(move |given| given.strip_prefix(flag));
    let options = values("-Cllvm-args=").flat_map(str::split_whitespace).map(String::from).collect();
    let llvm = Llvm::new(cache, values("-Ctarget-cpu=").next_back().unwrap_or("sm_70"), "", options)?;
    let (mut module, keep) = mended(&llvm, ir, false)?;
    refuse_common_statics(&module)?;
    let locations = Locations::of(&module);
    // Optimising again would inline and unroll all of `core::fmt`, which takes a minute.
    finish(&llvm, &mut module, &keep, &locations, "always-inline", false)
}

/// How a whole module is compiled.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "`CudaBuilder` describes them")]
pub struct Options {
    /// Such as `sm_90a`.
    pub target: String,
    /// Such as 80 for PTX 8.0.
    pub version: u32,
    pub optimise: bool,
    pub brief_panics: bool,
    pub lines: bool,
    pub ftz: bool,
    pub fast_sqrt: bool,
    pub fast_div: bool,
    pub contract: bool,
    pub override_libm: bool,
    pub fill_constant_memory: bool,
}

/// For IR that rustc has not optimised. Gives one module with all the kernels, and the IR that it was compiled from.
pub fn lower_whole(ir: &str, options: &Options, cache: &Path) -> Result<(String, String)> {
    let asked = [
        // Rust has no `#pragma unroll`, and an array stays in registers only if the loops over it are unrolled.
        (options.optimise, "-unroll-threshold=1000"),
        // Other loops go as with nvcc: by four, after the odd turns. A short one would never leave a longer remainder.
        (true, "-unroll-max-count=4"),
        (true, "-unroll-runtime-epilog=false"),
        (options.fast_sqrt, "-nvptx-prec-sqrtf32=0"),
        (options.fast_div, "-nvptx-prec-divf32=1"),
    ];
    let asked = asked.iter().filter(|(wanted, _)| *wanted).map(|(_, option)| option.to_string()).collect();
    let llvm = Llvm::new(cache, &options.target, &format!("+ptx{}", options.version), asked)?;

    let (mut module, keep) = mended(&llvm, ir, options.fill_constant_memory)?;
    sites::mark_convergent(&mut module);
    sharing::allow_aliases(&mut module);
    if options.override_libm {
        arithmetic::use_instructions_for_libm(&mut module);
    }
    keep_formatting_small(&mut module);
    module.change_attributes(|list| {
        let mut list = list.to_string();
        // With all of a panic inlined, LLVM sees that nothing formats its arguments, and drops `core::fmt`.
        if options.brief_panics && list.contains(" noreturn ") {
            list = list.replace(" noinline", "").replace(" cold", "") + "alwaysinline ";
        }
        if options.ftz && list.contains("target-cpu") {
            list += "\"denormal-fp-math-f32\"=\"preserve-sign,preserve-sign\" ";
        }
        list
    });
    let mut module = optimised(&llvm, module, &keep, if options.optimise { "default<O3>" } else { "default<O1>" })?;

    let locations = Locations::of(&module);
    if options.contract {
        locations.allow_contraction(&mut module);
    }
    let ptx = finish(&llvm, &mut module, &keep, &locations, "no-op-module", options.lines)?;
    Ok((crate::split::whole(&ptx, &options.target, options.version)?, module.text()))
}

/// LLVM makes a table of a `match` that picks a shared static, and no table in PTX can hold such an address.
fn optimised(llvm: &Llvm, mut module: Module, keep: &[String], passes: &str) -> Result<Module> {
    let first = llvm.transform(&module, keep, passes)?;
    if !first.lines.iter().any(|line| line.starts_with("@switch.table") && line.contains("addrspace(3)")) {
        return Ok(first);
    }
    module.change_attributes(|list| format!("{list}\"no-jump-tables\"=\"true\" "));
    llvm.transform(&module, keep, passes)
}

/// Inlined and unrolled, `core::fmt` grows into functions of thousands of calls through pointers, which take the driver
/// a minute to compile. What asks to be inlined still is, so that a panic's unused arguments disappear.
fn keep_formatting_small(module: &mut Module) {
    let formats = |name: &str| ["3fmt", "..fmt..", "7flt2dec", "6bignum"].iter().any(|part| name.contains(part));
    let mut asks = false;
    for line in &mut module.lines {
        let is_formatting = line.starts_with("define internal ") && ir::symbols(line).next().is_some_and(formats);
        if let (true, false, Some(attributes)) = (is_formatting, asks, line.rfind(" #")) {
            line.insert_str(attributes, " minsize noinline optsize");
        }
        let words = ["inlinehint", "alwaysinline", "noreturn"];
        asks = line.starts_with("; Function Attrs:") && words.iter().any(|word| line.contains(word));
    }
}

/// Gives the names that must stay, too.
fn mended(llvm: &Llvm, ir: &str, fill_constant_memory: bool) -> Result<(Module, Vec<String>)> {
    let module = Module::new(ir);
    // LLVM puts quotes around a name that is not plain ASCII.
    let kernels = module.lines.iter().filter(|line| line.starts_with("define ") && line.contains(" ptx_kernel "));
    if let Some((name, _)) = kernels.filter_map(|line| line.split_once("@\"")?.1.split_once('"')).next() {
        let problem = "has a name that PTX can't spell: use ASCII letters, digits and `_`".into();
        return Err(Error::Kernel { entry: name.into(), problem });
    }
    let keep = module.exported();
    // Most of what rustc links is unused.
    let mut module = llvm.transform(&module, &[&keep[..], &[arithmetic::BUILTINS.into()]].concat(), "no-op-module")?;
    arithmetic::mend(&mut module);
    arithmetic::call_maths(&mut module);
    if let Some(entry) = arithmetic::inexact_remainder(&module).and_then(|it| module.kernels_using(it).pop()) {
        let problem = "takes `%` of an `f16` or a SIMD vector, which would be inexact: take it of each `f32`".into();
        return Err(Error::Kernel { entry, problem });
    }
    atomics::mend(&mut module);
    spaces::place(&mut module, fill_constant_memory);
    Ok((module, keep))
}

fn finish(
    llvm: &Llvm,
    module: &mut Module,
    keep: &[String],
    locations: &Locations,
    passes: &str,
    lines: bool,
) -> Result<String> {
    let sites = sites::mark_copies(module, locations);
    if lines {
        locations.point_at_users_lines(module);
    }
    locations::emit_lines(module, lines);
    arithmetic::hide_sign_extensions(module);
    let ptx = llvm.compile(module, keep, passes)?;
    if let Some((function, site)) = copies::find(&ptx, &sites) {
        let problem = format!(
            "would wait at two copies of the `{}` at {}, since the compiler copied it into the arms of a branch: \
             pass the value that the branch tests through `thread::opaque`",
            site.opcode, site.place
        );
        return Err(Error::Kernel { entry: module.kernels_using(&function).pop().unwrap_or(function), problem });
    }
    Ok(atomics::widen_scope(&ptx))
}

fn refuse_common_statics(module: &Module) -> Result<()> {
    let is_state =
        |it: &Global| it.is_mutable && !it.linkage.contains("addrspace(3)") && !it.linkage.contains("external");
    for global in module.lines.iter().filter_map(|line| Global::parse(line)).filter(is_state) {
        if let [first, second, ..] = &module.kernels_using(global.name)[..] {
            let problem = format!(
                "shares the mutable static `{}` with `{first}`, but each kernel is a module of its own and would get its \
                 own copy: keep it in memory that the host allocates, or build with `CudaBuilder`, which makes one module",
                spaces::plain(global.name)
            );
            return Err(Error::Kernel { entry: second.clone(), problem });
        }
    }
    Ok(())
}
