//! Rung 5, `vectorized`: 16-byte accesses, padding against bank conflicts, warp tiles.
//!
//! **Before:** `register-tiled` spends too many of its instructions on moving data, four bytes at a time from global
//! memory. In shared memory its threads read 32 bytes apart, so several ask one bank for different words, and queue.
//!
//! **Now:** a load moves 16 bytes, along whichever way the operand is stored. Both tiles are kept with k as the row,
//! so that a thread's factors are neighbours, and rows are padded so that transposing into them causes no queue.
//! Each warp takes a compact tile of its own, and reads contiguous bytes: see `warp_tile.rs`.
//!
//! ```text
//! oxgemm --variant vectorized
//! oxgemm explain --variant vectorized    # compare the bank conflicts with register-tiled's
//! ```

use super::warp_tile::{WarpTile, pitch};
use super::{Blocks, Matrix, Tiling, Vector, bands};
use crate::device::{Shared, thread};
use crate::{Needs, kernel};

/// Rows and columns of C per block.
const SIDE: u32 = 128;
/// How much of k shared memory holds.
const STEP: u32 = 16;
/// Four warps, each with 64×64 of C.
type Sums = WarpTile<16, 8>;
const THREADS: u32 = 32 * (SIDE / Sums::SIZE[0]) * (SIDE / Sums::SIZE[1]);
const PITCH: u32 = pitch(SIDE);
/// Vectors of each tile that a thread copies.
const COPIES: usize = (SIDE * STEP / 4 / THREADS) as usize;

fn vectorized(p: &Blocks<f32>) {
    let (a, b) = p.inputs([SIDE; 2]);
    let (a_tile, b_tile) = (Shared::<f32>::base(), Shared::base().at(STEP * PITCH));
    // With A transposed, both operands have k as the row, and the same code copies either.
    let (mut a_feed, mut b_feed) = (Feed::new(&a.transposed(), a_tile), Feed::new(&b, b_tile));

    let mut sums = Sums::new([SIDE; 2], [a_tile, b_tile]);
    for _ in 0..b.rows.div_ceil(STEP) {
        let (from_a, from_b) = (a_feed.fetch(), b_feed.fetch());
        // The barrier comes after the loads: a warp that is early starts to wait for its data early.
        thread::sync_threads();
        a_feed.place(&from_a);
        b_feed.place(&from_b);
        thread::sync_threads();
        for k in 0..STEP {
            sums.multiply(&sums.load(k));
        }
    }
    sums.store(&p.output([SIDE; 2]));
}

/// A thread's share of copying one operand.
struct Feed {
    /// Whether memory runs along k, so that a vector has to be transposed into the tile.
    turned: bool,
    /// The operand as it is stored, from this thread's next vector on.
    from: Matrix<f32>,
    /// Where its first vector goes.
    to: Shared<f32>,
}

impl Feed {
    /// Stored rows between a thread's vectors: of m or n if the operand is turned, and of k if it isn't.
    const TURNED_APART: u32 = THREADS * 4 / STEP;
    const STRAIGHT_APART: u32 = THREADS * 4 / SIDE;

    /// `operand` has k as its row.
    fn new(operand: &Matrix<f32>, tile: Shared<f32>) -> Self {
        let (t, turned) = (thread::thread_idx_x(), !operand.is_by_rows());
        let (k, outer) = match turned {
            // A warp takes one sector of k from each of 16 stored rows. With the padding, the 32 words that it then
            // stores at once lie in 32 banks.
            true => (t / 32 % (STEP / 8) * 8 + t % 2 * 4, t / 32 / (STEP / 8) * 16 + t % 32 / 2),
            false => (t * 4 / SIDE, t * 4 % SIDE),
        };
        let mine = operand.beyond([k, outer]);
        Self { turned, from: if turned { mine.transposed() } else { mine }, to: tile.at(k * PITCH + outer) }
    }

    /// Loads this thread's vectors of the next tile.
    fn fetch(&self) -> [Vector; COPIES] {
        self.from.get_vectors(if self.turned { Self::TURNED_APART } else { Self::STRAIGHT_APART })
    }

    /// Writes them into shared memory, and moves on to the tile after.
    fn place(&mut self, vectors: &[Vector; COPIES]) {
        if self.turned {
            let put = |i: u32, e: u32, value| self.to.write(e * PITCH + i * Self::TURNED_APART, value);
            for i in 0..COPIES {
                for e in 0..4 {
                    put(i as u32, e as u32, f32::from_bits(vectors[i][e]));
                }
            }
            self.from.patch_vectors::<COPIES>(Self::TURNED_APART, put);
            self.from = self.from.beyond([0, STEP]);
        } else {
            let row = |i: u32| self.to.at(i * Self::STRAIGHT_APART * PITCH);
            for i in 0..COPIES {
                row(i as u32).cast().write(0, vectors[i]);
            }
            self.from.patch_vectors::<COPIES>(Self::STRAIGHT_APART, |i, e, value| row(i).write(e, value));
            self.from = self.from.beyond([STEP, 0]);
        }
    }
}

kernel! {
    /// Two blocks share an SM, so that one computes while the other waits for its tiles.
    pub static KERNEL: Kernel<Blocks<f32>> = vectorized, "vectorized", Needs {
        arch: 70,
        threads: THREADS,
        min_blocks: 2,
        shared_bytes: bands::shared_bytes(THREADS, Sums::SIZE[1], 2 * STEP * PITCH * 4),
    }
}

/// The kernel with its tile.
pub static TILING: Tiling<Blocks<f32>> = Tiling { kernel: &KERNEL, tile: [SIDE; 2], step: STEP };
