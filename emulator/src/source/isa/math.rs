//! Arithmetic and conversions.

use half::{bf16, f16};

use crate::ptx::arith::{Type, round_to_fp8};
use crate::source::schedule::step;

/// `fma.rn.f32`
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

/// `ex2.approx.ftz.f32`. These three are nearer the truth than a card's.
pub fn ex2_approx(value: f32) -> f32 {
    flush(value.exp2())
}

/// `lg2.approx.ftz.f32`
pub fn lg2_approx(value: f32) -> f32 {
    flush(value).log2()
}

/// `rcp.approx.ftz.f32`
pub fn rcp_approx(value: f32) -> f32 {
    flush(flush(value).recip())
}

fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}

/// `cvt.f32.f16`
pub fn f16_to_f32(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

/// `cvt.rn.f16.f32`
#[track_caller]
pub fn f32_to_f16(value: f32) -> u16 {
    narrow(value, |value| f16::from_f32(value).to_bits())
}

/// `cvt.rn.f16x2.f32`
#[track_caller]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    u32::from(f32_to_f16(low)) | u32::from(f32_to_f16(high)) << 16
}

/// `cvt.rn.bf16x2.f32`
#[track_caller]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    let round = |value| bf16::from_f32(value).to_bits();
    u32::from(narrow(low, round)) | u32::from(narrow(high, round)) << 16
}

/// `cvt.rn.satfinite.e4m3x2.f32`, or the same to e5m2.
#[track_caller]
pub fn pack_fp8<const EXPONENT: u32>(low: f32, high: f32) -> u16 {
    const { assert!(matches!(EXPONENT, 4 | 5)) };
    let round = |value| round_to_fp8(if EXPONENT == 4 { Type::E4m3x2 } else { Type::E5m2x2 }, value);
    let [low, high] = [low, high].map(|value| narrow(value, round) & if value.is_nan() { 0x7f } else { 0xff });
    low | high << 8
}

/// The hardware turns every NaN into the same one, so this is the last chance to notice an unfinished `wgmma`'s.
#[inline]
#[track_caller]
fn narrow(value: f32, round: impl Fn(f32) -> u16) -> u16 {
    if value.is_nan() {
        step("cvt", |machine| machine.check_not_ticket(value.to_bits()));
        return 0x7fff;
    }
    round(value)
}
