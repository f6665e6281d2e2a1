//! Arithmetic and conversions. All round to nearest, ties to even.

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    core::f32::math::mul_add(a, b, c)
}

/// Widens an f16.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    pure!("cvt.f32.f16 {}, {};", reg32, in(reg16) bits)
}

/// Rounds to f16.
#[inline(always)]
pub fn f32_to_f16(value: f32) -> u16 {
    pure!("cvt.rn.f16.f32 {}, {};", reg16, in(reg32) value)
}

/// Rounds two values to f16, in one word. Needs sm_80.
#[inline(always)]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    pure!("cvt.rn.f16x2.f32 {}, {}, {};", reg32, in(reg32) high, in(reg32) low)
}

/// Rounds two values to bf16, in one word. Needs sm_80.
#[inline(always)]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    pure!("cvt.rn.bf16x2.f32 {}, {}, {};", reg32, in(reg32) high, in(reg32) low)
}

/// Rounds two values to FP8 with `EXPONENT` bits of exponent, 4 or 5. Too large a value saturates. Needs sm_89.
#[inline(always)]
pub fn pack_fp8<const EXPONENT: u32>(low: f32, high: f32) -> u16 {
    pure!("cvt.rn.satfinite.e{e}m{m}x2.f32 {}, {}, {};", reg16, in(reg32) high, in(reg32) low,
          e = const EXPONENT, m = const 7 - EXPONENT)
}

/// 2ˣ, to about two units in the last place. A subnormal result is zero.
#[inline(always)]
pub fn ex2_approx(x: f32) -> f32 {
    pure!("ex2.approx.ftz.f32 {}, {};", reg32, in(reg32) x)
}

/// log₂x, to about 2⁻²². A subnormal `x` counts as zero.
#[inline(always)]
pub fn lg2_approx(x: f32) -> f32 {
    pure!("lg2.approx.ftz.f32 {}, {};", reg32, in(reg32) x)
}

/// 1/x, to one unit in the last place. Subnormal values count as zero.
#[inline(always)]
pub fn rcp_approx(x: f32) -> f32 {
    pure!("rcp.approx.ftz.f32 {}, {};", reg32, in(reg32) x)
}
