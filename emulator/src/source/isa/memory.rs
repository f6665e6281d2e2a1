//! Loads and stores.

use super::own;
use crate::machine::access::Place;
use crate::machine::shadow::Op;
use crate::machine::shared::BASE;
use crate::source::schedule::{step, with};

/// The start of the block's shared memory.
#[inline(always)]
pub const fn shared_base() -> u32 {
    BASE
}

/// The address of the kernel's parameter.
pub fn params_address() -> u64 {
    with(|machine| machine.params.as_ptr() as u64)
}

/// A loaded value, in the first 1, 2, 4, 8 or 16 bytes of an integer, which travels in registers.
#[repr(C)]
union Loaded<T: Copy> {
    bits: u128,
    value: T,
}

const fn width<T>() -> usize {
    assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16));
    size_of::<T>()
}

/// # Safety
/// `T` must have no padding.
#[inline(always)]
unsafe fn bytes_of<T>(value: &T) -> &[u8] {
    // SAFETY: every byte is initialised.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), const { width::<T>() }) }
}

/// `ld.global`
///
/// # Safety
/// Any bits must be a valid `T`.
#[inline(always)]
#[track_caller]
pub unsafe fn load_global<T: Copy>(address: u64) -> T {
    // SAFETY: the source is no smaller than `T`, and the caller accepts any bits.
    unsafe { Loaded { bits: read_global(address, const { width::<T>() }) }.value }
}

/// `ld.shared`
///
/// # Safety
/// Any bits must be a valid `T`.
#[inline(always)]
#[track_caller]
pub unsafe fn load_shared<T: Copy>(address: u32) -> T {
    // SAFETY: as in `load_global`.
    unsafe { Loaded { bits: read_shared(address, const { width::<T>() }) }.value }
}

/// `st.global`
///
/// # Safety
/// `T` must have no padding.
#[inline(always)]
#[track_caller]
pub unsafe fn store_global<T: Copy>(address: u64, value: T) {
    // SAFETY: the caller's promise.
    write_global(address, unsafe { bytes_of(&value) });
}

/// `st.global.cs`, which differs only in how long caches keep the bytes.
pub use self::store_global as store_streaming;

/// `prefetch.global.L2`, which is only a hint.
pub fn prefetch_global(_address: u64) {}

/// `st.shared`
///
/// # Safety
/// `T` must have no padding.
#[inline(always)]
#[track_caller]
pub unsafe fn store_shared<T: Copy>(address: u32, value: T) {
    // SAFETY: the caller's promise.
    write_shared(address, unsafe { bytes_of(&value) });
}

/// No instruction: the bytes count as written by this thread, and hold a NaN in every floating-point type.
#[track_caller]
pub fn leave_undefined(address: u32, bytes: u32) {
    if bytes > 0 {
        step("leave_undefined", |machine| {
            let (rank, access) = (machine.me().rank, machine.access(Op::Undefined));
            machine.write_shared(rank, address, bytes as usize, access).map(|bytes| bytes.fill(0xff))
        });
    }
}

// What follows is not generic, so it is compiled, and optimised, with this crate and not with the kernel's.

/// Calls a function that is generic over a width: with the length known, the checks fold to a few instructions.
macro_rules! by_width {
    ($len:expr, $function:ident($address:expr)) => {
        match $len {
            1 => $function::<1>($address),
            2 => $function::<2>($address),
            4 => $function::<4>($address),
            8 => $function::<8>($address),
            _ => $function::<16>($address),
        }
    };
}

#[track_caller]
fn read_global(address: u64, len: usize) -> u128 {
    #[track_caller]
    fn read<const LEN: usize>(address: u64) -> u128 {
        step("ld.global", |machine| {
            let mut bytes = [0; 16];
            machine.load(Place::Global(address), &mut bytes[..LEN])?;
            Ok(u128::from_ne_bytes(bytes))
        })
    }
    by_width!(len, read(address))
}

#[track_caller]
fn read_shared(address: u32, len: usize) -> u128 {
    #[track_caller]
    fn read<const LEN: usize>(address: u32) -> u128 {
        step("ld.shared", |machine| {
            let mut bytes = [0; 16];
            machine.load(own(machine, address), &mut bytes[..LEN])?;
            Ok(u128::from_ne_bytes(bytes))
        })
    }
    by_width!(len, read(address))
}

#[track_caller]
fn write_global(address: u64, bytes: &[u8]) {
    step("st.global", |machine| machine.store(Place::Global(address), bytes));
}

#[track_caller]
fn write_shared(address: u32, bytes: &[u8]) {
    step("st.shared", |machine| machine.store(own(machine, address), bytes));
}
