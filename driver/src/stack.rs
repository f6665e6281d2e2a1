//! Room for a kernel that calls through pointers, as `dyn` and `core::fmt` do. The driver can't work out such a
//! kernel's stack, and its default of 1 KiB for each thread is too little.

use std::ffi::{CStr, c_char, c_void};

use super::stand_in::say;
use super::sys;
use crate::Result;

const STACK_SIZE: u32 = 0;
const BYTES: usize = 8 << 10;

/// Deepens the current context's stacks, if this module needs that.
pub fn fit(ptx: &[u8]) -> Result<()> {
    if !String::from_utf8_lossy(ptx).contains(".callprototype") {
        return Ok(());
    }
    let mut bytes = 0;
    // SAFETY: the pointer is to a local.
    unsafe {
        sys::cuCtxGetLimit(&mut bytes, STACK_SIZE).check()?;
        sys::cuCtxSetLimit(STACK_SIZE, bytes.max(BYTES)).check()
    }
}

/// The module is loaded by now, and its other kernels work with any stack.
fn fit_or_warn(ptx: &[u8]) {
    if let Err(error) = fit(ptx) {
        say(&format!("warning: a kernel that calls through pointers may overrun its stack, which can't grow: {error}"));
    }
}

/// For a module that cust has loaded from memory.
///
/// # Safety
/// `image` must be one that the driver took: PTX ends with a zero, and a binary image soon has one.
pub unsafe fn fit_image(image: *const c_void) {
    // SAFETY: the caller's promise.
    fit_or_warn(unsafe { CStr::from_ptr(image.cast()) }.to_bytes());
}

/// For a module that cust has loaded from a file.
///
/// # Safety
/// `path` must be a C string.
pub unsafe fn fit_file(path: *const c_char) {
    // SAFETY: the caller's promise.
    fit_or_warn(&std::fs::read(&*unsafe { CStr::from_ptr(path) }.to_string_lossy()).unwrap_or_default());
}
