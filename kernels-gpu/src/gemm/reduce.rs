//! Finishes a product whose k was split among blocks.
//!
//! The parts are added in the order of k, so the bits never depend on timing. It is a kernel of its own because a
//! block that waited for another could wait for one that isn't resident.

use super::{Gate, Output};
use crate::device::{Global, thread};
use crate::layout::{Divisor, TileOrder};
use crate::{Needs, kernel};

/// Partial sums of some tiles of C. The grid's y counts these tiles, and x covers one with a thread per four elements.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Reduce {
    /// By tile, part, row and column. What lies beyond C's edges is not read, apart from a row's last four.
    pub partials: Global<f32>,
    /// A quarter of a tile's columns.
    pub quads: u32,
    /// How many of those neighbouring threads take before they go down a row. It divides `quads`.
    pub strip: Divisor,
    /// A tile's rows.
    pub rows: Divisor,
    /// Parts per tile.
    pub parts: u32,
    /// Where tiles lie in C.
    pub order: TileOrder,
    /// The first of these tiles, in that order.
    pub first_tile: u32,
    /// C.
    pub c: Output,
    /// Whether to run at all.
    pub gate: Gate,
}

/// Loads in flight per thread.
const BATCH: u32 = 8;

fn reduce<const OVERLAPS: bool>(p: &Reduce) {
    let (rest, within) = p.strip.divide(thread::index_1d() as u32);
    let ((strip, line), tile) = (p.rows.divide(rest), thread::block_idx_y());
    let (quad, [tile_row, tile_col]) = (strip * p.strip.get() + within, p.order.tile(p.first_tile + tile));
    let (row, col) = (tile_row * p.rows.get() + line, (tile_col * p.quads + quad) * 4);
    if quad >= p.quads || !p.c.matrix.contains(row, col) {
        return;
    }
    // The place has been found while the product still ran. Some threads always come here, so no later kernel overtakes it.
    if OVERLAPS {
        thread::follow_previous_kernel();
    }
    if !p.gate.is_open() {
        return;
    }

    let per_part = u64::from(p.rows.get() * p.quads);
    let mine =
        p.partials.cast::<[f32; 4]>().at(u64::from(tile * p.parts) * per_part + u64::from(line * p.quads + quad));
    let (mut sums, mut first) = ([0.0; 4], 0);
    while first < p.parts {
        let load = |part: u32| if part < p.parts { mine.read(u64::from(part) * per_part) } else { [0.0; 4] };
        let batch: [_; BATCH as usize] = core::array::from_fn(|i| load(first + i as u32));
        for part in &batch {
            sums = core::array::from_fn(|i| sums[i] + part[i]);
        }
        first += BATCH;
    }
    p.c.store4(row, col, sums);
}

kernel! {
    /// For any card.
    pub static REDUCE: Kernel<Reduce> = reduce::<false>, "reduce", Needs::threads(128)
}

kernel! {
    /// For a launch that overlaps.
    pub static REDUCE_SM90: Kernel<Reduce> = reduce::<true>, "reduce_sm90", Needs { arch: 90, ..Needs::threads(128) }
}
