//! `cvt`

use super::Type::*;
use super::soft::{Exact, Format, Rounding};
use super::types::saturate;
use super::{Arith, Flag, Modifiers, Type, float};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Op {
    Integers,
    FromInteger,
    ToInteger,
    Floats,
    /// To a type that only has more digits, or as many. Even a NaN keeps its bits.
    Shift,
    Tf32TiesAway,
    /// Between floating-point types, by way of an integral value.
    Integral,
    /// Two f32 to a pair, the first into its upper half.
    ToPair,
    Pairs,
    /// `cvt.pack`: two integers, each saturated to `width` bits, shifted into the third operand.
    Pack {
        width: u8,
        signed: bool,
    },
}

fn is_integer(ty: Type) -> bool {
    matches!(ty, U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64)
}

pub(super) fn decode(m: &mut Modifiers) -> Option<Arith> {
    let arith = |op, result, sources: &[Type]| Some(Arith::new(super::Op::Convert(op), result, sources));
    if m.take("pack") {
        m.take("sat").then_some(())?;
        let tiny = m.one_of(&["u2", "s2", "u4", "s4"]);
        let (width, signed, count) = match (tiny, m.types()) {
            (None, &[to @ (U16 | S16), S32]) => (16, to.is_signed(), 2),
            (None, &[to @ (U8 | S8), S32, B32]) => (8, to.is_signed(), 3),
            (Some(index), [S32, B32]) => (2 << (index / 2), index % 2 == 1, 3),
            _ => return None,
        };
        return arith(Op::Pack { width, signed }, U32, &[S32, S32, B32][..count]);
    }
    let &[to, from] = m.types() else { return None };
    let scalar = |ty| is_integer(ty) || matches!(ty, F16 | Bf16 | F32 | F64);
    if from == F32 && matches!(to.lane(), F16 | Bf16 | Tf32) || to.lane() != to || !scalar(to) {
        m.flag(Flag::Relu);
        m.flag(Flag::SaturateFinite);
    }
    if scalar(to) && scalar(from) && m.is_plain() {
        m.flag(Flag::Saturate);
        let _ = (to == F32 || from == F32) && m.flag(Flag::FlushToZero);
    }
    let finite = m.flags.has(Flag::SaturateFinite);
    match (to, from) {
        (F16x2 | Bf16x2, F32) if m.float_rounding() => arith(Op::ToPair, to, &[F32, F32]),
        (E4m3x2 | E5m2x2, F32) if finite && m.take("rn") => arith(Op::ToPair, to, &[F32, F32]),
        (E4m3x2 | E5m2x2, F16x2) if finite && m.take("rn") => arith(Op::Pairs, to, &[from]),
        (F16x2, E4m3x2 | E5m2x2) if !finite && m.take("rn") => arith(Op::Pairs, to, &[from]),
        (Tf32, F32) if !m.flags.has(Flag::Relu) && m.take("rna") => arith(Op::Tf32TiesAway, to, &[from]),
        (Tf32, F32) if m.float_rounding() => arith(Op::Floats, to, &[from]),
        _ if !scalar(to) || !scalar(from) => None,
        _ if is_integer(to) && is_integer(from) => arith(Op::Integers, to, &[from]),
        _ if is_integer(to) => m.integer_rounding().then(|| arith(Op::ToInteger, to, &[from]))?,
        _ if is_integer(from) => m.float_rounding().then(|| arith(Op::FromInteger, to, &[from]))?,
        _ if m.integer_rounding() => arith(Op::Integral, to, &[from]),
        (F32, Bf16) | (F32, F32) | (F64, F64) if m.is_plain() => {
            m.float_rounding();
            arith(Op::Shift, to, &[from])
        }
        _ => (m.float_rounding() || to.bits() >= from.bits()).then(|| arith(Op::Floats, to, &[from]))?,
    }
}

pub(super) fn eval(op: Op, arith: &Arith, [a, b, c, _]: [u64; 4]) -> u64 {
    let (to, from) = (arith.result, arith.sources[0]);
    match op {
        Op::Integers if arith.has(Flag::Saturate) => saturate(from.integer(a), to.bits(), to.is_signed()) as u64,
        Op::Integers => to.integer(from.integer(a) as u64) as u64,
        Op::FromInteger => rounded(arith, Exact::integer(from.integer(a))),
        Op::ToInteger => match integral(source(arith, a), arith.rounding) {
            // The ISA has a NaN become the most negative integer where either type has 64 bits.
            value if value.is_nan() && (from == F64 || to.bits() == 64) => to.integer(1 << (to.bits() - 1)) as u64,
            value => saturate(value as i128, to.bits(), to.is_signed()) as u64,
        },
        Op::Floats => between_floats(arith, a, source(arith, a)),
        Op::Shift => a << (to.bits() - from.bits()),
        Op::Tf32TiesAway => {
            // The card does this with integers, so a NaN is merely cut short, and may become a number.
            const LAST_DIGIT: u64 = 1 << 13;
            let is_finite = |bits: u64| f32::from_bits(bits as u32).is_finite();
            let bits = if is_finite(a) { a.wrapping_add(LAST_DIGIT / 2) } else { a } & !(LAST_DIGIT - 1);
            if arith.has(Flag::SaturateFinite) && !is_finite(bits) { bits - LAST_DIGIT } else { bits }
        }
        Op::Integral => between_floats(arith, a, integral(source(arith, a), arith.rounding)),
        Op::ToPair | Op::Pairs => {
            let (upper, lower) = if op == Op::Pairs { (a >> (from.bits() / 2), a) } else { (a, b) };
            let [upper, lower] = [upper, lower].map(|bits| rounded(arith, Exact::of(source(arith, bits))));
            upper << (to.bits() / 2) | lower
        }
        Op::Pack { width, signed } => {
            let field = |bits| saturate(S32.integer(bits), width.into(), signed) as u64 & ((1 << width) - 1);
            (c << width | field(a)) << width | field(b)
        }
    }
}

/// `.ftz` concerns only f32, on either side; and the card ignores it on the way to f16.
fn source(arith: &Arith, bits: u64) -> f64 {
    let from = arith.sources[0];
    Format::of(from).value(bits, arith.has(Flag::FlushToZero) && from == F32 && arith.result != F16)
}

fn rounded(arith: &Arith, exact: Exact) -> u64 {
    let (to, format) = (arith.result, Format::of(arith.result));
    let bits = format.round(exact, arith.rounding, arith.has(Flag::FlushToZero) && to == F32);
    // e4m3 rounds too large a number to its NaN's pattern, so only here can the two be told apart.
    let bits = if to == E4m3x2 && matches!(exact, Exact::Nan) { bits } else { float::limit(arith, format, bits) };
    if to == Tf32 { bits << 13 } else { bits }
}

/// Half of `cvt.rn.satfinite` to a pair of FP8, for a value that is not a NaN.
pub(crate) fn round_to_fp8(pair: Type, value: f32) -> u16 {
    let format = Format::of(pair);
    let bits = format.round(Exact::of(value.into()), Rounding::Nearest, false);
    (bits - u64::from(format.magnitude(bits) == format.infinity())) as u16
}

fn between_floats(arith: &Arith, bits: u64, value: f64) -> u64 {
    let (to, from) = (Format::of(arith.result), Format::of(arith.sources[0]));
    if value.is_nan() && (to == Format::F64 || from == Format::F64) && !arith.has(Flag::Saturate) {
        // To and from f64, a NaN keeps its sign and the top of its payload.
        let bits = if arith.has(Flag::FlushToZero) && from == Format::F32 { from.nan() } else { bits };
        let payload = bits << (64 - from.fraction) >> (64 - to.fraction);
        let sign = if bits & from.sign() != 0 { to.sign() } else { 0 };
        return sign | to.infinity() | 1 << (to.fraction - 1) | payload;
    }
    rounded(arith, Exact::of(value))
}

fn integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}
