//! A warpgroup's tensor-core instructions.

use crate::machine::tensor_core::{Input, Output};
use crate::machine::wgmma::Product;
use crate::source::schedule::{step, sync};

/// `wgmma.mma_async`. Until [`wgmma_settle`], `acc` holds no sums.
#[inline(always)]
#[track_caller]
pub fn wgmma<const REGS: usize, const INPUT: u32, const A_MN: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    const { assert!(REGS > 0 && REGS <= 128 && REGS.is_multiple_of(4)) };
    let (a, b) = (Some((a, A_MN == 1)), (b, B_MN == 1));
    issue(acc, product(const { Input::numbered(INPUT) }, a, b, accumulate), [0; 4]);
}

/// The same for tf32, with A in registers.
#[inline(always)]
#[track_caller]
pub fn wgmma_from_registers<const REGS: usize>(acc: &mut [f32; REGS], a: [u32; 4], b: u64, accumulate: bool) {
    wgmma_from_registers_as::<REGS, 1, 0>(acc, a, b, accumulate);
}

/// The same for any type.
#[inline(always)]
#[track_caller]
pub fn wgmma_from_registers_as<const REGS: usize, const INPUT: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: [u32; 4],
    b: u64,
    accumulate: bool,
) {
    const { assert!(REGS > 0 && REGS <= 128 && REGS.is_multiple_of(4)) };
    issue(acc, product(const { Input::numbered(INPUT) }, None, (b, B_MN == 1), accumulate), a);
}

/// The same for FP8 in shared memory, with so many bits of exponent.
#[inline(always)]
#[track_caller]
pub fn wgmma_fp8<const REGS: usize, const A: u32, const B: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    const { assert!(REGS > 0 && REGS <= 128 && REGS.is_multiple_of(4) && matches!((A, B), (4 | 5, 4 | 5))) };
    let inputs = [A, B].map(|bits| if bits == 4 { Input::E4m3 } else { Input::E5m2 });
    issue(acc, Product { inputs, ..product(inputs[0], Some((a, false)), (b, false), accumulate) }, [0; 4]);
}

#[inline]
fn product(input: Input, a: Option<(u64, bool)>, b: (u64, bool), accumulate: bool) -> Product {
    Product { inputs: [input; 2], output: Output::F32, negate: false, a, b, accumulate }
}

#[track_caller]
fn issue(acc: &mut [f32], product: Product, a: [u32; 4]) {
    step("wgmma", |machine| machine.issue_wgmma(acc, product, a));
}

/// `wgmma.fence`
#[track_caller]
pub fn wgmma_fence() {
    sync("wgmma.fence", |machine| machine.me_mut().wgmma.fenced = true);
}

/// `wgmma.commit_group`
#[track_caller]
pub fn wgmma_commit() {
    sync("wgmma.commit_group", |machine| machine.commit_wgmma());
}

/// `wgmma.wait_group`
#[track_caller]
pub fn wgmma_wait<const PENDING: u32>() {
    sync("wgmma.wait_group", |machine| machine.wait_for_wgmma(PENDING as usize));
}

/// Hands over the sums of the `wgmma`s that have been waited for.
#[track_caller]
pub fn wgmma_settle<const REGS: usize>(acc: &mut [f32; REGS]) {
    sync("wgmma settle", |machine| machine.settle(acc).map(drop));
}
