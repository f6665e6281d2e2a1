//! Dynamic shared memory. For static shared memory, see [`address_space`](crate::address_space).

use crate::gpu_only;

/// A `*mut T` to static shared memory for `N` of them, which is not initialised: `shared_array![T; N]`. Each use has its own.
///
/// Programs for earlier versions of rust-cuda use this in place of [`address_space`](crate::address_space).
#[macro_export]
macro_rules! shared_array {
    ($element:ty; $count:expr) => {{
        #[$crate::address_space(shared)]
        static mut SHARED_ARRAY: ::core::mem::MaybeUninit<[$element; $count]> = ::core::mem::MaybeUninit::uninit();
        (&raw mut SHARED_ARRAY).cast::<$element>()
    }};
}

/// The start of the shared memory that the launch asked for, a multiple of 16 bytes. It is not initialised, and every
/// call gives the same address.
#[gpu_only]
#[inline]
pub fn dynamic_shared_mem<T>() -> *mut T {
    unsafe extern "C" {
        // The builder puts this in shared memory.
        static mut __oxgemm_dynamic_shared: [u8; 0];
    }
    (&raw mut __oxgemm_dynamic_shared).cast()
}
