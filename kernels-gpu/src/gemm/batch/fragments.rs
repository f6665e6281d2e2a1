//! `mma` for many 16-bit products: a block for each tile. Lines of A and B start at multiples of 16 bytes.

use super::{Cursor, Stacks};
use crate::device::float::{Bf16, Element, F16};
use crate::device::thread;
use crate::gemm::{Tiling, mma};
use crate::kernel;

const TILE: [u32; 2] = [128, 128];

fn fragments<T: Element>(p: &Stacks) {
    if let Some(work) = Cursor::default().seek(&p.scheduler, thread::block_idx_x()) {
        let product = p.product::<T>(&work);
        // Found again afterwards, since the loop has no register to keep it in.
        let output = || {
            let again = Cursor::default().seek(&p.scheduler, thread::opaque(thread::block_idx_x()));
            // SAFETY: the same block's work was found above.
            p.product::<T>(&unsafe { again.unwrap_unchecked() }).c
        };
        mma::tile_of(&product.a, &product.b, output, TILE);
    }
}

macro_rules! tiling {
    ($type:ty, $name:literal) => {{
        kernel! { static KERNEL: Kernel<Stacks> = fragments::<$type>, $name, mma::needs(TILE) }
        Tiling { kernel: &KERNEL, tile: TILE, step: 64 }
    }};
}

/// For f16 and for bf16.
pub static TILINGS: [Tiling<Stacks>; 2] = [tiling!(F16, "batch_mma_f16"), tiling!(Bf16, "batch_mma_bf16")];
