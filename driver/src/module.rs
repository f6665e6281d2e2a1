//! Compiling PTX for the card, and launching what comes of it.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, null_mut};

use super::sys::{self, Raw};
use super::{Attribute, Context, Relaxed, Status, StreamRef, Version, stack};
use crate::{Error, Result};

/// Where a launch's threads go.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Blocks of a cluster along x, y and z.
    pub cluster: [u32; 3],
    /// Dynamic shared memory per block.
    pub shared_bytes: u32,
    /// Whether the kernel may start before the one ahead of it in the stream has ended.
    pub overlaps: bool,
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl LaunchAttribute {
    const CLUSTER_DIMENSION: u32 = 4;
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

    fn new(id: u32, words: [u32; 3]) -> Self {
        let mut value = [0; 16];
        value[..3].copy_from_slice(&words);
        Self { id, padding: 0, value }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Raw,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

const _: () = assert!(size_of::<LaunchAttribute>() == 72 && size_of::<LaunchConfig>() == 56);

impl Geometry {
    /// Calls `call` with this geometry in the driver's form.
    #[inline]
    fn with_config(&self, stream: Raw, call: impl FnOnce(*const LaunchConfig) -> Status) -> Status {
        let both = [
            LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, self.cluster),
            LaunchAttribute::new(LaunchAttribute::PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]),
        ];
        let wanted = &both[usize::from(self.cluster == [1; 3])..1 + usize::from(self.overlaps)];
        let Self { grid, block, shared_bytes, .. } = *self;
        let (attributes, attribute_count) = (wanted.as_ptr(), wanted.len() as u32);
        call(&LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count })
    }
}

/// One kernel, compiled for a card.
pub struct Function {
    raw: usize,
    module: usize,
    context: Context,
}

impl Function {
    const STATIC_SHARED_BYTES: u32 = 1;
    const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

    /// Has the driver compile `ptx`, and finds the kernel `entry` in it.
    pub fn load(context: Context, ptx: &str, entry: &str) -> Result<Self> {
        if let Some(version) = Version::of_ptx(ptx) {
            Version::of_driver()?.require_reads(version)?;
        }
        let text = |text: &str| CString::new(text).map_err(|_| Error::input("PTX can't hold a zero byte"));
        let (ptx, name) = (text(ptx)?, text(entry)?);
        let (_bound, _relaxed) = (context.bind()?, Relaxed::enter()?);
        stack::fit(ptx.to_bytes())?;
        let mut function = Self { raw: 0, module: compile(&ptx, entry)?, context };
        let mut raw = null_mut();
        // SAFETY: the module is alive, and the pointer is to a local.
        if unsafe { sys::cuModuleGetFunction(&mut raw, function.module as Raw, name.as_ptr()) }.code != 0 {
            return Err(Error::input(format!("the PTX has no kernel named `{entry}`")));
        }
        function.raw = raw as usize;

        // A kernel gets more than 48 KiB of shared memory only by asking. This is a ceiling, and costs nothing.
        let mut fixed = 0;
        // SAFETY: the function is alive, and the pointer is to a local.
        unsafe {
            sys::cuFuncGetAttribute(&mut fixed, Self::STATIC_SHARED_BYTES, raw).check()?;
            let most = context.attribute(Attribute::SharedBytesPerBlock)? as i32 - fixed;
            sys::cuFuncSetAttribute(raw, Self::MAX_DYNAMIC_SHARED_BYTES, most).check()?;
        }
        Ok(function)
    }

    /// Queues the kernel. Its one parameter is copied from `params`; if it has up to 16, each starts a 64-bit word there.
    ///
    /// # Safety
    /// `params` must point at a value of the kernel's parameter type, and the memory that it names must be fit for
    /// the kernel until the kernel ends.
    #[inline]
    pub unsafe fn launch(&self, geometry: &Geometry, params: *const u8, stream: StreamRef) -> Result<()> {
        // The driver places each of `kernelParams` itself, and reads only as many as the kernel has. A packed buffer
        // would need to know where a parameter aligned to 64 bytes begins.
        let mut list: [Raw; 16] = std::array::from_fn(|word| params.wrapping_add(8 * word) as Raw);
        // SAFETY: the caller's promise.
        unsafe { self.launch_with(geometry, &mut list, stream) }
    }

    /// Queues the kernel, given the address of each of its parameters.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), for each parameter that the kernel has.
    #[inline]
    pub unsafe fn launch_with(&self, geometry: &Geometry, list: &mut [*mut c_void], stream: StreamRef) -> Result<()> {
        let (function, list) = (self.raw as Raw, list.as_mut_ptr());
        // SAFETY: the caller's promise; the configuration outlives the call.
        stream.call(|stream| unsafe {
            if geometry.overlaps || geometry.cluster != [1; 3] {
                return geometry
                    .with_config(stream, |config| sys::cuLaunchKernelEx(config.cast(), function, list, null_mut()));
            }
            // Drivers before CUDA 11.8 have only this call.
            let Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, .. } = *geometry;
            sys::cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, list, null_mut())
        })
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: we own the module, and the driver waits for kernels of it that still run.
        let _ = self.context.call(|| unsafe { sys::cuModuleUnload(self.module as Raw) });
    }
}

/// Loads a module in the current context. cust's loader has no way to get the compiler's complaints.
fn compile(ptx: &CStr, entry: &str) -> Result<usize> {
    const ERROR_LOG: u32 = 5;
    const ERROR_LOG_BYTES: u32 = 6;
    let mut log = vec![0u8; 8192];
    let mut options = [ERROR_LOG, ERROR_LOG_BYTES];
    let mut values: [Raw; 2] = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    let mut module = null_mut();
    // SAFETY: both arrays have two entries, and the log is longer than stated.
    let status = unsafe {
        sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
    };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    match status.code {
        0 => Ok(module as usize),
        Status::INVALID_PTX => Err(Error::input(format!("the driver can't compile `{entry}`:\n{}", log.trim_end()))),
        _ => Err(status.error()),
    }
}
