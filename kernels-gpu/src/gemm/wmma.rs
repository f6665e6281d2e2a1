//! Rung 7, `wmma`: tensor cores through WMMA fragments.
//!
//! **Before:** `double-buffered` issues a multiply-add on most cycles, and an instruction does only 32 of them. There
//! is nothing left to hide.
//!
//! **Now:** the inputs are f16, and one operation of a warp multiplies 16×16 by 16×16 on the tensor cores. A fragment
//! is such a matrix, spread over the warp's registers in a way that only the card knows, so data enters and leaves by
//! whole fragments, through shared memory. A fragment loads from either orientation, so tiles are not transposed.
//!
//! This rung runs on cards from before `cp.async`, so the next tiles wait in registers while these are multiplied.
//!
//! ```text
//! oxgemm --variant wmma
//! oxgemm profile --variant wmma
//! ```

use core::array::from_fn;

use super::{Blocks, Matrix, Tiling, Vector, bands};
use crate::device::float::F16;
use crate::device::mma::{wmma_load, wmma_mma, wmma_store};
use crate::device::{Shared, thread};
use crate::{Needs, kernel};

/// Rows and columns of C per block.
const TILE: [u32; 2] = [128, 256];
/// Rows and columns of C per warp: 4×4 fragments, so that each one loaded is used four times.
const WARP: u32 = 64;
/// How much of k a buffer holds.
const STEP: u32 = 32;
const THREADS: u32 = 32 * (TILE[0] / WARP) * (TILE[1] / WARP);
/// Elements in 16 bytes: what a thread copies at once, and the padding that moves each row to other banks.
const VECTOR: u32 = 8;
/// Elements in a buffer for A, and for both operands. A tile is largest with k along its rows, as it has more to pad.
const A_SIZE: u32 = TILE[0] * (STEP + VECTOR);
const BUFFER: u32 = (TILE[0] + TILE[1]) * (STEP + VECTOR);

/// The warp's sums, by fragment.
type Sums = [[[f32; 8]; 4]; 4];

fn wmma(p: &Blocks<F16>) {
    let ((a, b), warp) = (p.inputs(TILE), thread::thread_idx_x() / 32);
    let corner = [warp / (TILE[1] / WARP) * WARP, warp % (TILE[1] / WARP) * WARP];
    // The orientation is part of the instruction, so each pair has its own copy of the loop.
    let sums = match (a.is_by_rows(), b.is_by_rows()) {
        (true, true) => multiply::<false, false>(&a, &b, corner),
        (true, false) => multiply::<false, true>(&a, &b, corner),
        (false, true) => multiply::<true, false>(&a, &b, corner),
        (false, false) => multiply::<true, true>(&a, &b, corner),
    };
    bands::store(&p.output(TILE), corner, [WARP; 2], |i, band| {
        for j in 0..4 {
            wmma_store(band.at(16 * j as u32), sums[i][j], bands::pitch(WARP));
        }
    });
}

/// Each flag says that its operand is stored by columns.
fn multiply<const A_TURNED: bool, const B_TURNED: bool>(a: &Matrix<F16>, b: &Matrix<F16>, corner: [u32; 2]) -> Sums {
    let mut a_feed = Feed::<A_TURNED, { (TILE[0] * STEP / VECTOR / THREADS) as usize }>::new(a, [TILE[0], STEP]);
    let mut b_feed = Feed::<B_TURNED, { (TILE[1] * STEP / VECTOR / THREADS) as usize }>::new(b, [STEP, TILE[1]]);

    let buffers = |turn: u32| [0, A_SIZE].map(|offset| Shared::<F16>::base().at(turn % 2 * BUFFER + offset));
    // Writes the waiting tiles into a turn's buffers, and loads the ones after. Past the end of k, nothing is read.
    let mut waiting = (a_feed.fetch(), b_feed.fetch());
    let mut pass_on = |turn: u32| {
        a_feed.place(buffers(turn)[0], &waiting.0, [0, STEP]);
        b_feed.place(buffers(turn)[1], &waiting.1, [STEP, 0]);
        waiting = (a_feed.fetch(), b_feed.fetch());
    };
    pass_on(0);

    let mut sums = [[[0.0; 8]; 4]; 4];
    for turn in 0..a.cols.div_ceil(STEP) {
        // One barrier is enough, as a turn writes the buffers that it doesn't read.
        thread::sync_threads();
        let [a_buffer, b_buffer] = buffers(turn);
        for k in 0..STEP / 16 {
            let from_a: [_; 4] = from_fn(|i| {
                fragment::<false, A_TURNED>(a_buffer, [TILE[0], STEP], [corner[0] + 16 * i as u32, 16 * k])
            });
            for j in 0..4 {
                let from_b = fragment::<true, B_TURNED>(b_buffer, [STEP, TILE[1]], [16 * k, corner[1] + 16 * j as u32]);
                for i in 0..4 {
                    wmma_mma::<A_TURNED, B_TURNED>(&mut sums[i][j], from_a[i], from_b);
                }
            }
            if k == 0 {
                // Midway, the tensor cores have work to get on with meanwhile.
                pass_on(turn + 1);
            }
        }
    }
    sums
}

/// A tile lies in shared memory as it does in global memory, in lines that are its rows, or its columns if it is
/// `turned`. This makes a row and a column into a line and a place in it.
fn stored(turned: bool, [row, col]: [u32; 2]) -> [u32; 2] {
    if turned { [col, row] } else { [row, col] }
}

/// Loads the 16×16 fragment that starts at `corner`, in a tile of `size`.
fn fragment<const IS_B: bool, const TURNED: bool>(tile: Shared<F16>, size: [u32; 2], corner: [u32; 2]) -> [u32; 8] {
    let ([line, along], pitch) = (stored(TURNED, corner), stored(TURNED, size)[1] + VECTOR);
    wmma_load::<IS_B, TURNED>(tile.at(line * pitch + along), pitch)
}

/// A thread's share of copying one operand: `COPIES` vectors of each tile.
struct Feed<const TURNED: bool, const COPIES: usize> {
    /// The operand's lines, from this thread's next vector on.
    from: Matrix<F16>,
    /// Elements from one line to the next in a buffer.
    pitch: u32,
    /// Lines between this thread's vectors.
    apart: u32,
    /// Where in a buffer its first vector goes.
    to: u32,
}

impl<const TURNED: bool, const COPIES: usize> Feed<TURNED, COPIES> {
    fn new(operand: &Matrix<F16>, size: [u32; 2]) -> Self {
        let (t, length) = (thread::thread_idx_x(), stored(TURNED, size)[1]);
        let (line, along, pitch) = (t * VECTOR / length, t * VECTOR % length, length + VECTOR);
        // The planner has packed any operand whose lines are not contiguous.
        let lines = Matrix { col_stride: 1, ..if TURNED { operand.transposed() } else { *operand } };
        Self { from: lines.beyond([line, along]), pitch, apart: THREADS * VECTOR / length, to: line * pitch + along }
    }

    /// Loads this thread's vectors of the next tile.
    fn fetch(&self) -> [Vector; COPIES] {
        self.from.get_vectors(self.apart)
    }

    /// Writes them into shared memory, and moves on by `step` rows and columns.
    fn place(&mut self, tile: Shared<F16>, vectors: &[Vector; COPIES], step: [u32; 2]) {
        let line = |i: u32| tile.at(self.to + i * self.apart * self.pitch);
        for i in 0..COPIES {
            line(i as u32).cast().write(0, vectors[i]);
        }
        self.from.patch_vectors::<COPIES>(self.apart, |i, e, value| line(i).write(e, value));
        self.from = self.from.beyond(stored(TURNED, step));
    }
}

kernel! {
    /// The kernel. Two buffers fit in the 64 KiB of the smallest card.
    pub static KERNEL: Kernel<Blocks<F16>> = wmma, "wmma",
        Needs { arch: 70, threads: THREADS, min_blocks: 1, shared_bytes: bands::shared_bytes(THREADS, WARP, 2 * BUFFER * 2) }
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<F16>> = Tiling { kernel: &KERNEL, tile: TILE, step: STEP };
