//! The tensor memory accelerator: boxes copied between global and shared memory.

use super::Machine;
use super::bulk::Target;
use super::element::{MapElement, Reduction};
use super::fault::{Checked, Fault, Kind, require};
use super::shadow::Op;
use super::tiled_map::TiledMap;

/// A box of a tensor: the address of its map, and its first element.
#[derive(Clone, Copy)]
pub struct Corner<'a> {
    pub map: u64,
    pub at: &'a [u32],
}

/// What a load gives outside the tensor, for every 16 bits, if not zero: a NaN in each floating-point type.
const NAN_FILL: [u8; 2] = 0x7ff7u16.to_le_bytes();

fn round_to_tf32(bits: u32) -> u32 {
    let rounded = if f32::from_bits(bits).is_nan() { bits | 1 << 22 } else { bits + 0xfff + (bits >> 13 & 1) };
    rounded & !0x1fff
}

impl Machine<'_> {
    /// The tensor map at an address among the kernel's parameters, or in global memory.
    pub fn tensor_map(&self, address: u64) -> Checked<TiledMap> {
        let offset = address.wrapping_sub(self.params.as_ptr() as u64) as usize;
        let is_global = offset >= self.params.len() && self.memory.declares(address);
        let is_aligned = if is_global { address as usize } else { offset }.is_multiple_of(64);
        require!(is_aligned, Misaligned, "a tensor map at {address:#x}: it needs a multiple of 64");
        let mut bytes = self.params.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; 128]);
        if is_global {
            self.read_global(address, &mut bytes, self.access(Op::Read))?;
        }
        TiledMap::decode(&bytes).unwrap_or_else(|| {
            let places = "in the kernel's parameters or in global memory, that this emulator encoded";
            Err(Fault::new(Kind::Illegal, format!("there is no tensor map at {address:#x}, {places}")))
        })
    }

    /// The same, if it has as many dimensions as the corner.
    pub fn map_of(&self, Corner { map, at }: Corner) -> Checked<TiledMap> {
        let map = self.tensor_map(map)?;
        require!(at.len() == map.rank, Illegal, "{} coordinates in a tensor map of rank {}", at.len(), map.rank);
        Ok(map)
    }

    fn begin_tma(&self, corner: Corner, shared: u32, op: Op) -> Checked<TiledMap> {
        let map = self.map_of(corner)?;
        self.check_alignment("shared", shared.into(), 128, op)?;
        self.blocks[0].shared.offset(shared, map.tile_bytes(), op)?;
        require!(
            (corner.at[0] as usize * map.element.bytes()).is_multiple_of(16),
            Misaligned,
            "{op} from element {} of a row: a box must start at a multiple of 16 bytes",
            corner.at[0] as i32
        );
        // A card may fault on the map's own address, even if the box lies wholly in the tensor.
        if let Some(place) = self.memory.stray(map.address).filter(|_| !map.rows(corner.at).is_empty()) {
            let detail = format!("{op} through a tensor map that starts at {:#x}: {place}", map.address);
            return Err(Fault::new(Kind::OutOfBounds, detail));
        }
        Ok(map)
    }

    pub fn start_load(&mut self, to: Target, corner: Corner) -> Checked {
        let map = self.begin_tma(corner, to.address, Op::TmaLoad)?;
        let (access, len, rows) = (self.access(Op::TmaLoad), map.tile_bytes(), map.rows(corner.at));
        self.count_bulk(len, &mut rows.iter().map(|(address, bytes)| (*address, bytes.len())));
        let mut tile = if map.fills_with_nan { NAN_FILL.repeat(len / 2) } else { vec![0; len] };
        for (from, bytes) in rows {
            self.read_global(from, &mut tile[bytes], access)?;
        }
        if map.element == MapElement::Tf32 {
            for word in tile.as_chunks_mut().0 {
                *word = round_to_tf32(u32::from_ne_bytes(*word)).to_ne_bytes();
            }
        }
        let chunks = tile.as_chunks::<16>().0;
        let place = |chunk: usize| map.in_shared(to.address, 16 * chunk);
        if map.is_padded() {
            let mut chunks = chunks.iter().enumerate();
            return chunks.try_for_each(|(chunk, bytes)| {
                self.send(Target { address: place(chunk), ..to }, bytes, None, access.op)
            });
        }
        // The swizzle is its own inverse.
        let swizzled: Vec<_> =
            (0..chunks.len()).map(|chunk| chunks[(place(chunk) - to.address) as usize / 16]).collect();
        self.send(to, swizzled.as_flattened(), None, access.op)
    }

    pub fn start_store(&mut self, corner: Corner, address: u32, reduction: Option<Reduction>) -> Checked {
        let map = self.begin_tma(corner, address, Op::TmaStore)?;
        require!(
            corner.at.iter().all(|&at| at as i32 >= 0),
            Illegal,
            "a TMA store can't start at a negative coordinate"
        );
        let (rows, combine) = (map.rows(corner.at), reduction.zip(Some(map.element)));
        self.count_bulk(map.tile_bytes(), &mut rows.iter().map(|(address, bytes)| (*address, bytes.len())));
        let ((read, write), mut run) = (self.begin_store(combine)?, Vec::new());
        for (to, bytes) in rows {
            // The hardware stores whole chunks, even past the end of a row. Only those need to have been written.
            run.clear();
            for at in bytes.step_by(16) {
                run.extend_from_slice(self.read_shared(self.me().rank, map.in_shared(address, at), 16, read)?);
            }
            self.store_run(to, &run, combine, write)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tf32_ties_go_to_even_and_a_nan_stays_one() {
        assert_eq!([0x3f80_1000, 0x3f80_3000, 0x3f80_1001].map(round_to_tf32), [0x3f80_0000, 0x3f80_4000, 0x3f80_2000]);
        assert!([0x7f80_0001, u32::MAX].iter().all(|&nan| f32::from_bits(round_to_tf32(nan)).is_nan()));
    }
}
