//! The driver's functions, one line each. CUDA's Driver API reference says what their arguments mean.
//!
//! Enumerations are plain integers here, because a newer driver returns values that cust's bindings lack.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};

use super::forward::forward;
use super::stack;

/// An opaque handle of the driver, or an untyped pointer.
pub type Raw = *mut c_void;

type HostFn = Option<unsafe extern "C" fn(Raw)>;

forward! {
    // Everything that cust 0.3.2 calls, whether or not we use that part of it.
    cuArray3DCreate_v2(a: *mut Raw, b: *const c_void);
    cuArray3DGetDescriptor_v2(a: Raw, b: Raw);
    cuArrayDestroy(a: Raw);
    cuCtxCreate_v2(a: *mut Raw, b: u32, c: i32);
    cuCtxDestroy_v2(a: Raw);
    cuCtxGetApiVersion(a: Raw, b: *mut u32);
    cuCtxGetCacheConfig(a: *mut u32);
    cuCtxGetCurrent(a: *mut Raw);
    cuCtxGetDevice(a: *mut i32);
    cuCtxGetFlags(a: *mut u32);
    cuCtxGetLimit(a: *mut usize, b: u32);
    cuCtxGetSharedMemConfig(a: *mut u32);
    cuCtxGetStreamPriorityRange(a: *mut i32, b: *mut i32);
    cuCtxPopCurrent_v2(a: *mut Raw);
    cuCtxPushCurrent_v2(a: Raw);
    cuCtxSetCacheConfig(a: u32);
    cuCtxSetCurrent(a: Raw);
    cuCtxSetLimit(a: u32, b: usize);
    cuCtxSetSharedMemConfig(a: u32);
    cuCtxSynchronize();
    cuDestroyExternalMemory(a: Raw);
    cuDeviceGet(a: *mut i32, b: i32);
    cuDeviceGetAttribute(a: *mut i32, b: u32, c: i32);
    cuDeviceGetCount(a: *mut i32);
    cuDeviceGetName(a: *mut c_char, b: i32, c: i32);
    cuDevicePrimaryCtxRelease_v2(a: i32);
    cuDevicePrimaryCtxReset_v2(a: i32);
    cuDevicePrimaryCtxRetain(a: *mut Raw, b: i32);
    cuDevicePrimaryCtxSetFlags_v2(a: i32, b: u32);
    cuDeviceTotalMem_v2(a: *mut usize, b: i32);
    cuDriverGetVersion(a: *mut i32);
    cuEventCreate(a: *mut Raw, b: u32);
    cuEventDestroy_v2(a: Raw);
    cuEventElapsedTime(a: *mut f32, b: Raw, c: Raw);
    cuEventQuery(a: Raw);
    cuEventRecord(a: Raw, b: Raw);
    cuEventSynchronize(a: Raw);
    cuExternalMemoryGetMappedBuffer(a: *mut u64, b: Raw, c: *const c_void);
    cuFuncGetAttribute(a: *mut i32, b: u32, c: Raw);
    cuFuncSetCacheConfig(a: Raw, b: u32);
    cuFuncSetSharedMemConfig(a: Raw, b: u32);
    cuGraphAddKernelNode(a: *mut Raw, b: Raw, c: *const Raw, d: usize, e: *const c_void);
    cuGraphCreate(a: *mut Raw, b: u32);
    cuGraphDebugDotPrint(a: Raw, b: *const c_char, c: u32);
    cuGraphDestroy(a: Raw);
    cuGraphGetEdges(a: Raw, b: *mut Raw, c: *mut Raw, d: *mut usize);
    cuGraphGetNodes(a: Raw, b: *mut Raw, c: *mut usize);
    cuGraphKernelNodeGetParams(a: Raw, b: Raw);
    cuGraphNodeGetType(a: Raw, b: *mut u32);
    cuImportExternalMemory(a: *mut Raw, b: *const c_void);
    cuInit(a: u32);
    cuLaunchHostFunc(a: Raw, b: HostFn, c: Raw);
    cuLaunchKernel(a: Raw, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32, i: Raw, j: *mut Raw, k: *mut Raw);
    cuLinkAddData_v2(a: Raw, b: u32, c: Raw, d: usize, e: *const c_char, f: u32, g: *mut u32, h: *mut Raw);
    cuLinkComplete(a: Raw, b: *mut Raw, c: *mut usize);
    cuLinkCreate_v2(a: u32, b: *mut u32, c: *mut Raw, d: *mut Raw);
    cuLinkDestroy(a: Raw);
    cuMemAdvise(a: u64, b: usize, c: u32, d: i32);
    cuMemAllocAsync(a: *mut u64, b: usize, c: Raw);
    cuMemAllocHost_v2(a: *mut Raw, b: usize);
    cuMemAllocManaged(a: *mut u64, b: usize, c: u32);
    cuMemAlloc_v2(a: *mut u64, b: usize);
    cuMemFreeAsync(a: u64, b: Raw);
    cuMemFreeHost(a: Raw);
    cuMemFree_v2(a: u64);
    cuMemGetInfo_v2(a: *mut usize, b: *mut usize);
    cuMemPrefetchAsync(a: u64, b: usize, c: i32, d: Raw);
    cuMemcpy2D_v2(a: *const c_void);
    cuMemcpyAtoH_v2(a: Raw, b: Raw, c: usize, d: usize);
    cuMemcpyDtoDAsync_v2(a: u64, b: u64, c: usize, d: Raw);
    cuMemcpyDtoD_v2(a: u64, b: u64, c: usize);
    cuMemcpyDtoHAsync_v2(a: Raw, b: u64, c: usize, d: Raw);
    cuMemcpyDtoH_v2(a: Raw, b: u64, c: usize);
    cuMemcpyHtoA_v2(a: Raw, b: usize, c: *const c_void, d: usize);
    cuMemcpyHtoDAsync_v2(a: u64, b: *const c_void, c: usize, d: Raw);
    cuMemcpyHtoD_v2(a: u64, b: *const c_void, c: usize);
    cuMemsetD16Async(a: u64, b: u16, c: usize, d: Raw);
    cuMemsetD16_v2(a: u64, b: u16, c: usize);
    cuMemsetD32Async(a: u64, b: u32, c: usize, d: Raw);
    cuMemsetD32_v2(a: u64, b: u32, c: usize);
    cuMemsetD8Async(a: u64, b: u8, c: usize, d: Raw);
    cuMemsetD8_v2(a: u64, b: u8, c: usize);
    cuModuleGetFunction(a: *mut Raw, b: Raw, c: *const c_char);
    cuModuleGetGlobal_v2(a: *mut u64, b: *mut usize, c: Raw, d: *const c_char);
    cuModuleLoad(a: *mut Raw, b: *const c_char) => stack::fit_file(b);
    cuModuleLoadData(a: *mut Raw, b: *const c_void) => stack::fit_image(b);
    cuModuleLoadDataEx(a: *mut Raw, b: *const c_void, c: u32, d: *mut u32, e: *mut Raw) => stack::fit_image(b);
    cuModuleUnload(a: Raw);
    cuOccupancyAvailableDynamicSMemPerBlock(a: *mut usize, b: Raw, c: i32, d: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(a: *mut i32, b: Raw, c: i32, d: usize);
    cuOccupancyMaxPotentialBlockSize(a: *mut i32, b: *mut i32, c: Raw, d: Raw, e: usize, f: i32);
    cuStreamCreateWithPriority(a: *mut Raw, b: u32, c: i32);
    cuStreamDestroy_v2(a: Raw);
    cuStreamGetFlags(a: Raw, b: *mut u32);
    cuStreamGetPriority(a: Raw, b: *mut i32);
    cuStreamSynchronize(a: Raw);
    cuStreamWaitEvent(a: Raw, b: Raw, c: u32);
    cuSurfObjectCreate(a: *mut u64, b: *const c_void);
    cuSurfObjectDestroy(a: u64);
    cuSurfObjectGetResourceDesc(a: Raw, b: u64);
    cuTexObjectCreate(a: *mut u64, b: *const c_void, c: *const c_void, d: *const c_void);
    cuTexObjectDestroy(a: u64);
    cuTexObjectGetResourceDesc(a: Raw, b: u64);
    cuTexObjectGetResourceViewDesc(a: Raw, b: u64);
    cuGetErrorString(a: u32, b: *mut *const c_char) or super::forward::describe_without_driver;

    // What programs often call through `cust::sys`.
    cuLaunchCooperativeKernel(a: Raw, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32, i: Raw, j: *mut Raw);
    cuMemAllocPitch_v2(a: *mut u64, b: *mut usize, c: usize, d: usize, e: u32);
    cuStreamCreate(a: *mut Raw, b: u32);
    cuStreamQuery(a: Raw);

    // What cust lacks.
    cuCtxGetId(a: Raw, b: *mut u64);
    cuDeviceGetPCIBusId(a: *mut c_char, b: i32, c: i32);
    cuFuncSetAttribute(a: Raw, b: u32, c: i32);
    cuGetErrorName(a: u32, b: *mut *const c_char);
    cuGraphExecDestroy(a: Raw);
    cuGraphInstantiateWithFlags(a: *mut Raw, b: Raw, c: u64);
    cuGraphLaunch(a: Raw, b: Raw);
    cuGraphRetainUserObject(a: Raw, b: Raw, c: u32, d: u32);
    cuGraphUpload(a: Raw, b: Raw);
    cuLaunchKernelEx(a: *const c_void, b: Raw, c: *mut Raw, d: *mut Raw);
    cuMemAllocFromPoolAsync(a: *mut u64, b: usize, c: Raw, d: Raw);
    cuMemPoolCreate(a: *mut Raw, b: *const c_void);
    cuMemPoolSetAttribute(a: Raw, b: u32, c: Raw);
    cuMemPoolTrimTo(a: Raw, b: usize);
    cuPointerGetAttribute(a: Raw, b: u32, c: u64);
    cuStreamBeginCapture_v2(a: Raw, b: u32);
    cuStreamEndCapture(a: Raw, b: *mut Raw);
    cuStreamGetCaptureInfo_v2(a: Raw, b: *mut u32, c: *mut u64, d: *mut Raw, e: *mut *const Raw, f: *mut usize);
    cuThreadExchangeStreamCaptureMode(a: *mut u32);
    cuUserObjectCreate(a: *mut Raw, b: Raw, c: HostFn, d: u32, e: u32);
    cuUserObjectRelease(a: Raw, b: u32);
    cuTensorMapEncodeTiled(
        map: Raw, element: u32, rank: u32, address: u64, sizes: *const u64, strides: *const u64, box_sizes: *const u32,
        steps: *const u32, interleave: u32, swizzle: u32, l2_promotion: u32, fill: u32
    );
}
