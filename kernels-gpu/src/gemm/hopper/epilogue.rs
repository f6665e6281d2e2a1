//! From a consumer's registers to C.
//!
//! Each warp stores its own 16 rows, 128 bytes of each at a time, so warps never wait for each other. Of every 8 columns,
//! lane `4r + q` holds columns `2q` and `2q + 1` of rows `r` and `r + 8`.

use core::marker::PhantomData;

use super::pipeline::tensor;
use super::schedule::Unit;
use super::{Config, Sums, Tile};
use crate::device::float::{self, Element};
use crate::device::{Global, Shared, mma, tma, warp};
use crate::gemm::Output;
use crate::layout::swizzle;
use crate::with_output_type;

/// How sums reach C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Store {
    /// 16-bit elements by TMA, during the next tile. The tile has 64 columns or more.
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
    /// How to write C.
    pub store: Store,
}

/// One warp's stores.
pub(in crate::gemm) struct Epilogue<'a, C, const REGS: usize> {
    to: &'a Destination,
    /// The warp's first row in the tile.
    row: u32,
    /// The buffer to fill next.
    buffer: Shared<u8>,
    /// The last tile, rounded to 16 bits, in chunks of 64 columns. At half the size, it fits beside the next tile's sums.
    held: [[u32; 16]; 4],
    /// The next of those chunks to store.
    next: u32,
    /// The warp's first row and column of that tile in C.
    origin: [u32; 2],
    config: PhantomData<C>,
}

impl<'a, C: Config, const REGS: usize> Epilogue<'a, C, REGS> {
    /// Chunks of 64 columns in a slice, and in all. Only 16-bit products have 16-bit results.
    const ACROSS: usize = if size_of::<C::In>() == 2 && C::TILE.pieces == 1 { REGS / 32 } else { 0 };
    const CHUNKS: u32 = (Self::ACROSS * C::TILE.slices()) as u32;

    pub fn new(to: &'a Destination, warp: u32) -> Self {
        let slice = if C::TILE.take_turns { 0 } else { warp / 4 * C::TILE.slices() as u32 };
        let buffer = Shared::base().at(warp * C::TILE.buffers() * Tile::CHUNK_BYTES);
        let (row, held) = (slice * 64 + warp % 4 * 16, [[0; 16]; 4]);
        Self { to, row, buffer, held, next: Self::CHUNKS, origin: [0; 2], config: PhantomData }
    }

    /// The row and column in the tile of this lane's first sum.
    pub fn first(&self) -> [u32; 2] {
        [self.row + warp::lane_id() / 4, warp::lane_id() % 4 * 2]
    }

    /// If C will be read, has it in L2 by then.
    pub fn prefetch(&self, unit: &Unit) {
        if self.to.store == Store::Halves && self.to.c.beta != 0.0 && warp::elect_one() {
            for chunk in 0..Self::CHUNKS {
                let [row, col] = Self::chunk_at([unit.origin[0] + self.row, unit.origin[1]], chunk, Self::ACROSS, 64);
                tensor(2).prefetch([col, row]);
            }
        }
    }

    /// Takes a unit's sums, so that their registers are free again.
    pub fn take(&mut self, unit: &Unit, sums: &Sums<REGS>) {
        self.store_all();
        self.origin = [unit.origin[0] + self.row, unit.origin[1]];
        if Self::CHUNKS > 0 && self.to.store == Store::Halves && unit.part.is_none() {
            self.hold(sums);
            if C::TILE.stores_later() {
                return;
            }
            self.store_all();
        } else if let Some(part) = unit.part {
            self.store_part(part, unit.within, sums);
        } else {
            self.store_floats(sums);
        }
        // This tells the compiler that it needn't keep those registers through the code above.
        (self.held, self.next) = ([[0; 16]; 4], Self::CHUNKS);
    }

    /// Stores what is still held. Shared memory must outlive TMA's reads of it.
    pub fn finish(&mut self) {
        self.store_all();
        if warp::elect_one() {
            tma::wait_read::<0>();
        }
    }

    /// Stores one chunk of the last tile, if any is left.
    pub fn store_some(&mut self) {
        if C::TILE.stores_later() && self.next < Self::CHUNKS {
            self.store_held();
        }
    }

    fn store_all(&mut self) {
        while self.next < Self::CHUNKS {
            self.store_held();
        }
    }

    fn chunk_at([row, col]: [u32; 2], chunk: u32, across: usize, width: u32) -> [u32; 2] {
        let across = across.max(1) as u32;
        [row + chunk / across * 64, col + chunk % across * width]
    }

    fn hold(&mut self, sums: &Sums<REGS>) {
        let (c, lane) = (&self.to.c, warp::lane_id());
        // Which sums, and which row and column from the lane's first, go into word `i` of a chunk.
        let source = |chunk: usize, i: usize| {
            let (slice, pair) = (chunk / Self::ACROSS.max(1), chunk % Self::ACROSS.max(1) * 16 + i);
            (slice, 2 * pair, [(slice * 64 + pair % 2 * 8) as u32, (pair / 2 * 8) as u32])
        };
        if c.beta == 0.0 {
            for (chunk, i) in (0..Self::CHUNKS as usize * 16).map(|word| (word / 16, word % 16)) {
                let (slice, at, _) = source(chunk, i);
                let scaled = |j: usize| float::fma(c.alpha, sums[slice][at + j], 0.0);
                self.held[chunk][i] = float::pack::<C::In>(scaled(0), scaled(1));
            }
        } else {
            // All of C's old values are asked for before the first is used.
            let (old, [row, col]) =
                (c.matrix.cast::<u16>(), [self.origin[0] + lane / 4, self.origin[1] + lane % 4 * 2]);
            for (chunk, i) in (0..Self::CHUNKS as usize * 16).map(|word| (word / 16, word % 16)) {
                let (_, _, [down, across]) = source(chunk, i);
                let pair = old.at(row + down, 0).at(col.into()).at(across.into()).cast();
                self.held[chunk][i] = if old.contains(row + down, col + across) { pair.read(0) } else { 0 };
            }
            for (chunk, i) in (0..Self::CHUNKS as usize * 16).map(|word| (word / 16, word % 16)) {
                let ((slice, at, _), old) = (source(chunk, i), float::unpack::<C::In>(self.held[chunk][i]));
                let scaled = |j: usize| c.scale(sums[slice][at + j], old[j]);
                self.held[chunk][i] = float::pack::<C::In>(scaled(0), scaled(1));
            }
        }
        self.next = 0;
    }

    fn store_held(&mut self) {
        let (buffer, lane) = (self.claim(), warp::lane_id());
        // Registers can't be indexed, so each chunk has its own four instructions.
        for chunk in 0..Self::CHUNKS {
            if chunk == self.next {
                for piece in 0..4 {
                    let row = buffer.at(swizzle::offset(lane % 16, piece as u32 * 32 + lane / 16 * 16));
                    mma::store_matrices(row, core::array::from_fn(|i| self.held[chunk as usize][piece * 4 + i]));
                }
            }
        }
        self.send(buffer, Self::chunk_at(self.origin, self.next, Self::ACROSS, 64));
        self.next += 1;
    }

    /// Stages f32 sums 32 columns at a time, and stores them from there in whichever way C allows.
    fn store_floats(&mut self, sums: &Sums<REGS>) {
        let (across, lane) = (REGS.div_ceil(16), warp::lane_id());
        let by_tma = self.to.store == Store::Floats;
        // The count is hidden from the compiler, which would otherwise copy the slow path for each chunk.
        for next in 0..warp::shuffle_idx((across * C::TILE.slices()) as u32, 0) {
            let buffer = self.claim();
            for chunk in 0..across * C::TILE.slices() {
                if chunk as u32 == next {
                    for pair in 0..REGS.min(16) / 2 {
                        let sum = |j: usize| sums[chunk / across][chunk % across * 16 + pair * 2 + j];
                        let scaled = |j: usize| float::fma(self.to.c.alpha, sum(j), 0.0);
                        let at = swizzle::offset(lane / 4, pair as u32 / 2 * 32 + lane % 4 * 8);
                        let to = buffer.at(at).at(pair as u32 % 2 * 8 * swizzle::ROW).cast();
                        to.write(0, if by_tma { [scaled(0), scaled(1)] } else { [sum(0), sum(1)] });
                    }
                }
            }
            let at = Self::chunk_at(self.origin, next, across, 32);
            if by_tma {
                self.send(buffer, at);
            } else if Self::ACROSS == 0 && REGS >= 32 {
                self.copy_out::<f32>(buffer, at);
            } else {
                with_output_type!(self.to.c, T => self.copy_out::<T>(buffer, at));
            }
        }
    }

    /// Lanes run along whichever side of the chunk is the more contiguous in C.
    fn copy_out<T: Element>(&self, buffer: Shared<u8>, [top, left]: [u32; 2]) {
        const BATCH: usize = 8;
        warp::sync_warp();
        let (out, c, lane) = (&self.to.c, self.to.c.matrix.cast::<T>(), warp::lane_id());
        let (rows, cols) = (c.rows.saturating_sub(top).min(16), c.cols.saturating_sub(left).min(C::TILE.n.min(32)));
        let by_rows = c.col_stride <= c.row_stride;
        let ([mut row, mut col], [down, across]) =
            if by_rows { ([0, lane], [1, 0]) } else { ([lane % 16, lane / 16], [0, 2]) };
        let (mut place, stride) = (c.at(top + row, left + col), if by_rows { c.row_stride } else { 2 * c.col_stride });
        while row < rows && col < cols {
            let at = |i: usize| [row + i as u32 * down, col + i as u32 * across];
            let inside = |i: usize| at(i)[0] < rows && at(i)[1] < cols;
            let staged = |[row, col]: [u32; 2]| buffer.at(swizzle::offset(row, col * 4)).cast::<f32>().read(0);
            let sums: [f32; BATCH] = core::array::from_fn(|i| staged(at(i)));
            let mut old = [T::default(); BATCH];
            if out.beta != 0.0 {
                old = core::array::from_fn(|i| if inside(i) { place.read(i as u64 * stride) } else { T::default() });
            }
            for i in 0..BATCH {
                if inside(i) {
                    place.write(i as u64 * stride, T::from_f32(out.scale(sums[i], old[i].to_f32())));
                }
            }
            ([row, col], place) = (at(BATCH), place.at(BATCH as u64 * stride));
        }
    }

    /// Partial sums go straight from the registers: four lanes fill a sector, and the tile's edges are padding.
    fn store_part(&self, part: u32, [offset, [rows, cols]]: [[u32; 2]; 2], sums: &Sums<REGS>) {
        let [row, col] = self.first();
        for half in 0..2 * C::TILE.slices() {
            let row = part * rows + offset[0] + row + (half / 2 * 64 + half % 2 * 8) as u32;
            let line = self.to.partials.at(u64::from(row) * u64::from(cols) + u64::from(offset[1] + col));
            for eighth in 0..REGS / 4 {
                let at = eighth * 4 + half % 2 * 2;
                line.at(eighth as u64 * 8).cast().write(0, [sums[half / 2][at], sums[half / 2][at + 1]]);
            }
        }
    }

    /// The next buffer, once TMA and the other lanes have read what it held.
    fn claim(&mut self) -> Shared<u8> {
        if warp::elect_one() {
            if C::TILE.buffers() == 2 { tma::wait_read::<1>() } else { tma::wait_read::<0>() }
        }
        warp::sync_warp();
        let (base, buffer) = (Shared::<u8>::base(), self.buffer);
        self.buffer = base.at((buffer.address() - base.address()) ^ ((C::TILE.buffers() - 1) * Tile::CHUNK_BYTES));
        buffer
    }

    fn send(&self, buffer: Shared<u8>, [row, col]: [u32; 2]) {
        tma::fence_proxy_async();
        warp::sync_warp();
        if warp::elect_one() {
            // TMA clips by itself, but takes a coordinate of 2³¹ for a negative one, which it refuses.
            if self.to.c.matrix.contains(row, col) {
                tensor(2).store([col, row], buffer);
            }
            tma::commit();
        }
    }
}
