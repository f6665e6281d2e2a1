//! crates.io's cust 0.3.2, whole, with no need for the CUDA toolkit. With no GPU it runs on oxgemm's emulator.
//!
//! ```
//! use cust::prelude::*;
//!
//! const PTX: &str = "
//!     .version 7.0
//!     .target sm_70
//!     .address_size 64
//!     .entry answer(.param .u64 out) {
//!         .reg .u64 %out;
//!         ld.param.u64 %out, [out];
//!         st.u32 [%out], 42;
//!     }";
//! let _context = cust::quick_init()?;
//! let (module, stream) = (Module::from_ptx(PTX, &[])?, Stream::new(StreamFlags::NON_BLOCKING, None)?);
//! let out = DeviceBuffer::from_slice(&[0u32])?;
//! // SAFETY: the kernel writes one word.
//! unsafe { launch!(module.answer<<<1, 1, 0, stream>>>(out.as_device_ptr())) }?;
//! stream.synchronize()?;
//! assert_eq!(out.as_host_vec()?, [42]);
//! # Ok::<(), cust::error::CudaError>(())
//! ```

mod sides;
mod stand_in;

pub use published::*;

/// The most used types, and [`launch!`].
pub mod prelude {
    pub use published::prelude::*;

    pub use crate::launch;
}

#[doc(hidden)]
pub mod __private {
    pub use published::launch;

    pub use crate::sides::Sides;
    pub use crate::stand_in::with_argument_sizes;

    pub fn size_within<T>(_: Option<T>) -> usize {
        size_of::<T>()
    }
}

/// Launches a kernel: `launch!(module.kernel<<<grid, block, shared_bytes, stream>>>(arguments...))`, or the same with a
/// [`Function`](function::Function) in place of `module.kernel`.
///
/// It is the published macro, but a grid or a block may also be of `usize`, or a vector of today's glam or vek. Convert a
/// type of your own with `GridSize::from` or `BlockSize::from` first. It also notes how large each argument is: the
/// driver's interface doesn't say, and the emulator would read past too short a list.
#[macro_export]
macro_rules! launch {
    ($module:ident . $name:ident <<<$grid:expr, $block:expr, $shared:expr, $stream:ident>>>($($argument:expr),* $(,)?)) => {
        match $module.get_function(::core::stringify!($name)) {
            ::core::result::Result::Ok(function) => {
                $crate::launch!(function<<<$grid, $block, $shared, $stream>>>($($argument),*))
            }
            ::core::result::Result::Err(error) => ::core::result::Result::Err(error),
        }
    };
    ($function:ident <<<$grid:expr, $block:expr, $shared:expr, $stream:ident>>>($($argument:expr),* $(,)?)) => {{
        // The arguments are only typed here, never evaluated.
        let _noted = $crate::__private::with_argument_sizes(&[
            $($crate::__private::size_within(if false { ::core::option::Option::Some($argument) } else { ::core::option::Option::None })),*
        ]);
        let (grid, block) = ($crate::__private::Sides::sides(&$grid), $crate::__private::Sides::sides(&$block));
        $crate::__private::launch!($function<<<grid, block, $shared, $stream>>>($($argument),*))
    }};
}
