//! From a warp's sums to its 16 rows of one of many Cs.
//!
//! As in `epilogue`, a 16-bit tile is held in registers, and goes out a chunk at a time while the next is computed. What
//! is new is that the rows may end anywhere, where a group does and no map knows it.

use super::Batch;
use super::note::Note;
use crate::device::float::{self, Element};
use crate::device::{Shared, thread, tma, warp};
use crate::gemm::batch::{Cut, Work};
use crate::gemm::hopper::Hopper;
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::epilogue::Store;
use crate::gemm::hopper::staging::{Staging, lane_here};
use crate::gemm::hopper::sums::{self, Slice};
use crate::gemm::{Matrix, Output};
use crate::layout::swizzle;

/// One warp's stores.
pub(in crate::gemm) struct Stores<'a, B> {
    p: &'a Batch,
    build: B,
    warp: u32,
    staging: Staging<B>,
    /// The last tile, as C will have it: 16 words for each 64 columns.
    held: [u32; 64],
    /// Where that tile is.
    note: Note,
    /// How many of its columns this warp has sent, and how many it has to.
    sent: u32,
    cols: u32,
}

impl<'a, B: Build> Stores<'a, B> {
    pub fn new(p: &'a Batch, build: B, warp: u32) -> Self {
        if p.hopper.to.store != Store::Plain && warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        let staging = Staging::new(build, Shared::base(), warp);
        Self { p, build, warp, staging, held: [0; 64], note: Note::first(build.tile()), sent: 0, cols: 0 }
    }

    /// Takes a tile's sums, so that their registers are free again. Nothing of the last tile may be left.
    pub fn take(&mut self, note: Note, sums: &mut Slice) {
        (self.note, self.sent) = (note, 0);
        let (c, [rows, cols]) = (&self.p.hopper.to.c, self.place().size);
        // The shuffle tells the compiler that the warp stays together, which lets it use uniform registers throughout.
        self.cols = warp::shuffle_idx(if rows == 0 { 0 } else { cols }, 0);
        if self.has_halves() && c.dtype == B::In::DTYPE && c.beta == 0.0 {
            sums::round(self.build, c.alpha, sums, &mut self.held);
        } else {
            self.send_floats(sums);
            // This tells the compiler that it needn't keep those registers through the code above.
            self.held = [0; 64];
        }
    }

    /// Stores one chunk of the last tile, if any is left. Says whether all have gone by this `step`, whatever the
    /// tile's size: a warpgroup's warps may have different rows, but must go on together.
    pub fn send_some(&mut self, step: u32) -> bool {
        if !self.has_sent_all() {
            self.send_held();
        }
        step + 1 >= self.build.tile().n / 64
    }

    /// Stores all that is left of it.
    pub fn send_rest(&mut self) {
        while !self.has_sent_all() {
            thread::keep_rolled();
            self.send_held();
        }
    }

    /// Comes last.
    pub fn finish(&self) {
        self.staging.finish();
    }

    fn has_halves(&self) -> bool {
        self.build.tile().has_halves(B::In::DTYPE)
    }

    fn has_sent_all(&self) -> bool {
        !self.has_halves() || self.sent >= self.cols
    }

    /// The warp's part of the tile, from the next column on.
    fn place(&self) -> Work {
        let (tile, above) = (self.note.place(), 16 * self.warp);
        let size = [tile.size[0].saturating_sub(above).min(16), tile.size[1] - self.sent];
        Work { origin: [tile.origin[0] + above, tile.origin[1] + self.sent], size, ..tile }
    }

    /// Whether TMA would write all of those rows and no others.
    fn ends_with_map(&self, Work { origin, size, .. }: &Work) -> bool {
        warp::shuffle_idx(u32::from((size[0] == 16) | (origin[0] + size[0] == self.p.hopper.to.c.matrix.rows)), 0) == 1
    }

    /// That part of C.
    fn output(&self, place: &Work) -> Output {
        // The strides are hidden, or their multiples would be worked out ahead of the main loop, into registers.
        let (mut c, zero) = (self.p.hopper.to.c, u64::from(thread::opaque(0)));
        (c.matrix.row_stride, c.matrix.col_stride) = (c.matrix.row_stride + zero, c.matrix.col_stride + zero);
        let part = place.output(&c, self.p.c_steps);
        // It is known to lie within C.
        Output { matrix: Matrix { rows: place.size[0], cols: place.size[1], ..part.matrix }, ..part }
    }

    /// Has TMA store a chunk there.
    fn send_by_tma(&self, buffer: Shared<u8>, &Work { batch: [outer, inner], origin: [row, col], .. }: &Work) {
        tma::fence_proxy_async();
        warp::sync_warp();
        if warp::elect_one() {
            // Groups of rows share one C.
            let at = [col, row, if self.p.scheduler.cut == Cut::Rows { 0 } else { inner }, outer, 0];
            Hopper::tensor(2).store_5d(at, buffer, self.p.hopper.to.caching);
        }
    }

    /// Ends a chunk. [`Staging::claim`] tells the buffers apart by counting TMA's groups, so even other chunks are one.
    fn count(&mut self, cols: u32) {
        if warp::elect_one() {
            tma::commit();
        }
        self.sent += cols;
    }

    fn send_held(&mut self) {
        let chunk = self.staging.claim();
        // Registers can't be indexed, so each chunk has its own instructions.
        for index in 0..self.build.tile().n / 64 {
            if 64 * index == thread::opaque(self.sent) {
                chunk.put_halves(64, |i| self.held[index as usize * 16 + i]);
            }
        }
        // Hidden, or the compiler could copy the loop around this for each kind of store.
        let (place, is_aligned) = (self.place(), thread::opaque(self.p.hopper.to.store as u32) == Store::Halves as u32);
        if is_aligned && self.ends_with_map(&place) {
            self.send_by_tma(chunk.buffer, &place);
        } else {
            copy_halves(chunk.buffer, &self.output(&place), is_aligned);
        }
        self.count(64);
    }

    /// Stages the sums 32 columns at a time, and stores them from there.
    fn send_floats(&mut self, sums: &Slice) {
        let (to, by_tma) =
            (&self.p.hopper.to, self.p.hopper.to.store == Store::Floats && self.ends_with_map(&self.place()));
        while self.sent < self.cols {
            thread::keep_rolled();
            // The factor is hidden, or the compiler would scale all chunks at once, into registers that aren't there.
            let factor = f32::from_bits(thread::opaque(if by_tma { to.c.alpha } else { 1.0 }.to_bits()));
            let (place, chunk) = (self.place(), self.staging.claim());
            for index in 0..self.build.tile().n / 32 {
                if 32 * index == self.sent {
                    chunk.put_floats(16, |i| float::fma(factor, sums[index as usize * 16 + i], 0.0).to_bits());
                }
            }
            if by_tma {
                self.send_by_tma(chunk.buffer, &place);
            } else if self.has_halves() && to.c.dtype == B::In::DTYPE {
                chunk.copy_out::<B::In>(&self.output(&place), [0; 2], 32, 32);
            } else {
                chunk.copy_out::<f32>(&self.output(&place), [0; 2], 32, 32);
            }
            self.count(32);
        }
    }
}

/// Stores a chunk of 16-bit elements without TMA: 16 bytes a lane if C `is_aligned` as TMA would need, or else one.
fn copy_halves(buffer: Shared<u8>, out: &Output, is_aligned: bool) {
    let (c, lane) = (out.matrix.cast::<u16>(), lane_here());
    warp::sync_warp();
    if is_aligned {
        let (mut row, col) = (lane / 8, lane % 8 * 8);
        while c.contains(row, col) {
            thread::keep_rolled();
            c.at(row, col).cast::<[u32; 4]>().write(0, buffer.at(swizzle::offset(row, 2 * col)).cast().read(0));
            row += 4;
        }
        return;
    }
    const BATCH: usize = 4;
    let (mut line, mut top) = (c.at(0, lane), 0);
    while top < c.rows {
        thread::keep_rolled();
        let staged = |row: u32, col: u32| buffer.at(swizzle::offset(row, 2 * col)).cast::<u16>().read(0);
        let values: [_; BATCH] = core::array::from_fn(|i| [0, 32].map(|left| staged(top + i as u32, left + lane)));
        for i in 0..BATCH {
            for half in 0..2 {
                if c.contains(top + i as u32, 32 * half + lane) {
                    line.write(u64::from(32 * half) * c.col_stride, values[i][half as usize]);
                }
            }
            line = line.at(c.row_stride);
        }
        top += BATCH as u32;
    }
}
