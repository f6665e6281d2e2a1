//! The inner loops of the reference: one block's sums over k, in f64.

use crate::blocks::Block;
use crate::element::round_tf32;
use crate::{Element, View};

/// The steps of k between two looks at the running sum.
const DEPTH: usize = 64;
/// The register tile: eight 256-bit accumulators.
const ROWS: usize = 4;
const COLS: usize = 8;

type Tile = [[f64; COLS]; ROWS];
/// `WIDTH` rows of A or columns of B over `DEPTH` steps of k, in the order that the tile loop reads them.
type Panel<const WIDTH: usize> = [[f64; WIDTH]; DEPTH];

/// What is summed beside the products, to judge errors by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weight {
    Squares,
    Magnitudes,
}

/// One element's sums.
pub(crate) struct Sums {
    /// Σ a·b.
    pub total: f64,
    /// Σ (a·b)² or Σ |a·b|.
    pub weight: f64,
    /// The largest size that the running sum reached.
    pub peak: f64,
}

#[derive(Clone, Default)]
struct Accumulators {
    total: Tile,
    weight: Tile,
    peak: Tile,
}

/// The sums of a block's elements over the first `k` steps, row by row.
pub(crate) fn sum_block(a: View, b: View, k: usize, block: &Block, weight: Weight) -> Vec<Sums> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(a: View, b: View, k: usize, block: &Block, weight: Weight) -> Vec<Sums> {
            sum::<true>(a, b, k, block, weight)
        }
        // SAFETY: this CPU has both features.
        return unsafe { with_avx2(a, b, k, block, weight) };
    }
    sum::<{ cfg!(target_arch = "aarch64") }>(a, b, k, block, weight)
}

/// A product of two f32 is exact in f64, so the totals have the same bits with `FUSED` and without.
#[inline(always)]
fn sum<const FUSED: bool>(a: View, b: View, k: usize, block: &Block, weight: Weight) -> Vec<Sums> {
    let mut left = vec![[[[0.0; ROWS]; DEPTH]; 2]; block.rows.len().div_ceil(ROWS)];
    let mut right = vec![[[[0.0; COLS]; DEPTH]; 2]; block.cols.len().div_ceil(COLS)];
    let mut tiles = vec![Accumulators::default(); left.len() * right.len()];
    for start in (0..k).step_by(DEPTH) {
        let depth = DEPTH.min(k - start);
        pack(a, &block.rows, start, depth, weight, &mut left);
        pack(b.transposed(), &block.cols, start, depth, weight, &mut right);
        for (right, tiles) in right.iter().zip(tiles.chunks_mut(left.len())) {
            for (left, tile) in left.iter().zip(tiles) {
                accumulate::<FUSED>(&left[0][..depth], &right[0], &mut tile.total);
                accumulate::<FUSED>(&left[1][..depth], &right[1], &mut tile.weight);
                for (peak, total) in tile.peak.as_flattened_mut().iter_mut().zip(tile.total.as_flattened()) {
                    *peak = if total.abs() > *peak { total.abs() } else { *peak };
                }
            }
        }
    }
    let mut sums = Vec::with_capacity(block.rows.len() * block.cols.len());
    for row in 0..block.rows.len() {
        sums.extend((0..block.cols.len()).map(|col| {
            let (tile, i, j) = (&tiles[col / COLS * left.len() + row / ROWS], row % ROWS, col % COLS);
            Sums { total: tile.total[i][j], weight: tile.weight[i][j], peak: tile.peak[i][j] }
        }));
    }
    sums
}

/// Widens part of some rows of `matrix` into a panel of values and a panel of weights.
#[inline(always)]
fn pack<const WIDTH: usize>(
    matrix: View,
    rows: &[usize],
    start: usize,
    depth: usize,
    weight: Weight,
    panels: &mut [[Panel<WIDTH>; 2]],
) {
    for (rows, [values, weights]) in rows.chunks(WIDTH).zip(panels) {
        for (lane, &row) in rows.iter().enumerate() {
            let mut run = [0.0; DEPTH];
            matrix.read_row(row, start, &mut run[..depth]);
            if matrix.element() == Element::Tf32 {
                run.iter_mut().for_each(|x| *x = round_tf32(*x));
            }
            values.iter_mut().zip(run).for_each(|(step, x)| step[lane] = f64::from(x));
        }
        for (w, x) in weights.as_flattened_mut().iter_mut().zip(values.as_flattened()) {
            *w = if weight == Weight::Squares { x * x } else { x.abs() };
        }
    }
}

#[inline(always)]
fn accumulate<const FUSED: bool>(left: &[[f64; ROWS]], right: &Panel<COLS>, tile: &mut Tile) {
    let mut sums = *tile;
    for (a, b) in left.iter().zip(right) {
        for i in 0..ROWS {
            for j in 0..COLS {
                sums[i][j] = if FUSED { a[i].mul_add(b[j], sums[i][j]) } else { a[i] * b[j] + sums[i][j] };
            }
        }
    }
    *tile = sums;
}
