//! **Addition.** Warpgroup MMA (sm_90a): four warps multiply tiles straight from shared memory, asynchronously.
//!
//! The order is [`fence`], [`multiply`] as often as needed, [`commit`], [`wait`], [`settle`].

use super::float::{DType, Element};
use super::isa;
pub use super::isa::{wgmma_commit as commit, wgmma_fence as fence, wgmma_settle as settle, wgmma_wait as wait};

/// Threads in a warpgroup.
pub const WARPGROUP: u32 = 128;

/// Starts `acc = a·b`, or `acc += a·b`, on 64 × 2·`REGS` outputs and 32 bytes of k.
///
/// `a` and `b` come from `layout::swizzle::Descriptor`. `A_MN` and `B_MN` are 1 for a 16-bit operand that is contiguous along m
/// or n, and 0 for one that is contiguous along k.
#[inline]
#[track_caller]
pub fn multiply<T: Element, const REGS: usize, const A_MN: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    match T::DTYPE {
        DType::F32 | DType::Tf32 => isa::wgmma::<REGS, 1, 0, 0>(acc, a, b, accumulate),
        DType::F16 => isa::wgmma::<REGS, 2, A_MN, B_MN>(acc, a, b, accumulate),
        DType::Bf16 => isa::wgmma::<REGS, 3, A_MN, B_MN>(acc, a, b, accumulate),
    }
}

/// [`multiply`] for FP8, which is contiguous along k. `A` and `B` are the operands' bits of exponent: 4 or 5.
///
/// A card keeps only about 14 bits of these sums, so long ones should move to other registers now and then.
#[inline]
#[track_caller]
pub fn multiply_fp8<const REGS: usize, const A: u32, const B: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    isa::wgmma_fp8::<REGS, A, B>(acc, a, b, accumulate);
}

/// [`multiply`] for tf32, with A in registers. Of its warp's 16 rows and 8 of k, lane `4r + q` has `[r, q]`,
/// `[r + 8, q]`, `[r, q + 4]` and `[r + 8, q + 4]`. Load them before the [`fence`].
#[inline]
#[track_caller]
pub fn multiply_from_registers<const REGS: usize>(acc: &mut [f32; REGS], a: [u32; 4], b: u64, accumulate: bool) {
    isa::wgmma_from_registers(acc, a, b, accumulate);
}

/// [`multiply`] for f16 or bf16, with A in registers as `mma` has it. They must stay as they are until the wait.
#[inline]
#[track_caller]
pub fn multiply_fragment<T: Element, const REGS: usize, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: [u32; 4],
    b: u64,
    accumulate: bool,
) {
    const { assert!(size_of::<T>() == 2) };
    if matches!(T::DTYPE, DType::Bf16) {
        isa::wgmma_from_registers_as::<REGS, 3, B_MN>(acc, a, b, accumulate);
    } else {
        isa::wgmma_from_registers_as::<REGS, 2, B_MN>(acc, a, b, accumulate);
    }
}
