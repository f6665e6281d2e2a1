//! The two kinds of product on `mma.sync`, and the copies that feed them.
//!
//! f32 goes to the tensor cores as two tf32 numbers, which hold 22 of its 24 bits. A panel has only 16-bit columns, so
//! there an f32 counts as two.

use core::array::from_fn;

use crate::attention::fragment::{Packed, lane_col, lane_row};
use crate::attention::heads::Rows;
use crate::attention::me;
use crate::attention::panel::{Panel, SLAB};
use crate::device::float::{Bf16, DType, F16, Tf32};
use crate::device::mma::{load_matrices, mma};
use crate::device::{async_copy, thread, warp};
use crate::layout::swizzle::ROW;

/// The columns of a panel for heads of this size, which are padded to a multiple of 64.
#[inline]
pub const fn width(dtype: DType, size: u32) -> u32 {
    size.next_multiple_of(64) * dtype.size() as u32 / 2
}

/// How a block copies rows into panels.
#[derive(Clone, Copy)]
pub struct Fetcher {
    pub threads: u32,
    /// The columns of a panel.
    pub width: u32,
    /// The bytes of a row in global memory.
    pub bytes: u32,
}

impl Fetcher {
    /// Starts to fill a panel. Beyond the end of the sequence, and of a row, it gets zeros.
    pub fn fetch(self, to: Panel, from: Rows) {
        // Eight threads take 16 bytes each of a slab's row.
        let (me, at_once) = (me(), self.threads / 8);
        let (row, chunk) = (me / 8, me % 8);
        let mut down = 0;
        while down < to.rows {
            let source = from.at(row + down, 0).cast::<[u32; 4]>().at(chunk.into());
            for slab in 0..self.width / SLAB {
                let present = row + down < from.count && (slab * 8 + chunk) * 16 < self.bytes;
                let place = to.slab(slab).skip(down).at(row, 0, chunk).cast();
                async_copy::copy(place, source.at(u64::from(slab) * 8), if present { 16 } else { 0 });
            }
            down += at_once;
        }
    }
}

/// After this the panels that were being filled are whole, and everybody is done with the others.
pub fn await_fetches() {
    async_copy::commit();
    async_copy::wait::<0>();
    thread::sync_threads();
}

/// a·bᵀ, for `SLICES` slices of 16 rows of `a`, and 2·`N` rows of `b`.
pub fn dots<const SLICES: usize, const N: usize>(dtype: DType, a: Panel, b: Panel, width: u32) -> [[f32; N]; SLICES] {
    let (lane, mut sums) = (warp::lane_id(), [[0.0; N]; SLICES]);
    for slab in 0..width / SLAB {
        let (a, b) = (a.slab(slab), b.slab(slab));
        for piece in 0..4 {
            let left: [_; SLICES] =
                from_fn(|slice| load_matrices::<_, false>(a.skip(16 * slice as u32).at(lane % 16, piece, lane / 16)));
            for pair in 0..N / 8 {
                let place = b.skip(16 * pair as u32).at(lane / 16 * 8 + lane % 8, piece, lane / 8 % 2);
                let right = load_matrices::<_, false>(place);
                for slice in 0..SLICES {
                    multiply_pair(dtype, &mut sums[slice], pair, left[slice], right);
                }
            }
        }
    }
    sums
}

/// sums += weights·b, in the first `cols` columns, or up to 63 more.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub fn add_weighted<const SLICES: usize, const N: usize, const OUT: usize>(
    dtype: DType,
    sums: &mut [[f32; OUT]; SLICES],
    weights: &[[f32; N]; SLICES],
    b: Panel,
    cols: u32,
) {
    let (lane, is_wanted) = (warp::lane_id(), |pair: usize| pair < 4 || pair as u32 / 4 * 64 < cols);
    if dtype.size() == 2 {
        let weights: [_; SLICES] = from_fn(|slice| Packed::round(dtype, &weights[slice]));
        for piece in 0..Packed::<N>::PIECES {
            for pair in 0..OUT / 8 {
                if is_wanted(pair) {
                    let right = load_matrices::<_, true>(b.skip(16 * piece as u32).at(lane % 16, pair, lane / 16));
                    for slice in 0..SLICES {
                        multiply_pair(dtype, &mut sums[slice], pair, weights[slice].piece(piece), right);
                    }
                }
            }
        }
        return;
    }
    // Of eight terms the instruction takes q and q + 4 from lane q of a quad, which has the weights 2q and 2q + 1. The
    // terms' order is free, so the lane reads those two rows of b, and no weight changes lane.
    let (row, col) = (lane_col(), lane_row(0));
    // The swizzle repeats with each eight rows and each slab.
    let first: [_; 8] = from_fn(|i| b.at(row + i as u32 % 2, i / 2, col / 4).at(col % 4 * 4));
    for piece in 0..N / 4 {
        for pair in 0..OUT / 8 {
            if is_wanted(pair) {
                let offset = (pair as u32 / 2 * b.rows + 8 * piece as u32) * ROW;
                let right = from_fn(|i| first[pair % 2 * 4 + i].at(offset).cast().read(0));
                for slice in 0..SLICES {
                    let left = from_fn(|i| weights[slice][4 * piece + i % 2 * 2 + i / 2].to_bits());
                    multiply_pair(dtype, &mut sums[slice], pair, left, right);
                }
            }
        }
    }
}

/// Adds to the `pair`th 16 columns of `sums`. An instruction makes eight.
#[track_caller]
fn multiply_pair(dtype: DType, sums: &mut [f32], pair: usize, a: [u32; 4], b: [u32; 4]) {
    for half in 0..2 {
        let (sums, b) = (&mut sums.as_chunks_mut().0[2 * pair + half], [b[2 * half], b[2 * half + 1]]);
        match dtype {
            DType::F16 => mma::<F16>(sums, a, b),
            DType::Bf16 => mma::<Bf16>(sums, a, b),
            _ => multiply_f32(sums, a, b),
        }
    }
}

/// Three products of tf32; the fourth, of both low parts, is too small to matter. Tensor cores round sums towards zero,
/// which would add up over a long sequence. So they start from zero, and an ordinary addition does the rest.
#[inline]
#[track_caller]
fn multiply_f32(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    let ([a_high, a_low], [b_high, b_low], mut product) = (split(a), split(b), [0.0; 4]);
    mma::<Tf32>(&mut product, a_low, b_high);
    mma::<Tf32>(&mut product, a_high, b_low);
    mma::<Tf32>(&mut product, a_high, b_high);
    for i in 0..4 {
        sums[i] += product[i];
    }
}

/// The nearest tf32, and what is left. The tensor cores ignore the last 13 bits of that.
#[inline]
fn split<const N: usize>(values: [u32; N]) -> [[u32; N]; 2] {
    let (mut high, mut low) = (values, values);
    for i in 0..N {
        high[i] = values[i].wrapping_add(1 << 12) >> 13 << 13;
        low[i] = (f32::from_bits(values[i]) - f32::from_bits(high[i])).to_bits();
    }
    [high, low]
}
