//! FP8 on any card. Every FP8 number is an f16 too, so a block widens its operands on their way to shared memory.
//!
//! It takes any strides, scales and groups in place.

use super::operands::{Factors, Format, Groups, STEP, sixteen, widen};
use crate::device::float::{F16, fma};
use crate::device::{Shared, mma, thread, warp};
use crate::gemm::{Matrix, Output};
use crate::layout::Divisor;
use crate::{Needs, kernel};

/// The kernel's parameter. The grid's x counts tiles, row by row.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Widening {
    /// A, and the first group's Bᵀ.
    pub operands: [Matrix<u8>; 2],
    /// From one group's B to the next.
    pub group_stride: u64,
    /// The result.
    pub c: Output,
    /// Scales and bias.
    pub factors: Factors,
    /// Which rows take which B.
    pub groups: Groups,
    /// Tiles across C.
    pub across: Divisor,
}

/// The side of a block's tile. Each of four warps has a quarter of it.
pub const TILE: u32 = 64;
const THREADS: u32 = 128;
/// Elements from row to row of an operand's tile and of a warp's sums, padded so that columns cover all banks.
const OPERAND_STRIDE: u32 = STEP + 8;
const SUMS_STRIDE: u32 = 32 + 4;

/// Two FP8s, each in the upper byte of half a word, as f16s. An e4m3 comes out 256 times too small.
fn halves(pair: u32, format: Format) -> u32 {
    let size = (pair & 0x7f00_7f00) >> 1;
    // Only a NaN has all its bits set, and so carries into the exponent's free one.
    let nan = (size + 0x0080_0080) & 0x4000_4000;
    if format == Format::E5m2 { pair } else { pair & 0x8000_8000 | size | nan }
}

/// Copies a step of a tile, from its first row and column.
fn load(from: &Matrix<u8>, format: Format, [top, left]: [u32; 2], to: Shared<F16>) {
    let mut index = thread::thread_idx_x();
    while index < TILE * STEP / 16 {
        thread::keep_rolled();
        let [row, piece] = if from.col_stride == 1 { [index / 8, index % 8] } else { [index % TILE, index / TILE] };
        let words = sixteen(from, top + row, left + piece * 16);
        let pair = |i: usize| {
            let bytes = words[i / 2] >> (i % 2 * 16);
            halves((bytes & 0xff) << 8 | (bytes & 0xff00) << 16, format)
        };
        let place = to.at(row * OPERAND_STRIDE + piece * 16).cast::<[u32; 4]>();
        place.write(0, [pair(0), pair(1), pair(2), pair(3)]);
        place.write(1, [pair(4), pair(5), pair(6), pair(7)]);
        index += THREADS;
    }
}

/// Leaves a warp's 32×32 sums over one step in `to`.
fn multiply([a, b]: [Shared<F16>; 2], to: Shared<f32>) {
    let mut sums = [[0.0; 8]; 4];
    for k in 0..STEP / 16 {
        let a = [0, 16].map(|row| mma::wmma_load::<false, false>(a.at(row * OPERAND_STRIDE + k * 16), OPERAND_STRIDE));
        let b = [0, 16].map(|col| mma::wmma_load::<true, true>(b.at(col * OPERAND_STRIDE + k * 16), OPERAND_STRIDE));
        (0..4).for_each(|i| mma::wmma_mma::<false, true>(&mut sums[i], a[i / 2], b[i % 2]));
    }
    (0..4).for_each(|i| mma::wmma_store(to.at(i / 2 * 16 * SUMS_STRIDE + i % 2 * 16), sums[i as usize], SUMS_STRIDE));
}

fn widening(p: &Widening) {
    let (nth, across) = p.across.divide(thread::block_idx_x());
    let Some([group, top, end]) = p.groups.find(nth, TILE, p.c.matrix.rows) else { return };
    let (Factors { scales, bias, formats }, [a, b]) = (&p.factors, p.operands);
    let (a, b) = (Matrix { rows: end, ..a }, Matrix { data: b.data.at(u64::from(group) * p.group_stride), ..b });
    let (warp, lane, left) = (thread::thread_idx_x() / 32, warp::lane_id(), across * TILE);
    let tiles = [0, 1].map(|side| Shared::<F16>::base().at(side * TILE * OPERAND_STRIDE));
    let staged = tiles[1].at(TILE * OPERAND_STRIDE).cast::<f32>().at(warp * 32 * SUMS_STRIDE);
    let too_small = |side: usize| if formats[side] == Format::E4m3 { 256.0 } else { 1.0 };

    // Which lane has which of WMMA's sums is a secret. So they go through shared memory, and each lane takes a column.
    let (row, col, is_used) = (top + warp / 2 * 32, left + warp % 2 * 32 + lane, group < p.groups.count);
    let mut sums = [0.0; 32];
    for step in 0..if is_used { a.cols.div_ceil(STEP) } else { 0 } {
        let row_scale = scales[0].of_line((row + lane).min(end - 1), step).read(0);
        let col_scale = scales[1].at(group, col.min(b.rows - 1), step).read(0);
        load(&a, formats[0], [top, step * STEP], tiles[0]);
        load(&b, formats[1], [left, step * STEP], tiles[1]);
        thread::sync_threads();
        multiply([tiles[0].at(warp / 2 * 32 * OPERAND_STRIDE), tiles[1].at(warp % 2 * 32 * OPERAND_STRIDE)], staged);
        thread::sync_threads();
        for i in 0..32 {
            let partial = staged.read(i as u32 * SUMS_STRIDE + lane) * (too_small(0) * too_small(1));
            sums[i] = fma(partial, warp::shuffle_idx(row_scale, i as u32) * col_scale, sums[i]);
        }
    }

    // Registers can't be indexed, and 32 copies of a store for each type would be most of the kernel.
    (0..32).for_each(|i| staged.write(i as u32 * SUMS_STRIDE + lane, sums[i]));
    let added = if is_used && bias.is_some() && col < b.rows { widen(bias.bits(col), bias.dtype) } else { 0.0 };
    for i in 0..end.saturating_sub(row).min(32) {
        thread::keep_rolled();
        p.c.store(row + i, col, staged.read(i * SUMS_STRIDE + lane) + added);
    }
}

kernel! {
    /// For any card.
    pub static KERNEL: Kernel<Widening> = widening, "fp8_widening", Needs {
        min_blocks: 3,
        shared_bytes: 2 * TILE * OPERAND_STRIDE * 2 + THREADS * SUMS_STRIDE * 4,
        ..Needs::threads(THREADS)
    }
}
