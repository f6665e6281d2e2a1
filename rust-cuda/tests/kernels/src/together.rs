//! What threads do together.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use cuda_std::atomic::{AtomicF32, BlockAtomicF64, SystemAtomicF32, intrinsics, mid};
use cuda_std::ptr::{AddressSpace, is_in_address_space};
use cuda_std::warp::{self, WarpReductionOp};
use cuda_std::{address_space, async_copy, f16, kernel, shared, shared_array, thread};

const ALL: u32 = u32::MAX;

#[kernel]
pub unsafe fn exchanges(out: *mut [u64; 14]) {
    let t = thread::thread_idx_x();
    let with_flag = |(value, valid): (u32, bool)| u64::from(value) * 2 + u64::from(valid);
    unsafe {
        let even = if t.is_multiple_of(2) { warp::warp_vote_ballot(0x5555_5555, t % 32 < 8) } else { 0 };
        warp::sync_warp(ALL);
        *out.add(t as usize) = [
            with_flag(warp::warp_shuffle_up(ALL, t, 3, 16)),
            with_flag(warp::warp_shuffle_down(ALL, t, 3, 8)),
            warp::warp_shuffle_idx(ALL, f64::from(t), 5, 32).0 as u64,
            (warp::warp_shuffle_xor(ALL, i128::from(t) << 100, 1, 32).0 >> 100) as u64,
            warp::warp_shuffle_xor(ALL, f16::from_f32(t as f32), 2, 32).0.to_f32() as u64,
            even.into(),
            u64::from(warp::warp_vote_any(ALL, t == 40)) * 2 + u64::from(warp::warp_vote_all(ALL, t < 40)),
            warp::warp_match_any(ALL, u64::from(t / 4)).into(),
            warp::warp_match_all(ALL, t.min(32) as f32).unwrap_or(1).into(),
            warp::warp_reduce(ALL, t, WarpReductionOp::Add).into(),
            warp::warp_reduce(ALL, 5 - t as i32, WarpReductionOp::Min) as u64,
            thread::sync_threads_count(t % 4).into(),
            thread::sync_threads_and(t).into(),
            thread::sync_threads_or(t).into(),
        ];
    }
}

#[repr(C)]
pub struct Totals {
    pub device: AtomicF32,
    pub system: SystemAtomicF32,
    pub block: BlockAtomicF64,
    pub least: i64,
    pub bits: u64,
    pub lock: u32,
    pub guarded: u32,
    pub on_chip: u32,
    pub on_stack: u32,
}

#[kernel]
pub unsafe fn atomics(totals: *mut Totals) {
    #[address_space(shared)]
    static mut GREATEST: MaybeUninit<u32> = MaybeUninit::uninit();
    let (t, greatest) = (thread::thread_idx_x(), (&raw mut GREATEST).cast::<u32>());
    unsafe {
        (*totals).device.fetch_add(0.5, Relaxed);
        (*totals).system.fetch_sub(2.0, SeqCst);
        (*totals).block.fetch_add(t.into(), AcqRel);
        mid::atomic_fetch_min_i64_system(&raw mut (*totals).least, Relaxed, -i64::from(t));
        intrinsics::atomic_fetch_xor_acqrel_u64_device(&raw mut (*totals).bits, 1 << t);

        while mid::atomic_compare_and_swap_u32_device(&raw mut (*totals).lock, 0, 1, Acquire) != 0 {
            thread::nanosleep(20);
        }
        (*totals).guarded += 1;
        mid::atomic_store_32_device(&raw mut (*totals).lock, Release, 0);

        if thread::first() {
            *greatest = 0;
        }
        thread::sync_threads();
        mid::atomic_fetch_max_u32_block(core::hint::black_box(greatest), Relaxed, t);
        thread::sync_threads();
        if thread::first() {
            let mut mine = 5;
            intrinsics::atomic_fetch_inc_relaxed_u32_device(core::hint::black_box(&raw mut mine));
            ((*totals).on_chip, (*totals).on_stack) = (mid::atomic_load_32_block(greatest, Acquire), mine);
        }
    }
}

/// Reverses 64 words through the shared array that `x[0]` picks.
#[kernel]
pub unsafe fn picked(x: *const u32, y: *mut u32) {
    let t = thread::thread_idx_x() as usize;
    unsafe {
        let tile = match *x % 4 {
            0 => shared_array![u32; 64],
            1 => shared_array![u32; 65],
            2 => shared_array![u32; 66],
            _ => shared_array![u32; 67],
        };
        *tile.add(t) = *x.add(t);
        thread::sync_threads();
        *y.add(t) = *tile.add(63 - t);
    }
}

/// Reverses 64 words through dynamic shared memory.
#[kernel]
pub unsafe fn staged(x: *const u32, y: *mut u32) {
    let (tile, t) = (shared::dynamic_shared_mem::<u32>(), thread::thread_idx_x() as usize);
    unsafe {
        assert!(is_in_address_space(tile, AddressSpace::Shared) && is_in_address_space(x, AddressSpace::Global));
        async_copy::cp_async_ca(tile.add(t), x.add(t));
        async_copy::cp_async_wait_all();
        thread::sync_threads();
        *y.add(t) = *tile.add(63 - t);
    }
}
