//! The meaning of every instruction that goes from registers to a register and touches nothing else.
//!
//! [`decode`] reads an instruction's name once, and [`Arith::eval`] applies it to bit patterns. Where the PTX ISA leaves
//! a result open, such as a NaN's bits or a division by zero, it is an H100's. `tests/card/arithmetic.rs` holds all
//! of it to a recording of that card.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod modifiers;
mod soft;
mod types;
mod video;

pub(crate) use convert::round_to_fp8;
use modifiers::{Flag, Flags, Modifiers};
use soft::Rounding;
pub use types::Type;

/// One decoded instruction, without its operands.
#[derive(Clone, Copy, Debug)]
pub struct Arith {
    op: Op,
    sources: [Type; 4],
    count: u8,
    result: Type,
    /// 64 less the result's width in its register.
    unused_bits: u8,
    rounding: Rounding,
    flags: Flags,
}

/// Most of what a kernel executes has a variant of its own, and needs no second look at types or flags.
#[derive(Clone, Copy, Debug)]
enum Op {
    Add,
    Sub,
    MulLow,
    MadLow,
    And,
    Or,
    Xor,
    Select,
    AddF32,
    SubF32,
    MulF32,
    FmaF32,
    Integer(integer::Op),
    Bits(bits::Op),
    Float(float::Op),
    Compare(compare::Op),
    Convert(convert::Op),
    Video(video::Op),
}

/// Decodes `("mad", ["lo", "s32"])`. Gives `None` for an opcode that isn't arithmetic, and for a modifier that is
/// unknown or doesn't belong.
pub fn decode(opcode: &str, modifiers: &[&str]) -> Option<Arith> {
    let mut modifiers = Modifiers::new(modifiers);
    let arith = match opcode {
        "cvt" => convert::decode(&mut modifiers),
        "set" | "setp" | "selp" | "slct" | "testp" => compare::decode(opcode, &mut modifiers),
        _ if opcode.starts_with('v') => video::decode(opcode, &mut modifiers),
        _ if modifiers.types().first()?.is_float() => float::decode(opcode, &mut modifiers),
        _ => bits::decode(opcode, &mut modifiers).or_else(|| integer::decode(opcode, &mut modifiers)),
    }?;
    modifiers.all_taken().then_some(Arith { rounding: modifiers.rounding, flags: modifiers.flags, ..arith })
}

impl Arith {
    fn new(op: Op, result: Type, sources: &[Type]) -> Self {
        let mut padded = [Type::B32; 4];
        padded[..sources.len()].copy_from_slice(sources);
        let (count, unused_bits) = (sources.len() as u8, 64 - result.bits() as u8);
        Self { op, sources: padded, count, result, unused_bits, rounding: Rounding::Nearest, flags: Flags::default() }
    }

    /// The type of each source operand, in PTX's order.
    pub fn sources(&self) -> &[Type] {
        &self.sources[..usize::from(self.count)]
    }

    /// The type of the destination.
    pub fn result(&self) -> Type {
        self.result
    }

    /// The same instruction, writing a register of `bits` bits. `cvt` may have a register wider than its type, and
    /// then extends a signed result's sign.
    pub fn into_register(mut self, bits: u32) -> Self {
        if matches!(self.op, Op::Convert(_)) && self.result.is_signed() {
            self.unused_bits = 64 - bits.clamp(self.result.bits(), 64) as u8;
        }
        self
    }

    /// Whether it may have a second destination, as in `setp p|q`.
    pub fn has_second(&self) -> bool {
        matches!(self.op, Op::Compare(compare::Op::Predicate(..)))
    }

    /// The `q` of `setp p|q`.
    pub fn second(&self, sources: [u64; 4]) -> u64 {
        let Op::Compare(op) = self.op else { return 0 };
        compare::second(op, self, sources)
    }

    /// The result, extended with zeros. Bits above a source's type are ignored. `carry` is the thread's carry flag.
    #[inline(always)]
    pub fn eval(&self, sources: [u64; 4], carry: &mut bool) -> u64 {
        let [a, b, c, _] = sources;
        let single = |bits: u64| f32::from_bits(bits as u32);
        let bits = match self.op {
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::MulLow => a.wrapping_mul(b),
            Op::MadLow => a.wrapping_mul(b).wrapping_add(c),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Select => [b, a][(c & 1) as usize],
            Op::AddF32 => float::single_bits(single(a) + single(b)),
            Op::SubF32 => float::single_bits(single(a) - single(b)),
            Op::MulF32 => float::single_bits(single(a) * single(b)),
            Op::FmaF32 => float::single_bits(single(a).mul_add(single(b), single(c))),
            Op::Integer(op) => integer::eval(op, self, sources, carry),
            Op::Bits(op) => bits::eval(op, self, sources),
            Op::Float(op) => float::eval(op, self, sources),
            Op::Compare(op) => compare::eval(op, self, sources),
            Op::Convert(op) => convert::eval(op, self, sources),
            Op::Video(op) => video::eval(op, self, sources),
        };
        bits & (u64::MAX >> self.unused_bits)
    }

    #[inline]
    fn has(&self, flag: Flag) -> bool {
        self.flags.has(flag)
    }
}

/// Applies `lane` to both halves of its operands.
fn each_half(sources: [u64; 4], lane: &dyn Fn([u64; 4]) -> u64) -> u64 {
    lane(sources) & 0xffff | lane(sources.map(|bits| bits >> 16)) << 16
}
