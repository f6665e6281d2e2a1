//! Tensor maps that a kernel builds or changes for itself.

use super::reader::{Decoded, Reader, known, known_if};
use super::{plain, staged};
use crate::machine::element::MapElement;
use crate::machine::fault::require;
use crate::machine::shadow::Op;
use crate::machine::tiled_map::Field;
use crate::ptx::operand::Flow;
use crate::ptx::space::Space;

/// `prefetch.tensormap`: a hint, of which only the map is checked.
pub fn prefetch(reader: &mut Reader) -> Decoded {
    reader.allow(&["tensormap", "param", "const", "global"]);
    let map = reader.pointer(Space::Global)?;
    plain("prefetch", move |machine, regs| machine.tensor_map(map.raw(regs)).map(drop))
}

pub fn tensormap(reader: &mut Reader) -> Decoded {
    if reader.has("replace") { replace(reader) } else { publish(reader) }
}

fn replace(reader: &mut Reader) -> Decoded {
    let (field, dimensions) = known(reader.modifiers.find(|name| {
        Some(match name {
            "global_address" => (Field::Address, 0),
            "rank" => (Field::Rank, 0),
            "box_dim" => (Field::Tile, 5),
            "global_dim" => (Field::Size, 5),
            "global_stride" => (Field::Strides, 4),
            "element_stride" => (Field::Steps, 5),
            "elemtype" => (Field::Element, 0),
            "interleave_layout" => (Field::Interleave, 0),
            "swizzle_mode" => (Field::Swizzle, 0),
            "fill_mode" => (Field::Fill, 0),
            _ => return None,
        })
    }))?;
    reader.allow(&["tile", "b1024", "b32", "b64"]);
    let space = reader.modifiers.space();
    let map = reader.pointer(space)?;
    let dimension = if dimensions > 0 { reader.constant(&[0, 1, 2, 3, 4][..dimensions])? } else { 0 };
    let (value, bytes) = (reader.input()?, field.place(dimension as usize));
    plain("tensormap.replace", move |machine, regs| {
        let (map, mut value) = (map.place(machine, regs)?, regs[value]);
        if field == Field::Element {
            // The ISA numbers three of the types otherwise than the driver does.
            let element = MapElement::numbered(match value as u32 {
                8 => 10,
                number @ (9 | 10) => number - 1,
                number => number,
            });
            require!(element.is_some(), Illegal, "a tensor map of element type {}: there are 0 to 12", value as u32);
            value = element.map_or(0, |element| element as u64);
        }
        machine.check_aligned(map, 64, Op::Write)?;
        // A map may be built from zeros, field by field.
        machine.store(map, &Field::MARK)?;
        machine.store(map.plus(bytes.start as u64), &value.to_le_bytes()[..bytes.len()])
    })
}

/// `tensormap.cp_fenceproxy`: the warp copies a map from shared memory to global memory, a word for each lane.
fn publish(reader: &mut Reader) -> Decoded {
    known_if(reader.has("cp_fenceproxy") && reader.has("global") && reader.has("shared::cta"))?;
    reader.allow(&["tensormap::generic", "release", "cta", "cluster", "gpu", "sys", "sync", "aligned"]);
    let (to, from, _) = (reader.pointer(Space::Global)?, reader.pointer(Space::Shared)?, reader.constant(&[128])?);
    staged("tensormap.cp_fenceproxy", move |machine, regs, _, stage| {
        // The lane that built the map may not be here yet.
        if stage == 0 {
            return machine.meet_warp(true).map(|_| Flow::Again);
        }
        let (mut word, offset) = ([0; 4], 4 * machine.lane() as u64);
        machine.load(from.place(machine, regs)?.plus(offset), &mut word)?;
        machine.store(to.place(machine, regs)?.plus(offset), &word)?;
        machine.meet_warp(true).map(|_| Flow::Next)
    })
}
