//! A lane's own accesses to global memory, straight from and to its sums.
//!
//! Of every 8 columns, lane `4r + q` holds columns `2q` and `2q + 1` of rows `r` and `r + 8`.

use super::Hopper;
use super::build::Build;
use super::staging::{address_here, lane_here};
use super::sums::Sums;
use crate::device::{float, thread};
use crate::gemm::Output;

/// Stores partial sums, from the lane's first `row` and `col` in its tile. Four lanes fill a sector, and the tile's edges
/// are padding.
pub fn store_part<B: Build>(p: &Hopper, build: B, part: u32, [row, col]: [u32; 2], sums: &Sums) {
    let tile = build.tile();
    let [offset, [rows, cols]] = p.schedule.within(&p.tile(build));
    for half in 0..2 * tile.slices() {
        let row = part * rows + offset[0] + row + (half / 2 * 64 + half % 2 * 8) as u32;
        let line = address_here(p.to.partials.at(u64::from(row) * u64::from(cols) + u64::from(offset[1] + col)));
        for eighth in 0..tile.n as usize / 8 {
            let at = eighth * 4 + half % 2 * 2;
            if p.has_eighth(build, eighth) {
                line.at(eighth as u64 * 8).cast().write(0, [sums[half / 2][at], sums[half / 2][at + 1]]);
            }
        }
    }
}

/// Stores to an f32 C whose columns are contiguous, if β is zero. Eight lanes fill a sector. `origin` is the warp's.
pub fn store_columns<B: Build>(out: &Output, build: B, origin: [u32; 2], sums: &Sums) {
    let (tile, c, lane) = (build.tile(), out.matrix.cast::<f32>(), lane_here());
    let [row, col] = [origin[0] + lane / 4, origin[1] + lane % 4 * 2];
    // As in `lane_here`: the stride's multiples would be worked out ahead of the tile loop.
    let stride = c.col_stride + u64::from(thread::opaque(0));
    let (mut column, rows, cols) =
        (address_here(c.at(row, col)), c.rows.saturating_sub(row), c.cols.saturating_sub(col));
    for i in 0..tile.n as usize / 4 {
        for half in 0..2 * tile.slices() {
            let down = (half / 2 * 64 + half % 2 * 8) as u32;
            if (down < rows) & (((i / 2 * 8 + i % 2) as u32) < cols) {
                column.write(down.into(), float::fma(out.alpha, sums[half / 2][i / 2 * 4 + half % 2 * 2 + i % 2], 0.0));
            }
        }
        column = column.at(if i % 2 == 0 { stride } else { 7 * stride });
    }
}

/// Sets `held` to the new values of a 16-bit C whose rows are contiguous, in pairs. `origin` is the warp's.
pub fn add_old_halves<B: Build>(out: &Output, build: B, origin: [u32; 2], sums: &Sums, held: &mut [[u32; 64]; 2]) {
    let (tile, c, lane) = (build.tile(), out.matrix.cast::<u16>(), lane_here());
    // All old values are asked for before the first is used.
    for half in 0..2 * tile.slices() {
        let [row, col] = [origin[0] + lane / 4 + (half / 2 * 64 + half % 2 * 8) as u32, origin[1] + lane % 4 * 2];
        let line = address_here(c.at(row, 0).at(col.into()));
        let cols = if row < c.rows { c.cols.saturating_sub(col) } else { 0 };
        for eighth in 0..tile.n / 8 {
            let old = if eighth * 8 < cols { line.at((eighth * 8).into()).cast().read(0) } else { 0 };
            held[half / 2][eighth as usize * 2 + half % 2] = old;
        }
    }
    for slice in 0..tile.slices() {
        for word in 0..tile.n as usize / 4 {
            let (sums, old) = (&sums[slice], float::unpack::<B::In>(held[slice][word]));
            let (low, high) = (out.scale(sums[2 * word], old[0]), out.scale(sums[2 * word + 1], old[1]));
            held[slice][word] = float::pack::<B::In>(low, high);
        }
    }
}
