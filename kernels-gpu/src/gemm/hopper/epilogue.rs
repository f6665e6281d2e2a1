//! From a consumer's sums to C.
//!
//! All blocks finish a tile at about the same time, and memory can't take all of those at once. So where a finished tile
//! fits in 64 registers it is *held*, and goes out a chunk per step while the next one is computed.

use super::build::Build;
use super::pipeline::Ring;
use super::staging::{Chunk, Staging, lane_here};
use super::sums::{self, Slice, Sums};
use super::{Hopper, direct, exchange};
use crate::device::float::{self, Element};
use crate::device::tma::Caching;
use crate::device::{Global, Shared, thread, warp};
use crate::gemm::Output;
use crate::layout::swizzle::ROW;

/// How sums reach C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Store {
    /// 16-bit elements by TMA.
    Halves,
    /// f32 by TMA. β is zero, and the tile's columns are a multiple of 32.
    Floats,
    /// Ordinary stores, for any strides and alignment.
    Plain,
}

/// Where sums go.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Destination {
    /// C.
    pub c: Output,
    /// For units that cover part of k, laid out as `reduce` reads them.
    pub partials: Global<f32>,
    /// How L2 treats what TMA stores.
    pub caching: Caching,
    /// How to write C.
    pub store: Store,
}

/// One warp's stores.
pub(in crate::gemm) struct Epilogue<'a, B> {
    p: &'a Hopper,
    build: B,
    warp: u32,
    staging: Staging<B>,
    /// The warp's first row in the tile.
    row: u32,
    /// The last tile's slices, as C will have them: 16 words a chunk.
    held: [[u32; 64]; 2],
    /// The next chunk of it to store.
    next: u32,
    /// The warp's first row and column of that tile in C.
    origin: [u32; 2],
}

/// Whether tiles are held as 16-bit elements, if they are held at all.
fn has_halves<B: Build>(build: B) -> bool {
    build.tile().has_halves(B::In::DTYPE)
}

/// The columns of a whole held chunk, and the chunks in a slice. The last of those may be narrower.
fn across<B: Build>(build: B) -> (u32, u32) {
    let (tile, width) = (build.tile(), if has_halves(build) { 64 } else { 32 });
    (width, if has_halves(build) || tile.holds_floats(B::In::DTYPE) { tile.n.div_ceil(width) } else { 0 })
}

/// The chunks of a held tile.
fn chunks<B: Build>(build: B) -> u32 {
    across(build).1 * build.tile().slices() as u32
}

/// A word of a 16-bit C, if β is zero.
fn scaled_pair<B: Build>(alpha: f32, sums: &Slice, word: usize) -> u32 {
    float::pack::<B::In>(float::fma(alpha, sums[2 * word], 0.0), float::fma(alpha, sums[2 * word + 1], 0.0))
}

impl<'a, B: Build> Epilogue<'a, B> {
    pub fn new(p: &'a Hopper, build: B, warp: u32) -> Self {
        if p.to.store != Store::Plain && warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        let slice = if build.tile().take_turns { 0 } else { warp / 4 * build.tile().slices() as u32 };
        let (row, staging) = (slice * 64 + warp % 4 * 16, Staging::new(build, Shared::base(), warp));
        Self { p, build, warp, staging, row, held: [[0; 64]; 2], next: chunks(build), origin: [0; 2] }
    }

    /// The row and column in the tile of this lane's first sum.
    pub fn first(&self) -> [u32; 2] {
        let lane = lane_here();
        [self.row + lane / 4, lane % 4 * 2]
    }

    /// If C will be read, has it in L2 by then.
    pub fn prefetch(&self, origin: [u32; 2]) {
        let to = &self.p.to;
        if has_halves(self.build) && to.store == Store::Halves && to.c.beta != 0.0 && warp::elect_one() {
            for [row, col] in (0..chunks(self.build)).map(|chunk| self.chunk_at(chunk)) {
                Hopper::tensor(2).prefetch([origin[1] + col, origin[0] + self.row + row]);
            }
        }
    }

    /// Takes this consumer's rows of A in a stage for buffers, once its four warps have read them. `parity` alternates.
    pub fn borrow(&mut self, stage: Ring<B>, parity: u32) {
        let (consumer, warp) = (self.warp / 4, self.warp % 4);
        if warp::lane_id() == 0 {
            stage.consumer_barrier(consumer).arrive();
        }
        stage.consumer_barrier(consumer).wait(parity);
        self.staging = Staging::new(self.build, stage.tile(self.p, 0, 0).at(consumer * 128 * ROW), warp);
    }

    /// Releases the stage that was borrowed, if this tile borrows.
    pub fn give_back(&self, stage: Ring<B>) {
        if self.build.tile().borrows_stage() {
            self.staging.finish();
            warp::sync_warp();
            stage.release(self.p);
        }
    }

    /// Takes a unit's sums, so that their registers are free again.
    pub fn take(&mut self, origin: [u32; 2], part: Option<u32>, sums: &mut Sums) {
        let (tile, to) = (self.build.tile(), &self.p.to);
        self.store_rest();
        self.origin = [origin[0] + self.row, origin[1]];
        let (floats, holds_floats) = (to.store == Store::Floats, tile.holds_floats(B::In::DTYPE));
        let is_held = match has_halves(self.build) {
            true => to.store == Store::Halves || (to.c.dtype == B::In::DTYPE && self.has_plain_columns::<B::In>()),
            false => holds_floats && floats,
        };
        if !exchange::gather(self.p, self.build, self.warp, &mut sums[0]) {
            // Another block stores these rows.
        } else if let Some(part) = part {
            direct::store_part(self.p, self.build, part, self.first(), sums);
        } else if tile.only_writes_halves(B::In::DTYPE) {
            self.store_halves_now(sums);
        } else if is_held {
            self.hold(sums);
            if tile.stores_later() {
                return;
            }
            self.store_all();
        } else if !has_halves(self.build) && self.has_plain_columns::<f32>() {
            direct::store_columns(&to.c, self.build, self.origin, sums);
        } else {
            self.store_now(sums, !holds_floats && tile.n.is_multiple_of(32) && floats);
        }
        // This tells the compiler that it needn't keep those registers through the code above.
        (self.held, self.next) = ([[0; 64]; 2], chunks(self.build));
    }

    /// Whether C is only written, and its columns are contiguous and whole fours of `T`s.
    fn has_plain_columns<T: Element>(&self) -> bool {
        let Destination { c, store, .. } = &self.p.to;
        let is_aligned = c.matrix.cast::<T>().transposed().has_aligned_rows(16) && c.matrix.rows.is_multiple_of(4);
        *store == Store::Plain && c.beta == 0.0 && is_aligned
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

    /// Stores all that is left.
    pub fn finish(&mut self) {
        self.store_rest();
        exchange::finish(self.p, self.build.tile());
        self.staging.finish();
    }

    /// Stores what was left for later.
    fn store_rest(&mut self) {
        if self.build.tile().stores_later() {
            self.store_all();
        }
    }

    fn store_all(&mut self) {
        while self.next < chunks(self.build) {
            thread::keep_rolled();
            self.store_held();
        }
    }

    /// A held chunk's first row and column, from the warp's.
    fn chunk_at(&self, chunk: u32) -> [u32; 2] {
        let (width, across) = across(self.build);
        [chunk / across.max(1) * 64, chunk % across.max(1) * width]
    }

    /// C as far as the last tile reaches. Sums that are left out would otherwise go to the next one's columns.
    fn clipped(&self) -> Output {
        let mut c = self.p.to.c;
        if B::NARROWS {
            c.matrix.cols = c.matrix.cols.min(self.origin[1] + self.p.tile(self.build).n);
        }
        c
    }

    fn hold(&mut self, sums: &mut Sums) {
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

    fn store_held(&mut self) {
        let chunk = self.staging.claim();
        self.store_chunk(chunk, |slice, word| self.held[slice][word]);
        self.next += 1;
    }

    /// For a tile that leaves no registers to hold it. C is 16-bit, with contiguous rows or columns, and β is zero.
    fn store_halves_now(&mut self, sums: &Sums) {
        self.next = thread::opaque(0);
        while self.next < chunks(self.build) {
            thread::keep_rolled();
            // As in `store_now`, hiding the factor keeps each chunk's arithmetic in its own turn.
            let (chunk, alpha) = (self.staging.claim(), f32::from_bits(thread::opaque(self.p.to.c.alpha.to_bits())));
            self.store_chunk(chunk, |slice, word| scaled_pair::<B>(alpha, &sums[slice], word));
            self.next += 1;
        }
    }

    /// Stores the next chunk of a tile that has these words in each slice.
    fn store_chunk(&self, chunk: Chunk, words: impl Fn(usize, usize) -> u32) {
        let (n, to, (width, across)) = (self.build.tile().n, &self.p.to, across(self.build));
        // Registers can't be indexed, so each chunk has its own instructions.
        for index in 0..chunks(self.build) {
            if index == self.next {
                let word = |i: usize| words((index / across) as usize, (index % across) as usize * 16 + i);
                let columns = width.min(n - index % across * width);
                if has_halves(self.build) { chunk.put_halves(columns, word) } else { chunk.put_floats(16, word) }
            }
        }
        let [row, col] = self.chunk_at(self.next);
        let (at, left_out) = ([self.origin[0] + row, self.origin[1] + col], self.p.left_out(self.build));
        let (is_narrow, last) = ((n % width != 0 || left_out > 0) && col + width >= n, (n - 1) % width + 1);
        if has_halves(self.build) && to.store == Store::Plain {
            chunk.send_columns(&self.clipped(), at, if is_narrow { last } else { width });
        } else if is_narrow {
            chunk.send_rows(&self.clipped(), at, last);
        } else {
            chunk.send(to, at);
        }
    }

    /// Stages the sums 32 columns at a time, and stores them from there.
    fn store_now(&mut self, sums: &Sums, by_tma: bool) {
        let (c, tile) = (&self.clipped(), self.build.tile());
        let (across, slices) = (tile.n.div_ceil(32), tile.slices() as u32);
        let width = |chunk: u32| if chunk % across < tile.n / 32 { 32 } else { tile.n % 32 };
        // The count is hidden from the compiler, which would otherwise copy the slow path for each chunk.
        for next in 0..thread::opaque(across * slices) {
            thread::keep_rolled();
            // So is the factor, or it would scale all chunks at once, into registers that aren't there.
            let factor = f32::from_bits(thread::opaque(if by_tma { c.alpha } else { 1.0 }.to_bits()));
            let chunk = self.staging.claim();
            for index in 0..across * slices {
                if index == next {
                    let sum = |i: usize| sums[(index / across) as usize][(index % across) as usize * 16 + i];
                    chunk.put_floats(width(index) as usize / 2, |i| float::fma(factor, sum(i), 0.0).to_bits());
                }
            }
            let at = [self.origin[0] + next / across * 64, self.origin[1] + next % across * 32];
            if by_tma {
                chunk.send(&self.p.to, at);
            } else if has_halves(self.build) && c.dtype == B::In::DTYPE {
                chunk.copy_out::<B::In>(c, at, width(next), tile.n.min(32));
            } else {
                chunk.copy_out::<f32>(c, at, width(next), tile.n.min(32));
            }
        }
    }
}
