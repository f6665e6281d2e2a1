//! `wgmma`, and watching the registers that it holds.
//!
//! A register of 32 bits has 32 to spare here. A mark in them survives a `mov`, which the compiler puts between a
//! `wgmma` and its wait and `ptxas` takes out again, and is gone after any other write.

use super::mma::{agree, input_type, output_type};
use super::reader::{Decoded, Reader, known, known_if};
use super::{plain, signal, staged};
use crate::machine::Machine;
use crate::machine::fault::{Checked, Fault, Kind, Line, require};
use crate::machine::site::Site;
use crate::machine::tensor_core::Output;
use crate::machine::wgmma::Product;
use crate::ptx::code::Op;
use crate::ptx::operand::{Flow, Form, Operand, Reg};

/// The marks. As the high half of a 64-bit value each is a signalling NaN, and no address.
/// Sums that are not finished: the low half is the number of their flight, then 8 bits for the register's place in it.
const IN_FLIGHT: u64 = 0x7ff5_a5c1 << 32;
/// Finished sums.
const LANDED: u64 = 0x7ff5_a5c2 << 32;
/// Part of an A.
const HELD: u64 = 0x7ff5_a5c3 << 32;
const MARK: u64 = !0 << 32;
/// In the place of f16 sums, which is below 64: the register holds only one of the two, and that is the second.
const HALF: u64 = 0x80;
const SECOND: u64 = 0x40;

/// An accumulator that is in the tensor cores' hands.
struct Flight {
    /// What its first register holds.
    first: u64,
    /// What the machine gave for it.
    ticket: f32,
    sums: usize,
    output: Output,
    site: Site,
}

/// A register of A that a `wgmma` may still read.
struct Held {
    reg: Reg,
    value: u64,
    /// The thread's count of `wgmma`s with that one, and its place.
    number: u32,
    site: Site,
}

/// One thread's `wgmma`s.
#[derive(Default)]
pub struct State {
    flights: Vec<Flight>,
    held: Vec<Held>,
    started: u32,
}

impl State {
    /// Whether any register needs [`check`](Self::check).
    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Refuses to let the current instruction read an unfinished sum.
    #[inline]
    pub fn check(&self, machine: &Machine, value: u64) -> Checked {
        if value & MARK == IN_FLIGHT { self.refuse(machine, value) } else { Ok(()) }
    }

    /// Runs a `mov` that takes unfinished f16 sums apart or puts them together again, as Triton's loops do. False if
    /// `op` is none.
    #[inline(never)]
    pub fn moves_halves(&self, op: &Op, regs: &mut [u64]) -> bool {
        let (to, mark) = match *op {
            Op::Extract { to, from, shift: shift @ (0 | 16), bits: 16 } if regs[from] & HALF == 0 => {
                (to, regs[from] | if shift == 0 { HALF } else { HALF | SECOND })
            }
            Op::Pack { to, from: [first, second, ..], count: 2, bits: 16 }
                if regs[first] & (HALF | SECOND) == HALF && regs[second] == regs[first] | SECOND =>
            {
                (to, regs[first] & !HALF)
            }
            _ => return false,
        };
        let is_sum = self.flights.iter().any(|flight| flight.first == mark & !0xff && flight.output == Output::F16);
        if is_sum {
            regs[to] = mark;
        }
        is_sum
    }

    #[cold]
    fn refuse(&self, machine: &Machine, value: u64) -> Checked {
        let Some(flight) = self.flights.iter().find(|flight| flight.first == value & !0xff) else { return Ok(()) };
        let (name, line) = (machine.instruction, Line::from(flight.site));
        Err(Fault::new(
            Kind::MissingWait,
            format!("{name} uses the result of the wgmma at {line} before it was waited for"),
        ))
    }

    fn check_held(&self, regs: &[u64]) -> Checked {
        let Some(changed) = self.held.iter().find(|held| regs[held.reg] != held.value) else { return Ok(()) };
        let line = Line::from(changed.site);
        Err(Fault::new(
            Kind::MissingWait,
            format!("a register of A was changed while the wgmma at {line} still had it: wait first"),
        ))
    }

    fn issue(&mut self, machine: &mut Machine, regs: &mut [u64], d: &[Reg], product: Product, a: [u32; 4]) -> Checked {
        let (mut acc, output) = ([0.0; 128], product.output);
        let acc = &mut acc[..d.len() * 4 / output.bytes()];
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.first == regs[d[0]]) {
            let is_intact = d.iter().zip(flight.first..).all(|(&reg, mark)| regs[reg] == mark);
            require!(
                is_intact && flight.output == output,
                MissingWait,
                "the accumulator was changed while the wgmma at {} still had it: wait first",
                Line::from(flight.site)
            );
            flight.site = machine.site;
            acc.fill(flight.ticket);
            return machine.issue_wgmma(acc, product, a);
        }
        for (&reg, sums) in d.iter().zip(acc.chunks_mut(4 / output.bytes())) {
            self.check(machine, regs[reg])?;
            match (sums, regs[reg] as u32) {
                ([sum], bits) => *sum = f32::from_bits(bits),
                (halves, bits) => (0..2).for_each(|half| halves[half] = output.get(&[bits], half) as f32),
            }
        }
        // Sums that nothing has changed since their wait need no new fence.
        machine.me_mut().wgmma.fenced |= d.iter().all(|&reg| regs[reg] & MARK == LANDED);
        machine.issue_wgmma(acc, product, a)?;
        self.started = self.started.wrapping_add(1);
        let first = IN_FLIGHT | u64::from(self.started << 8);
        d.iter().zip(first..).for_each(|(&reg, mark)| regs[reg] = mark);
        self.flights.push(Flight { first, ticket: acc[0], sums: acc.len(), output, site: machine.site });
        Ok(())
    }

    /// After a wait: gives finished sums to every register that stands for one, and lets go of A.
    fn land(&mut self, machine: &mut Machine, regs: &mut [u64]) -> Checked {
        self.check_held(regs)?;
        self.held.retain(|held| held.number > machine.me().wgmma.waited);
        for index in (0..self.flights.len()).rev() {
            let Flight { first, ticket, sums, output, .. } = self.flights[index];
            let mut acc = [ticket; 128];
            if !machine.settle(&mut acc[..sums])? {
                continue;
            }
            self.flights.swap_remove(index);
            let mut words = acc.map(f32::to_bits);
            if output == Output::F16 {
                (0..sums).for_each(|sum| output.put(&mut words, sum, acc[sum].into()));
            }
            for value in regs.iter_mut().filter(|value| **value & !0xff == first) {
                let word = |places: u64| u64::from(words[(*value & places) as usize]);
                *value = match (*value & HALF, *value & SECOND) {
                    (0, _) => LANDED | word(HALF - 1),
                    (_, 0) => word(SECOND - 1) & 0xffff,
                    _ => word(SECOND - 1) >> 16,
                };
            }
        }
        Ok(())
    }
}

pub fn wgmma(reader: &mut Reader) -> Decoded {
    reader.allow(&["sync", "aligned"]);
    match known(reader.one_of(&["mma_async", "fence", "commit_group", "wait_group"]))? {
        "mma_async" => product(reader),
        "fence" => signal("wgmma.fence", 0, |machine, _| machine.me_mut().wgmma.fenced = true),
        "commit_group" => signal("wgmma.commit_group", 0, |machine, _| machine.commit_wgmma()),
        _ => {
            let newest = reader.constant(&[])? as usize;
            staged("wgmma.wait_group", move |machine, regs, state, stage| match stage {
                0 if machine.keeps_sync() => machine.wait_for_wgmma(newest).map(|()| Flow::Again),
                _ => state.land(machine, regs).map(|()| Flow::Next),
            })
        }
    }
}

fn product(reader: &mut Reader) -> Decoded {
    reader.allow(&["and", "popc"]);
    let ([m, n, k], saturates) = (reader.shape()?, reader.has("satfinite"));
    let output = known(reader.modifiers.find(|name| output_type(name, saturates)))?;
    let inputs = [known(reader.modifiers.find(input_type))?, known(reader.modifiers.find(input_type))?];
    let (per_word, is_float) = (inputs[0].per_word(), matches!(output, Output::F32 | Output::F16));
    known_if(agree(inputs, output) && output != Output::F64 && per_word != 8)?;
    known_if(m == 64 && (8..=256).contains(&n) && n.is_multiple_of(8) && k == 8 * per_word)?;

    let d = reader.outputs(n / 2 * output.bytes() / 4, 32)?;
    let in_registers = matches!(reader.rest().first(), Some(Operand::Vector(_)));
    let a = if in_registers { reader.inputs(4, 32) } else { reader.inputs(1, 64) }?;
    let (b, accumulate) = (reader.inputs(1, 64)?[0].reg, reader.input()?);
    let negate = is_float && reader.constant(&[1, -1])? != reader.constant(&[1, -1])?;
    let a_mn = per_word == 2 && !in_registers && reader.constant(&[0, 1])? == 1;
    let b_mn = per_word == 2 && reader.constant(&[0, 1])? == 1;
    staged("wgmma", move |machine, regs, state, _| {
        let (descriptor, b) = ((!in_registers).then(|| (regs[a[0].reg], a_mn)), (regs[b], b_mn));
        let product = Product { inputs, output, negate, a: descriptor, b, accumulate: regs[accumulate] & 1 == 1 };
        let mut words = [0; 4];
        if in_registers {
            state.check_held(regs)?;
            for (word, value) in words.iter_mut().zip(&a) {
                state.check(machine, regs[value.reg])?;
                *word = regs[value.reg] as u32;
                if value.form == Form::Register {
                    let (reg, number) = (value.reg, machine.me().wgmma.issued + 1);
                    regs[reg] = HELD | u64::from(*word);
                    state.held.retain(|held| held.reg != reg);
                    state.held.push(Held { reg, value: regs[reg], number, site: machine.site });
                }
            }
        }
        state.issue(machine, regs, &d, product, words).map(|()| Flow::Next)
    })
}

pub fn setmaxnreg(reader: &mut Reader) -> Decoded {
    reader.allow(&["sync", "aligned", "u32"]);
    known(reader.one_of(&["inc", "dec"]))?;
    let count = reader.constant(&[])?;
    plain("setmaxnreg", move |machine, _| machine.set_registers(count))
}
