//! The rest of rust-cuda's interface: what the library's own kernels don't need.

pub mod atomic;
pub(crate) mod copy_extras;
#[cfg(target_arch = "nvptx64")]
mod core_maths;
mod float_ext;
pub(crate) mod float_extras;
pub mod intrinsics;
pub mod io;
mod maths;
pub mod mem;
pub mod misc;
pub mod ptr;
pub mod shared;
mod special;
pub(crate) mod thread_extras;
pub(crate) mod warp_extras;

pub use float_ext::FloatExt;
pub use float_extras::GpuFloat;
pub use half::{bf16, f16};
pub use {glam, half, vek};

/// What most kernels import.
pub mod prelude {
    pub use alloc::borrow::ToOwned;
    pub use alloc::boxed::Box;
    pub use alloc::format;
    pub use alloc::rc::Rc;
    pub use alloc::string::{String, ToString};
    pub use alloc::vec::Vec;

    pub use crate::{assert_eq, assert_ne, f16, kernel, print, println, thread};
}

/// Inline PTX with an effect, for a `#[gpu_only]` function.
#[cfg(target_arch = "nvptx64")]
macro_rules! effect {
    ($($arguments:tt)*) => {
        // SAFETY: the instruction does what the function around it says, and that is `unsafe` where it has to be.
        unsafe { core::arch::asm!($($arguments)*, options(nostack)) }
    };
}

/// Its result, for an instruction that takes it as its first operand.
#[cfg(target_arch = "nvptx64")]
macro_rules! result_of {
    ($template:expr, $class:ident $(, $($inputs:tt)*)?) => {{
        let result;
        crate::full::effect!($template, out($class) result $(, $($inputs)*)?);
        result
    }};
}

/// The same for an instruction that has no other effect, so that the compiler may move or drop it.
#[cfg(target_arch = "nvptx64")]
macro_rules! pure {
    ($template:expr, $class:ident $(, $($inputs:tt)*)?) => {{
        let result;
        // SAFETY: the instruction only computes its result from its operands.
        unsafe { core::arch::asm!($template, out($class) result, $($($inputs)*,)? options(pure, nomem, nostack)) };
        result
    }};
}

#[cfg(target_arch = "nvptx64")]
use {effect, pure, result_of};
