//! Decides, on the device, whether two pieces hold the data well enough. `docs/accuracy.md` has the reasoning.

use super::cut::{Line, along_x};
use crate::device::{Global, thread};
use crate::{Needs, kernel};

/// What to judge. One block does it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Verdict {
    /// The rows of A and the columns of B.
    pub lines: [Global<Line>; 2],
    /// m and n.
    pub counts: [u32; 2],
    /// The length of a line.
    pub k: u32,
    /// Two gates: the fast form's and the safe form's. Exactly one is opened.
    pub gates: Global<u32>,
}

/// The worst that an operand's lines have, leaving out lines of zeros. For each, larger is worse.
#[derive(Clone, Copy, Debug, Default)]
struct Worst {
    not_big: u32,
    lossy: u32,
    /// The largest biased exponent of a factor.
    high: u32,
    /// 255 less the smallest.
    low: u32,
}

/// The worst of A and of B, in all threads.
fn survey(p: &Verdict) -> [Worst; 2] {
    const BATCH: usize = 4;
    let (mut worst, mut first) = ([0; 8], thread::thread_idx_x());
    while first < p.counts[0].max(p.counts[1]) {
        let index = |i: usize| first + i as u32 * thread::block_dim_x();
        let lines: [Line; 2 * BATCH] = core::array::from_fn(|i| {
            let (side, index) = (i % 2, index(i / 2));
            if index < p.counts[side] { p.lines[side].read(index.into()) } else { Line::default() }
        });
        for (i, line) in lines.iter().enumerate() {
            let exponent = line.factor.to_bits() >> 23;
            let own = if exponent == 0 { [0; 4] } else { [p.k - line.big, line.lossy, exponent, 255 - exponent] };
            (0..4).for_each(|j| worst[i % 2 * 4 + j] = worst[i % 2 * 4 + j].max(own[j]));
        }
        first = index(BATCH);
    }
    let worst = along_x(worst, 0, u32::max);
    [0, 4].map(|at| Worst { not_big: worst[at], lossy: worst[at + 1], high: worst[at + 2], low: worst[at + 3] })
}

fn is_fast_form_accurate(a: Worst, b: Worst, k: u32) -> bool {
    // Every line was finite and could be scaled, and every product of two factors is a normal number.
    let in_range = a.high.max(b.high) < 255 && a.high + b.high <= 254 + 127 && a.low + b.low < 510 - 127;
    // Every sum has at least this many products of two big elements. Sixteen of those outweigh what one lossy element
    // loses by 2²⁴.
    let big_products = k.saturating_sub(a.not_big + b.not_big);
    in_range && u64::from(big_products) >= 16 * u64::from(a.lossy + b.lossy)
}

fn verdict(p: &Verdict) {
    thread::follow_previous_kernel();
    let [a, b] = survey(p);
    if thread::thread_idx_x() == 0 {
        let fast = is_fast_form_accurate(a, b, p.k);
        p.gates.cast().write(0, [u32::from(fast), u32::from(!fast)]);
    }
}

kernel! {
    /// One block, any multiple of 32 wide.
    pub static VERDICT: Kernel<Verdict> = verdict, "split_verdict",
        Needs { arch: 90, threads: 1024, min_blocks: 1, shared_bytes: 8 * 32 * 4 }
}

#[test]
fn lossy_elements_need_big_products_and_factors_need_room() {
    let factor = |exponent: u32| Worst { high: exponent, low: 255 - exponent, ..Worst::default() };
    let (plain, fast) = (factor(113), |a, b| is_fast_form_accurate(a, b, 1000));
    assert!(fast(Worst { not_big: 999, ..plain }, Worst { not_big: 999, ..plain }));
    assert!(fast(Worst { not_big: 484, lossy: 1, ..plain }, Worst { not_big: 500, ..plain }));
    assert!(!fast(Worst { not_big: 485, lossy: 1, ..plain }, Worst { not_big: 500, ..plain }));
    assert!(fast(factor(64), factor(64)) && !fast(factor(63), factor(64)));
    assert!(fast(factor(191), factor(190)) && !fast(factor(191), factor(191)));
    assert!(!fast(factor(255), Worst::default()));
}
