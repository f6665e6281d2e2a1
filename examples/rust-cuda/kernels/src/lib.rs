//! The code that runs on the GPU. Matrices are stored row by row.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use cuda_std::atomic::mid::{atomic_fetch_add_u32_block, atomic_fetch_add_u32_device};
use cuda_std::{GpuFloat, address_space, kernel, thread, warp};

/// The side of a GEMM's block, in threads.
const TILE: usize = 16;
/// Threads in a block of `softmax` and of `histogram`.
const THREADS: usize = 256;

/// The row and column of C that this thread computes. Neighbouring threads take neighbouring columns.
fn place() -> (usize, usize) {
    let row = thread::block_idx_x() as usize * TILE + thread::thread_idx_y() as usize;
    let col = thread::block_idx_y() as usize * TILE + thread::thread_idx_x() as usize;
    (row, col)
}

/// With β = 0 the old value doesn't count, even if it is a NaN.
unsafe fn update(c: *mut f32, product: f32, beta: f32) {
    // SAFETY: the caller passes this thread's own element.
    unsafe { *c = if beta == 0.0 { product } else { product + beta * *c } }
}

/// C = α·A·B + β·C, with a thread for each element of C.
///
/// # Safety
/// `c` has `m · n` elements, and a block is `TILE` by `TILE`.
#[kernel]
pub unsafe fn gemm_naive(a: &[f32], b: &[f32], c: *mut f32, m: usize, n: usize, k: usize, alpha: f32, beta: f32) {
    let (row, col) = place();
    if row < m && col < n {
        let mut sum = 0.0;
        for i in 0..k {
            sum += a[row * k + i] * b[i * n + col];
        }
        // SAFETY: no other thread has this row and column.
        unsafe { update(c.add(row * n + col), alpha * sum, beta) };
    }
}

/// The same, but a block fetches each tile of A and B once, and shares it.
///
/// # Safety
/// As for [`gemm_naive`].
#[kernel]
pub unsafe fn gemm_tiled(a: &[f32], b: &[f32], c: *mut f32, m: usize, n: usize, k: usize, alpha: f32, beta: f32) {
    #[address_space(shared)]
    static mut A: [[MaybeUninit<f32>; TILE]; TILE] = [[MaybeUninit::uninit(); TILE]; TILE];
    #[address_space(shared)]
    static mut B: [[MaybeUninit<f32>; TILE]; TILE] = [[MaybeUninit::uninit(); TILE]; TILE];

    // Checked once here, since a check at each index would branch in the loop and cost speed.
    assert!(a.len() >= m * k && b.len() >= k * n, "A or B is too short");
    let (row, col) = place();
    let (x, y) = (thread::thread_idx_x() as usize % TILE, thread::thread_idx_y() as usize % TILE);
    // A thread beyond the edge of C stays: the others need its loads, and wait for it at the barriers.
    let mut sum = 0.0;
    for start in (0..k).step_by(TILE) {
        // SAFETY: the loads are within A and B. Each thread writes its own elements of the tiles, and barriers part the
        // writes from the reads.
        unsafe {
            let from_a = if row < m && start + x < k { *a.get_unchecked(row * k + start + x) } else { 0.0 };
            let from_b = if col < n && start + y < k { *b.get_unchecked((start + y) * n + col) } else { 0.0 };
            A[y][x] = MaybeUninit::new(from_a);
            B[y][x] = MaybeUninit::new(from_b);
            thread::sync_threads();
            for i in 0..TILE {
                sum += A[y][i].assume_init() * B[i][x].assume_init();
            }
            thread::sync_threads();
        }
    }
    if row < m && col < n {
        // SAFETY: no other thread has this row and column.
        unsafe { update(c.add(row * n + col), alpha * sum, beta) };
    }
}

/// Combines a value from each of the block's `THREADS` threads, which must all call this. All get the result.
unsafe fn across_block(mut value: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    #[address_space(shared)]
    static mut OF_WARP: [MaybeUninit<f32>; THREADS / 32] = [MaybeUninit::uninit(); THREADS / 32];

    // SAFETY: all lanes take part, one lane writes each element, and barriers part the writes from the reads.
    unsafe {
        for distance in [16, 8, 4, 2, 1] {
            value = combine(value, warp::warp_shuffle_xor(u32::MAX, value, distance, 32).0);
        }
        if warp::lane_id() == 0 {
            OF_WARP[thread::thread_idx_x() as usize % THREADS / 32] = MaybeUninit::new(value);
        }
        thread::sync_threads();
        value = (1..THREADS / 32).fold(OF_WARP[0].assume_init(), |all, i| combine(all, OF_WARP[i].assume_init()));
        thread::sync_threads();
    }
    value
}

/// Turns each row of `cols` scores into shares that sum to 1, with a block for each row.
///
/// # Safety
/// `shares` is as long as `scores`, and a block has `THREADS` threads.
#[kernel]
pub unsafe fn softmax(scores: &[f32], shares: *mut f32, cols: usize) {
    let start = thread::block_idx_x() as usize * cols;
    let row = &scores[start..start + cols];
    let mine = || (thread::thread_idx_x() as usize..cols).step_by(THREADS);
    // SAFETY: the whole block gets here, and each thread keeps to its own columns of the row.
    unsafe {
        let score = |i: usize| *row.get_unchecked(i);
        // `step_by` first works out how many turns there are, which would hold up the first loads.
        let (mut top, mut i) = (f32::NEG_INFINITY, thread::thread_idx_x() as usize);
        while i < cols {
            top = top.max(score(i));
            i += THREADS;
        }
        // Less the greatest score, no power can overflow.
        let top = across_block(top, f32::max);
        let power = |i: usize| GpuFloat::exp(score(i) - top);
        let scale = 1.0 / across_block(mine().fold(0.0, |sum, i| sum + power(i)), |a, b| a + b);
        mine().for_each(|i| *shares.add(start + i) = power(i) * scale);
    }
}

/// Adds to `counts` how often each byte occurs. A block counts in shared memory first, where atomics are cheap.
///
/// # Safety
/// `counts` has 256 elements, and a block has `THREADS` threads.
#[kernel]
pub unsafe fn histogram(bytes: &[u8], counts: *mut u32) {
    #[address_space(shared)]
    static mut OF_BLOCK: [MaybeUninit<u32>; THREADS] = [MaybeUninit::uninit(); THREADS];

    let (bins, bin) = ((&raw mut OF_BLOCK).cast::<u32>(), thread::thread_idx_x() as usize);
    // SAFETY: there is a bin for each byte and each thread. Between the barriers, only atomics touch them.
    unsafe {
        *bins.add(bin) = 0;
        thread::sync_threads();
        for i in (thread::index_1d() as usize..bytes.len()).step_by(thread::grid_dim_x() as usize * THREADS) {
            atomic_fetch_add_u32_block(bins.add(bytes[i].into()), Relaxed, 1);
        }
        thread::sync_threads();
        atomic_fetch_add_u32_device(counts.add(bin), Relaxed, *bins.add(bin));
    }
}
