//! Where a kernel's shared variables lie.

use std::ops::Range;

use super::code::{Base, Program};
use super::limits;
use crate::machine::fault::{Checked, Fault, Kind};
use crate::machine::shared::BASE;

/// Left empty between two variables, so that an overrun shows. It changes neither a word's bank nor its swizzle.
const GAP: u64 = 1024;
/// What cooperative groups expect of the driver, for tiles wider than a warp.
const RESERVED: u64 = 288;

pub struct Layout {
    /// Of each of the module's variables. Those that are not static have that of dynamic shared memory.
    pub addresses: Vec<u64>,
    /// The bytes that the static variables take on a card, and here.
    pub static_bytes: u64,
    pub spread_bytes: u64,
    /// The offset of dynamic shared memory.
    pub dynamic_start: u64,
    /// The bytes from address 0 that it may use as well.
    pub reserved: u64,
    /// Each variable with its addresses, if there are gaps between them.
    spread: Vec<(usize, Range<u64>)>,
}

impl Layout {
    /// As `ptxas` does: the static variables that `functions` use, in order, then all dynamic ones at one address.
    pub fn new(program: &Program, functions: &[usize]) -> Self {
        let presets = functions.iter().flat_map(|&function| &program.functions[function].presets);
        let mut is_used = vec![false; program.shared.len()];
        for &(_, base, _) in presets {
            if let Base::Shared(index) = base {
                is_used[index] = true;
            }
        }
        let (mut places, mut end, mut dynamic_align) = (Vec::new(), u64::from(BASE), None);
        for (index, variable) in program.shared.iter().enumerate().filter(|&(index, _)| is_used[index]) {
            if let Some(bytes) = variable.bytes {
                let address = end.next_multiple_of(variable.align);
                end = address + bytes;
                places.push((index, address..end));
            } else {
                dynamic_align = dynamic_align.max(Some(variable.align));
            }
        }
        let static_bytes = end - u64::from(BASE);
        let dynamic_start = end.next_multiple_of(dynamic_align.unwrap_or(1).max(16)) - u64::from(BASE);

        // A kernel with dynamic shared memory may want all that a card has, which leaves no room for gaps.
        let gaps = GAP * places.len().saturating_sub(1) as u64;
        let has_room = dynamic_align.is_none() && static_bytes + gaps <= limits::SHARED;
        let is_spread = gaps > 0 && has_room && places.iter().all(|(index, _)| program.shared[*index].align <= GAP);
        for (shift, (_, place)) in (0..).map(|gaps| gaps * GAP).zip(&mut places).filter(|_| is_spread) {
            *place = place.start + shift..place.end + shift;
        }
        let mut addresses = vec![dynamic_start + u64::from(BASE); program.shared.len()];
        places.iter().for_each(|(index, place)| addresses[*index] = place.start);
        let (spread_bytes, spread) = if is_spread { (static_bytes + gaps, places) } else { (static_bytes, Vec::new()) };
        let uses_reserved = functions.iter().any(|&function| program.functions[function].uses_reserved_shared);
        let reserved = if uses_reserved { RESERVED } else { 0 };
        Self { addresses, static_bytes, spread_bytes, dynamic_start, reserved, spread }
    }

    /// Refuses an access that reaches into a gap.
    #[inline(always)]
    pub fn check(&self, program: &Program, instruction: &str, address: u32, len: usize) -> Checked {
        let (start, end) = (u64::from(address), u64::from(address) + len as u64);
        if self.spread.is_empty()
            || self.spread.iter().any(|(_, place)| place.start <= start && end <= place.end)
            || end <= self.reserved
        {
            return Ok(());
        }
        Err(self.overrun(program, instruction, start, len))
    }

    #[cold]
    fn overrun(&self, program: &Program, instruction: &str, address: u64, len: usize) -> Box<Fault> {
        let distance = |place: &Range<u64>| place.start.saturating_sub(address).max(address.saturating_sub(place.end));
        let (index, place) = self.spread.iter().min_by_key(|(_, place)| distance(place)).expect("there are variables");
        let (name, byte, size) =
            (&program.shared[*index].name, address as i64 - place.start as i64, place.end - place.start);
        let place = format!("byte {byte} of `{name}`, which ends at byte {size}");
        Fault::new(Kind::OutOfBounds, format!("{instruction} of {len} bytes at shared address {address:#x}: {place}"))
    }
}
