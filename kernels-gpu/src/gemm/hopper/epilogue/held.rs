//! Tiles that wait in registers, rounded, and go out a chunk at a time.

use super::super::build::Build;
use super::super::staging::Chunk;
use super::super::sums::{self, Sums};
use super::super::{Tile, direct, turned};
use super::{Epilogue, Store, has_halves};
use crate::device::float::{self, Element};
use crate::device::thread;

/// The columns of a whole held chunk, and the chunks in a slice. The last of those may be narrower.
fn across<B: Build>(build: B) -> (u32, u32) {
    let (tile, width) = (build.tile(), if has_halves(build) { 64 } else { 32 });
    (width, if has_halves(build) || tile.holds_floats(B::In::DTYPE) { tile.n.div_ceil(width) } else { 0 })
}

/// The chunks of a held tile.
pub fn chunks<B: Build>(build: B) -> u32 {
    across(build).1 * build.tile().slices() as u32
}

impl<B: Build> Epilogue<'_, B> {
    /// Whether the kernel has shortcuts from one tile to the next. Smaller tiles seldom come in several waves.
    pub fn has_shortcuts(&self) -> bool {
        let tile = self.build.tile();
        has_halves(self.build) && tile.stores_later() && tile.m * tile.n >= 128 * 192
    }

    /// Whether [`hold_as_it_is`](Self::hold_as_it_is) would do for whole sums.
    pub fn can_hold_as_it_is(&self) -> bool {
        let to = &self.p.to;
        to.store == Store::Halves && to.c.beta == 0.0 && to.c.alpha == 1.0
    }

    /// [`take`](Self::take) with none of its branches, once all has been stored. The tensor cores would wait for each.
    pub fn hold_as_it_is(&mut self, origin: [u32; 2], sums: &mut Sums) {
        (self.origin, self.next) = ([origin[0] + self.row, origin[1]], 0);
        for slice in 0..self.build.tile().slices() {
            sums::round(self.build, 1.0, &mut sums[slice], &mut self.held[slice]);
        }
    }

    pub(super) fn hold(&mut self, sums: &mut Sums) {
        let (tile, c) = (self.build.tile(), &self.clipped());
        self.next = 0;
        if !has_halves(self.build) {
            let scaled = |i: usize| float::fma(c.alpha, sums[0][i], 0.0).to_bits();
            return (0..tile.n.min(128) as usize / 2).for_each(|i| self.held[0][i] = scaled(i));
        }
        if c.beta != 0.0 {
            return direct::add_old_halves(c, self.build, self.origin, sums, &mut self.held);
        }
        for slice in 0..tile.slices() {
            sums::round(self.build, c.alpha, &mut sums[slice], &mut self.held[slice]);
        }
    }

    /// Whether the next chunk, if there is one, should go out in this step of a sum. Memory can't take one from every
    /// warp in every step, so they go in every other, or as far apart as the sum allows.
    pub fn is_due(&self, step: u32) -> bool {
        let chunks = chunks(self.build);
        (step + 1) * chunks >= (self.next + 1) * self.p.schedule.steps.min(2 * chunks)
    }

    /// Stores one chunk of the last tile, if any is left.
    pub fn store_some(&mut self) {
        if !self.has_stored_all() {
            self.store_held();
        }
    }

    pub fn has_stored_all(&self) -> bool {
        !self.build.tile().stores_later() || self.next >= chunks(self.build)
    }

    /// Stores what was left for later.
    pub fn store_rest(&mut self) {
        if self.build.tile().stores_later() {
            self.store_all();
        }
    }

    pub(super) fn store_all(&mut self) {
        while self.next < chunks(self.build) {
            thread::keep_rolled();
            self.store_held();
        }
    }

    fn store_held(&mut self) {
        let chunk = self.staging.claim();
        self.store_chunk(chunk, |slice, word| self.held[slice][word]);
        self.next += 1;
    }

    /// Stores the next chunk, to a C that TMA can write.
    fn store_chunk(&self, chunk: Chunk, words: impl Fn(usize, usize) -> u32) {
        let (n, (width, _), left_out) = (self.build.tile().n, across(self.build), self.p.left_out(self.build));
        if turned::is_used(self.p, self.build) {
            chunk.await_claims(self.warp);
            self.put_next::<true>(&chunk, words);
            let (at, left) = self.next_place();
            return chunk.send_turned(self.p, self.warp, at, thread::opaque(left) - left_out);
        }
        self.put_next::<false>(&chunk, words);
        let (at, left) = self.next_place();
        if (n % width != 0 || left_out > 0) && left <= width {
            chunk.send_rows(&self.clipped(), at, (n - 1) % width + 1);
        } else {
            chunk.send(&self.p.to, at);
        }
    }

    /// Stages the next chunk of a tile that has these words in each slice.
    pub(super) fn put_next<const TURNED: bool>(&self, chunk: &Chunk, words: impl Fn(usize, usize) -> u32) {
        let (tile, (width, across)) = (self.build.tile(), across(self.build));
        // Registers can't be indexed, so each chunk has its own instructions.
        for index in 0..chunks(self.build) {
            if index == self.next {
                let word = |i: usize| words((index / across) as usize, (index % across) as usize * 16 + i);
                let columns = width.min(tile.n - index % across * width);
                if TURNED {
                    chunk.put_turned([self.warp, tile.buffers() * Tile::CHUNK_BYTES], columns, word);
                } else if has_halves(self.build) {
                    chunk.put_halves(columns, word);
                } else {
                    chunk.put_floats(16, word);
                }
            }
        }
    }

    /// That chunk's first row and column in C, and the columns of the kernel's tile from there on.
    pub(super) fn next_place(&self) -> ([u32; 2], u32) {
        let [row, col] = self.chunk_at(self.next);
        ([self.origin[0] + row, self.origin[1] + col], self.build.tile().n - col)
    }

    /// A held chunk's first row and column, from the warp's.
    pub(super) fn chunk_at(&self, chunk: u32) -> [u32; 2] {
        let (width, across) = across(self.build);
        [chunk / across.max(1) * 64, chunk % across.max(1) * width]
    }
}
