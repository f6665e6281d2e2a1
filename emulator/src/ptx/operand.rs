//! An instruction's operands, once their names are resolved.
//!
//! Every operand is a register: immediates, special registers and the addresses of variables are ones that a call
//! fills in beforehand. The bits above a register's declared width mean nothing, so whoever reads it cuts them off.

use std::ops::{Index, IndexMut};

use super::space::Space;

/// A register's number in its function. A `.b128` takes two in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reg(pub u32);

impl Reg {
    /// Stands for `_`, and for operands that an instruction lacks.
    pub const SINK: Self = Self(0);

    /// The high half of a `.b128`.
    pub fn high(self) -> Self {
        if self == Self::SINK { self } else { Self(self.0 + 1) }
    }
}

impl Index<Reg> for [u64] {
    type Output = u64;

    #[inline(always)]
    fn index(&self, reg: Reg) -> &u64 {
        &self[reg.0 as usize]
    }
}

impl IndexMut<Reg> for [u64] {
    #[inline(always)]
    fn index_mut(&mut self, reg: Reg) -> &mut u64 {
        &mut self[reg.0 as usize]
    }
}

/// How a value was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Register,
    Sink,
    Integer,
    F32,
    F64,
    /// A special register, or the address of a function.
    Special,
    /// The address of a variable.
    Variable(Space),
}

/// One register or immediate.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub reg: Reg,
    /// The declared width: 1 for a predicate, and 0 for all but registers.
    pub bits: u8,
    pub constant: Option<u64>,
    pub form: Form,
}

/// `[base + offset]`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Reg,
    /// Whether the base has only 32 bits.
    pub narrow: bool,
    /// The state space of the variable that it names, if it names one.
    pub space: Option<Space>,
    pub offset: u64,
}

impl Address {
    #[inline(always)]
    pub fn get(self, regs: &[u64]) -> u64 {
        let address = regs[self.base].wrapping_add(self.offset);
        if self.narrow { address & u64::from(u32::MAX) } else { address }
    }
}

/// Bytes or halves of a video instruction's operand, such as `.b0` or `.h32`.
#[derive(Clone, Copy, Debug)]
pub struct Selector {
    /// The bytes of each part.
    pub width: u32,
    pub count: u32,
    /// A part's number in each four bits, the last written being the lowest.
    pub parts: u32,
}

impl Selector {
    pub fn parse(name: &str) -> Option<Self> {
        let (width, digits) =
            name.strip_prefix('b').map(|rest| (1, rest)).or(name.strip_prefix('h').map(|rest| (2, rest)))?;
        let is_part = |digit: char| digit.is_digit(8 / width);
        let parts =
            u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4 && digits.chars().all(is_part))?;
        Some(Self { width, count: digits.len() as u32, parts })
    }

    pub fn part(self, index: u32) -> u32 {
        self.parts >> (4 * index) & 15
    }
}

#[derive(Clone, Debug)]
pub enum Operand {
    Value(Value),
    /// `{a, b}`
    Vector(Vec<Value>),
    /// `a.b0`
    Part(Value, Selector),
    /// `a|b`
    Pair(Value, Value),
    /// `[address]`, or `[address, {coordinates}]`
    Address(Address, Vec<Value>),
}

/// An instruction as it was written, less its guard.
pub struct Statement<'a> {
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: &'a [&'a str],
    pub operands: &'a [Operand],
}

/// What a thread does after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Runs the instruction's next stage, after any sleep that this one began.
    Again,
}
