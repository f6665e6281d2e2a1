//! Loads, stores and atomics.

use std::mem::transmute_copy;

use crate::fault::Checked;
use crate::machine::Machine;
use crate::schedule::{step, with};
use crate::shadow::Op;
use crate::shared::BASE;

/// The start of the block's shared memory.
#[inline(always)]
pub const fn shared_base() -> u32 {
    BASE
}

/// The address of the kernel's parameter.
pub fn params_address() -> u64 {
    with(|machine| machine.params.as_ptr() as u64)
}

/// The bytes of a value, of which the first 2, 4, 8 or 16 count.
type Value = [u8; 16];

const fn width<T>() -> usize {
    assert!(matches!(size_of::<T>(), 2 | 4 | 8 | 16));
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
    unsafe { transmute_copy(&read_global(address, const { width::<T>() })) }
}

/// `ld.shared`
///
/// # Safety
/// Any bits must be a valid `T`.
#[inline(always)]
#[track_caller]
pub unsafe fn load_shared<T: Copy>(address: u32) -> T {
    // SAFETY: as in `load_global`.
    unsafe { transmute_copy(&read_shared(address, const { width::<T>() })) }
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

/// `st.shared`
///
/// # Safety
/// `T` must have no padding.
#[inline(always)]
#[track_caller]
pub unsafe fn store_shared<T: Copy>(address: u32, value: T) {
    // SAFETY: the caller's promise.
    write_shared("st.shared", address, unsafe { bytes_of(&value) });
}

/// `atom.global.add.u32`
#[track_caller]
pub fn atomic_add(address: u64, value: u32) -> u32 {
    step("atom.global", |machine| {
        machine.count_global(address, 4);
        machine.update_global(address, machine.access(Op::Atomic), |old| old.wrapping_add(value))
    })
}

// What follows is not generic, so it is compiled, and optimised, with this crate and not with the kernel's.

/// Copies with a length that the compiler knows, which is far quicker than a call to `memcpy`.
#[inline(always)]
fn widen(bytes: &[u8]) -> Value {
    let mut value = Value::default();
    match bytes.len() {
        2 => value[..2].copy_from_slice(bytes),
        4 => value[..4].copy_from_slice(bytes),
        8 => value[..8].copy_from_slice(bytes),
        _ => value.copy_from_slice(bytes),
    }
    value
}

#[track_caller]
fn read_global(address: u64, len: usize) -> Value {
    step("ld.global", |machine| {
        machine.check_alignment("global", address, len, Op::Read)?;
        let mut value = Value::default();
        machine.read_global(address, &mut value[..len], machine.access(Op::Read))?;
        machine.count_global(address, len);
        Ok(value)
    })
}

#[track_caller]
fn read_shared(address: u32, len: usize) -> Value {
    step("ld.shared", |machine| load_from_shared(machine, address, len))
}

#[inline(always)]
pub(super) fn load_from_shared(machine: &mut Machine, address: u32, len: usize) -> Checked<Value> {
    machine.check_alignment("shared", address.into(), len, Op::Read)?;
    machine.count_shared(address, len);
    machine.read_shared(address, len, machine.access(Op::Read)).map(widen)
}

#[inline]
fn check_store(machine: &Machine, space: &str, address: u64, bytes: &[u8]) -> Checked {
    machine.check_alignment(space, address, bytes.len(), Op::Write)?;
    bytes.as_chunks().0.iter().try_for_each(|&word| machine.check_not_ticket(u32::from_ne_bytes(word)))
}

#[track_caller]
fn write_global(address: u64, bytes: &[u8]) {
    step("st.global", |machine| {
        check_store(machine, "global", address, bytes)?;
        machine.write_global(address, bytes, machine.access(Op::Write))?;
        machine.count_global(address, bytes.len());
        Ok(())
    });
}

#[track_caller]
pub(super) fn write_shared(name: &'static str, address: u32, bytes: &[u8]) {
    step(name, |machine| {
        check_store(machine, "shared", address.into(), bytes)?;
        machine.count_shared(address, bytes.len());
        machine
            .write_shared(machine.me().rank, address, bytes.len(), machine.access(Op::Write))?
            .copy_from_slice(bytes);
        Ok(())
    });
}
