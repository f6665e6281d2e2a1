//! Floating point. All but `GpuFloat` is an **addition**: the element types that memory holds, whose sums are f32.

pub use super::isa::{ex2_approx as exp2, fma, lg2_approx as log2, pack_fp8, rcp_approx as reciprocal};
use super::{Plain, isa};
#[cfg(feature = "full")]
pub use crate::full::float_extras::*;

/// An element type, as a value. The numbers are those of the C interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u32)]
#[non_exhaustive]
pub enum DType {
    /// IEEE single precision.
    F32 = 0,
    /// f32 in memory, rounded to 11 significant bits on the way in.
    Tf32 = 1,
    /// IEEE half precision.
    F16 = 2,
    /// The upper half of an f32.
    Bf16 = 3,
}

impl DType {
    /// Every type.
    pub const ALL: &[Self] = &[Self::F32, Self::Tf32, Self::F16, Self::Bf16];

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::F32 | Self::Tf32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// As the command line spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no [`DType`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownDType;

impl core::fmt::Display for UnknownDType {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.write_str("unknown type; the types are f32, tf32, f16 and bf16")
    }
}

impl core::error::Error for UnknownDType {}

impl core::str::FromStr for DType {
    type Err = UnknownDType;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or(UnknownDType)
    }
}

/// An element type.
pub trait Element: Plain + Default + 'static {
    /// The type as a value.
    const DTYPE: DType;
    /// The value that takes part in a product.
    fn to_f32(self) -> f32;
    /// Rounds to nearest, ties to even.
    fn from_f32(value: f32) -> Self;
}

macro_rules! elements {
    ($(#[$doc:meta] $name:ident($bits:ty) $widen:expr, $narrow:expr;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(transparent)]
        pub struct $name(pub $bits);

        // SAFETY: it is a transparent wrapper of a number.
        unsafe impl Plain for $name {}

        impl Element for $name {
            const DTYPE: DType = DType::$name;
            #[inline]
            fn to_f32(self) -> f32 {
                $widen(self.0)
            }
            #[inline]
            fn from_f32(value: f32) -> Self {
                Self($narrow(value))
            }
        }
    )*};
}

elements! {
    /// An f16's bits.
    F16(u16) isa::f16_to_f32, isa::f32_to_f16;
    /// A bf16's bits.
    Bf16(u16) |bits| f32::from_bits(u32::from(bits) << 16), |value| (round_off::<16>(value) >> 16) as u16;
    /// An f32 that is rounded when it is read.
    Tf32(f32) |value| f32::from_bits(round_off::<13>(value)), |value| value;
}

impl Element for f32 {
    const DTYPE: DType = DType::F32;
    #[inline]
    fn to_f32(self) -> f32 {
        self
    }
    #[inline]
    fn from_f32(value: f32) -> Self {
        value
    }
}

/// Rounds away the lowest `BITS` bits, ties to even. No instruction does that on every card: `cvt.rna` rounds ties up.
#[inline]
fn round_off<const BITS: u32>(value: f32) -> u32 {
    let (bits, low) = (value.to_bits(), (1 << BITS) - 1);
    // A carry would turn a NaN into an infinity or a zero.
    let rounded = if value.is_nan() { u32::MAX >> 1 } else { bits + low / 2 + (bits >> BITS & 1) };
    rounded & !low
}

/// Rounds two values to the 16-bit type `T`, `low` in the lower half of the word (sm_80).
#[inline]
pub fn pack<T: Element>(low: f32, high: f32) -> u32 {
    if matches!(T::DTYPE, DType::Bf16) { isa::pack_bf16(low, high) } else { isa::pack_f16(low, high) }
}

/// The reverse of [`pack`].
#[inline]
pub fn unpack<T: Element>(pair: u32) -> [f32; 2] {
    let widen = |bits: u16| if matches!(T::DTYPE, DType::Bf16) { Bf16(bits).to_f32() } else { F16(bits).to_f32() };
    [widen(pair as u16), widen((pair >> 16) as u16)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_round_to_even_and_nan_stays() {
        let tf32 = |bits: u32| Tf32(f32::from_bits(bits)).to_f32().to_bits();
        assert_eq!([0x3f80_1000, 0x3f80_3000, 0x3f80_1001].map(tf32), [0x3f80_0000, 0x3f80_4000, 0x3f80_2000]);
        assert_eq!(Bf16::from_f32(f32::from_bits(0xbf81_8000)).0, 0xbf82);
        assert_eq!(Bf16::from_f32(f32::MAX).to_f32(), f32::INFINITY);
        for nan in [0x7f80_0001, 0xffff_ffff].map(f32::from_bits) {
            assert!(Tf32(nan).to_f32().is_nan() && Bf16::from_f32(nan).to_f32().is_nan());
        }
    }
}
