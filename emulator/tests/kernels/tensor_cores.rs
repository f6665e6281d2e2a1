//! `mma`, WMMA and `wgmma`, against products written out element by element.

use std::array::from_fn;

use emulator::Kind::*;
use emulator::isa::*;
use half::{bf16, f16};

use crate::*;

fn a(m: u32, k: u32) -> f32 {
    ((m * 7 + k * 3 + m * k) % 23) as f32 - 11.0
}

fn b(n: u32, k: u32) -> f32 {
    ((n * 5 + k * 11 + n * k * 2) % 19) as f32 - 9.0
}

fn dot(m: u32, n: u32, depth: u32) -> f32 {
    (0..depth).map(|k| a(m, k) * b(n, k)).sum()
}

/// What this thread's accumulators should hold.
fn expected<const N: usize>(depth: u32) -> [f32; N] {
    let (row, col) = (thread() / 32 * 16 + thread() % 32 / 4, thread() % 4 * 2);
    from_fn(|i| i as u32).map(|i| dot(row + (i & 2) * 4, col + i / 4 * 8 + i % 2, depth))
}

#[track_caller]
fn put_f16(byte: u32, value: f32) {
    // SAFETY: a u16 has no padding.
    unsafe { store_shared(SHARED + byte, f16::from_f32(value).to_bits()) }
}

/// Shares out the elements of a `rows` × `depth` operand among the threads.
fn my_elements(rows: u32, depth: u32) -> impl Iterator<Item = (u32, u32)> {
    (thread()..rows * depth).step_by(block_dim()[0] as usize).map(move |index| (index / depth, index % depth))
}

#[test]
fn mma_takes_the_fragments_that_the_isa_draws() {
    let kernel = |_| {
        let (g, t) = (thread() / 4, thread() % 4);
        let pair = |of: fn(u32, u32) -> f32, row, k| {
            u32::from(bf16::from_f32(of(row, k)).to_bits()) | u32::from(bf16::from_f32(of(row, k + 1)).to_bits()) << 16
        };
        let mut acc = [0.0; 4];
        let rows = [pair(a, g, 2 * t), pair(a, g + 8, 2 * t), pair(a, g, 2 * t + 8), pair(a, g + 8, 2 * t + 8)];
        mma::<3>(&mut acc, rows, [pair(b, g, 2 * t), pair(b, g, 2 * t + 8)]);
        assert_eq!(acc, expected(16));

        // tf32 ignores the low 13 bits.
        let mut acc = [0.0; 4];
        let rows = [a(g, t), a(g + 8, t), a(g, t + 4), a(g + 8, t + 4)].map(|value| value.to_bits() | 0x1fff);
        mma::<1>(&mut acc, rows, [b(g, t), b(g, t + 4)].map(f32::to_bits));
        assert_eq!(acc, expected(8));
    };
    run(&launch(1, 32), kernel).unwrap();
}

#[test]
fn ldmatrix_and_stmatrix_deal_out_rows() {
    let kernel = |_| {
        let (lane, g, t) = (thread(), thread() / 4, thread() % 4);
        // Element e of the 32 rows of 8 holds e.
        (0..4).for_each(|word| put(4 * lane + word, (8 * lane + 2 * word) * 0x1_0001 + 0x1_0000));
        let plain = ldmatrix::<false>(SHARED + 16 * lane);
        assert_eq!(plain, [0, 64, 128, 192].map(|first| (first + 8 * g + 2 * t) * 0x1_0001 + 0x1_0000));
        let transposed = ldmatrix::<true>(SHARED + 16 * lane);
        assert_eq!(transposed, [0, 64, 128, 192].map(|first| (first + 16 * t + g) * 0x1_0001 + 0x8_0000));
        stmatrix(SHARED + 512 + 16 * lane, plain);
        (0..4).for_each(|word| assert_eq!(get(128 + 4 * lane + word), get(4 * lane + word)));
    };
    run(&launch(1, 32), kernel).unwrap();
}

#[test]
fn wmma_multiplies_in_every_layout() {
    fn kernel<const A_COL: bool, const B_COL: bool>(_: u64) {
        for (mn, k) in my_elements(16, 16) {
            put_f16(2 * if A_COL { 24 * k + mn } else { 24 * mn + k }, a(mn, k));
            put_f16(1024 + 2 * if B_COL { 16 * mn + k } else { 16 * k + mn }, b(mn, k));
        }
        sync_warp();
        let mut acc = [1.0; 8];
        wmma_mma::<A_COL, B_COL>(
            &mut acc,
            wmma_load::<false, A_COL>(SHARED, 24),
            wmma_load::<true, B_COL>(SHARED + 1024, 16),
        );
        wmma_store(SHARED + 2048, acc, 20);
        sync_warp();
        my_elements(16, 16).for_each(|(m, n)| assert_eq!(f32::from_bits(get(512 + 20 * m + n)), 1.0 + dot(m, n, 16)));
    }
    for kernel in [kernel::<false, false>, kernel::<false, true>, kernel::<true, false>, kernel::<true, true>] {
        run(&launch(1, 32), kernel).unwrap();
    }
}

/// Writes an operand of 16-bit elements by the ISA's canonical layouts, and gives its descriptor.
fn operand(start: u32, rows: u32, width: u32, mn_major: bool, value: fn(u32, u32) -> f32) -> u64 {
    let (leading, stride, per_row) = (2048, 1024, width / 2);
    let (leading, stride) = if width == 16 { (128, 256) } else { (leading, stride) };
    for (mn, k) in my_elements(rows, 16) {
        let byte = match (mn_major, width) {
            (false, 16) => mn % 8 * 16 + mn / 8 * stride + k % 8 * 2 + k / 8 * leading,
            (false, _) => mn % 8 * width + mn / 8 * stride + k * 2,
            (true, 16) => mn % 8 * 2 + mn / 8 * stride + k % 8 * 16 + k / 8 * leading,
            (true, _) => mn % per_row * 2 + mn / per_row * leading + k % 8 * width + k / 8 * stride,
        };
        put_f16(start + (byte ^ (byte / 128 % (width / 16) * 16)), value(mn, k));
    }
    let mode = [16, 128, 64, 32].iter().position(|&known| known == width).unwrap() as u64;
    u64::from((SHARED + start) >> 4) | u64::from(leading >> 4) << 16 | u64::from(stride >> 4) << 32 | mode << 62
}

fn warpgroup_product<const MN: u32>(width: u32, x: u64) {
    let (a, b) = (operand(0, 64, width, MN == 1, a), operand(8192, 128, width, MN == 1, b));
    fence_proxy_async();
    sync_threads();
    let mut acc = [5.0; 64];
    wgmma_fence();
    [false, true].into_iter().for_each(|accumulate| wgmma::<64, 2, MN, MN>(&mut acc, a, b, accumulate));
    wgmma_commit();
    wgmma_wait::<0>();
    wgmma_settle(&mut acc);
    store(x + 4 * u64::from(thread()), (acc[0] * -2.0 + 1.0).to_bits());
    assert_eq!(acc.map(|sum| sum / 2.0), expected(16));
}

#[test]
fn wgmma_reads_every_canonical_layout() {
    for width in [16, 32, 64, 128] {
        run(&launch(1, 128), |x| warpgroup_product::<0>(width, x)).unwrap();
        run(&launch(1, 128), |x| warpgroup_product::<1>(width, x)).unwrap();
    }
}

#[test]
fn wgmma_takes_a_from_registers_as_mma_does() {
    let kernel = |_| {
        // No swizzle: pieces of 8 rows by 16 bytes, 128 bytes apart along k and 256 along n.
        my_elements(16, 8).for_each(|(n, k)| put(n % 8 * 4 + n / 8 * 64 + k % 4 + k / 4 * 32, b(n, k).to_bits()));
        fence_proxy_async();
        sync_threads();
        let (g, t, mut acc) = (thread() / 32 * 16 + thread() % 32 / 4, thread() % 4, [5.0; 8]);
        let rows = [a(g, t), a(g + 8, t), a(g, t + 4), a(g + 8, t + 4)].map(|value| value.to_bits() | 0x1fff);
        wgmma_fence();
        wgmma_from_registers(&mut acc, rows, u64::from(SHARED >> 4) | 8 << 16 | 16 << 32, false);
        wgmma_commit();
        wgmma_wait::<0>();
        wgmma_settle(&mut acc);
        assert_eq!(acc, expected(8));
    };
    run(&launch(1, 128), kernel).unwrap();
}

#[test]
fn each_step_of_a_wgmma_is_missed() {
    let outcomes = without_each_sync(&launch(1, 128), |launch| run(launch, |x| warpgroup_product::<0>(128, x)));
    let kinds: Vec<_> = outcomes.into_iter().map(|(_, kind)| kind).collect();
    assert_eq!(kinds, [MissingFence, Unwritten, MissingFence, MissingWait, MissingWait, MissingWait].map(Some));
}

#[test]
fn operands_and_accumulators_are_left_alone_until_the_wait() {
    let meddling = |meddle: fn(&mut [f32; 4])| {
        run(&launch(1, 128), move |_| {
            let tile = operand(0, 64, 128, false, a);
            fence_proxy_async();
            sync_threads();
            let mut acc = [0.0; 4];
            wgmma_fence();
            for _ in 0..2 {
                wgmma::<4, 2, 0, 0>(&mut acc, tile, tile, true);
                meddle(&mut acc);
            }
        })
    };
    assert_caught(meddling(|_| put(0, 0)), MissingWait, "while the wgmma");
    assert_caught(meddling(|acc| acc[2] = 0.0), MissingWait, "the accumulator was changed");
    assert_caught(meddling(|acc| _ = pack_bf16(acc[0], 0.0)), MissingWait, "before it was waited for");
    assert_caught(meddling(|_| ()), MissingWait, "exits with 2 wgmma");
}
