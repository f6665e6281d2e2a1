//! Everything that runs on the GPU. The same source compiles to PTX, and to ordinary code for the emulator.
//!
//! [`device`] is what a kernel can do, [`kernel!`] declares one, and [`gemm`] holds the ladder.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]
// Loops of constant length are unrolled, and their index then names a register.
#![allow(clippy::needless_range_loop)]

#[cfg(any(not(target_arch = "nvptx64"), feature = "entries"))]
#[doc(hidden)]
pub mod attention;
pub mod device;
pub mod epilogue;
pub mod gemm;
mod kernel;
pub mod layout;
#[doc(hidden)]
pub mod parameter;
pub mod primitives;
#[cfg(not(target_arch = "nvptx64"))]
pub mod registry;

#[doc(hidden)]
pub use cuda_std::entry;
pub use kernel::{Kernel, KernelInfo, Needs};
