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
    let mut a_tile = Tile::<A_TURNED, { (TILE[0] * STEP / VECTOR / THREADS) as usize }>::new(a, [TILE[0], STEP]);
    let mut b_tile = Tile::<B_TURNED, { (TILE[1] * STEP / VECTOR / THREADS) as usize }>::new(b, [STEP, TILE[1]]);

    let mut sums = [[[0.0; 8]; 4]; 4];
    let mut waiting = (a_tile.fetch([0, STEP]), b_tile.fetch([STEP, 0]));
    for turn in 0..a.cols.div_ceil(STEP) {
        let a_buffer = Shared::<F16>::base().at(turn % 2 * BUFFER);
        let b_buffer = a_buffer.at(A_SIZE);
        a_tile.place(a_buffer, &waiting.0);
        b_tile.place(b_buffer, &waiting.1);
        // In the last turn nothing is left, and nothing is read.
        waiting = (a_tile.fetch([0, STEP]), b_tile.fetch([STEP, 0]));
        // One barrier is enough: a warp that is still multiplying reads the other buffer.
        thread::sync_threads();

        for k in 0..STEP / 16 {
            let from_a: [_; 4] = from_fn(|i| a_tile.fragment::<false>(a_buffer, corner[0] + 16 * i as u32, 16 * k));
            for j in 0..4 {
                let from_b = b_tile.fragment::<true>(b_buffer, 16 * k, corner[1] + 16 * j as u32);
                for i in 0..4 {
                    wmma_mma::<A_TURNED, B_TURNED>(&mut sums[i][j], from_a[i], from_b);
                }
            }
        }
    }
    sums
}

/// An operand's tile. It lies in shared memory as it does in global memory, in lines that are its rows, or its columns
/// if it is `TURNED`. A thread copies `COPIES` vectors of it.
struct Tile<const TURNED: bool, const COPIES: usize> {
    /// The operand's lines, from this thread's next vector on.
    from: Matrix<F16>,
    /// Elements from one line to the next in a buffer.
    pitch: u32,
    /// Lines between this thread's vectors.
    apart: u32,
    /// Where in a buffer its first vector goes.
    to: u32,
}

impl<const TURNED: bool, const COPIES: usize> Tile<TURNED, COPIES> {
    fn new(operand: &Matrix<F16>, size: [u32; 2]) -> Self {
        let (t, length) = (thread::thread_idx_x(), Self::stored(size)[1]);
        let (line, along, pitch) = (t * VECTOR / length, t * VECTOR % length, length + VECTOR);
        let lines = if TURNED { operand.transposed() } else { *operand };
        Self { from: lines.beyond([line, along]), pitch, apart: THREADS * VECTOR / length, to: line * pitch + along }
    }

    /// A row and a column as a line and a place in it.
    fn stored([row, col]: [u32; 2]) -> [u32; 2] {
        if TURNED { [col, row] } else { [row, col] }
    }

    /// Loads this thread's vectors of one tile, and moves on by `step` rows and columns.
    fn fetch(&mut self, step: [u32; 2]) -> [Vector; COPIES] {
        let vectors = self.from.get_vectors(self.apart);
        self.from = self.from.beyond(Self::stored(step));
        vectors
    }

    /// Writes them into shared memory.
    fn place(&self, buffer: Shared<F16>, vectors: &[Vector; COPIES]) {
        for i in 0..COPIES {
            buffer.at(self.to + i as u32 * self.apart * self.pitch).cast().write(0, vectors[i]);
        }
    }

    /// Loads the 16×16 fragment that starts at `row` and `col`.
    fn fragment<const IS_B: bool>(&self, buffer: Shared<F16>, row: u32, col: u32) -> [u32; 8] {
        let [line, along] = Self::stored([row, col]);
        wmma_load::<IS_B, TURNED>(buffer.at(line * self.pitch + along), self.pitch)
    }
}

kernel! {
    /// The kernel. Two buffers fit in the 64 KiB of the smallest card.
    pub static KERNEL: Kernel<Blocks<F16>> = wmma, "wmma",
        Needs { arch: 70, threads: THREADS, min_blocks: 1, shared_bytes: bands::shared_bytes(THREADS, WARP, 2 * BUFFER * 2) }
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<F16>> = Tiling { kernel: &KERNEL, tile: TILE, step: STEP };
