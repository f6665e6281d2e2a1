//! Kernels that use each part of the language and of `cuda_std`. Each runs as one block of 64 threads, unless it says not.

#![allow(clippy::missing_safety_doc)]
#![cfg_attr(target_os = "cuda", allow(internal_features), feature(core_intrinsics))]

extern crate alloc;

pub mod maths;
pub mod plain;
mod together;
mod traps;

use cuda_std::{Global, kernel};

macro_rules! entries {
    ($($name:ident($type:ty))*) => {$(
        #[kernel]
        pub fn $name(x: Global<$type>, y: Global<$type>) {
            traps::$name(x, y);
        }
    )*};
}
entries!(one_thread_fills(u32) remainder(f32) count(u32) atomic_on_the_stack(u32) wide_casts(f64) bytes(u8) lanes(u32) on_chip(u32));
entries!(narrow_atomics(u32) wrapped_index(u32));

#[kernel]
pub fn read_count(_: Global<u32>, y: Global<u32>) {
    y.write(0, traps::COUNT.load(core::sync::atomic::Ordering::Acquire));
}

#[kernel]
pub fn aligned(traps::Aligned(x, y): traps::Aligned) {
    y.write(cuda_std::thread::index_1d().into(), x.read(0));
}
