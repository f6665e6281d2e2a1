//! Short sums on the f32 pipe, for `auto` on Hopper: the gradient of a layer's weights from a few tokens, say.
//!
//! Here a block spends much of its life waiting for its first operands and writing C. So blocks are small, several share
//! an SM and fill each other's gaps, and the sums go from their registers straight to C.

use super::warp_tile::{WarpTile, pitch};
use super::{Blocks, Matrix, Output, Tiling};
use crate::device::float::{Element, Tf32};
use crate::device::{Shared, async_copy, isa, thread};
use crate::{Needs, kernel};

/// A product in which β is zero and C is f32, with rows that start and end at multiples of 16 bytes.
///
/// A second way to store C would make the assembler put the sums in the register banks of their factors.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Short {
    /// The product.
    pub blocks: Blocks<f32>,
    /// Whether A and B are tf32, and so have to be rounded.
    pub rounds: bool,
}

/// How much of k each of the two buffers holds.
const DEPTH: u32 = 16;

/// The main loop takes so much of k at once. Zeros follow its end.
const STRIDE: u32 = 4;

/// What a kernel is compiled for.
#[derive(Clone, Copy)]
struct Form {
    tile: [u32; 2],
    threads: u32,
}

impl Form {
    /// Elements in a buffer.
    const fn size(self) -> u32 {
        DEPTH * (pitch(self.tile[0]) + pitch(self.tile[1]))
    }

    /// Where a turn's tile of A (side 0) or B (side 1) lies. Both have k as their row.
    fn tile_at(self, turn: u32, side: usize) -> Shared<f32> {
        Shared::base().at(turn % 2 * self.size() + side as u32 * DEPTH * pitch(self.tile[0]))
    }

    /// Starts to copy a turn's tile, with zeros beyond the operand's edges.
    fn fetch(self, operand: &Matrix<f32>, turn: u32, side: usize) {
        let (operand, tile) = (operand.beyond([turn * DEPTH, 0]), self.tile_at(turn, side));
        let (extent, t) = (self.tile[side], thread::thread_idx_x());
        if operand.has_aligned_rows(16) {
            let (k, col, apart) = (t / (extent / 4), t % (extent / 4) * 4, self.threads / (extent / 4));
            let (bytes, mut from) = (4 * operand.cols.saturating_sub(col).min(4), operand.at(k, col));
            for k in (0..DEPTH / apart).map(|i| k + i * apart) {
                let to = tile.at(k * pitch(extent) + col).cast::<[f32; 4]>();
                async_copy::copy(to, from.cast(), if k < operand.rows { bytes } else { 0 });
                from = from.at(u64::from(apart) * operand.row_stride);
            }
        } else {
            // Memory mostly runs along k here, and the copies transpose it.
            let (k, col, apart) = (t % DEPTH, t / DEPTH, self.threads / DEPTH);
            let (cols, mut from) = (if k < operand.rows { operand.cols } else { 0 }, operand.at(k, col));
            // Unrolled further, they would take registers from the main loop.
            for four in 0..thread::opaque(extent / apart / 4) {
                thread::keep_rolled();
                for col in (0..4).map(|i| col + (4 * four + i) * apart) {
                    async_copy::copy(tile.at(k * pitch(extent) + col), from, if col < cols { 4 } else { 0 });
                    from = from.at(u64::from(apart) * operand.col_stride);
                }
            }
        }
    }

    /// Rounds the first `rows` of a turn's tile to tf32.
    fn round(self, turn: u32, side: usize, rows: u32) {
        let (extent, mut index) = (self.tile[side], 4 * thread::thread_idx_x());
        while index < rows * extent {
            thread::keep_rolled();
            let four = self.tile_at(turn, side).at(index / extent * pitch(extent) + index % extent);
            four.cast().write(0, four.cast::<[Tf32; 4]>().read(0).map(Tf32::to_f32));
            index += 4 * self.threads;
        }
    }
}

/// Stores four neighbours. L2 drops them first, which keeps the operands there and memory writing at an even pace.
fn store(c: &Output, [row, col]: [u32; 2], sums: [f32; 4]) {
    if c.matrix.contains(row, col) {
        let place = Matrix { col_stride: 1, ..c.matrix.cast::<f32>() }.at(row, col);
        // SAFETY: an array of floats has no padding.
        unsafe { isa::store_streaming(place.address(), sums.map(|sum| c.scale(sum, 0.0))) };
    }
}

fn short<const ROWS: usize>(p: &Short, form: Form) {
    let (a, b) = p.blocks.inputs(form.tile);
    let (operands, turns) = ([a.transposed(), b], b.rows.div_ceil(DEPTH));
    let mut sums = WarpTile::<ROWS, 8>::new(form.tile, [0, 1].map(|side| form.tile_at(1, side)));
    thread::follow_previous_kernel();
    // A turn fills one buffer, and multiplies the rows that the turn before left in the other.
    let (mut turn, mut rows) = (0, 0u32);
    loop {
        thread::keep_rolled();
        if turn < turns {
            (0..2).for_each(|side| form.fetch(&operands[side], turn, side));
            async_copy::commit();
        }
        for stride in 0..rows.div_ceil(STRIDE) {
            thread::keep_rolled();
            (0..STRIDE).for_each(|k| sums.multiply(&sums.load(stride * STRIDE + k)));
        }
        if turn == turns {
            break;
        }
        sums.advance(if turn % 2 == 0 { form.size().wrapping_neg() } else { form.size() });
        rows = (b.rows - turn * DEPTH).min(DEPTH);
        async_copy::wait::<0>();
        thread::sync_threads();
        if p.rounds {
            (0..2).for_each(|side| form.round(turn, side, rows));
            thread::sync_threads();
        }
        turn += 1;
    }
    let c = p.blocks.output(form.tile);
    sums.for_each_four(|place, sums| store(&c, place, sums));
}

macro_rules! tiling {
    ($m:literal x $n:literal, lane $rows:literal x 8, blocks $min_blocks:literal) => {{
        const FORM: Form = Form { tile: [$m, $n], threads: $m / $rows * $n / 8 };
        kernel! {
            static KERNEL: Kernel<Short> = |p| short::<$rows>(p, FORM), concat!("short_", $m, "x", $n),
                Needs { arch: 90, threads: FORM.threads, min_blocks: $min_blocks, shared_bytes: 2 * FORM.size() * 4 }
        }
        Tiling { kernel: &KERNEL, tile: FORM.tile, step: STRIDE }
    }};
}

/// The larger tile multiplies faster, and the smaller starts and ends sooner.
pub static TILINGS: [Tiling<Short>; 2] =
    [tiling!(64 x 128, lane 8 x 8, blocks 4), tiling!(32 x 64, lane 4 x 8, blocks 10)];
