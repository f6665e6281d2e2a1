//! From a warp's finished sums to C, which may be of any type.

use super::Params;
use crate::device::float::{self, Bf16, DType, F16};
use crate::device::{Shared, thread, warp};
use crate::gemm::hopper::Hopper;
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::epilogue::Store;
use crate::gemm::hopper::staging::{Staging, lane_here};
use crate::gemm::hopper::sums::Slice;
use crate::gemm::{Matrix, Output};

/// The row and column in the tile of this lane's first sum.
pub fn first_sum(warp: u32) -> [u32; 2] {
    let lane = lane_here();
    [warp * 16 + lane / 4, lane % 4 * 2]
}

/// One warp's stores.
pub struct Stores<'a, B> {
    p: Params<'a>,
    build: B,
    staging: Staging<B>,
}

impl<'a, B: Build> Stores<'a, B> {
    pub fn new(p: Params<'a>, build: B, warp: u32) -> Self {
        if p.hopper.to.store != Store::Plain && warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        Self { p, build, staging: Staging::new(build, Shared::base(), warp) }
    }

    /// `origin` is the warp's first row and column. A group that ends among its rows has an `end`, which TMA can't know.
    pub fn store(&mut self, origin: [u32; 2], end: Option<u32>, sums: &Slice) {
        let to = &self.p.hopper.to;
        let c = Output { matrix: Matrix { rows: end.unwrap_or(to.c.matrix.rows), ..to.c.matrix }, ..to.c };
        // `claim` counts TMA's groups, which ordinary stores don't make. So start with all buffers free, as they are by now.
        self.staging.finish();
        match to.store {
            Store::Halves => self.halves(&c, origin, end.is_none(), sums),
            store => self.floats(&c, origin, end.is_none() && store == Store::Floats, sums),
        }
    }

    /// Shared memory must outlive TMA's reads of it.
    pub fn finish(&self) {
        self.staging.finish();
    }

    /// Stages 16-bit elements, 64 columns at a time.
    fn halves(&mut self, c: &Output, [row, col]: [u32; 2], by_tma: bool, sums: &Slice) {
        for index in 0..self.build.tile().n / 64 {
            let chunk = self.staging.claim();
            let (sum, at) = (|i: usize| sums[index as usize * 32 + i], [row, col + index * 64]);
            if c.dtype == DType::Bf16 {
                chunk.put_halves(64, |i| float::pack::<Bf16>(sum(2 * i), sum(2 * i + 1)));
            } else {
                chunk.put_halves(64, |i| float::pack::<F16>(sum(2 * i), sum(2 * i + 1)));
            }
            if by_tma { chunk.send(&self.p.hopper.to, at) } else { chunk.send_rows(c, at, 64) }
        }
    }

    /// Stages f32, 32 columns at a time, for TMA or for ordinary stores.
    fn floats(&mut self, c: &Output, [row, col]: [u32; 2], by_tma: bool, sums: &Slice) {
        let chunks = self.build.tile().n / 32;
        // The counts are hidden from the compiler, which would otherwise copy the slow path for each element.
        for next in 0..thread::opaque(chunks) {
            thread::keep_rolled();
            let (chunk, left) = (self.staging.claim(), col + next * 32);
            for index in 0..chunks {
                if index == next {
                    chunk.put_floats(16, |i| sums[index as usize * 16 + i].to_bits());
                }
            }
            if by_tma {
                chunk.send(&self.p.hopper.to, [row, left]);
                continue;
            }
            warp::sync_warp();
            let (lane, by_rows) = (lane_here(), c.matrix.col_stride <= c.matrix.row_stride);
            for i in 0..thread::opaque(16) {
                thread::keep_rolled();
                let [down, across] = if by_rows { [i, lane] } else { [lane % 16, 2 * i + lane / 16] };
                c.store(row + down, left + across, chunk.staged([down, across]));
            }
        }
    }
}
