//! Makes one kernel ready to run: finds what it can reach, refuses what can't be run, and lays out its shared memory.

use std::sync::Arc;

use super::code::{Base, Builtin, Callee, Entry, Function, Op, Program};
use super::error::{Error, ErrorKind};
use super::layout::Layout;
use super::limits;
use super::operand::Reg;
use crate::machine::site::Site;

/// A function, as one kernel runs it.
pub struct Body {
    pub function: usize,
    /// Its registers as each call begins, but for those that are `late`: known only then.
    pub registers: Vec<u64>,
    pub late: Vec<(Reg, Base, u64)>,
    /// The site and the name of each instruction.
    pub sites: Vec<(Site, &'static str)>,
}

/// What a call of a function does.
#[derive(Clone, Copy)]
pub enum Target {
    Body(usize),
    Builtin(Builtin),
}

pub struct Linked {
    pub program: Arc<Program>,
    entry: usize,
    /// The kernel's own is the first.
    pub bodies: Vec<Body>,
    /// For each of the module's functions that it may call.
    pub targets: Vec<Option<Target>>,
    pub shared: Layout,
}

impl Linked {
    pub fn new(program: Arc<Program>, entry: usize) -> Result<Self, Error> {
        let (functions, targets) = reach(&program, program.entries[entry].function)?;
        let shared = Layout::new(&program, &functions);
        let static_shared = shared.static_bytes;
        let most = if program.target.is_specific { limits::SHARED } else { limits::STATIC_SHARED };
        if static_shared > most {
            let Function { name, line, .. } = &program.functions[functions[0]];
            let (most, target) = (most >> 10, &program.target_name);
            let cause =
                format!("`{name}` has {static_shared} bytes of shared variables, and {target} allows {most} KiB");
            return Err(Error::new(ErrorKind::TooLarge, &program.file, *line, cause));
        }

        let mut instructions = 0;
        let body = |function: usize| {
            let Function { registers, presets, .. } = &program.functions[function];
            let (mut registers, mut late) = (vec![0; *registers as usize], Vec::new());
            for &(reg, base, offset) in presets {
                match base {
                    Base::Zero => registers[reg.0 as usize] = offset,
                    Base::Shared(index) => registers[reg.0 as usize] = shared.addresses[index].wrapping_add(offset),
                    Base::Frame | Base::Params | Base::Special(_) => late.push((reg, base, offset)),
                }
            }
            Body { function, registers, late, sites: sites(&program, function, &mut instructions) }
        };
        let bodies = functions.into_iter().map(body).collect();
        Ok(Self { program, entry, bodies, targets, shared })
    }

    pub fn entry(&self) -> &Entry {
        &self.program.entries[self.entry]
    }

    pub fn function(&self, body: usize) -> &Function {
        &self.program.functions[self.bodies[body].function]
    }
}

/// The functions with bodies that a kernel may run, its own first, and what a call of each function does.
fn reach(program: &Program, kernel: usize) -> Result<(Vec<usize>, Vec<Option<Target>>), Error> {
    let (mut bodies, mut targets) = (Vec::new(), vec![None; program.functions.len()]);
    let (mut wanted, mut calls_indirectly) = (vec![(kernel, 0)], false);
    while let Some((called, line)) = wanted.pop() {
        let number = program.functions[called].alias.unwrap_or(called);
        let function = &program.functions[number];
        if targets[number].is_none() {
            targets[number] = Some(match (&function.refusal, function.builtin()) {
                (Some(refusal), _) => return Err(refusal.clone()),
                (_, Some(builtin)) => Target::Builtin(builtin),
                _ if function.is_defined() => Target::Body(bodies.len()),
                _ => {
                    let cause = format!("`{}` is called, but is not in the module; link it in first", function.name);
                    return Err(Error::new(ErrorKind::Unsupported, &program.file, line, cause));
                }
            });
            bodies.extend(function.is_defined().then_some(number));
            for (op, note) in function.code.iter().zip(&function.notes) {
                let Op::Call(call) = op else { continue };
                if let Callee::Direct(callee) = call.callee {
                    wanted.push((callee, note.line));
                } else if !std::mem::replace(&mut calls_indirectly, true) {
                    let all = program.functions.iter().enumerate();
                    wanted.extend(all.filter(|(_, other)| other.is_pointed_at).map(|(other, _)| (other, note.line)));
                }
            }
        }
        targets[called] = targets[number];
    }
    Ok((bodies, targets))
}

/// Instructions on one line must still be told apart, so each has its running number for a column.
fn sites(program: &Program, function: usize, instructions: &mut u32) -> Vec<(Site, &'static str)> {
    let (function, mut last) = (&program.functions[function], None);
    let site = |(op, note): (&Op, _)| {
        *instructions += 1;
        let site = last.filter(|_| op.is_pure()).unwrap_or_else(|| {
            let line = program.line(note);
            Site::interned(&line.file, line.line, *instructions)
        });
        last = Some(site);
        (site, note.name)
    };
    function.code.iter().zip(&function.notes).map(site).collect()
}
