//! From a consumer's sums to C.
//!
//! All blocks finish a tile at about the same time, and memory can't take all of those at once. So where a finished tile
//! fits in 64 registers it is *held*, and goes out a chunk per step while the next one is computed.

use super::staging::{Staging, lane_here};
use super::{Config, Hopper, Sums, exchange};
use crate::device::float::{self, Element};
use crate::device::tma::Caching;
use crate::device::{Global, thread, warp};
use crate::gemm::Output;

/// How sums reach C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Store {
    /// 16-bit elements by TMA.
    Halves,
    /// f32 by TMA. β is zero, and the tile has 32 columns or more.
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
pub(in crate::gemm) struct Epilogue<'a, C, const REGS: usize> {
    p: &'a Hopper,
    warp: u32,
    staging: Staging<C>,
    /// The warp's first row in the tile.
    row: u32,
    /// The last tile, as C will have it: 16 words a chunk.
    held: [u32; 64],
    /// The next chunk of it to store.
    next: u32,
    /// The warp's first row and column of that tile in C.
    origin: [u32; 2],
}

impl<'a, C: Config, const REGS: usize> Epilogue<'a, C, REGS> {
    const HALVES: bool = C::TILE.has_halves(C::In::DTYPE);
    const HOLDS_FLOATS: bool = C::TILE.holds_floats(C::In::DTYPE);
    /// The columns of a held chunk, and those chunks in a slice and in all.
    const WIDTH: u32 = if Self::HALVES { 64 } else { 32 };
    const ACROSS: u32 = if Self::HALVES || Self::HOLDS_FLOATS { C::TILE.n / Self::WIDTH } else { 0 };
    const CHUNKS: u32 = Self::ACROSS * C::TILE.slices() as u32;

    pub fn new(p: &'a Hopper, warp: u32) -> Self {
        if p.to.store != Store::Plain && warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        let slice = if C::TILE.take_turns { 0 } else { warp / 4 * C::TILE.slices() as u32 };
        let row = slice * 64 + warp % 4 * 16;
        Self { p, warp, staging: Staging::new(warp), row, held: [0; 64], next: Self::CHUNKS, origin: [0; 2] }
    }

    /// The row and column in the tile of this lane's first sum.
    pub fn first(&self) -> [u32; 2] {
        let lane = lane_here();
        [self.row + lane / 4, lane % 4 * 2]
    }

    /// If C will be read, has it in L2 by then.
    pub fn prefetch(&self, origin: [u32; 2]) {
        if Self::HALVES && self.p.to.store == Store::Halves && self.p.to.c.beta != 0.0 && warp::elect_one() {
            for [row, col] in (0..Self::CHUNKS).map(Self::chunk_at) {
                Hopper::tensor(2).prefetch([origin[1] + col, origin[0] + self.row + row]);
            }
        }
    }

    /// Takes a unit's sums, so that their registers are free again.
    pub fn take(&mut self, origin: [u32; 2], part: Option<u32>, sums: &mut Sums<REGS>) {
        thread::grid_dependency_wait();
        self.store_all();
        self.origin = [origin[0] + self.row, origin[1]];
        let (halves, floats) = (self.p.to.store == Store::Halves, self.p.to.store == Store::Floats);
        if !exchange::gather::<C, REGS>(self.p, self.warp, &mut sums[0]) {
            // Another block stores these rows.
        } else if let Some(part) = part {
            self.store_part(part, self.p.schedule.within(&C::TILE), sums);
        } else if (Self::HALVES && halves) || (Self::HOLDS_FLOATS && floats) {
            self.hold(sums);
            if C::TILE.stores_later() {
                return;
            }
            self.store_all();
        } else {
            self.store_now(sums, !Self::HOLDS_FLOATS && floats);
        }
        // This tells the compiler that it needn't keep those registers through the code above.
        (self.held, self.next) = ([0; 64], Self::CHUNKS);
    }

    /// Stores one chunk of the last tile, if any is left.
    pub fn store_some(&mut self) {
        if C::TILE.stores_later() && self.next < Self::CHUNKS {
            self.store_held();
        }
    }

    /// Stores all that is left.
    pub fn finish(&mut self) {
        self.store_all();
        exchange::finish::<C>(self.p);
        self.staging.finish();
    }

    fn store_all(&mut self) {
        while self.next < Self::CHUNKS {
            self.store_held();
        }
    }

    /// A held chunk's first row and column, from the warp's.
    fn chunk_at(chunk: u32) -> [u32; 2] {
        let across = Self::ACROSS.max(1);
        [chunk / across * 64, chunk % across * Self::WIDTH]
    }

    /// Visits the lane's pairs of 16-bit elements from column `first` on, each with its place in C if it has one.
    fn for_each_pair(c: &Output, origin: [u32; 2], first: u32, mut visit: impl FnMut(usize, Option<Global<u32>>)) {
        let (c, lane) = (c.matrix.cast::<u16>(), lane_here());
        for half in 0..2 * C::TILE.slices() {
            let [row, col] = [origin[0] + lane / 4 + (half / 2 * 64 + half % 2 * 8) as u32, origin[1] + lane % 4 * 2];
            let (line, cols) = (c.at(row, 0).at(col.into()), if row < c.rows { c.cols.saturating_sub(col) } else { 0 });
            for eighth in first / 8..C::TILE.n / 8 {
                let word = half / 2 * (REGS / 2) + eighth as usize * 2 + half % 2;
                visit(word, (eighth * 8 < cols).then(|| line.at((eighth * 8).into()).cast()));
            }
        }
    }

    fn hold(&mut self, sums: &Sums<REGS>) {
        let (c, held, pairs) = (&self.p.to.c, &mut self.held, REGS / 2 * C::TILE.slices());
        let pair = |word: usize| [0, 1].map(|j| sums[word / (REGS / 2)][word % (REGS / 2) * 2 + j]);
        self.next = 0;
        if !Self::HALVES {
            return (0..REGS.min(64)).for_each(|i| held[i] = float::fma(c.alpha, sums[0][i], 0.0).to_bits());
        }
        if c.beta == 0.0 {
            for word in 0..pairs {
                let [low, high] = pair(word).map(|sum| float::fma(c.alpha, sum, 0.0));
                held[word] = float::pack::<C::In>(low, high);
            }
        } else {
            // All of C's old values are asked for before the first is used.
            Self::for_each_pair(c, self.origin, 0, |word, place| held[word] = place.map_or(0, |place| place.read(0)));
            for word in 0..pairs {
                let (sums, old) = (pair(word), float::unpack::<C::In>(held[word]));
                held[word] = float::pack::<C::In>(c.scale(sums[0], old[0]), c.scale(sums[1], old[1]));
            }
        }
        // Columns that don't fill a chunk go straight to C.
        Self::for_each_pair(c, self.origin, Self::ACROSS * 64, |word, place| {
            if let Some(place) = place {
                place.write(0, held[word]);
            }
        });
    }

    fn store_held(&mut self) {
        let chunk = self.staging.claim();
        // Registers can't be indexed, so each chunk has its own instructions.
        for index in 0..Self::CHUNKS {
            if index == self.next {
                let word = |i: usize| self.held[index as usize * 16 + i];
                if Self::HALVES { chunk.put_halves(word) } else { chunk.put_floats(16, word) }
            }
        }
        let [row, col] = Self::chunk_at(self.next);
        chunk.send(&self.p.to, [self.origin[0] + row, self.origin[1] + col]);
        self.next += 1;
    }

    /// Stages the sums 32 columns at a time, and stores them from there.
    fn store_now(&mut self, sums: &Sums<REGS>, by_tma: bool) {
        let (c, across) = (&self.p.to.c, REGS.div_ceil(16));
        // The count is hidden from the compiler, which would otherwise copy the slow path for each chunk.
        for next in 0..thread::opaque((across * C::TILE.slices()) as u32) {
            thread::keep_rolled();
            // So is the factor, or it would scale all chunks at once, into registers that aren't there.
            let factor = f32::from_bits(thread::opaque(if by_tma { c.alpha } else { 1.0 }.to_bits()));
            let chunk = self.staging.claim();
            for index in 0..across * C::TILE.slices() {
                if index as u32 == next {
                    let sum = |i: usize| sums[index / across][index % across * 16 + i];
                    chunk.put_floats(REGS.min(16), |i| float::fma(factor, sum(i), 0.0).to_bits());
                }
            }
            let at = [self.origin[0] + next / across as u32 * 64, self.origin[1] + next % across as u32 * 32];
            if by_tma {
                chunk.send(&self.p.to, at);
            } else if Self::HALVES && c.dtype == C::In::DTYPE {
                chunk.copy_out::<C::In>(c, at, C::TILE.n.min(32));
            } else {
                chunk.copy_out::<f32>(c, at, C::TILE.n.min(32));
            }
        }
    }

    /// Partial sums go straight from the registers: four lanes fill a sector, and the tile's edges are padding.
    fn store_part(&self, part: u32, [offset, [rows, cols]]: [[u32; 2]; 2], sums: &Sums<REGS>) {
        let [row, col] = self.first();
        for half in 0..2 * C::TILE.slices() {
            let row = part * rows + offset[0] + row + (half / 2 * 64 + half % 2 * 8) as u32;
            let line = self.p.to.partials.at(u64::from(row) * u64::from(cols) + u64::from(offset[1] + col));
            for eighth in 0..REGS / 4 {
                let at = eighth * 4 + half % 2 * 2;
                line.at(eighth as u64 * 8).cast().write(0, [sums[half / 2][at], sums[half / 2][at + 1]]);
            }
        }
    }
}
