//! What a kernel can do, named as in rust-cuda's `cuda_std`.
//!
//! Everything here ends in [`isa`], which is inline PTX on the GPU and the emulator on the CPU. Nothing else differs
//! between the two.
//!
//! The functions are safe to call: the emulator checks every access, and on the GPU it is the launch that is `unsafe`.

pub mod async_copy;
pub mod float;
pub mod mbarrier;
mod memory;
pub mod mma;
#[cfg(target_arch = "nvptx64")]
pub mod ptx;
pub mod thread;
pub mod tma;
pub mod warp;
pub mod wgmma;

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
pub use emulator::isa;
pub use memory::{Global, Plain, Shared};
#[cfg(target_arch = "nvptx64")]
pub use ptx as isa;

/// Prints a line from inside a kernel. On the GPU it is cut at 255 bytes, and it slows the kernel greatly.
#[macro_export]
macro_rules! println {
    ($($text:tt)*) => {
        $crate::device::isa::print(::core::format_args!("{}\n", ::core::format_args!($($text)*)))
    };
}
