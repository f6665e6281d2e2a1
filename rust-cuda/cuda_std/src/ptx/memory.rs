//! Loads, stores and atomics. A value has 1, 2, 4, 8 or 16 bytes, and its address is a multiple of its size.

use core::mem::transmute_copy;

core::arch::global_asm!(".extern .shared .align 1024 .b8 dynamic_shared[];");

/// The start of the block's shared memory, a multiple of 1024.
#[inline(always)]
pub fn shared_base() -> u32 {
    pure!("mov.u32 {}, dynamic_shared;", reg32)
}

/// The address of the kernel's parameter. The PTX builder fills in its name.
#[inline(always)]
pub fn params_address() -> u64 {
    pure!("mov.b64 {0}, __oxgemm_params; cvta.param.u64 {0}, {0};", reg64)
}

macro_rules! load {
    ($(#[$doc:meta] $name:ident($address:ty, $class:ident) = $op:literal;)*) => {$(
        #[$doc]
        ///
        /// # Safety
        /// Any bits must be a valid `T`.
        #[inline(always)]
        pub unsafe fn $name<T: Copy>(address: $address) -> T {
            const { assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16)) };
            let (mut half, mut w) = (0u16, [0u32; 4]);
            match size_of::<T>() {
                1 => ptx!(concat!($op, ".u8 {}, [{}];"), out(reg16) half, in($class) address),
                2 => ptx!(concat!($op, ".b16 {}, [{}];"), out(reg16) half, in($class) address),
                4 => ptx!(concat!($op, ".b32 {}, [{}];"), out(reg32) w[0], in($class) address),
                8 => ptx!(concat!($op, ".v2.b32 {{{}, {}}}, [{}];"),
                          out(reg32) w[0], out(reg32) w[1], in($class) address),
                _ => ptx!(concat!($op, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                          out(reg32) w[0], out(reg32) w[1], out(reg32) w[2], out(reg32) w[3], in($class) address),
            }
            // SAFETY: the source is no smaller than `T`, and the caller accepts any bits.
            unsafe { if size_of::<T>() <= 2 { transmute_copy(&half) } else { transmute_copy(&w) } }
        }
    )*};
}

load! {
    /// Reads global memory.
    load_global(u64, reg64) = "ld.global";
    /// Reads shared memory.
    load_shared(u32, reg32) = "ld.shared";
}

macro_rules! store {
    ($(#[$doc:meta] $name:ident($address:ty, $class:ident) = $op:literal;)*) => {$(
        #[$doc]
        ///
        /// # Safety
        /// `T` must have no padding.
        #[inline(always)]
        pub unsafe fn $name<T: Copy>(address: $address, value: T) {
            const { assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16)) };
            let (mut half, mut w) = (0u16, [0u32; 4]);
            let to: *mut T = if size_of::<T>() <= 2 { (&raw mut half).cast() } else { (&raw mut w).cast() };
            // SAFETY: the place is no smaller than `T`, all of whose bytes are initialised.
            unsafe { to.write_unaligned(value) };
            match size_of::<T>() {
                1 => ptx!(concat!($op, ".u8 [{}], {};"), in($class) address, in(reg16) half),
                2 => ptx!(concat!($op, ".b16 [{}], {};"), in($class) address, in(reg16) half),
                4 => ptx!(concat!($op, ".b32 [{}], {};"), in($class) address, in(reg32) w[0]),
                8 => ptx!(concat!($op, ".v2.b32 [{}], {{{}, {}}};"),
                          in($class) address, in(reg32) w[0], in(reg32) w[1]),
                _ => ptx!(concat!($op, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                          in($class) address, in(reg32) w[0], in(reg32) w[1], in(reg32) w[2], in(reg32) w[3]),
            }
        }
    )*};
}

store! {
    /// Writes global memory.
    store_global(u64, reg64) = "st.global";
    /// The same, for what isn't needed again soon: L2 drops it first.
    store_streaming(u64, reg64) = "st.global.cs";
    /// Writes shared memory.
    store_shared(u32, reg32) = "st.shared";
}

/// Has L2 fetch the line that holds an address.
#[inline(always)]
pub fn prefetch_global(address: u64) {
    ptx!("prefetch.global.L2 [{}];", in(reg64) address);
}

/// No instruction: only the emulator cares.
#[inline(always)]
pub fn leave_undefined(_address: u32, _bytes: u32) {}

/// Adds to a word of global memory, and returns what it held.
#[inline(always)]
pub fn atomic_add(address: u64, value: u32) -> u32 {
    let old;
    ptx!("atom.global.add.u32 {}, [{}], {};", out(reg32) old, in(reg64) address, in(reg32) value);
    old
}
