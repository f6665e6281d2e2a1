//! Loads the driver on first use, and stands in for it at link time.
//!
//! cust calls `cuInit` and the rest as ordinary symbols, which would tie the build to a toolkit and the binary to
//! `libcuda`. So we define those symbols ourselves, hidden: exported from `liboxgemm.so`, they would shadow the
//! driver's own for the rest of the process.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::OnceLock;

use libloading::Library;

use super::status::Status;

/// The driver's file name.
pub const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// The driver, or the loader's reason why there is none.
pub fn library() -> Result<&'static Library, &'static str> {
    static DRIVER: OnceLock<Result<Library, String>> = OnceLock::new();
    // SAFETY: the driver is made to be loaded at run time, and we never unload it.
    let loaded = DRIVER.get_or_init(|| unsafe { Library::new(LIBRARY) }.map_err(|error| error.to_string()));
    loaded.as_ref().map_err(String::as_str)
}

/// Looks up a function of the driver.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn resolve<F: Copy>(name: &str) -> Result<F, u32> {
    let library = library().map_err(|_| Status::NO_DEVICE)?;
    // SAFETY: the caller vouches for the type, and the library outlives the pointer.
    unsafe { library.get::<F>(name.as_bytes()) }.map(|symbol| *symbol).map_err(|_| Status::CALL_NEEDS_NEWER_DRIVER)
}

thread_local! {
    static LAST_FAILURE: Cell<Status> = const { Cell::new(Status { call: "cust", code: Status::UNKNOWN }) };
}

/// The call and code behind the last error that cust saw on this thread; cust's own enum drops both.
pub fn last_failure() -> Status {
    LAST_FAILURE.get()
}

/// Remembers a failure, and gives cust a code that its enum has: any other would be undefined behaviour there.
pub fn for_cust(status: Status) -> u32 {
    if status.code != 0 {
        LAST_FAILURE.set(status);
    }
    match status.code {
        known @ (0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600) => known,
        known @ (700..=705 | 708..=720 | 800..=809 | 900..=911) => known,
        _ => Status::UNKNOWN,
    }
}

/// `cuGetErrorString` where there is no driver. Were it to fail, formatting a `CudaError` would panic.
///
/// # Safety
/// `text` must be writable.
pub unsafe fn describe_without_driver(_code: u32, text: *mut *const c_char) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { text.write(c"no NVIDIA driver is installed".as_ptr()) };
    0
}

/// Defines the linker symbol `$name`, private to this binary, as a jump to `$target`.
macro_rules! hidden_symbol {
    ($name:ident, $target:path) => {
        #[cfg(target_vendor = "apple")]
        $crate::forward::hidden_symbol!(@jump "_", ".private_extern", $name, $target);
        // A DLL exports only what it lists.
        #[cfg(windows)]
        $crate::forward::hidden_symbol!(@jump "", ".globl", $name, $target);
        #[cfg(not(any(target_vendor = "apple", windows)))]
        $crate::forward::hidden_symbol!(@jump "", ".hidden", $name, $target);
    };
    (@jump $prefix:literal, $hide:literal, $name:ident, $target:path) => {
        #[cfg(target_arch = "aarch64")]
        $crate::forward::hidden_symbol!(@define "b", $prefix, $hide, $name, $target);
        #[cfg(not(target_arch = "aarch64"))]
        $crate::forward::hidden_symbol!(@define "jmp", $prefix, $hide, $name, $target);
    };
    (@define $jump:literal, $prefix:literal, $hide:literal, $name:ident, $target:path) => {
        std::arch::global_asm!(
            ".p2align 2",
            concat!(".globl ", $prefix, stringify!($name)),
            concat!($hide, " ", $prefix, stringify!($name)),
            concat!($prefix, stringify!($name), ": ", $jump, " {}"),
            sym $target,
        );
    };
}

/// For each driver function: a Rust function that returns its raw [`Status`], and the symbol that cust links to.
/// What follows `=>` is done when cust's call has succeeded.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(or $fallback:path)? $(=> $after:expr)?;)*) => {
        $(
            /// Calls the driver's function of this name.
            ///
            /// # Safety
            /// As in CUDA's Driver API reference.
            #[inline]
            pub unsafe fn $name($($argument: $type),*) -> $crate::status::Status {
                type Function = unsafe extern "C" fn($($type),*) -> u32;
                static FUNCTION: std::sync::OnceLock<Result<Function, u32>> = std::sync::OnceLock::new();
                let call = stringify!($name);
                // SAFETY: the table gives the function's type, and the caller keeps to its contract.
                let code = unsafe {
                    match *FUNCTION.get_or_init(|| $crate::forward::resolve(call)) {
                        Ok(function) => function($($argument),*),
                        Err(_code) => forward!(@missing _code, ($($argument),*) $(, $fallback)?),
                    }
                };
                $crate::status::Status { call, code }
            }

            $crate::forward::hidden_symbol!($name, shims::$name);
        )*

        mod shims {
            use super::*;

            $(pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
                type Function = unsafe extern "C" fn($($type),*) -> u32;
                // SAFETY: our caller believes that it calls the driver, and a stand-in's functions have the driver's types.
                unsafe {
                    match $crate::stand_in::active().map(|stand_in| stand_in.find(stringify!($name))) {
                        None => {
                            let status = super::$name($($argument),*);
                            $(if status.code == 0 { $after })?
                            $crate::forward::for_cust(status)
                        }
                        Some(None) => $crate::stand_in::refuse(stringify!($name)),
                        Some(Some(function)) => std::mem::transmute::<*const (), Function>(function)($($argument),*),
                    }
                }
            })*
        }

        // GNU ld reads each library once, and ours before cust's. This makes it keep the object with the symbols
        // although nothing has asked for them yet.
        #[used]
        static KEEP: u8 = 0;
    };
    (@missing $code:ident, $arguments:tt) => { $code };
    (@missing $code:ident, ($($argument:ident),*), $fallback:path) => { $fallback($($argument),*) };
}

pub(super) use forward;
pub(super) use hidden_symbol;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_newer_than_cust_is_kept_but_not_handed_to_it() {
        assert_eq!(for_cust(Status { call: "cuInit", code: 912 }), Status::UNKNOWN);
        assert_eq!(for_cust(Status { call: "cuCtxSynchronize", code: 0 }), 0);
        assert_eq!(last_failure(), Status { call: "cuInit", code: 912 });
        assert_eq!(for_cust(Status { call: "cuInit", code: 803 }), 803);
    }

    #[test]
    fn cust_errors_format_with_or_without_a_driver() {
        assert!(cust::error::CudaError::NoDevice.to_string().len() > 10);
    }
}
