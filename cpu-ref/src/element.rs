//! Element types: their bytes and their rounding.

use half::{bf16, f16};

/// The type of a matrix's elements, stored in the machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// IEEE single precision.
    F32,
    /// `f32` in memory, rounded to 11 significant bits when it enters a product as A or B.
    Tf32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
}

impl Element {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::F32 | Self::Tf32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// The value that `x` has once stored: rounded once, to nearest with ties to even.
    pub fn round(self, x: f64) -> f32 {
        match self {
            Self::F32 | Self::Tf32 => x as f32,
            Self::F16 => f16::from_f32(round_to_odd(x)).to_f32(),
            Self::Bf16 => bf16::from_f32(round_to_odd(x)).to_f32(),
        }
    }

    /// The most that storing `x` can change it: half a step at `x`.
    pub(crate) fn rounding_at(self, x: f64) -> f64 {
        let (precision, least_exponent) = match self {
            Self::F32 | Self::Tf32 => (24, -126),
            Self::F16 => (11, -14),
            Self::Bf16 => (8, -126),
        };
        let exponent = ((x.abs().to_bits() >> 52) as i64 - 1023).max(least_exponent);
        f64::from_bits(((exponent - precision + 1023) as u64) << 52)
    }

    /// Reads `out.len()` elements that lie `step` elements apart.
    #[inline(always)]
    pub(crate) fn load(self, bytes: &[u8], step: usize, out: &mut [f32]) {
        match self {
            Self::F32 | Self::Tf32 => gather(bytes, step, out, f32::from_ne_bytes),
            Self::F16 => gather(bytes, step, out, |b| widen_f16(u16::from_ne_bytes(b))),
            Self::Bf16 => gather(bytes, step, out, |b| f32::from_bits(u32::from(u16::from_ne_bytes(b)) << 16)),
        }
    }

    /// Rounds and writes `values`, `step` elements apart.
    pub(crate) fn store(self, bytes: &mut [u8], step: usize, values: &[f32]) {
        match self {
            Self::F32 | Self::Tf32 => scatter(bytes, step, values, f32::to_ne_bytes),
            Self::F16 => scatter(bytes, step, values, |x| narrow_f16(x).to_ne_bytes()),
            Self::Bf16 => scatter(bytes, step, values, |x| bf16::from_f32(x).to_ne_bytes()),
        }
    }
}

#[inline(always)]
fn gather<const N: usize>(bytes: &[u8], step: usize, out: &mut [f32], decode: impl Fn([u8; N]) -> f32) {
    let elements = bytes.as_chunks::<N>().0;
    if step == 1 {
        elements[..out.len()].iter().zip(out).for_each(|(&element, x)| *x = decode(element));
    } else {
        out.iter_mut().enumerate().for_each(|(i, x)| *x = decode(elements[i * step]));
    }
}

fn scatter<const N: usize>(bytes: &mut [u8], step: usize, values: &[f32], encode: impl Fn(f32) -> [u8; N]) {
    let elements = bytes.as_chunks_mut::<N>().0;
    if step == 1 {
        elements[..values.len()].iter_mut().zip(values).for_each(|(element, &x)| *element = encode(x));
    } else {
        values.iter().enumerate().for_each(|(i, &x)| elements[i * step] = encode(x));
    }
}

/// As `f16::to_f32`, whose test for CPU features on every call keeps a loop from vectorising.
#[inline(always)]
fn widen_f16(bits: u16) -> f32 {
    let (sign, size) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let widened = match size {
        0..0x400 => (size as f32 / 16_777_216.0).to_bits(),
        0x400..0x7c00 => (size << 13) + (112 << 23),
        _ => size << 13 | 0x7f80_0000,
    };
    f32::from_bits(sign | widened)
}

/// As `f16::from_f32`, for the same reason.
#[inline(always)]
fn narrow_f16(x: f32) -> u16 {
    let size = x.abs().to_bits();
    let narrowed = match size {
        // The steps of an f32 just above a half are those of a subnormal f16, so the addition rounds for us.
        0..0x3880_0000 => (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits()),
        0x3880_0000..0x4780_0000 => round_tf32(x.abs()).to_bits().wrapping_sub(112 << 23) >> 13,
        0x4780_0000..=0x7f80_0000 => 0x7c00,
        _ => 0x7e00,
    };
    (x.to_bits() >> 16 & 0x8000 | narrowed) as u16
}

/// Rounds to tf32's 11 significant bits, to nearest with ties to even.
#[inline(always)]
pub(crate) fn round_tf32(x: f32) -> f32 {
    let bits = x.to_bits();
    if x.is_nan() { x } else { f32::from_bits(bits.wrapping_add(0xfff + (bits >> 13 & 1)) & !0x1fff) }
}

/// An inexact result gets an odd last bit, so that rounding again to fewer bits is as good as rounding once.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if !nearest.is_finite() || f64::from(nearest) == x {
        return nearest;
    }
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(truncated | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f16_conversions_agree_with_the_half_crate() {
        for bits in 0..=u16::MAX {
            let x = f16::from_bits(bits).to_f32();
            if x.is_nan() {
                assert!(widen_f16(bits).is_nan() && f16::from_bits(narrow_f16(x)).is_nan());
                continue;
            }
            assert_eq!(widen_f16(bits).to_bits(), x.to_bits());
            let tie = x.midpoint(f16::from_bits(bits.wrapping_add(1)).to_f32());
            for y in [x, tie, tie.next_up(), tie.next_down(), x * 1.0003, x * 3e4].into_iter().filter(|y| !y.is_nan()) {
                assert_eq!(narrow_f16(y), f16::from_f32(y).to_bits(), "{y:e}");
            }
        }
    }

    #[test]
    fn tf32_ties_go_to_even() {
        let half_step = 2f32.powi(-11);
        assert_eq!(round_tf32(1.0 + half_step), 1.0);
        assert_eq!(round_tf32(-1.0 - 3.0 * half_step), -1.0 - 4.0 * half_step);
        assert_eq!(round_tf32(f32::MAX), f32::INFINITY);
        assert!(round_tf32(f32::from_bits(0x7f80_0001)).is_nan());
    }

    #[test]
    fn an_f64_is_rounded_once() {
        let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(Element::F16.round(just_over_a_tie), 1.0 + 2f32.powi(-10));
    }

    #[test]
    fn one_rounding_stops_shrinking_below_the_normal_range() {
        assert_eq!(Element::Bf16.rounding_at(-3.0), 2f64.powi(-7));
        assert_eq!(Element::F16.rounding_at(1e-9), 2f64.powi(-25));
        assert_eq!(Element::F32.rounding_at(0.0), 2f64.powi(-150));
    }
}
