//! A boolean mask that is the same for all queries, as for the padding of a batch. It costs little, since a warp reads
//! each of its bytes once.

use core::array::from_fn;

use crate::attention::fragment::{Sight, col, lane_col, lane_row};
use crate::attention::{MaskKind, Problem, Side, Tile};
use crate::device::warp;

#[inline]
pub fn is_there(p: &Problem) -> bool {
    p.mask.kind != MaskKind::None
}

#[inline]
#[track_caller]
fn is_hidden(p: &Problem, tile: &Tile, head: u32, key: u32) -> bool {
    let (sequence, row) = (&tile.sequence, tile.sequence.rows(Side::Queries, &p.mask.values, head));
    key < sequence.count[1] && row.at(0, sequence.first[1] + key).read(0) == 0
}

/// For a tile of queries: puts `hidden` in the columns of the hidden keys, in a step that starts at key `first`.
#[inline]
pub fn hide<const N: usize>(p: &Problem, tile: &Tile, first: u32, values: &mut [f32; N], hidden: f32) {
    // A lane reads every 32nd key, and keeps a bit for each.
    let mut mine = 0;
    for bit in 0..N as u32 / 16 {
        mine |= u32::from(is_hidden(p, tile, tile.head, first + 32 * bit + warp::lane_id())) << bit;
    }
    if warp::any(mine != 0) {
        // Of every 32 columns a lane has eight.
        let theirs: [u32; 8] = from_fn(|j| warp::shuffle_idx(mine, lane_col() + col(j / 2 * 4 + j % 2)));
        for i in 0..N {
            values[i] = if theirs[i / 4 % 4 * 2 + i % 2] >> (i / 16) & 1 == 0 { values[i] } else { hidden };
        }
    }
}

/// For a tile of keys, whose query heads share the mask: a hidden key, of the warp's from `first` on, sees no query.
#[inline]
pub fn blind(p: &Problem, tile: &Tile, first: u32, sight: &mut Sight) {
    for half in 0..2 {
        if is_hidden(p, tile, tile.head * p.group.get(), first + lane_row(half)) {
            sight.blind(half);
        }
    }
}
