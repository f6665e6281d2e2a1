//! Chooses an instruction's decoder, and decodes those that touch only registers.
//!
//! Each decoder looks at the modifiers before the operands, so that an unknown form is never taken for a damaged one.

use super::{ErrorKind, Parsed, Parser};
use crate::ptx::arith::{self, Arith, Type};
use crate::ptx::code::{Base, Op};
use crate::ptx::modifiers::Modifiers;
use crate::ptx::operand::{Form, Operand, Reg, Statement, Value};
use crate::ptx::space::Space;
use crate::ptx::tensor;

fn is_tensor(opcode: &str, modifiers: &[&str]) -> bool {
    match opcode {
        "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" | "wgmma" | "cp" | "mbarrier" => true,
        "mapa" | "getctarank" | "tensormap" | "setmaxnreg" | "griddepcontrol" => true,
        "barrier" => modifiers.first() == Some(&"cluster"),
        "st" | "red" => modifiers.first() == Some(&"async"),
        "prefetch" => modifiers.contains(&"tensormap"),
        "fence" | "membar" => modifiers.iter().any(|name| name.starts_with("proxy") || *name == "mbarrier_init"),
        _ => false,
    }
}

impl Parser<'_> {
    /// Reads the operands, up to the semicolon, and emits the instruction.
    pub fn instruction(&mut self, opcode: &str, modifiers: &[&str]) -> Parsed {
        let operands = self.operands();
        let decoded = self.decode(&Statement { opcode, modifiers, operands: operands.as_deref().unwrap_or(&[]) });
        let name = || std::iter::once(opcode).chain(modifiers.iter().copied()).collect::<Vec<_>>().join(".");
        // An unknown instruction may have operands of an unknown form, too.
        match (operands, decoded) {
            (_, Ok(None)) => {
                let cause = format!("the emulator doesn't know the instruction `{:.200}`", name());
                Err(self.error(ErrorKind::Unsupported, self.body.line, cause))
            }
            (Err(error), _) => Err(error),
            (_, Err(error)) => Err(Box::new(error.about(&name()))),
            (Ok(_), Ok(Some(()))) => self.program.target.lacks(opcode, modifiers).map_or(Ok(()), |needed| {
                let found = &self.program.target_name;
                Err(self.damaged(format!("expected `.target {needed}` for `{:.200}`, found {found}", name())))
            }),
        }
    }

    /// None if it is unknown.
    fn decode(&mut self, statement: &Statement) -> Parsed<Option<()>> {
        let &Statement { opcode, modifiers, operands } = statement;
        if is_tensor(opcode, modifiers) {
            let tensor = tensor::decode(statement).map_err(|cause| self.damaged(cause))?;
            return Ok(tensor.map(|tensor| self.emit(tensor.name(), Op::Tensor(Box::new(tensor)))));
        }
        let decoder = match opcode {
            "mov" => Self::mov,
            "cvta" | "isspacep" => Self::window,
            "ret" | "exit" | "trap" | "brkpt" => Self::end,
            "alloca" | "stacksave" | "stackrestore" => Self::stack,
            "ld" | "ldu" | "st" => Self::transfer,
            "atom" | "red" => Self::atomic,
            "discard" => Self::discard,
            "lop3" if modifiers.len() > 1 => Self::table_with_predicate,
            "min" | "max" if operands.len() == 4 && modifiers.last() == Some(&"f32") => Self::extreme_of_three,
            _ if operands.iter().any(|operand| matches!(operand, Operand::Part(..))) => Self::video,
            "fence" | "membar" => Self::fence,
            "prefetch" | "prefetchu" | "applypriority" | "createpolicy" | "nanosleep" | "pmevent" => Self::hint,
            "bar" | "barrier" if !modifiers.contains(&"warp") => Self::barrier,
            "bar" | "shfl" | "vote" | "match" | "redux" | "elect" => Self::collective,
            "activemask" => Self::active_mask,
            _ => return arith::decode(opcode, modifiers).map(|arith| self.arith(opcode, arith, operands)).transpose(),
        };
        decoder(self, opcode, Modifiers(modifiers.to_vec()), operands)
    }

    fn arith(&mut self, opcode: &str, mut arith: Arith, operands: &[Operand]) -> Parsed {
        let [result, sources @ ..] = operands else { return Err(self.miscounted(arith.sources().len() + 1, operands)) };
        if sources.len() != arith.sources().len() {
            return Err(self.miscounted(arith.sources().len() + 1, operands));
        }
        let mut from = [Reg::SINK; 4];
        for ((reg, source), &ty) in from.iter_mut().zip(sources).zip(arith.sources()) {
            *reg = self.input(source, ty)?;
        }
        if opcode != "cvt" {
            self.no_wider(result, arith.result().bits())?;
            sources.iter().zip(arith.sources()).try_for_each(|(source, ty)| self.no_wider(source, ty.bits()))?;
        }
        if let Operand::Value(Value { bits: bits @ 1.., .. }) = *result {
            arith = arith.into_register(bits.into());
        }
        let op = match result {
            Operand::Pair(..) if arith.has_second() => Op::Compare { arith, to: self.outputs(result, 1)?, from },
            _ => Op::Arith { arith, to: self.output(result, arith.result().bits())?, from },
        };
        self.emit(if opcode == "cvt" { "cvt" } else { "arithmetic" }, op);
        Ok(())
    }

    /// `lop3.or` and `lop3.and`, which also combine a predicate with whether the result has any bit set.
    fn table_with_predicate(&mut self, _: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let (Some(combine), true, Some(())) =
            (modifiers.one_of(&["or", "and"]), modifiers.has("b32"), modifiers.done())
        else {
            return Ok(None);
        };
        let [results, a, b, c, table, other] = self.exactly(operands)?;
        let ([result, predicate], other) = (self.outputs(results, 32)?, self.input(other, Type::Pred)?);
        let mut from = [Reg::SINK; 4];
        for (reg, source) in from.iter_mut().zip([a, b, c, table]) {
            *reg = self.input(source, Type::B32)?;
        }
        let (bits, zero) = (self.compute("lop3.b32", from)?, self.preset(Base::Zero, 0)?);
        let any = self.compute(&format!("setp.ne.{combine}.b32"), [bits, zero, other, Reg::SINK])?;
        [(result, bits), (predicate, any)].into_iter().for_each(|(to, from)| self.emit("mov", Op::Move { to, from }));
        Ok(Some(()))
    }

    /// sm_100's `min` and `max` of three numbers, which LLVM makes of ordinary Rust.
    fn extreme_of_three(&mut self, opcode: &str, modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        if modifiers.0.contains(&"abs") || arith::decode(opcode, &modifiers.0).is_none() {
            return Ok(None);
        }
        let (name, mut from) = (format!("{opcode}.{}", modifiers.0.join(".")), self.input(&operands[1], Type::F32)?);
        for source in &operands[2..] {
            let next = self.input(source, Type::F32)?;
            from = self.compute(&name, [from, next, Reg::SINK, Reg::SINK])?;
        }
        let to = self.output(&operands[0], 32)?;
        self.emit("mov", Op::Move { to, from });
        Ok(Some(()))
    }

    /// Emits one step of an instruction that is made of several, and gives the new register that holds its result.
    pub fn compute(&mut self, name: &str, from: [Reg; 4]) -> Parsed<Reg> {
        let words: Vec<_> = name.split('.').collect();
        let (arith, to) = (arith::decode(words[0], &words[1..]).expect("it is known"), self.new_registers(1)?);
        self.emit("arithmetic", Op::Arith { arith, to, from });
        Ok(to)
    }

    fn mov(&mut self, _: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let lanes = modifiers.lanes();
        let (Some((ty, bits)), Some(())) = (modifiers.ty(), modifiers.done()) else { return Ok(None) };
        let [to, from] = self.exactly(operands)?;
        if bits > 8 {
            self.no_wider(to, bits).and_then(|()| self.no_wider(from, bits))?;
        }
        let part = |parts: &[Value]| match (bits, parts.len()) {
            (16, 2) | (32, 4) => Ok(Type::B8),
            (32, 2) | (64, 4) => Ok(Type::B16),
            (64, 2) | (128, 4) => Ok(Type::B32),
            (128, 2) => Ok(Type::B64),
            (_, count) => Err(self.damaged(format!("expected 2 or 4 parts of a value of {bits} bits, found {count}"))),
        };
        // A `.b128` is moved a half at a time.
        let halves = |reg: Reg| [reg, reg.high()].into_iter().take(bits.div_ceil(64) as usize);
        match (to, from) {
            (Operand::Vector(parts), _) if lanes == 1 && parts.len() > 1 => {
                let (part, whole) = (part(parts)?.bits(), self.whole(self.elements(from, 1)?[0], ty, bits)?);
                for (from, parts) in halves(whole).zip(parts.chunks((bits.min(64) / part) as usize)) {
                    for (shift, &to) in (0..=64).step_by(part as usize).zip(parts) {
                        self.emit("mov", Op::Extract { to: self.write(to, part)?, from, shift, bits: part as u8 });
                    }
                }
            }
            (_, Operand::Vector(parts)) if lanes == 1 && parts.len() > 1 => {
                let (part, whole) = (part(parts)?, self.output(to, bits)?);
                for (to, parts) in halves(whole).zip(parts.chunks((bits.min(64) / part.bits()) as usize)) {
                    let mut from = [Reg::SINK; 4];
                    for (reg, &value) in from.iter_mut().zip(parts) {
                        *reg = self.read(value, part)?;
                    }
                    self.emit("mov", Op::Pack { to, from, count: parts.len() as u8, bits: part.bits() as u8 });
                }
            }
            _ => {
                let mut moves = Vec::new();
                for (&to, &from) in self.elements(to, lanes)?.iter().zip(self.elements(from, lanes)?) {
                    moves.extend(halves(self.write(to, bits)?).zip(halves(self.whole(from, ty, bits)?)));
                }
                // A vector may be moved onto itself in another order.
                for (_, from) in moves.iter_mut().filter(|_| lanes > 1) {
                    let to = self.new_registers(1)?;
                    self.emit("mov", Op::Move { to, from: std::mem::replace(from, to) });
                }
                moves.into_iter().for_each(|(to, from)| self.emit("mov", Op::Move { to, from }));
            }
        }
        Ok(Some(()))
    }

    /// [`read`](Self::read), for a value that may have 128 bits.
    pub fn whole(&mut self, value: Value, ty: Type, bits: u32) -> Parsed<Reg> {
        if bits == 128 { self.write(value, bits) } else { self.read(value, ty) }
    }

    fn window(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let (own_block, outwards) = (!modifiers.0.contains(&"shared::cluster"), !modifiers.has("to"));
        let is_known = opcode == "isspacep" || modifiers.has("u64");
        let (Some(space), true, Some(())) = (modifiers.find(Space::parse), is_known, modifiers.done()) else {
            return Ok(None);
        };
        let [to, from] = self.exactly(operands)?;
        let (value, from) = (self.elements(from, 1)?[0], self.input(from, Type::U64)?);
        // The parameter of a function is in local memory, whatever the instruction calls it.
        let space =
            if space == Space::Param && value.form == Form::Variable(Space::Local) { Space::Local } else { space };
        let op = match (opcode, space.window()) {
            ("isspacep", _) => Op::IsIn { to: self.output(to, 1)?, from, space, own_block },
            (_, 0) => Op::Move { to: self.output(to, 64)?, from },
            (_, window) => Op::Window { to: self.output(to, 64)?, from, window: if outwards { window } else { 0 } },
        };
        self.emit("cvta", op);
        Ok(Some(()))
    }

    fn end(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        modifiers.has("uni");
        let Some(()) = modifiers.done() else { return Ok(None) };
        let [] = self.exactly(operands)?;
        let (name, op) = match opcode {
            "ret" => ("ret", Op::Return),
            "exit" => ("exit", Op::Exit),
            "trap" => ("trap", Op::Trap),
            _ => ("brkpt", Op::Trap),
        };
        self.emit(name, op);
        Ok(Some(()))
    }

    fn stack(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        modifiers.has("local");
        let (Some((ty, bits @ (32 | 64))), Some(())) = (modifiers.ty(), modifiers.done()) else { return Ok(None) };
        let (name, op) = match (opcode, operands) {
            ("alloca", [to, bytes, align @ ..]) if align.len() < 2 => {
                let align = match align {
                    [align] => self.input(align, Type::U32)?,
                    _ => self.preset(Base::Zero, 8)?,
                };
                ("alloca", Op::Alloca { to: self.output(to, bits)?, bytes: self.input(bytes, ty)?, align })
            }
            ("stacksave", [to]) => ("stacksave", Op::StackSave { to: self.output(to, bits)? }),
            ("stackrestore", [from]) => ("stackrestore", Op::StackRestore { from: self.input(from, ty)? }),
            _ => return Err(self.miscounted(if opcode == "alloca" { 3 } else { 1 }, operands)),
        };
        self.emit(name, op);
        Ok(Some(()))
    }

    /// Instructions that change only how long a kernel takes. A cache policy is a number that nothing here reads.
    fn hint(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        modifiers.space();
        modifiers.drop_hints();
        modifiers.0.retain(|name| !["L1", "L2", "fractional", "range", "cvt", "mask", "b64", "u32"].contains(name));
        let Some(()) = modifiers.done() else { return Ok(None) };
        let [first, ..] = operands else { return Err(self.miscounted(1, operands)) };
        if opcode == "createpolicy" {
            let op = Op::Move { to: self.output(first, 64)?, from: self.preset(Base::Zero, 0)? };
            self.emit("createpolicy", op);
        }
        Ok(Some(()))
    }
}
