//! The types that tensors hold.

use half::{bf16, f16};
use runtime::op::Kind;

use crate::DType;

mod sealed {
    pub trait Sealed {
        const KIND: runtime::op::Kind;
    }
}

/// A type that tensors hold: `f32`, [`f16`](struct@f16), [`bf16`], [`E4m3`], [`E5m2`], `i32` for offsets and lengths, and
/// `bool` for masks.
pub trait Scalar: sealed::Sealed + Copy + Default + Send + Sync + 'static {}

pub(in crate::api) fn kind_of<T: Scalar>() -> Kind {
    T::KIND
}

macro_rules! fp8 {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }
    )*};
}

fp8! {
    /// The bits of an FP8 value with four bits of exponent and no infinity. [`Quantize`](super::Quantize) makes them.
    E4m3,
    /// The bits of an FP8 value with five bits of exponent.
    E5m2
}

macro_rules! scalars {
    ($($type:ty => $kind:expr),*) => {$(
        impl sealed::Sealed for $type {
            const KIND: Kind = $kind;
        }

        impl Scalar for $type {}
    )*};
}

scalars! {
    f32 => Kind::F32, f16 => Kind::Float(DType::F16), bf16 => Kind::Float(DType::Bf16),
    E4m3 => Kind::E4m3, E5m2 => Kind::E5m2, i32 => Kind::I32, bool => Kind::Bool
}
