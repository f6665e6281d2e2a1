//! Rung 8, `mma`: `mma.sync`, `ldmatrix` and a swizzle.
//!
//! **Before:** in `wmma` only the card knows what a fragment holds, so its loads want plain rows, and those need padding.
//! Each load also works out its lanes' addresses anew.
//!
//! **Now:** `mma.sync` says which lane holds which element, so the kernel may lay out shared memory as it likes. Tiles
//! are swizzled instead of padded, and `ldmatrix` gathers fragments from them, transposing if need be. The loop is the
//! same.
//!
//! The code counts k in bytes, so it also serves bf16 and tf32. Lines of A and B must be aligned to 16 bytes, and tf32
//! must be rounded and contiguous in k: the packing step sees to whatever is lacking.
//!
//! ```text
//! oxgemm --variant mma --layout nt
//! oxgemm profile --variant mma --layout nt
//! ```

mod fragments;

use self::fragments::Fragments;
use super::slabs::{self, BATCHES, Lines, Ring, threads};
use super::{Blocks, Matrix, Output, Tiling};
use crate::device::float::{Bf16, Element, F16, Tf32};
use crate::device::mma::mma;
use crate::device::thread;
use crate::{Needs, kernel};

/// Buffers in the ring.
const STAGES: u32 = 3;
const SWIZZLED: Lines = Lines { padding: 0 };

/// The warp's 64×64 sums: 4×8 instructions of 16×8.
type Sums = [[[f32; 4]; 8]; 4];

fn multiply<T: Element>(a: &Matrix<T>, b: &Matrix<T>, mn_major: [bool; 2], tile: [u32; 2]) -> Sums {
    let mut ring = Ring::start(a, b, mn_major, tile, STAGES, SWIZZLED);
    ring.wait();
    thread::sync_threads();

    let mut sums = [[[0.0; 4]; 8]; 4];
    let mut fragments = Fragments::load(ring.oldest, mn_major, 0);
    for _ in 0..ring.turns {
        for batch in 0..BATCHES {
            ring.fill(batch);
            if batch == BATCHES - 1 {
                ring.commit();
                // This buffer's last fragments are in registers. Past the barrier it is free, and the next one is whole.
                ring.wait();
                thread::sync_threads();
                ring.rotate();
            }
            // The next batch's fragments travel while these are multiplied.
            let coming = Fragments::load(ring.oldest, mn_major, (batch + 1) % BATCHES);
            for i in 0..4 {
                for j in 0..8 {
                    // Back and forth, so that each instruction shares a fragment with the one before.
                    let j = if i % 2 == 0 { j } else { 7 - j };
                    mma::<T>(&mut sums[i][j], fragments.a(i), fragments.b(j));
                }
            }
            fragments = coming;
        }
    }
    sums
}

/// The block's `tile` of C, from its rows of A and columns of B.
#[inline(always)]
pub(super) fn tile_of<T: Element>(a: &Matrix<T>, b: &Matrix<T>, c: impl Fn() -> Output, tile: [u32; 2]) {
    // Transposing is part of the instruction, so each pair of layouts has its own copy of the loop.
    let sums = match slabs::mn_major(a, b) {
        [false, false] => multiply(a, b, [false, false], tile),
        [false, true] => multiply(a, b, [false, true], tile),
        [true, false] => multiply(a, b, [true, false], tile),
        [true, true] => multiply(a, b, [true, true], tile),
    };
    fragments::store(&c(), tile, &sums);
}

fn gemm<T: Element>(p: &Blocks<T>, tile: [u32; 2]) {
    let (a, b) = p.inputs(tile);
    tile_of(&a, &b, || p.output(tile), tile);
}

pub(super) const fn needs(tile: [u32; 2]) -> Needs {
    Needs { arch: 80, threads: threads(tile), min_blocks: 1, shared_bytes: STAGES * SWIZZLED.buffer_bytes(tile) }
}

macro_rules! tilings {
    ($type:ty, $label:literal) => {
        [tilings!($type, $label, 128, 256), tilings!($type, $label, 128, 128)]
    };
    ($type:ty, $label:literal, $m:literal, $n:literal) => {{
        kernel! {
            static KERNEL: Kernel<Blocks<u8>> = |p: &Blocks<u8>| gemm::<$type>(&p.cast(), [$m, $n]),
                concat!("mma_", $label, "_", $m, "x", $n), needs([$m, $n])
        }
        Tiling { kernel: &KERNEL, tile: [$m, $n], step: Ring::<$type>::STEP }
    }};
}

/// For f16: the rung, and a smaller tile for small products and for cards with under 144 KiB of shared memory.
pub static FOR_F16: [Tiling<Blocks<u8>>; 2] = tilings!(F16, "f16");
/// The same for bf16.
pub static FOR_BF16: [Tiling<Blocks<u8>>; 2] = tilings!(Bf16, "bf16");
/// The same for tf32.
pub static FOR_TF32: [Tiling<Blocks<u8>>; 2] = tilings!(Tf32, "tf32");
