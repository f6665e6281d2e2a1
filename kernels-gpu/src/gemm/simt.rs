//! `double-buffered` with other tiles, for `auto`: small and thin f32 products, and the safe form of `split`.

use super::double_buffered::{STEP, copies, double_buffered, needs};
use super::{Blocks, Gate, Tiling};
use crate::device::thread;
use crate::{Needs, kernel};

/// A product that an earlier kernel may call off.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Gated {
    /// The product.
    pub blocks: Blocks<f32>,
    /// Its tiles. The grid may have fewer blocks along x, so that few have to start when the gate is shut.
    pub tiles: u32,
    /// Whether to run at all.
    pub gate: Gate,
}

fn gated(p: &Gated, overlaps: bool, multiply: impl Fn(&Blocks<f32>)) {
    if overlaps {
        thread::follow_previous_kernel();
    }
    if !p.gate.is_open() {
        return;
    }
    let mut blocks = p.blocks;
    while blocks.tile() < p.tiles {
        multiply(&blocks);
        // The next tile's copies overwrite the sums that slower warps are still storing.
        thread::sync_threads();
        blocks.first_tile += thread::grid_dim_x();
    }
}

macro_rules! tiling {
    ($m:literal x $n:literal, lane $rows:literal x $cols:literal, blocks $blocks:literal, arch $arch:literal) => {{
        const LAUNCH: Needs = Needs { arch: $arch, ..needs([$m, $n], [$rows, $cols], $blocks) };
        fn multiply(p: &Blocks<f32>) {
            double_buffered::<$rows, $cols, { copies($m, LAUNCH.threads) }, { copies($n, LAUNCH.threads) }>(
                p,
                [$m, $n],
            );
        }
        kernel! {
            static KERNEL: Kernel<Gated> = |p| gated(p, $arch == 90, multiply),
                concat!("simt_", $m, "x", $n, "_sm", $arch), LAUNCH
        }
        Tiling { kernel: &KERNEL, tile: [$m, $n], step: STEP }
    }};
}

/// Those for Hopper are for a launch that overlaps.
pub static TILINGS: [Tiling<Gated>; 7] = [
    tiling!(128 x 256, lane 16 x 8, blocks 1, arch 90),
    tiling!(64 x 128, lane 8 x 8, blocks 2, arch 90),
    tiling!(64 x 128, lane 8 x 8, blocks 2, arch 80),
    tiling!(64 x 64, lane 8 x 4, blocks 4, arch 90),
    tiling!(32 x 64, lane 4 x 4, blocks 4, arch 90),
    tiling!(16 x 128, lane 4 x 8, blocks 6, arch 90),
    tiling!(16 x 128, lane 4 x 8, blocks 6, arch 80),
];
