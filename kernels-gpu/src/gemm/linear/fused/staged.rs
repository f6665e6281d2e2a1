//! A wide tile's epilogue. Each warp takes its 16 rows through shared memory, a *chunk* of 64 columns at a time.
//!
//! Registers are scarce. So the arithmetic is done on half a chunk, and operands are asked for one chunk ahead: vectors
//! into two registers, and matrices into shared memory. The largest tile first parks its last chunk's sums there too.

use core::array::from_fn;
use core::marker::PhantomData;
use core::mem::offset_of;

use super::{Form, Fused, Pair, Store};
use crate::device::float::{self, Element as _};
use crate::device::tma::{self, Tensor};
use crate::device::{Shared, async_copy, mma, thread, warp};
use crate::gemm::hopper::staging::{Chunk, lane_here};
use crate::gemm::hopper::sums::Sums;
use crate::gemm::hopper::{Hopper, Tile};
use crate::gemm::linear::finish::kept;
use crate::gemm::linear::{Element, Epilogue, Finish, MOST_OPERANDS, Span};
use crate::gemm::{Matrix, Output};
use crate::layout::swizzle;

/// A lane's sums of a chunk, and those of the up product.
type Work = [[f32; 32]; 2];

/// A lane's pairs of 16-bit elements in half a chunk.
type Words = [u32; 8];

pub(super) struct Staged<'a, E, B> {
    p: &'a Fused,
    build: B,
    /// The warp's place in a bank at the start of shared memory.
    mine: Shared<u8>,
    /// The bank for the next chunk of the output.
    out: u32,
    /// The warp's first row and column in the output.
    origin: [u32; 2],
    /// Of each vector, the bits for the next chunk: of the lane's two rows, or of every 32nd pair of columns.
    vectors: [[u32; 2]; MOST_OPERANDS],
    epilogue: PhantomData<E>,
}

impl<'a, E: Epilogue, B: Pair> Staged<'a, E, B> {
    pub fn new(p: &'a Fused, build: B, warp: u32) -> Self {
        if warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        let (mine, out) = (Shared::base().at(warp * Tile::CHUNK_BYTES), p.banks.out[0]);
        Self { p, build, mine, out, origin: [0; 2], vectors: Default::default(), epilogue: PhantomData }
    }

    /// Chunks in a slice. The last may be only a half.
    #[inline(always)]
    fn across(&self) -> u32 {
        self.build.covered().n.div_ceil(64)
    }

    #[inline(always)]
    fn chunks(&self) -> u32 {
        self.across() * self.build.tile().slices() as u32
    }

    fn corner(&self, chunk: u32) -> [u32; 2] {
        [self.origin[0] + chunk / self.across() * 64, self.origin[1] + chunk % self.across() * 64]
    }

    #[inline(always)]
    fn has(&self, chunk: u32, half: u32) -> bool {
        let n = self.build.covered().n;
        half == 0 || n.is_multiple_of(64) || chunk % self.across() < n / 64
    }

    /// Whether the call has an operand here that is a matrix.
    fn is_matrix(&self, index: usize) -> bool {
        matches!(E::OPERANDS[index], Span::Elements) && self.p.finish.operands[index].is_there()
    }

    fn has_matrices(&self) -> bool {
        let mut any = false;
        for index in 0..E::OPERANDS.len() {
            any |= self.is_matrix(index);
        }
        any
    }

    /// The sums of a chunk on each side.
    #[inline(always)]
    fn count(&self, chunk: u32) -> usize {
        if self.has(chunk, 1) { 32 } else { 16 }
    }

    /// The `i`th of a chunk's sums: first the gate's, and then the up product's.
    #[inline(always)]
    fn sum(&self, sums: &Sums, chunk: u32, i: usize) -> f32 {
        let (side, first) = (i / self.count(chunk), (chunk % self.across()) as usize * 32);
        sums[(chunk / self.across()) as usize]
            [side * self.build.covered().n as usize / 2 + first + i % self.count(chunk)]
    }

    /// Where the lane parks the `nth` four of the last chunk's 32 sums.
    fn parking(&self, nth: usize, lane: u32) -> Shared<[f32; 4]> {
        self.mine.at(self.p.banks.parked[nth / 4]).cast().at(nth as u32 % 4 * 32 + lane)
    }

    /// Moves a chunk's sums to `work`, if it is the `next`. As an argument, its number would be replaced by that equal
    /// variable, and the sums would have to live in memory.
    fn select<const CHUNK: u32>(&self, next: u32, sums: &Sums, work: &mut Work) {
        if CHUNK < self.chunks() && next == CHUNK {
            // This instruction can't be moved, which keeps the branch from becoming a choice for every register.
            let (lane, count) = (lane_here(), self.count(CHUNK));
            for nth in 0..count / 4 * (1 + usize::from(self.build.is_gated())) {
                let four = match Form::parks(self.build.tile()) && CHUNK == self.chunks() - 1 {
                    true => self.parking(nth, lane).read(0),
                    false => from_fn(|i| self.sum(sums, CHUNK, 4 * nth + i)),
                };
                for i in 0..4 {
                    work[4 * nth / count][4 * nth % count + i] = four[i];
                }
            }
        }
    }

    fn fetch_vectors(&mut self, chunk: u32) {
        let (f, [top, left], lane) = (&self.p.finish, self.corner(chunk), lane_here());
        for i in 0..E::OPERANDS.len() {
            self.vectors[i] = match E::OPERANDS[i] {
                Span::Columns => f.operands[i].gather([0, left + 2 * lane], [[0, 0], [0, 1]], f.size),
                Span::Rows => f.operands[i].gather([top + lane / 4, 0], [[0, 0], [8, 0]], f.size),
                Span::Elements => continue,
            };
        }
    }

    /// Starts a group of copies, which is empty if there is no such half.
    fn fetch_matrices(&self, chunk: u32, half: u32) {
        let (f, [top, left], lane) = (&self.p.finish, self.corner(chunk), lane_here());
        let (row, col) = (lane / 4, half * 32 + lane % 4 * 8);
        for i in 0..E::OPERANDS.len() {
            if self.is_matrix(i) && chunk < self.chunks() && self.has(chunk, half) {
                let to = self.mine.at(self.p.banks.operands[i] + swizzle::offset(row, 2 * col));
                for down in [0, 8] {
                    let is_inside = top + row + down < f.size[0] && left + col < f.size[1];
                    let from = f.operands[i].row::<u16>(top + row + down).at((left + col).into());
                    async_copy::copy::<[u32; 4]>(
                        to.at(down * swizzle::ROW).cast(),
                        from.cast(),
                        u32::from(is_inside) * 16,
                    );
                }
            }
        }
        async_copy::commit();
    }

    /// Where the lane points for `ldmatrix` or `stmatrix` on one of a chunk's quarters.
    fn quarter(&self, bank: u32, quarter: u32, lane: u32) -> Shared<u8> {
        self.mine.at(bank + swizzle::offset(lane % 16, quarter * 32 + lane / 16 * 16))
    }

    /// Reads a half of each matrix, and asks for the next chunk's in its place.
    fn take_matrices(&self, chunk: u32, half: u32, lane: u32) -> [Words; MOST_OPERANDS] {
        let mut words = [[0; 8]; MOST_OPERANDS];
        if self.has_matrices() {
            async_copy::wait::<1>();
            warp::sync_warp();
            for i in 0..E::OPERANDS.len() {
                if self.is_matrix(i) && self.has(chunk, half) {
                    let load =
                        |quarter| mma::load_matrices::<_, false>(self.quarter(self.p.banks.operands[i], quarter, lane));
                    let quarters = [load(2 * half), load(2 * half + 1)];
                    words[i] = from_fn(|word| quarters[word / 4][word % 4]);
                }
            }
            warp::sync_warp();
            self.fetch_matrices(chunk + 1, half);
        }
        words
    }

    fn put(&self, bank: u32, half: u32, lane: u32, values: [f32; 16]) {
        for quarter in 0..2 {
            let pair = |i: usize| float::pack::<B::In>(values[quarter * 8 + 2 * i], values[quarter * 8 + 2 * i + 1]);
            mma::store_matrices(self.quarter(bank, 2 * half + quarter as u32, lane), from_fn(pair));
        }
    }

    /// Waits until TMA and the other lanes have read what the banks held.
    fn claim(&self) {
        if warp::elect_one() {
            if self.p.banks.out[0] == self.p.banks.out[1] { tma::wait_read::<0>() } else { tma::wait_read::<1>() }
        }
        warp::sync_warp();
    }

    /// Whether the call keeps this.
    fn keeps(&self, which: usize) -> bool {
        E::KEEPS && (which == 0 || self.build.is_gated()) && self.p.finish.kept[which].is_there()
    }

    fn store_chunk(&mut self, chunk: u32, work: &Work) {
        let (f, [top, left], lane) =
            (Finish { is_transposed: false, ..self.p.finish }, self.corner(chunk), lane_here());
        let vectors = f.widen::<E, 2>(&self.vectors);
        self.fetch_vectors(chunk + 1);
        for half in 0..2 {
            let matrices = self.take_matrices(chunk, half, lane);
            if !self.has(chunk, half) {
                continue;
            }
            // Of every 8 columns, lane `4r + q` holds columns `2q` and `2q + 1` of rows `r` and `r + 8`.
            let mut operands = [[0.0; MOST_OPERANDS]; 16];
            for i in 0..16 {
                for j in 0..E::OPERANDS.len() {
                    operands[i][j] = match E::OPERANDS[j] {
                        Span::Columns if i % 4 >= 2 => operands[i - 2][j],
                        Span::Columns => warp::shuffle_idx(vectors[j][i % 2], half * 16 + i as u32 / 4 * 4 + lane % 4),
                        Span::Rows => vectors[j][i / 2 % 2],
                        Span::Elements => float::unpack::<B::In>(matrices[j][i / 2])[i % 2],
                    };
                }
            }
            let elements: [Element; 16] = from_fn(|i| {
                let (at, nth) = (half as usize * 16 + i, i as u32);
                let place = [top + lane / 4 + nth / 2 % 2 * 8, left + lane % 4 * 2 + half * 32 + nth / 4 * 8 + nth % 2];
                f.element([work[0][at], if self.build.is_gated() { work[1][at] } else { 1.0 }], place, operands[i])
            });
            for which in 0..2 {
                if self.keeps(which) {
                    warp::sync_warp();
                    self.put(self.p.banks.kept[which], half, lane, from_fn(|i| kept(&elements[i], which)));
                }
            }
            let values = E::apply_all(f.setting, &elements);
            if half == 0 {
                self.claim();
            }
            self.put(self.out, half, lane, values);
        }
        self.send(chunk);
    }

    fn send(&mut self, chunk: u32) {
        let (p, corner, is_whole) = (self.p, self.corner(chunk), self.has(chunk, 1));
        let staged = |bank: u32| Chunk::at(self.mine.at(bank));
        for which in 0..2 {
            if self.keeps(which) {
                let (to, [rows, cols]) = (p.finish.kept[which], p.finish.size);
                let matrix = Matrix { data: to.data, rows, cols, row_stride: to.strides[0], col_stride: 1 };
                let to = Output { matrix, dtype: B::In::DTYPE, alpha: 1.0, beta: 0.0 };
                staged(p.banks.kept[which]).send_rows(&to, corner, if is_whole { 64 } else { 32 });
            }
        }
        if is_whole {
            staged(self.out).send(&p.hopper.to, corner);
        } else {
            staged(self.out).send_rows(&p.hopper.to.c, corner, 32);
        }
        self.out ^= p.banks.out[0] ^ p.banks.out[1];
    }
}

impl<E: Epilogue, B: Pair> Store for Staged<'_, E, B> {
    fn begin(&mut self, origin: [u32; 2]) {
        self.origin = origin.map(thread::opaque);
        self.fetch_vectors(0);
        if self.has_matrices() {
            self.fetch_matrices(0, 0);
            self.fetch_matrices(0, 1);
            if warp::elect_one() {
                for [top, left] in (1..self.chunks()).map(|chunk| self.corner(chunk)) {
                    Tensor::in_params(offset_of!(Fused, matrix)).prefetch([left, top]);
                }
            }
        }
    }

    fn end(&mut self, sums: &mut Sums) {
        if Form::parks(self.build.tile()) {
            let lane = lane_here();
            for nth in 0..8 {
                self.parking(nth, lane).write(0, from_fn(|i| self.sum(sums, self.chunks() - 1, 4 * nth + i)));
            }
        }
        // Registers can't be indexed, so each chunk is moved to those of the first, and one copy of the code serves all.
        let (mut work, mut next) = ([[0.0; 32]; 2], thread::opaque(0));
        self.select::<0>(0, sums, &mut work);
        loop {
            thread::keep_rolled();
            self.store_chunk(next, &work);
            next += 1;
            if next == self.chunks() {
                break;
            }
            self.select::<1>(next, sums, &mut work);
            self.select::<2>(next, sums, &mut work);
            self.select::<3>(next, sums, &mut work);
            self.select::<4>(next, sums, &mut work);
            self.select::<5>(next, sums, &mut work);
        }
        // The next tile overwrites the sums, but the compiler can't know that, and would keep copies of them.
        *sums = [[0.0; _]; 2];
    }

    fn finish(&self) {
        async_copy::wait::<0>();
        if warp::elect_one() {
            tma::wait_read::<0>();
        }
    }
}
