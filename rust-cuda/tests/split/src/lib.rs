//! The traps, as `PtxBuilder` takes them.

#![no_std]

#[path = "../../kernels/src/traps.rs"]
mod traps;

use kernels_gpu::device::{Global, thread};
use kernels_gpu::{Needs, kernel};
use traps::Aligned;

macro_rules! entries {
    ($($name:ident)*) => {$(
        const _: () = {
            kernel! {
                #[allow(dead_code)]
                static K: Kernel<[Global<u8>; 2]> =
                    |[x, y]: &[Global<u8>; 2]| traps::$name(x.cast(), y.cast()), stringify!($name), Needs::threads(64)
            }
        };
    )*};
}
entries!(one_thread_fills remainder count atomic_on_the_stack wide_casts bytes lanes on_chip narrow_atomics wrapped_index);

kernel! {
    pub static ALIGNED: Kernel<Aligned> = |p: &Aligned| p.1.write(thread::index_1d(), p.0.read(0)), "aligned", Needs::threads(64)
}
