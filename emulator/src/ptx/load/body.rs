//! A function's body: its braces, declarations, labels, guards, branches and calls.

use std::collections::HashMap;

use super::decode_memory::mark_peeks;
use super::lexer::Token;
use super::scope::{Fixup, Scope, Shape, Symbol};
use super::{ErrorKind, Parsed, Parser};
use crate::ptx::arith::Type;
use crate::ptx::code::{Base, Call, Callee, Function, Note, Op, Slot};
use crate::ptx::limits;
use crate::ptx::operand::Reg;
use crate::ptx::space::Space;

/// The function that is being read.
#[derive(Default)]
pub struct Body {
    pub function: Function,
    /// Its place among the module's functions.
    pub number: usize,
    /// Bytes of local memory, and of the kernel's parameters, that are in use at this point.
    pub frame_bytes: u64,
    pub param_bytes: u64,
    /// The line on which the current instruction begins.
    pub line: u32,
    presets: HashMap<(Base, u64), Reg>,
}

impl Body {
    pub fn new() -> Self {
        Self {
            function: Function { registers: Reg::SINK.0 + 1, frame_align: 1, ..Function::default() },
            ..Self::default()
        }
    }
}

impl<'a> Parser<'a> {
    /// Reads on from the opening brace. A function that runs off its end returns.
    pub fn function_body(&mut self) -> Parsed {
        self.block()?;
        self.body.line = self.lexer.last_line;
        self.emit("ret", Op::Return);
        mark_peeks(&mut self.body.function.code);
        Ok(())
    }

    #[inline(never)]
    pub fn emit(&mut self, name: &'static str, op: Op) {
        self.instructions += 1;
        self.body.function.code.push(op);
        self.body.function.notes.push(Note { name, line: self.body.line, source: None });
    }

    #[inline(never)]
    pub fn new_registers(&mut self, count: u32) -> Parsed<Reg> {
        let first = self.body.function.registers;
        self.body.function.registers += count;
        if first + count > limits::REGISTERS {
            return Err(self.too_large(format!("a function may use at most {} registers", limits::REGISTERS)));
        }
        Ok(Reg(first))
    }

    /// A register that holds `base + offset` from the start of each call.
    pub fn preset(&mut self, base: Base, offset: u64) -> Parsed<Reg> {
        if let Some(&reg) = self.body.presets.get(&(base, offset)) {
            return Ok(reg);
        }
        let reg = self.new_registers(1)?;
        self.body.presets.insert((base, offset), reg);
        self.body.function.presets.push((reg, base, offset));
        Ok(reg)
    }

    fn block(&mut self) -> Parsed {
        self.scopes.push(Scope::default());
        let frame_bytes = self.body.frame_bytes;
        while !self.eat("}") {
            self.statement()?;
        }
        self.body.frame_bytes = frame_bytes;
        self.close_scope()
    }

    fn statement(&mut self) -> Parsed {
        if self.instructions > limits::INSTRUCTIONS {
            return Err(self.too_large(format!("a module may have at most {} instructions", limits::INSTRUCTIONS)));
        }
        self.body.line = self.lexer.line;
        let read: fn(&mut Self) -> Parsed = match self.lexer.token {
            Token::Word(_) if self.lexer.second() == Token::Mark(":") => return self.label(),
            Token::Word(_) | Token::Mark("@") => return self.guarded(),
            Token::Mark("{") => |parser| parser.nested(Self::block),
            Token::Mark(";") => |_| Ok(()),
            Token::Dotted("reg") => Self::registers,
            Token::Dotted("loc") => Self::loc_directive,
            Token::Dotted("file") => Self::file_directive,
            Token::Dotted("pragma") => Self::pragma,
            Token::Dotted(name) if let Some(space) = Space::parse(name) => {
                self.lexer.advance();
                return self.variables(space, false);
            }
            _ => return Err(self.expected("an instruction, a declaration or `}`")),
        };
        self.lexer.advance();
        read(self)
    }

    fn registers(&mut self) -> Parsed {
        let element = self.element()?;
        let shape = Shape { bits: element.bits, lanes: element.lanes };
        loop {
            let name = self.word("a register's name")?;
            if self.eat("<") {
                let count = self.small_integer("a count of registers")?;
                self.expect(">")?;
                self.declare_range(name, count, shape);
            } else {
                let reg = self.new_register(shape)?;
                self.declare(name, Symbol::Register(reg, shape))?;
            }
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    fn label(&mut self) -> Parsed {
        let name = self.word("a label")?;
        self.expect(":")?;
        if self.eat_dotted("callprototype") || self.eat_dotted("calltargets") {
            self.declare(name, Symbol::Prototype)?;
            return self.skip_past(";");
        } else if !self.eat_dotted("branchtargets") {
            return self.place_label(name);
        }
        let table = self.body.function.tables.len();
        self.declare(name, Symbol::Table(table as u32))?;
        let mut count = 0;
        while count == 0 || self.eat(",") {
            self.want_label(Fixup::Table(table, count))?;
            count += 1;
        }
        self.body.function.tables.push(vec![0; count]);
        self.expect(";")
    }

    /// An instruction. One that the emulator doesn't know spoils only the kernels that can reach it.
    fn guarded(&mut self) -> Parsed {
        let guard = if self.eat("@") { Some((!self.eat("!"), self.source(Type::Pred)?)) } else { None };
        let (opcode, mut modifiers) = (self.word("an instruction")?, Vec::new());
        while let Token::Dotted(modifier) = self.lexer.token {
            modifiers.push(modifier);
            self.lexer.advance();
        }
        let start = self.body.function.code.len();
        let is_plain = matches!(modifiers[..], [] | ["uni"]);
        if opcode == "bra" && is_plain {
            let (when, guard) = guard.map_or_else(|| self.preset(Base::Zero, 0).map(|zero| (false, zero)), Ok)?;
            self.emit("bra", Op::Branch { guard, when, target: 0 });
            self.want_label(Fixup::Branch(start))?;
            return self.expect(";");
        }
        // A guard is a branch around its instruction, which spares all the others a test.
        if let Some((when, guard)) = guard {
            self.emit("bra", Op::Branch { guard, when: !when, target: 0 });
        }
        let decoded = match (opcode, &modifiers[..]) {
            ("call", _) if is_plain => self.call(),
            ("brx", ["idx"] | ["idx", "uni"]) => self.switch(),
            _ => self.instruction(opcode, &modifiers),
        };
        let end = self.body.function.code.len() as u32;
        if let (Some(_), Some(Op::Branch { target, .. })) = (guard, self.body.function.code.get_mut(start)) {
            *target = end;
        }
        match decoded {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.body.function.refusal.get_or_insert(*error);
                self.skip_past(";")
            }
            decoded => decoded.and_then(|()| self.expect(";")),
        }
    }

    fn switch(&mut self) -> Parsed {
        let index = self.source(Type::U32)?;
        self.expect(",")?;
        let name = self.word("a list of `.branchtargets`")?;
        let Some(Symbol::Table(table)) = self.find(name)? else {
            return Err(self.damaged(format!("expected a list of `.branchtargets` declared above, found `{name}`")));
        };
        self.emit("brx.idx", Op::Switch { index, table });
        Ok(())
    }

    /// `call (results), function, (arguments), prototype`, of which only the function must be there.
    fn call(&mut self) -> Parsed {
        let mut results = Vec::new();
        if self.lexer.token == Token::Mark("(") {
            results = self.parenthesised(Self::argument)?;
            self.expect(",")?;
        }
        let name = self.word("a function")?;
        let callee = match self.find(name)? {
            Some(Symbol::Function(function)) => Callee::Direct(function),
            Some(Symbol::Register(reg, _)) => Callee::Indirect(reg),
            _ => return Err(self.damaged(format!("expected a function declared above, or a register, found `{name}`"))),
        };
        let mut arguments = Vec::new();
        while self.eat(",") {
            match self.lexer.token {
                Token::Mark("(") => arguments = self.parenthesised(Self::argument)?,
                _ => _ = self.word("arguments, or a prototype")?,
            }
        }
        self.emit("call", Op::Call(Box::new(Call { callee, arguments, results })));
        Ok(())
    }

    fn argument(&mut self) -> Parsed<Slot> {
        if let Token::Word(name) = self.lexer.token
            && let Some(Symbol::Variable { base: Base::Frame, offset, bytes, .. }) = self.find(name)?
        {
            self.lexer.advance();
            return Ok(Slot::Frame { offset: offset as u32, bytes: bytes as u32 });
        }
        self.value().map(|value| Slot::Register(value.reg))
    }
}
