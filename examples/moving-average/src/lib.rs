//! The kernel: each output is the mean of `WINDOW` neighbouring inputs.

#![no_std]

use kernels_gpu::device::{Global, Shared, thread};
use kernels_gpu::{Needs, kernel};

/// Inputs in each mean.
pub const WINDOW: u32 = 8;
/// Outputs, and threads, in a block.
pub const BLOCK: u32 = 128;

/// The kernel's parameter. The host fills in this same type.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Signal {
    /// The inputs.
    pub samples: Global<f32>,
    /// How many there are: at least `WINDOW`.
    pub len: u64,
    /// The `len - WINDOW + 1` outputs.
    pub means: Global<f32>,
}

fn moving_average(&Signal { samples, len, means }: &Signal) {
    let (tile, t, i) = (Shared::<f32>::base(), thread::thread_idx_x(), thread::index_1d());
    let sample = |i| if i < len { samples.read(i) } else { 0.0 };

    // A sample is in eight windows, so the block fetches it once and shares it.
    tile.write(t, sample(i));
    if t < WINDOW - 1 {
        tile.write(BLOCK + t, sample(i + u64::from(BLOCK)));
    }
    thread::sync_threads();

    if i + u64::from(WINDOW) <= len {
        means.write(i, (0..WINDOW).map(|j| tile.read(t + j)).sum::<f32>() / WINDOW as f32);
    }
}

const NEEDS: Needs = Needs { shared_bytes: (BLOCK + WINDOW - 1) * 4, ..Needs::threads(BLOCK) };

kernel! {
    /// A thread for each output.
    pub static MOVING_AVERAGE: Kernel<Signal> = moving_average, "moving_average", NEEDS
}
