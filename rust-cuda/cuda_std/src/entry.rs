//! How a kernel's parameters cross from the host. For `#[kernel]` and `kernel!` alone.
//!
//! Each becomes two parameters of the entry, of which the second is usually `()` and so vanishes. The choice is made
//! from the type and not from its spelling, so that an alias of a slice is a slice.

use core::marker::PhantomData;

const VALUE: u8 = 0;
const SLICE: u8 = 1;
const OVERALIGNED: u8 = 2;

/// `Kind::<T>::KIND` says how a `T` is passed. An inherent constant wins over the trait's.
pub struct Kind<T>(PhantomData<T>);

impl<T> Kind<&[T]> {
    pub const KIND: u8 = SLICE;
}

impl Kind<&str> {
    pub const KIND: u8 = SLICE;
}

pub trait ByValue {
    const KIND: u8;
}

impl<T> ByValue for Kind<T> {
    const KIND: u8 = if align_of::<T>() > 16 { OVERALIGNED } else { VALUE };
}

pub trait Pass<const KIND: u8> {
    type First;
    type Second;

    /// # Safety
    /// The two must be what the host made of a valid `Self`.
    unsafe fn join(first: Self::First, second: Self::Second) -> Self;
}

impl<T> Pass<VALUE> for T {
    type First = T;
    type Second = ();

    #[inline(always)]
    unsafe fn join(value: T, (): ()) -> T {
        value
    }
}

/// rustc crashes on a parameter that is aligned beyond 16 bytes. The driver copies each parameter by itself, so the
/// host need not know.
#[repr(C, packed(16))]
pub struct Packed<T>(T);

impl<T> Pass<OVERALIGNED> for T {
    type First = Packed<T>;
    type Second = ();

    #[inline(always)]
    unsafe fn join(value: Packed<T>, (): ()) -> T {
        value.0
    }
}

impl<'a, T> Pass<SLICE> for &'a [T] {
    /// Unlike a raw pointer, a reference tells LLVM that nothing writes here, and it then uses the read-only cache.
    type First = &'a [T; 0];
    type Second = usize;

    #[inline(always)]
    unsafe fn join(start: Self::First, len: usize) -> Self {
        // SAFETY: the host passed `len` elements, and LLVM puts no upper bound on what a reference may reach.
        unsafe { core::slice::from_raw_parts(start.as_ptr(), len) }
    }
}

impl<'a> Pass<SLICE> for &'a str {
    type First = &'a [u8; 0];
    type Second = usize;

    #[inline(always)]
    unsafe fn join(start: Self::First, len: usize) -> Self {
        // SAFETY: the host passed a string.
        unsafe { core::str::from_utf8_unchecked(<&[u8] as Pass<SLICE>>::join(start, len)) }
    }
}

#[diagnostic::on_unimplemented(
    message = "a kernel's parameter must be `Copy`, and `{Self}` is not",
    note = "every thread gets the same parameters, so take what the kernel writes as `*mut T`"
)]
pub trait Parameter {}

#[diagnostic::do_not_recommend]
impl<T: Copy> Parameter for T {}

#[inline(always)]
pub fn require_copy<T: Parameter>() {}

/// The entry of a `#[kernel]`. `PtxBuilder` takes its entries from `kernel!` instead, and sets `oxgemm_split`.
#[cfg(target_arch = "nvptx64")]
#[allow(unexpected_cfgs)]
mod declare {
    #[cfg(not(oxgemm_split))]
    #[macro_export]
    #[allow_internal_unstable(abi_ptx)]
    macro_rules! __entry {
        ($name:literal $body:ident $([$($if:tt)*] $first:ident $second:ident ($type:ty))*) => {
            #[allow(improper_ctypes_definitions, improper_gpu_kernel_arg, unknown_lints, unused_imports, unused_unsafe)]
            const _: () = {
                use $crate::entry::ByValue as _;

                #[unsafe(export_name = $name)]
                unsafe extern "ptx-kernel" fn __entry($(
                    $($if)* $first: <$type as $crate::entry::Pass<{ $crate::entry::Kind::<$type>::KIND }>>::First,
                    $($if)* $second: <$type as $crate::entry::Pass<{ $crate::entry::Kind::<$type>::KIND }>>::Second,
                )*) {
                    $($($if)* $crate::entry::require_copy::<$type>();)*
                    // SAFETY: whoever launches the kernel vouches for its parameters.
                    unsafe {
                        $body($(
                            $($if)*
                            <$type as $crate::entry::Pass<{ $crate::entry::Kind::<$type>::KIND }>>::join($first, $second)
                        ),*)
                    }
                }
            };
        };
    }

    #[cfg(oxgemm_split)]
    #[macro_export]
    macro_rules! __entry {
        ($($ignored:tt)*) => {};
    }
}
