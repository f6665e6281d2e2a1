//! Video instructions with selectors, as the same instruction on whole registers with moves of bytes around it.

use super::{Parsed, Parser};
use crate::ptx::arith::{self, Type};
use crate::ptx::code::{Base, Op};
use crate::ptx::modifiers::Modifiers;
use crate::ptx::operand::{Operand, Reg, Selector};

fn parted(operand: &Operand) -> (Operand, Option<Selector>) {
    match *operand {
        Operand::Part(value, selector) => (Operand::Value(value), Some(selector)),
        _ => (operand.clone(), None),
    }
}

/// `prmt`'s selector that takes each byte of a word from where `from` says.
fn bytes(from: &dyn Fn(u32) -> u32) -> u32 {
    (0..4).map(|byte| from(byte) << (4 * byte)).sum()
}

impl Parser<'_> {
    pub fn video(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let Some(arith) = arith::decode(opcode, &modifiers.0).filter(|_| opcode.starts_with('v')) else {
            return Ok(None);
        };
        let lanes = opcode.chars().last().and_then(|last| last.to_digit(10)).unwrap_or(1);
        let (result, merged) = parted(&operands[0]);
        // An H100 doesn't merge a scalar result as the ISA says.
        if merged.is_some() && (lanes == 1 || modifiers.has("add")) {
            return Ok(None);
        }
        let wanted = arith.sources().len() + 1;
        if operands.len() != wanted {
            return Err(self.miscounted(wanted, operands));
        }
        let (mut whole, mut selectors) = ([Reg::SINK; 4], [None; 3]);
        for (index, operand) in operands[1..].iter().enumerate() {
            let (operand, selector) = parted(operand);
            (whole[index], selectors[index]) = (self.input(&operand, Type::B32)?, selector);
        }
        let fits = |selector: Selector| match lanes {
            1 => selector.count == 1 && selector.parts * selector.width < 4,
            _ => selector.count == lanes && selector.width * lanes == 4,
        };
        let is_mask = |mask: Selector| mask.width * lanes == 4 && (0..mask.count).all(|at| mask.part(at) < lanes);
        if !merged.is_none_or(is_mask) || selectors[2].is_some() || !selectors.into_iter().flatten().all(fits) {
            return Err(self.damaged("expected selectors that fit its lanes".into()));
        }

        let mut from = whole;
        for (index, selector) in selectors.into_iter().enumerate() {
            let Some(selector @ Selector { width, parts, .. }) = selector else { continue };
            from[index] = if lanes == 1 {
                let name = if arith.sources()[index].is_signed() { "bfe.s32" } else { "bfe.u32" };
                let (start, length) = (self.number(8 * width * parts)?, self.number(8 * width)?);
                self.compute(name, [whole[index], start, length, Reg::SINK])?
            } else {
                self.permute(whole[0], whole[1], bytes(&|byte| selector.part(byte / width) * width + byte % width))?
            };
        }
        let mut value = self.new_registers(1)?;
        self.emit("arithmetic", Op::Arith { arith, to: value, from });
        if let Some(mask @ Selector { width, count, .. }) = merged {
            let is_new = |byte: u32| (0..count).any(|at| mask.part(at) == byte / width);
            value = self.permute(value, whole[2], bytes(&|byte| if is_new(byte) { byte } else { 4 + byte }))?;
        }
        self.emit("mov", Op::Move { to: self.output(&result, 32)?, from: value });
        Ok(Some(()))
    }

    fn number(&mut self, value: u32) -> Parsed<Reg> {
        self.preset(Base::Zero, value.into())
    }

    fn permute(&mut self, low: Reg, high: Reg, selector: u32) -> Parsed<Reg> {
        let selector = self.number(selector)?;
        self.compute("prmt.b32", [low, high, selector, Reg::SINK])
    }
}
