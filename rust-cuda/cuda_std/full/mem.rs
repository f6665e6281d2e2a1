//! The heap, and the sizes of shared memory.

use crate::gpu_only;

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    /// The driver's. The result is a multiple of 16, or null.
    pub fn malloc(size: usize) -> *mut core::ffi::c_void;
    /// The driver's.
    pub fn free(ptr: *mut core::ffi::c_void);
}

/// What `Box` and `Vec` use in a kernel: the driver's heap, which has 8 MiB unless the host sets another limit.
#[derive(Clone, Copy, Debug)]
pub struct CUDAAllocator;

/// The allocator of every kernel.
#[cfg(target_arch = "nvptx64")]
#[global_allocator]
pub static GLOBAL_ALLOCATOR: CUDAAllocator = CUDAAllocator;

// SAFETY: a block comes from `malloc`. One that needs more than its alignment starts further in, after a note of where.
#[cfg(target_arch = "nvptx64")]
unsafe impl core::alloc::GlobalAlloc for CUDAAllocator {
    unsafe fn alloc(&self, layout: core::alloc::Layout) -> *mut u8 {
        let spare = if layout.align() > 16 { layout.align() } else { 0 };
        // SAFETY: the aligned address is 16 to `spare` bytes into the block.
        unsafe {
            let block = malloc(layout.size() + spare).cast::<u8>();
            if spare == 0 || block.is_null() {
                return block;
            }
            let aligned = block.add(spare - block.addr() % spare);
            aligned.cast::<*mut u8>().sub(1).write(block);
            aligned
        }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: core::alloc::Layout) {
        // SAFETY: `alloc` made it with the same layout.
        unsafe { free(if layout.align() > 16 { ptr.cast::<*mut u8>().sub(1).read() } else { ptr }.cast()) }
    }
}

/// The bytes of dynamic shared memory that each block has.
#[gpu_only]
#[inline]
pub fn dynamic_smem_size() -> u32 {
    super::pure!("mov.u32 {}, %dynamic_smem_size;", reg32)
}

/// The bytes of static and dynamic shared memory that each block has, rounded up as the card allocates them.
#[gpu_only]
#[inline]
pub fn total_smem_size() -> u32 {
    super::pure!("mov.u32 {}, %total_smem_size;", reg32)
}

/// `CStr::from_ptr` calls this, and the GPU has no C library.
#[cfg(target_arch = "nvptx64")]
#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const core::ffi::c_char) -> usize {
    // SAFETY: the caller passes a string that ends in a zero.
    (0..).take_while(|&i| unsafe { *text.add(i) } != 0).count()
}
