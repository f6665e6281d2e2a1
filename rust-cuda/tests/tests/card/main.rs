//! Launches the kernels of `kernels` and `split`, and builds crates that must be refused.

mod builder;
mod language;
mod maths;
mod traps;

use std::ffi::c_void;

use cust::error::CudaResult;
use cust::function::BlockSize;
use cust::memory::DeviceCopy;
use cust::prelude::*;

static PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

/// A module, loaded.
struct Card {
    module: Module,
    stream: Stream,
    _context: Context,
}

/// A launch's arguments, of any types.
#[macro_export]
macro_rules! arguments {
    ($($value:expr),*) => {
        &[$(std::ptr::from_ref(&$value).cast_mut().cast()),*]
    };
}

impl Card {
    fn new(ptx: &str) -> Self {
        let _context = cust::quick_init().unwrap();
        Self {
            module: Module::from_ptx(ptx, &[]).unwrap(),
            stream: Stream::new(StreamFlags::DEFAULT, None).unwrap(),
            _context,
        }
    }

    /// With 256 bytes of dynamic shared memory.
    fn run(&self, name: &str, grid: usize, block: impl Into<BlockSize>, arguments: &[*mut c_void]) -> CudaResult<()> {
        // SAFETY: each test passes what its kernel takes.
        unsafe { self.stream.launch(&self.module.get_function(name)?, grid as u32, block, 256, arguments) }?;
        self.stream.synchronize()
    }
}

fn upload<T: DeviceCopy>(values: &[T]) -> DeviceBuffer<T> {
    DeviceBuffer::from_slice(values).unwrap()
}
