//! What a right program can do.

use std::sync::mpsc;

use cust::context::legacy::{Context as Legacy, ContextStack};
use cust::context::{CurrentContext, ResourceLimit};
use cust::device::DeviceAttribute;
use cust::error::CudaError;
use cust::function::FunctionAttribute;
use cust::memory::array::{ArrayFormat, ArrayObject};
use cust::memory::{AsyncCopyDestination, DeviceBox, DeviceCopy, LockedBuffer, MemoryAdvise};
use cust::prelude::*;
use rayon::prelude::*;

use crate::gpu;

#[test]
fn a_kernel_works_on_plain_pinned_and_unified_memory() {
    let gpu = gpu();
    let plain = DeviceBuffer::from_slice(&[1u32, 2, 3]).unwrap();
    let mut pinned = LockedBuffer::from_slice(&[1u32, 2, 3]).unwrap();
    let mut unified = UnifiedBuffer::from_slice(&[1u32, 2, 3]).unwrap();
    unified.prefetch_to_device(&gpu.stream, &CurrentContext::get_device().unwrap()).unwrap();
    unified.advise_read_mostly(false).unwrap();
    for words in [plain.as_device_ptr().as_raw(), pinned.as_mut_ptr() as u64, unified.as_mut_ptr() as u64] {
        gpu.scale(words, 3).unwrap();
    }
    assert_eq!([&plain.as_host_vec().unwrap()[..], &pinned, &unified], [[2, 4, 6]; 3]);
}

#[test]
fn a_grid_may_be_of_usize_and_one_too_large_is_refused() {
    let (crate::Gpu { module, stream, .. }, words) = (&gpu(), DeviceBuffer::from_slice(&[1u32; 6]).unwrap());
    // SAFETY: there are six words.
    let scale =
        |grid: usize| unsafe { launch!(module.scale<<<grid, (2usize, 1), 0, stream>>>(words.as_device_ptr(), 6u32)) };
    assert_eq!([scale(2), scale((1 << 32) + 3)], [Ok(()), Err(CudaError::InvalidValue)]);
    stream.synchronize().unwrap();
    assert_eq!(words.as_host_vec().unwrap(), [2, 2, 2, 2, 1, 1]);
}

#[test]
fn a_module_s_variables_can_be_set_and_read() {
    let (gpu, words, mut calls) = (gpu(), DeviceBox::new(&7u32).unwrap(), 0u32);
    gpu.module.get_global(c"factor").unwrap().copy_from(&6u32).unwrap();
    (0..2).for_each(|_| gpu.scale(words.as_device_ptr().as_raw(), 1).unwrap());
    gpu.module.get_global(c"calls").unwrap().copy_to(&mut calls).unwrap();
    assert_eq!((words.as_host_value().unwrap(), calls), (7 * 36, 64));
    assert_eq!(gpu.module.get_global::<u32>(c"absent").unwrap_err(), CudaError::NotFound);
    assert_eq!(gpu.module.get_function("absent").unwrap_err(), CudaError::NotFound);
}

#[test]
fn copies_and_fills_reach_just_their_bytes() {
    let (gpu, mut host) = (gpu(), LockedBuffer::new(&0u32, 7).unwrap());
    let (mut first, mut second) = (DeviceBuffer::<u32>::zeroed(7).unwrap(), DeviceBuffer::<u32>::zeroed(7).unwrap());
    first.index(0..1).set_8(1).unwrap();
    first.index(1..2).set_16(2).unwrap();
    first.index(2..5).set_32(3).unwrap();
    first.index(6..7).copy_from(&[4]).unwrap();
    second.copy_from(&first).unwrap();
    // SAFETY: the buffers outlive the wait.
    unsafe {
        second.index(4..5).set_32_async(5, &gpu.stream).unwrap();
        first.async_copy_from(&second, &gpu.stream).unwrap();
        first.async_copy_to(&mut host[..], &gpu.stream).unwrap();
        DeviceBuffer::<u8>::zeroed_async(9, &gpu.stream).unwrap().drop_async(&gpu.stream).unwrap();
    }
    gpu.stream.synchronize().unwrap();
    assert_eq!(host[..], [0x0101_0101, 0x0002_0002, 3, 3, 5, 0, 4]);
}

#[test]
fn arrays_keep_what_is_copied_to_them() {
    let (_gpu, values) = (gpu(), [1u16, 2, 3, 4, 5, 6]);
    for mut array in [ArrayObject::new_1d(6, ArrayFormat::U16, 1), ArrayObject::new_2d([3, 2], ArrayFormat::U16, 1)]
        .map(Result::unwrap)
    {
        array.copy_from(&values).unwrap();
        assert_eq!(array.as_host_vec::<u16>().unwrap(), values);
    }
}

#[test]
fn a_derived_struct_is_an_argument() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Words(u64);

    let (gpu, words) = (gpu(), DeviceBox::new(&4u32).unwrap());
    let (function, stream) = (gpu.module.get_function("scale").unwrap(), &gpu.stream);
    // SAFETY: there is one word.
    unsafe { cust::launch!(function<<<(1, 1), (1, 1, 1), 0, stream>>>(Words(words.as_device_ptr().as_raw()), 1u32,)) }
        .unwrap();
    stream.synchronize().unwrap();
    assert_eq!(words.as_host_value().unwrap(), 8);
}

#[test]
fn events_and_callbacks_follow_their_stream() {
    let (gpu, (sender, receiver)) = (gpu(), mpsc::channel());
    let [start, end, untimed] =
        [EventFlags::DEFAULT, EventFlags::DEFAULT, EventFlags::DISABLE_TIMING].map(|flags| Event::new(flags).unwrap());
    assert_eq!(end.elapsed(&start).unwrap_err(), CudaError::InvalidHandle);
    start.record(&gpu.stream).unwrap();
    gpu.stream.add_callback(Box::new(move || sender.send(7).unwrap())).unwrap();
    [&untimed, &end].iter().for_each(|event| event.record(&gpu.stream).unwrap());
    end.synchronize().unwrap();
    assert_eq!((receiver.try_recv(), end.query().unwrap()), (Ok(7), EventStatus::Ready));
    assert!(end.elapsed_time_f32(&start).unwrap() >= 0.0);
    assert_eq!(untimed.elapsed(&start).unwrap_err(), CudaError::InvalidHandle);
    let urgent = Stream::new(StreamFlags::NON_BLOCKING, Some(-100)).unwrap();
    assert_eq!(urgent.get_priority().unwrap(), CurrentContext::get_stream_priority_range().unwrap().greatest);
}

#[test]
fn occupancy_agrees_with_the_card_s_attributes() {
    let (gpu, card) = (gpu(), Device::get_device(0).unwrap());
    let (function, attribute) =
        (gpu.module.get_function("racy").unwrap(), |name| card.get_attribute(name).unwrap() as u32);
    let (grid, block) = function.suggested_launch_configuration(0, 0.into()).unwrap();
    let per_sm = attribute(DeviceAttribute::MaxThreadsPerMultiprocessor);
    assert_eq!(grid * block, attribute(DeviceAttribute::MultiprocessorCount) * per_sm);
    assert_eq!(function.suggested_launch_configuration(0, 300.into()).unwrap().1, 256);
    assert_eq!(function.max_active_blocks_per_multiprocessor(256.into(), 0).unwrap(), per_sm / 256);
    let by_shared = attribute(DeviceAttribute::MaxSharedMemoryPerMultiprocessor) / (41 << 10);
    assert_eq!(function.max_active_blocks_per_multiprocessor(32.into(), 40 << 10).unwrap(), by_shared);
    assert_eq!(function.get_attribute(FunctionAttribute::MaxThreadsPerBlock).unwrap(), 1024);
    assert_eq!(Device::get_device(Device::num_devices().unwrap()).unwrap_err(), CudaError::InvalidDevice);
    let (free, total) = cust::memory::mem_get_info().unwrap();
    assert!(free <= total && total == card.total_memory().unwrap());
}

#[test]
fn contexts_are_current_on_one_thread_and_stack_up() {
    let _gpu = gpu();
    std::thread::spawn(|| assert_eq!(DeviceBox::new(&1u8).unwrap_err(), CudaError::InvalidContext)).join().unwrap();
    let outer = CurrentContext::get_resource_limit(ResourceLimit::StackSize).unwrap();
    let _inner =
        Legacy::create_and_push(cust::context::legacy::ContextFlags::SCHED_AUTO, Device::get_device(0).unwrap())
            .unwrap();
    CurrentContext::set_resource_limit(ResourceLimit::StackSize, 2 * outer).unwrap();
    assert_eq!(CurrentContext::get_resource_limit(ResourceLimit::StackSize).unwrap(), 2 * outer);
    ContextStack::pop().unwrap();
    assert_eq!(CurrentContext::get_resource_limit(ResourceLimit::StackSize).unwrap(), outer);
}

#[test]
fn what_no_card_allows_is_refused() {
    let gpu = gpu();
    let (module, stream) = (&gpu.module, &gpu.stream);
    for (blocks, threads, shared) in [(0, 1, 0), (1, 1025, 0), (1, 1, 49 << 10)] {
        // SAFETY: nothing runs.
        let outcome = unsafe { launch!(module.racy<<<blocks, threads, shared, stream>>>()) };
        assert_eq!(outcome, Err(CudaError::InvalidValue));
    }
    stream.synchronize().unwrap();
    assert_eq!(Module::from_ptx(format!("{}.entry k( {{", crate::HEADER), &[]).unwrap_err(), CudaError::InvalidPtx);
    assert_eq!(Module::from_file("no such file.ptx").unwrap_err(), CudaError::FileNotFound);
    assert_eq!(DeviceBuffer::<u8>::zeroed(1 << 50).unwrap_err(), CudaError::OutOfMemory);
    assert!(CudaError::OutOfMemory.to_string().contains("out of memory"));
}

#[test]
fn rayon_s_threads_can_all_launch() {
    (0..16u32).into_par_iter().for_each(|value| {
        let (gpu, words) = (gpu(), DeviceBuffer::from_slice(&[value; 100]).unwrap());
        gpu.scale(words.as_device_ptr().as_raw(), 100).unwrap();
        assert_eq!(words.as_host_vec().unwrap(), [2 * value; 100]);
    });
}
