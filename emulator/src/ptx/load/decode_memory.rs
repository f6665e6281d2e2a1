//! Decodes loads, stores, atomics and fences.

use std::sync::atomic::Ordering;

use super::{Parsed, Parser};
use crate::machine::ordering::{Scope, Strong};
use crate::ptx::arith;
use crate::ptx::code::{Atomic, Op, Transfer, Update};
use crate::ptx::modifiers::Modifiers;
use crate::ptx::operand::{Address, Operand, Reg};
use crate::ptx::space::Space;

fn order(name: &str) -> Option<Ordering> {
    Some(match name {
        "relaxed" => Ordering::Relaxed,
        "acquire" => Ordering::Acquire,
        "release" => Ordering::Release,
        "acq_rel" => Ordering::AcqRel,
        "sc" => Ordering::SeqCst,
        _ => return None,
    })
}

fn scope(name: &str) -> Option<Scope> {
    Some(match name {
        "cta" => Scope::Block,
        "cluster" => Scope::Cluster,
        "gpu" | "gl" | "sys" => Scope::Gpu,
        _ => return None,
    })
}

fn update(operation: &str, ty: &str, bits: u32, keeps_subnormals: bool) -> Option<Update> {
    Some(match (operation, ty) {
        ("exch", "b32" | "b64" | "b128") => Update::Exchange,
        ("cas", "b16" | "b32" | "b64" | "b128") => Update::CompareAndSwap,
        ("inc", "u32") => Update::Increment,
        ("dec", "u32") => Update::Decrement,
        ("add", "f32") if !keeps_subnormals => {
            Update::Arith([arith::decode("add", &["ftz", ty])?, arith::decode("add", &[ty])?])
        }
        ("add" | "min" | "max" | "and" | "or" | "xor", _) if (16..=64).contains(&bits) => {
            Update::Arith([arith::decode(operation, &[ty])?; 2])
        }
        _ => return None,
    })
}

/// Finds the plain loads with which compare-and-swap loops begin, as does CUDA's own `atomicAdd` for the types that a
/// card lacks. Such an atomic follows with no barrier between, and has the load's address or compares with its value.
pub fn mark_peeks(code: &mut [Op]) {
    let mut ahead: [Option<(Address, Option<Reg>)>; 8] = [None; 8];
    for op in code.iter_mut().rev() {
        match op {
            Op::Barrier(_) => ahead = [None; 8],
            Op::Atomic(atomic) if atomic.compares => {
                let expected = matches!(atomic.update, Update::CompareAndSwap).then_some(atomic.elements[0][1]);
                ahead.copy_within(..7, 1);
                ahead[0] = Some((atomic.address, expected));
            }
            Op::Move { to, from } => {
                for (_, expected) in ahead.iter_mut().flatten().filter(|(_, expected)| *expected == Some(*to)) {
                    *expected = Some(*from);
                }
            }
            Op::Load(load) if load.strong.is_none() => {
                load.is_peek = ahead.iter().flatten().any(|&(Address { base, offset, .. }, expected)| {
                    (base, offset) == (load.address.base, load.address.offset) || expected == Some(load.regs[0])
                });
                load.strong = load.is_peek.then_some(Strong { order: Ordering::Relaxed, scope: Scope::Gpu });
            }
            _ => {}
        }
    }
}

impl Parser<'_> {
    /// An address in `space`, and the space that it turns out to be in.
    fn place(&self, operand: &Operand, space: Space) -> Parsed<(Space, Address)> {
        match *operand {
            Operand::Address(address, ref coordinates) if coordinates.is_empty() => match (space, address.space) {
                (Space::Generic, Some(named)) | (Space::Param, Some(named @ Space::Local)) => Ok((named, address)),
                (_, Some(named)) if named != space => {
                    Err(self.damaged("expected a variable in its state space".into()))
                }
                _ => Ok((space, address)),
            },
            _ => Err(self.damaged("expected an address in square brackets".into())),
        }
    }

    pub fn transfer(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let (space, lanes, has_policy) = (modifiers.space(), modifiers.lanes(), modifiers.drop_hints());
        modifiers.one_of(&["weak", "mmio"]);
        let is_volatile = modifiers.has("volatile");
        let strong = match (modifiers.find(order), modifiers.find(scope)) {
            (None, None) => is_volatile.then_some(Strong { order: Ordering::Relaxed, scope: Scope::Gpu }),
            (Some(order), Some(scope)) => Some(Strong { order, scope }),
            _ => return Ok(None),
        };
        let (Some((ty, bits @ 8..)), Some(())) = (modifiers.ty(), modifiers.done()) else { return Ok(None) };
        if lanes > 4 || lanes * bits as usize > 128 {
            return Ok(None);
        } else if operands.len() != 2 + usize::from(has_policy) {
            return Err(self.miscounted(2 + usize::from(has_policy), operands));
        }
        let is_store = opcode == "st";
        let (space, address) = self.place(&operands[usize::from(!is_store)], space)?;
        let mut regs = [Reg::SINK; 4];
        for (reg, &value) in regs.iter_mut().zip(self.elements(&operands[usize::from(is_store)], lanes)?) {
            *reg = if is_store { self.whole(value, ty, bits)? } else { self.write(value, bits)? };
        }
        let (count, width) = if bits == 128 { (2, 8) } else { (lanes as u8, bits as u8 / 8) };
        if bits == 128 {
            regs[1] = regs[0].high();
        }
        let transfer = Transfer {
            space,
            address,
            regs,
            count,
            width,
            is_signed: ty.is_signed(),
            strong,
            is_volatile,
            is_peek: false,
        };
        if is_store {
            self.emit("st", Op::Store(transfer))
        } else {
            self.emit("ld", Op::Load(transfer))
        }
        Ok(Some(()))
    }

    pub fn atomic(&mut self, opcode: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let (space, lanes, has_policy) = (modifiers.space(), modifiers.lanes(), modifiers.drop_hints());
        let order = modifiers.find(order).unwrap_or(Ordering::Relaxed);
        let strong = Strong { order, scope: modifiers.find(scope).unwrap_or(Scope::Gpu) };
        let keeps_subnormals = modifiers.has("noftz");
        let Some(operation) = modifiers.one_of(&["add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"])
        else {
            return Ok(None);
        };
        let [name] = modifiers.0[..] else { return Ok(None) };
        let Some((ty, bits)) = modifiers.ty().filter(|&(_, bits)| lanes * bits as usize <= 128) else {
            return Ok(None);
        };
        let Some(update) = update(operation, name, bits, keeps_subnormals) else { return Ok(None) };

        let (results, sources) = (usize::from(opcode == "atom"), 1 + usize::from(operation == "cas"));
        let wanted = results + 1 + sources + usize::from(has_policy);
        if operands.len() != wanted {
            return Err(self.miscounted(wanted, operands));
        }
        let (space, address) = self.place(&operands[results], space)?;
        let mut elements = vec![[Reg::SINK; 3]; lanes];
        for (index, element) in elements.iter_mut().enumerate() {
            if results == 1 {
                element[0] = self.write(self.elements(&operands[0], lanes)?[index], bits)?;
            }
            for (reg, source) in element[1..].iter_mut().zip(&operands[results + 1..][..sources]) {
                *reg = self.whole(self.elements(source, lanes)?[index], ty, bits)?;
            }
        }
        let width = (bits / 8) as u8;
        let is_one = matches!(&operands[results + 1], Operand::Value(value) if value.constant == Some(1));
        let increments = is_one && operation == "add" && matches!(name, "u32" | "s32");
        let compares = matches!(operation, "cas" | "min" | "max");
        let atomic = Atomic { space, address, update, width, elements, strong, increments, compares };
        self.emit("atom", Op::Atomic(Box::new(atomic)));
        Ok(Some(()))
    }

    pub fn discard(&mut self, _: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        modifiers.has("global");
        let (true, Some(())) = (modifiers.has("L2"), modifiers.done()) else { return Ok(None) };
        let [line, size] = self.exactly(operands)?;
        if self.elements(size, 1)?[0].constant != Some(128) {
            return Err(self.damaged("expected a size of 128".into()));
        }
        self.emit("discard", Op::Discard(self.place(line, Space::Global)?.1));
        Ok(Some(()))
    }

    pub fn fence(&mut self, _: &str, mut modifiers: Modifiers, operands: &[Operand]) -> Parsed<Option<()>> {
        let order = modifiers.find(order).unwrap_or(Ordering::AcqRel);
        modifiers.one_of(&["sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
        let (Some(scope), Some(())) = (modifiers.find(scope), modifiers.done()) else { return Ok(None) };
        let [] = self.exactly(operands)?;
        self.emit("fence", Op::Fence(Strong { order, scope }));
        Ok(Some(()))
    }
}
