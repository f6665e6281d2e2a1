//! The video instructions, on whole registers. The loader deals with their selectors.

use super::Type::*;
use super::types::{extend, saturate};
use super::{Arith, Flag, Modifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lane {
    Add,
    Sub,
    Average,
    AbsoluteDifference,
    Min,
    Max,
    Left,
    Right,
    /// Bits 0, 1 and 2 say whether it holds for less, equal and greater.
    Compare(u8),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Op {
    lane: Lane,
    lanes: u8,
}

pub(super) fn decode(opcode: &str, m: &mut Modifiers) -> Option<Arith> {
    let (name, lanes) = match (opcode.strip_suffix('2'), opcode.strip_suffix('4')) {
        (Some(name), _) => (name, 2),
        (_, Some(name)) => (name, 4),
        _ => (opcode, 1),
    };
    let lane = match name {
        "vadd" => Lane::Add,
        "vsub" => Lane::Sub,
        "vavrg" if lanes > 1 => Lane::Average,
        "vabsdiff" => Lane::AbsoluteDifference,
        "vmin" => Lane::Min,
        "vmax" => Lane::Max,
        "vshl" if lanes == 1 => m.clamp_or_wrap().and(Some(Lane::Left))?,
        "vshr" if lanes == 1 => m.clamp_or_wrap().and(Some(Lane::Right))?,
        "vset" => Lane::Compare(m.one_of(&["lt", "eq", "le", "gt", "ne", "ge"])? as u8 + 1),
        _ => return None,
    };
    m.types().iter().all(|ty| matches!(ty, U32 | S32)).then_some(())?;
    let (result, a, b) = match (lane, m.types()) {
        (Lane::Compare(_), &[a, b]) => (U32, a, b),
        (Lane::Compare(_), _) => return None,
        (_, &[result, a, b]) => (result, a, b),
        _ => return None,
    };
    let accumulates = m.flag(Flag::Accumulate);
    let _ = !accumulates && name != "vset" && m.flag(Flag::Saturate);
    let count = if lanes > 1 || accumulates { 3 } else { 2 };
    Some(Arith::new(super::Op::Video(Op { lane, lanes }), result, &[a, b, result][..count]))
}

pub(super) fn eval(Op { lane, lanes }: Op, arith: &Arith, sources: [u64; 4]) -> u64 {
    let width = 32 / u32::from(lanes);
    let accumulates = arith.has(Flag::Accumulate);
    let part = |shift: u32| {
        let [a, b] = [0, 1].map(|i| extend(sources[i] >> shift, width, arith.sources[i].is_signed()));
        let amount = if arith.has(Flag::Clamp) { (b as u32).min(32) } else { b as u32 & 31 };
        let value = match lane {
            Lane::Add => a + b,
            Lane::Sub => a - b,
            Lane::Average => (a + b + i128::from(a + b >= 0)) >> 1,
            Lane::AbsoluteDifference => (a - b).abs(),
            Lane::Min => a.min(b),
            Lane::Max => a.max(b),
            Lane::Left => a << amount,
            Lane::Right => a >> amount,
            Lane::Compare(outcomes) => (outcomes >> (a.cmp(&b) as i8 + 1) & 1).into(),
        };
        let value = match arith.result {
            _ if !arith.has(Flag::Saturate) => value,
            // The card saturates a whole unsigned word only from below.
            U32 if lanes == 1 => value.max(0),
            result => saturate(value, width, result.is_signed()),
        };
        if accumulates { value as u64 } else { (extend(value as u64, width, false) as u64) << shift }
    };
    (0..32).step_by(width as usize).map(part).fold(if accumulates { sources[2] } else { 0 }, u64::wrapping_add)
}
