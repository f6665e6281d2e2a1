//! A wide tile's epilogue. Each warp takes its 16 rows through shared memory, a *chunk* of 64 columns at a time.
//!
//! A consumer has one warp on each scheduler, so nothing hides a branch or a wait. Hence the long straight runs of 32
//! elements. To find registers for those, a tile of 192 sums first parks its last chunk's sums in shared memory.

use core::array::from_fn;

use super::operands::{Matrices, Values, Vectors, buffer};
use super::{Form, Fused, Pair, Store};
use crate::device::float::{self, Element as _};
use crate::device::{Shared, thread, tma, warp};
use crate::gemm::hopper::Hopper;
use crate::gemm::hopper::staging::{Chunk, lane_here};
use crate::gemm::hopper::sums::Sums;
use crate::gemm::linear::finish::kept;
use crate::gemm::linear::{Element, Epilogue, Finish};
use crate::gemm::{Matrix, Output};

/// A lane's sums of a chunk, and those of the up product.
type Work = [[f32; 32]; 2];

pub(super) struct Staged<'a, E, B> {
    p: &'a Fused,
    build: B,
    warp: u32,
    /// The warp's first row and column in the output.
    origin: [u32; 2],
    vectors: Vectors<E>,
    matrices: Matrices<E>,
}

impl<'a, E: Epilogue, B: Pair> Staged<'a, E, B> {
    pub fn new(p: &'a Fused, build: B, warp: u32) -> Self {
        if warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        Self { p, build, warp, origin: [0; 2], vectors: Vectors::EMPTY, matrices: Matrices::new(p, build.tile(), warp) }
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

    /// A chunk's first row and column, from the warp's.
    fn offset(&self, chunk: u32) -> [u32; 2] {
        [chunk / self.across() * 64, chunk % self.across() * 64]
    }

    /// The same in the output.
    fn corner(&self, chunk: u32) -> [u32; 2] {
        from_fn(|axis| self.origin[axis] + self.offset(chunk)[axis])
    }

    #[inline(always)]
    fn is_whole(&self, chunk: u32) -> bool {
        let n = self.build.covered().n;
        n.is_multiple_of(64) || chunk % self.across() < n / 64
    }

    /// The sums of a chunk on each side.
    #[inline(always)]
    fn count(&self, chunk: u32) -> usize {
        if self.is_whole(chunk) { 32 } else { 16 }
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
        buffer(self.p.banks.parked[nth / 4], self.warp).cast().at(nth as u32 % 4 * 32 + lane)
    }

    /// A chunk's sums. As an argument, its number would be replaced by an equal variable, and all sums would have to
    /// live in memory.
    fn select<const CHUNK: u32>(&self, sums: &Sums) -> Work {
        // This instruction can't be moved, which keeps the caller's branch from becoming a choice for every register.
        let (lane, count, mut work) = (lane_here(), self.count(CHUNK), [[0.0; 32]; 2]);
        for nth in 0..count / 4 * (1 + usize::from(self.build.is_gated())) {
            let four = match Form::parks(self.build.tile()) && CHUNK == self.chunks() - 1 {
                true => self.parking(nth, lane).read(0),
                false => from_fn(|i| self.sum(sums, CHUNK, 4 * nth + i)),
            };
            for i in 0..4 {
                work[4 * nth / count][4 * nth % count + i] = four[i];
            }
        }
        work
    }

    /// Rounds a lane's values of a chunk.
    fn pack(value: impl Fn(usize) -> f32) -> [u32; 16] {
        from_fn(|pair| float::pack::<B::In>(value(2 * pair), value(2 * pair + 1)))
    }

    /// Stages them in a bank.
    fn put(&self, bank: u32, pairs: [u32; 16]) -> Chunk {
        let chunk = Chunk::at(buffer(bank, self.warp));
        warp::sync_warp();
        chunk.put_halves(64, |pair| pairs[pair]);
        chunk
    }

    /// Stores what the call keeps of a chunk.
    fn keep(&self, chunk: u32, elements: &[Element; 32]) {
        for which in 0..1 + usize::from(self.build.is_gated()) {
            let (to, [rows, cols]) = (self.p.finish.kept[which], self.p.finish.size);
            if E::IS_BUILT_IN && to.is_there() {
                let matrix = Matrix { data: to.data, rows, cols, row_stride: to.strides[0], col_stride: 1 };
                let to = Output { matrix, dtype: B::In::DTYPE, alpha: 1.0, beta: 0.0 };
                let staged = self.put(self.p.banks.kept, Self::pack(|i| kept(&elements[i], which)));
                staged.send_rows(&to, self.corner(chunk), 2 * self.count(chunk) as u32);
            }
        }
    }

    fn store_chunk(&mut self, chunk: u32, work: &Work) {
        let (p, tile, warp, lane) = (self.p, self.build.tile(), self.warp, lane_here());
        let (f, [top, left], [down, across]) =
            (Finish { is_transposed: false, ..p.finish }, self.corner(chunk), self.offset(chunk));
        // Of every 8 columns, lane `4r + q` holds columns `2q` and `2q + 1` of rows `r` and `r + 8`.
        let (row, col, is_gated) = (lane / 4, lane % 4 * 2, self.build.is_gated());
        let elements = |sums: &[f32; 32], operands: &Values| -> [Element; 32] {
            from_fn(|i| {
                let at = [top + row + i as u32 / 2 % 2 * 8, left + col + i as u32 / 4 * 8 + i as u32 % 2];
                f.element([sums[i], if is_gated { work[1][i] } else { 1.0 }], at, operands[i])
            })
        };
        // A residual that is left out is the zero whose addition the compiler can drop.
        let mut operands: Values = [from_fn(|j| if j < E::OPERANDS.len() { -0.0 } else { 0.0 }); 32];
        Vectors::<E>::read(p, warp / 4, [warp % 4 * 16 + down + row, across + col], &mut operands);
        self.keep(chunk, &elements(&work[0], &operands));
        let sums = E::prepare(f.setting, &elements(&work[0], &operands));
        let apply = |operands: &Values| {
            let elements = elements(&sums, operands);
            Self::pack(|i| E::apply(elements[i]))
        };
        let pairs = if Matrices::<E>::are_there(p) {
            Matrices::<E>::unpack::<B::In>(&self.matrices.take(p, tile, warp, lane), &mut operands);
            let pairs = apply(&operands);
            if chunk + 1 < self.chunks() {
                Matrices::<E>::fetch(p, tile, warp, self.corner(chunk + 1));
            }
            pairs
        } else {
            apply(&operands)
        };
        // Only one lane has a store to wait for. The others pass, which saves a branch.
        tma::wait_read::<0>();
        let staged = self.put(p.banks.out, pairs);
        if self.is_whole(chunk) {
            staged.send(&p.hopper.to, [top, left])
        } else {
            staged.send_rows(&p.hopper.to.c, [top, left], 32)
        }
    }
}

impl<E: Epilogue, B: Pair> Store for Staged<'_, E, B> {
    fn begin(&mut self, [top, left]: [u32; 2], warp: u32) {
        (self.origin, self.warp) = ([top + warp % 4 * 16, left].map(thread::opaque), warp);
        self.vectors.fetch(self.p, [top, left]);
    }

    fn prefetch(&self) {
        if Matrices::<E>::are_there(self.p) && warp::elect_one() {
            (0..self.chunks()).for_each(|chunk| Matrices::<E>::prefetch(self.corner(chunk)));
        }
    }

    fn meet(&mut self) {
        self.warp = thread::opaque(self.warp);
        self.vectors.share(self.p, self.warp / 4);
    }

    fn end(&mut self, sums: &mut Sums) {
        if Matrices::<E>::are_there(self.p) {
            Matrices::<E>::fetch(self.p, self.build.tile(), self.warp, self.origin);
        }
        if Form::parks(self.build.tile()) {
            let lane = lane_here();
            for nth in 0..8 {
                self.parking(nth, lane).write(0, from_fn(|i| self.sum(sums, self.chunks() - 1, 4 * nth + i)));
            }
        }
        // Registers can't be indexed, so each chunk is moved to the first one's. One copy of the code then serves all.
        let (mut work, mut next) = (self.select::<0>(sums), thread::opaque(0));
        loop {
            thread::keep_rolled();
            self.store_chunk(next, &work);
            next += 1;
            if self.chunks() == 1 || next == self.chunks() {
                break;
            }
            let is_due = |chunk: u32| chunk + 1 == self.chunks() || next == chunk;
            work = match () {
                () if is_due(1) => self.select::<1>(sums),
                () if is_due(2) => self.select::<2>(sums),
                () if is_due(3) => self.select::<3>(sums),
                () if is_due(4) => self.select::<4>(sums),
                () => self.select::<5>(sums),
            };
        }
        // The next tile overwrites the sums, but the compiler can't know that, and would keep copies of them.
        *sums = [[0.0; _]; 2];
    }

    fn finish(&self) {
        tma::wait_read::<0>();
    }
}
