//! Operands: reading them, and holding them to the types that an instruction has.

use super::expression::Constant;
use super::lexer::Token;
use super::scope::{Shape, Symbol};
use super::{Parsed, Parser};
use crate::ptx::arith::Type;
use crate::ptx::code::{Base, Op};
use crate::ptx::operand::{Address, Form, Operand, Reg, Selector, Value};
use crate::ptx::space::Space;
use crate::ptx::special::Special;

const SINK: Value = Value { reg: Reg::SINK, bits: 0, constant: None, form: Form::Sink };

fn register(reg: Reg, bits: u8) -> Value {
    Value { reg, bits, constant: None, form: Form::Register }
}

/// One element of a vector register.
fn lane(first: Reg, shape: Shape, lane: u8) -> Value {
    register(Reg(first.0 + u32::from(lane) * u32::from(shape.bits).div_ceil(64)), shape.bits)
}

impl<'a> Parser<'a> {
    pub fn operands(&mut self) -> Parsed<Vec<Operand>> {
        let operands = if self.lexer.token == Token::Mark(";") { Vec::new() } else { self.list(Self::operand)? };
        if self.lexer.token == Token::Mark(";") { Ok(operands) } else { Err(self.expected("`,` or `;`")) }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        if self.eat("[") {
            let address = self.address()?;
            let coordinates = if self.eat(",") { self.vector()? } else { Vec::new() };
            return self.expect("]").map(|()| Operand::Address(address, coordinates));
        } else if self.lexer.token == Token::Mark("{") {
            return self.vector().map(Operand::Vector);
        } else if let Token::Word(name) = self.lexer.token
            && let Some(Symbol::Register(first, shape @ Shape { lanes: 2.., .. })) = self.find(name)?
            && !matches!(self.lexer.second(), Token::Dotted(_))
        {
            self.lexer.advance();
            return Ok(Operand::Vector((0..shape.lanes).map(|index| lane(first, shape, index)).collect()));
        }
        let value = self.value()?;
        if let Token::Dotted(name) = self.lexer.token
            && let Some(selector) = Selector::parse(name)
        {
            self.lexer.advance();
            return Ok(Operand::Part(value, selector));
        }
        Ok(if self.eat("|") { Operand::Pair(value, self.value()?) } else { Operand::Value(value) })
    }

    fn vector(&mut self) -> Parsed<Vec<Value>> {
        self.expect("{")?;
        let values = self.list(Self::value)?;
        if self.eat("}") { Ok(values) } else { Err(self.expected("`,` or `}`")) }
    }

    fn address(&mut self) -> Parsed<Address> {
        let mut address = Address { base: Reg::SINK, narrow: false, space: None, offset: 0 };
        // A variable's own offset stays out of its register, so that all the parameters share one.
        if let Token::Word(name) = self.lexer.token
            && let Some(Symbol::Variable { space, base, offset, .. }) = self.find(name)?
        {
            self.lexer.advance();
            (address.base, address.space, address.offset) = (self.preset(base, 0)?, Some(space), offset);
        } else {
            let base = self.value()?;
            if !matches!((base.form, base.bits), (Form::Register, 32 | 64) | (Form::Integer, _)) {
                return Err(self.damaged("expected an address: a variable, or a register of 32 or 64 bits".into()));
            }
            (address.base, address.narrow) = (base.reg, base.bits == 32);
        }
        Ok(Address { offset: address.offset.wrapping_add(self.offset()?), ..address })
    }

    pub fn value(&mut self) -> Parsed<Value> {
        if self.lexer.token == Token::Mark("!") && matches!(self.lexer.second(), Token::Word(_)) {
            self.lexer.advance();
            let (from, to) = (self.source(Type::Pred)?, self.new_registers(1)?);
            self.emit("not", Op::Not { to, from });
            return Ok(register(to, 1));
        }
        let name = match self.lexer.token {
            Token::Word(name) if name != "WARP_SZ" => name,
            _ => {
                let (bits, form) = match self.expression()? {
                    Constant::Integer(value) => (value, Form::Integer),
                    Constant::F32(bits) => (bits.into(), Form::F32),
                    Constant::F64(value) => (value.to_bits(), Form::F64),
                };
                return Ok(Value { constant: Some(bits), ..self.fixed(Base::Zero, bits, form)? });
            }
        };
        self.lexer.advance();
        match self.find(name)? {
            Some(Symbol::Register(reg, Shape { bits, lanes: 1 })) => Ok(register(reg, bits)),
            Some(Symbol::Register(first, shape)) => Ok(lane(first, shape, self.axis(shape.lanes)?)),
            Some(Symbol::Variable { space, base, mut offset, element, .. }) => {
                if self.eat("[") {
                    offset = offset.wrapping_add(self.integer_expression()?.wrapping_mul(element));
                    self.expect("]")?;
                }
                let offset = offset.wrapping_add(self.offset()?);
                self.fixed(base, offset, Form::Variable(space))
            }
            Some(Symbol::Function(function)) => {
                let address = self.address_of(function);
                self.fixed(Base::Zero, address, Form::Special)
            }
            Some(Symbol::Unsupported(why)) => Err(self.unsupported(format!("`{name}` {why}"))),
            _ if name == "_" => Ok(SINK),
            _ => self.special(name),
        }
    }

    #[inline(never)]
    fn fixed(&mut self, base: Base, offset: u64, form: Form) -> Parsed<Value> {
        Ok(Value { reg: self.preset(base, offset)?, bits: 0, constant: None, form })
    }

    fn special(&mut self, name: &str) -> Parsed<Value> {
        if let Some(mut special) = Special::named(name) {
            special.axis = if special.has_axes() { self.axis(3)? } else { 0 };
            return self.fixed(Base::Special(special), 0, Form::Special);
        }
        let shift = match name {
            // Where the driver tells cooperative groups of a grid's barrier.
            "%envreg1" | "%envreg2" => {
                let address = self.grid_workspace()?;
                let half = if name == "%envreg1" { address >> 32 } else { address & u64::from(u32::MAX) };
                return self.fixed(Base::Zero, half, Form::Special);
            }
            "%reserved_smem_offset_1" => {
                self.body.function.uses_reserved_shared = true;
                return self.fixed(Base::Zero, 0, Form::Special);
            }
            "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => 0,
            "%clock_hi" | "%globaltimer_hi" => 32,
            _ if ["%envreg", "%pm", "%reserved_smem"].iter().any(|prefix| name.starts_with(prefix)) => {
                return Err(self.unsupported(format!("the emulator doesn't have the special register `{name}`")));
            }
            _ => return Err(self.damaged(format!("expected a declared register or variable, found `{name:.80}`"))),
        };
        let to = self.new_registers(1)?;
        self.emit("clock", Op::Clock { to, shift });
        Ok(Value { reg: to, bits: 0, constant: None, form: Form::Special })
    }

    fn axis(&mut self, count: u8) -> Parsed<u8> {
        let names = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];
        let axis = (0..count).find(|&axis| names[usize::from(axis)].iter().any(|name| self.eat_dotted(name)));
        axis.ok_or_else(|| self.expected("a component such as `.x`"))
    }

    /// Reads a value of this type.
    pub fn source(&mut self, ty: Type) -> Parsed<Reg> {
        let value = self.nested(Self::value)?;
        self.read(value, ty)
    }

    /// The register from which to read a value as this type.
    pub fn read(&mut self, value: Value, ty: Type) -> Parsed<Reg> {
        let bits = value.constant.unwrap_or(0);
        let constant = match value.form {
            Form::Integer => Constant::Integer(bits),
            Form::F32 => Constant::F32(bits as u32),
            Form::F64 => Constant::F64(f64::from_bits(bits)),
            Form::Sink => return Err(self.damaged("expected a value, found `_`".into())),
            Form::Variable(Space::Global | Space::Const | Space::Param) if ty.bits() < 64 => {
                return Err(self.unsupported("the emulator gives this variable an address of 64 bits, not 32".into()));
            }
            Form::Special | Form::Variable(_) => return Ok(value.reg),
            Form::Register => return self.write(value, ty.bits()),
        };
        self.preset(Base::Zero, constant.bits(ty))
    }

    /// The register to which to write `bits` bits. Loads and conversions may use one that is wider.
    pub fn write(&self, value: Value, bits: u32) -> Parsed<Reg> {
        let width = u32::from(value.bits);
        if value.form == Form::Sink || value.form == Form::Register && width >= bits && (width == 1) == (bits == 1) {
            return Ok(value.reg);
        }
        let name = |bits| if bits == 1 { "a predicate".to_owned() } else { format!("a register of {bits} bits") };
        let found = if value.form == Form::Register { name(width) } else { "a constant".to_owned() };
        Err(self.damaged(format!("expected {}, found {found}", name(bits))))
    }

    /// For the instructions that take only registers of their type's own width.
    #[inline(never)]
    pub fn no_wider(&self, operand: &Operand, bits: u32) -> Parsed {
        match *operand {
            Operand::Value(Value { bits: width, .. }) if u32::from(width) > bits && bits > 1 => {
                Err(self.damaged(format!("expected a register of {bits} bits, found a register of {width} bits")))
            }
            _ => Ok(()),
        }
    }

    /// The operands, which must be `N`.
    pub fn exactly<'o, const N: usize>(&self, operands: &'o [Operand]) -> Parsed<&'o [Operand; N]> {
        operands.try_into().map_err(|_| self.miscounted(N, operands))
    }

    #[inline(never)]
    pub fn miscounted(&self, wanted: usize, operands: &[Operand]) -> Box<super::Error> {
        self.damaged(format!("expected {wanted} operands, found {}", operands.len()))
    }

    /// A value alone, or `count` in braces.
    #[inline(never)]
    pub fn elements<'o>(&self, operand: &'o Operand, count: usize) -> Parsed<&'o [Value]> {
        match operand {
            Operand::Value(value) if count == 1 => Ok(std::slice::from_ref(value)),
            Operand::Vector(values) if values.len() == count => Ok(values),
            _ if count == 1 => Err(self.damaged("expected a register or a constant".into())),
            _ => Err(self.damaged(format!("expected a vector of {count} registers"))),
        }
    }

    #[inline(never)]
    pub fn input(&mut self, operand: &Operand, ty: Type) -> Parsed<Reg> {
        self.read(self.elements(operand, 1)?[0], ty)
    }

    #[inline(never)]
    pub fn output(&self, operand: &Operand, bits: u32) -> Parsed<Reg> {
        self.write(self.elements(operand, 1)?[0], bits)
    }

    /// `d|p`, or `d` alone.
    pub fn outputs(&self, operand: &Operand, bits: u32) -> Parsed<[Reg; 2]> {
        match *operand {
            Operand::Pair(first, second) => Ok([self.write(first, bits)?, self.write(second, 1)?]),
            _ => Ok([self.output(operand, bits)?, Reg::SINK]),
        }
    }
}
