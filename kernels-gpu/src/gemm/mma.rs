//! Rung 8, `mma`: `mma.sync`, `ldmatrix`, a swizzle, and several stages.
//!
//! **Before:** `wmma` carries every tile through registers and has only the next one on its way, so the tensor cores
//! idle while warps store tiles, meet at the barrier and load their first fragments.
//!
//! **Now:** `mma.sync` says which lane holds which element, so the kernel may lay out shared memory as it likes. Tiles
//! are swizzled instead of padded, and `ldmatrix` gathers fragments from them, transposing if need be. `cp.async`
//! fills a ring of three buffers, a little between each batch of products, and fragments are loaded one batch ahead.
//!
//! The code counts k in bytes, so it also serves bf16 and tf32. Lines of A and B must be aligned to 16 bytes, and tf32
//! must be rounded and contiguous in k: the packing step sees to whatever is lacking.
//!
//! ```text
//! oxgemm --variant mma --layout nt
//! oxgemm profile --variant mma --layout nt
//! ```

use core::array::from_fn;

use super::{Blocks, Matrix, Tiling, Vector, bands};
use crate::device::float::{Bf16, Element, F16, Tf32};
use crate::device::mma::{load_matrices, mma};
use crate::device::{Shared, async_copy, thread, warp};
use crate::layout::swizzle::{ROW, SLAB, offset};
use crate::{Needs, kernel};

/// Rows and columns of C per warp. A buffer holds a slab, 64 lines of 128 bytes, for each 64 of m and of n.
const WARP: u32 = 64;
/// Buffers in the ring.
const STAGES: u32 = 3;
/// An instruction takes 32 bytes of k, so a buffer lasts for four batches of them.
const BATCHES: u32 = ROW / 32;

/// The warp's sums: 4×8 instructions of 16×8.
type Sums = [[[f32; 4]; 8]; 4];

fn mma_tile<T: Element>(p: &Blocks<T>, tile: [u32; 2]) {
    let ((a, b), warp) = (p.inputs(tile), thread::thread_idx_x() / 32);
    let (operands, slabs) = ([a, b.transposed()], [warp / (tile[1] / WARP), warp % (tile[1] / WARP)]);
    // Transposing is part of the instruction, so each pair of orientations has its own copy of the loop.
    let sums = match operands.map(|operand| size_of::<T>() == 2 && !operand.is_by_rows()) {
        [false, false] => multiply(operands, [false, false], tile, slabs),
        [false, true] => multiply(operands, [false, true], tile, slabs),
        [true, false] => multiply(operands, [true, false], tile, slabs),
        [true, true] => multiply(operands, [true, true], tile, slabs),
    };
    bands::store(&p.output(tile), slabs.map(|slab| slab * WARP), [WARP; 2], |i, band| {
        // A lane has two neighbours in one row, and the same two eight rows down.
        let (lane, pitch) = (warp::lane_id(), bands::pitch(WARP));
        for j in 0..8 {
            let first = band.at(lane / 4 * pitch + 8 * j as u32 + lane % 4 * 2);
            first.cast().write(0, [sums[i][j][0], sums[i][j][1]]);
            first.at(8 * pitch).cast().write(0, [sums[i][j][2], sums[i][j][3]]);
        }
    });
}

/// Both operands have k as their column. One is `turned` if it is contiguous along m or n. `slabs` are this warp's.
fn multiply<T: Element>(operands: [Matrix<T>; 2], turned: [bool; 2], tile: [u32; 2], slabs: [u32; 2]) -> Sums {
    let (step, apart) = (ROW / size_of::<T>() as u32, threads(tile) / 8);
    let (a_tile, buffer) = (Shared::<u8>::base(), (tile[0] + tile[1]) * ROW);
    let tiles = [a_tile, a_tile.at(tile[0] * ROW)];
    let onward = |stage: u32| if stage == STAGES - 1 { ((STAGES - 1) * buffer).wrapping_neg() } else { buffer };

    let mut feeds: [_; 2] = from_fn(|side| Feed::new(&operands[side], turned[side], tiles[side]));
    // Starts a quarter of a turn's copies. Beyond the end of k there is nothing to copy.
    let mut fill = |stage: u32, batch: u32| {
        for side in 0..2 {
            let lines = tile[side] / BATCHES;
            for i in 0..lines / apart {
                feeds[side].copy(batch * lines + i * apart);
            }
        }
        if batch == BATCHES - 1 {
            async_copy::commit();
            for side in 0..2 {
                feeds[side].mend_edges(tile[side], apart);
                feeds[side].advance(step, onward(stage));
            }
        }
    };
    for i in 0..(STAGES - 1) * BATCHES {
        fill(i / BATCHES, i % BATCHES);
    }
    async_copy::wait::<{ STAGES - 2 }>();
    thread::sync_threads();

    let mut rows = from_fn(|side| tiles[side].at(slabs[side] * SLAB + first_row(side, turned[side])));
    let load = |rows: [Shared<u8>; 2], batch: u32| -> [[[u32; 4]; 4]; 2] {
        from_fn(|side| from_fn(|i| fragment(rows[side], turned[side], i as u32, batch)))
    };
    let (mut sums, mut fragments) = ([[[0.0; 4]; 8]; 4], load(rows, 0));
    let (mut reading, mut filling) = (0, STAGES - 1);
    for _ in 0..operands[0].cols.div_ceil(step) {
        for batch in 0..BATCHES {
            fill(filling, batch);
            if batch == BATCHES - 1 {
                async_copy::wait::<{ STAGES - 2 }>();
                thread::sync_threads();
                rows = rows.map(|row| row.at(onward(reading)));
                (filling, reading) = (reading, if reading == STAGES - 1 { 0 } else { reading + 1 });
            }
            let [a, b] = core::mem::replace(&mut fragments, load(rows, (batch + 1) % BATCHES));
            for i in 0..4 {
                // Back and forth, so that each instruction shares a fragment with the one before.
                for j in 0..8 {
                    let j = if i % 2 == 0 { j } else { 7 - j };
                    mma::<T>(&mut sums[i][j], a[i], [b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]]);
                }
            }
        }
    }
    sums
}

/// A thread's share of copying one operand. Eight threads take a line of the buffer, 16 bytes each.
struct Feed<T> {
    turned: bool,
    /// The operand as it is stored, from this thread's first vector of the turn on.
    from: Matrix<T>,
    /// Where that vector goes.
    to: Shared<u8>,
}

impl<T: Element> Feed<T> {
    const SIZE: u32 = size_of::<T>() as u32;

    fn new(operand: &Matrix<T>, turned: bool, tile: Shared<u8>) -> Self {
        let (line, byte) = (thread::thread_idx_x() / 8, thread::thread_idx_x() % 8 * 16);
        let stored = Matrix { col_stride: 1, ..if turned { operand.transposed() } else { *operand } };
        Self { turned, from: stored.beyond([line, byte / Self::SIZE]), to: tile.at(offset(line, byte)) }
    }

    /// Where this thread's vector for the buffer's lines from `first` on comes from, and whether all of it exists.
    fn source(&self, first: u32) -> (Matrix<T>, bool) {
        let [row, col] = if self.turned { [first % WARP, first / WARP * WARP] } else { [first, 0] };
        (self.from.beyond([row, col]), self.from.contains(row, col + 16 / Self::SIZE - 1))
    }

    /// Starts to copy that vector, if it is whole.
    fn copy(&self, first: u32) {
        if let (from, true) = self.source(first) {
            async_copy::copy::<Vector>(self.to.at(first * ROW).cast(), from.data.cast(), 16);
        }
    }

    /// Writes the vectors that `copy` left out of a tile of `lines`: zeros, and the elements that do exist.
    fn mend_edges(&self, lines: u32, apart: u32) {
        let own = thread::thread_idx_x() / 8;
        // The last vector is the farthest out, so inside the matrix this test is all that is done.
        let mut line = if self.source(lines - apart).1 { lines } else { own };
        while line < lines {
            if let ((from, false), to) = (self.source(line - own), self.to.at((line - own) * ROW)) {
                to.cast::<Vector>().write(0, [0; 4]);
                from.patch_vectors::<1>(1, |_, e, value| to.cast().write(e, value));
            }
            line += apart;
        }
    }

    /// Moves on by `step` along k, and to the buffer that lies `bytes` further on.
    fn advance(&mut self, step: u32, bytes: u32) {
        (self.from, self.to) = (self.from.beyond(if self.turned { [step, 0] } else { [0, step] }), self.to.at(bytes));
    }
}

/// Where in a slab this lane points `ldmatrix` for the first fragment of A (side 0) or B (side 1). A fragment is four
/// 8×8 matrices, and `mma` wants them in one order for A and in another for B.
fn first_row(side: usize, turned: bool) -> u32 {
    let (line, matrix) = (warp::lane_id() % 8, warp::lane_id() / 8);
    let (outer, k) = if side == 0 { (matrix % 2, matrix / 2) } else { (matrix / 2, matrix % 2) };
    if turned { offset(8 * k + line, 16 * outer) } else { offset(8 * outer + line, 16 * k) }
}

/// Loads the `i`th 16 of m or n for one batch. Under the swizzle, moving along a line is an exclusive or.
fn fragment(first: Shared<u8>, turned: bool, i: u32, batch: u32) -> [u32; 4] {
    let row = |down: u32, along: u32| Shared::<u8>::new(first.address() ^ (32 * along)).at(16 * down * ROW);
    if turned { load_matrices::<_, true>(row(batch, i)) } else { load_matrices::<_, false>(row(i, batch)) }
}

const fn threads(tile: [u32; 2]) -> u32 {
    32 * (tile[0] / WARP) * (tile[1] / WARP)
}

macro_rules! tilings {
    ($type:ty, $label:literal) => {
        [tilings!($type, $label, 128, 256), tilings!($type, $label, 128, 128)]
    };
    ($type:ty, $label:literal, $m:literal, $n:literal) => {{
        kernel! {
            static KERNEL: Kernel<Blocks<u8>> = |p: &Blocks<u8>| mma_tile::<$type>(&p.cast(), [$m, $n]),
                concat!("mma_", $label, "_", $m, "x", $n),
                Needs { arch: 80, threads: threads([$m, $n]), min_blocks: 1, shared_bytes: STAGES * ($m + $n) * ROW }
        }
        Tiling { kernel: &KERNEL, tile: [$m, $n], step: ROW / size_of::<$type>() as u32 }
    }};
}

/// For f16: the rung, and a smaller tile for small products and for cards with under 144 KiB of shared memory.
pub static FOR_F16: [Tiling<Blocks<u8>>; 2] = tilings!(F16, "f16");
/// The same for bf16.
pub static FOR_BF16: [Tiling<Blocks<u8>>; 2] = tilings!(Bf16, "bf16");
/// The same for tf32.
pub static FOR_TF32: [Tiling<Blocks<u8>>; 2] = tilings!(Tf32, "tf32");
