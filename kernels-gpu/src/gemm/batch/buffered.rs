//! `double-buffered` for many f32 products: a block for each tile.

use super::{Cursor, Stacks};
use crate::device::{Global, thread};
use crate::gemm::double_buffered::{STEP, copies, double_buffered, needs};
use crate::gemm::{Blocks, Gemm, Output, Tiling};
use crate::layout::TileOrder;
use crate::{Needs, kernel};

/// Stores sums of no terms to a tile that is at most `cols` wide. The ring would read A and B even for those.
fn clear(c: &Output, cols: u32) {
    let mut index = thread::thread_idx_x();
    while index / cols < c.matrix.rows {
        thread::keep_rolled();
        c.store_as::<f32>(index / cols, index % cols, 0.0);
        index += thread::block_dim_x();
    }
}

/// A product of one tile, which falls to this block.
#[inline(always)]
fn alone(gemm: Gemm<f32>) -> Blocks<f32> {
    let (order, first_tile) = (TileOrder::new(1, 1, 1), thread::block_idx_x().wrapping_neg());
    Blocks { gemm, order, first_tile, depth: gemm.a.cols, partials: Global::new(0) }
}

macro_rules! tiling {
    ($m:literal x $n:literal, lane $rows:literal x $cols:literal, blocks $blocks:literal) => {{
        const LAUNCH: Needs = needs([$m, $n], [$rows, $cols], $blocks);
        fn buffered(p: &Stacks) {
            if let Some(work) = Cursor::default().seek(&p.scheduler, thread::block_idx_x()) {
                let product = p.product(&work);
                if work.depth == 0 {
                    return clear(&product.c, $n);
                }
                double_buffered::<$rows, $cols, { copies($m, LAUNCH.threads) }, { copies($n, LAUNCH.threads) }>(
                    &alone(product),
                    [$m, $n],
                );
            }
        }
        kernel! { static KERNEL: Kernel<Stacks> = buffered, concat!("batch_buffered_", $m, "x", $n), LAUNCH }
        Tiling { kernel: &KERNEL, tile: [$m, $n], step: STEP }
    }};
}

/// Sums are often short here, so several blocks share an SM: some compute while others start or store.
pub static TILINGS: [Tiling<Stacks>; 2] =
    [tiling!(64 x 128, lane 8 x 8, blocks 2), tiling!(64 x 64, lane 8 x 4, blocks 4)];
