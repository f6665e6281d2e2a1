//! What rustc and LLVM alone would compile wrongly, or not at all. Both builders compile this file.

use core::hint::black_box;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI16, AtomicU8, AtomicU32, compiler_fence};

use cuda_std::{Global, Shared, address_space, thread, warp};

/// Call-site splitting would copy the barrier into both arms.
pub fn one_thread_fills(x: Global<u32>, y: Global<u32>) {
    let (tile, t) = (Shared::<u32>::base(), thread::thread_idx_x());
    if t == 0 {
        for i in 0..64 {
            tile.write(i, x.read(i.into()));
        }
    }
    thread::sync_threads();
    y.write(t.into(), tile.read(t));
}

pub fn remainder(x: Global<f32>, y: Global<f32>) {
    let t = thread::thread_idx_x().into();
    y.write(t, x.read(t) % x.read(t ^ 1));
}

pub static COUNT: AtomicU32 = AtomicU32::new(0);

pub fn count(_: Global<u32>, y: Global<u32>) {
    y.write(thread::thread_idx_x().into(), COUNT.fetch_add(1, SeqCst));
}

pub fn atomic_on_the_stack(x: Global<u32>, y: Global<u32>) {
    let (mine, small) = (AtomicU32::new(5), AtomicI16::new(-3));
    black_box(&mine).fetch_add(x.read(0), Relaxed);
    black_box(&small).fetch_max(7, SeqCst);
    let _ = black_box(&small).compare_exchange(7, 1000, AcqRel, Relaxed);
    y.write(thread::thread_idx_x().into(), black_box(&mine).load(SeqCst) + small.into_inner() as u32);
}

/// Each thread adds to one of three neighbouring bytes, and one of them wins a flag.
pub fn narrow_atomics(_: Global<u32>, y: Global<u32>) {
    static SUMS: [AtomicU8; 3] = [const { AtomicU8::new(0) }; 3];
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let t = thread::thread_idx_x();
    SUMS[t as usize % 3].fetch_add(100, Relaxed);
    compiler_fence(SeqCst);
    if TAKEN.compare_exchange(false, true, AcqRel, Relaxed).is_ok() {
        SUMS[2].fetch_add(1, SeqCst);
    }
    thread::sync_threads();
    y.write(t.into(), SUMS[t as usize % 3].load(Relaxed).into());
}

/// The second index is not always 100 beyond the first.
pub fn wrapped_index(x: Global<u32>, y: Global<u32>) {
    let t = thread::thread_idx_x();
    let table = black_box(core::array::from_fn::<u32, 256, _>(|i| i as u32));
    let (middle, index) = (black_box(table.as_ptr().wrapping_add(128)), black_box(x.read(t.into()) as i8));
    // SAFETY: any `i8` stays within the table.
    let (a, b) = unsafe { (*middle.offset(index.into()), *middle.offset(index.wrapping_add(100).into())) };
    y.write(t.into(), a << 8 | b);
}

pub fn wide_casts(x: Global<f64>, y: Global<f64>) {
    let t = thread::thread_idx_x().into();
    let value = x.read(t);
    y.write(t, (value as i128 >> 3) as f64 + f64::from((value as f32 as u128 / 3) as f32));
}

/// Reverses 64 bytes.
pub fn bytes(x: Global<u8>, y: Global<u8>) {
    let t = u64::from(thread::thread_idx_x());
    y.write(t, x.read(63 - t));
}

/// In a block of 8 by 8.
pub fn lanes(_: Global<u32>, y: Global<u32>) {
    y.write((thread::thread_idx_y() * 8 + thread::thread_idx_x()).into(), warp::lane_id());
}

/// Reverses 64 words through a shared static, and through a pointer whose space LLVM can't know.
pub fn on_chip(x: Global<u32>, y: Global<u32>) {
    #[address_space(shared)]
    static mut TILE: [MaybeUninit<u32>; 64] = [MaybeUninit::uninit(); 64];
    let t = thread::thread_idx_x() as usize;
    // SAFETY: each thread writes its own word before the barrier.
    unsafe {
        black_box((&raw mut TILE).cast::<u32>()).add(t).write(x.read(t as u64));
        thread::sync_threads();
        y.write(t as u64, TILE[63 - t % 64].assume_init());
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Aligned(pub Global<u32>, pub Global<u32>);
