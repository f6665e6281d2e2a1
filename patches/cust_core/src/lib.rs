//! Takes the place of crates.io's `cust_core`, whose `DeviceCopy` knows only versions of glam, vek and half from 2022.
//! No other crate may implement that trait for their types.

#![no_std]

pub use _hidden::DeviceCopy;
pub use cust_derive::DeviceCopyCore as DeviceCopy;

/// The trait without the macro of the same name, which is how cust imports it.
#[doc(hidden)]
pub mod _hidden {
    /// A type whose bytes may be copied to and from a card.
    ///
    /// # Safety
    /// A value must hold no reference or other pointer that is followed on the wrong side, host or card.
    #[diagnostic::on_unimplemented(
        note = "derive `DeviceCopy`, or for another crate's type turn on cust's feature `impl_glam`, `impl_vek`, \
                `impl_half`, `impl_mint` or `impl_num_complex`"
    )]
    pub unsafe trait DeviceCopy: Copy {}
}

/// For types that hold only numbers, or only values of their parameters.
macro_rules! plain {
    ($home:ident: $($name:ident)*) => {$(plain!(<> $home::$name);)*};
    ($home:ident<T>: $($name:ident)*) => {$(plain!(<T> $home::$name<T>);)*};
    ($(<$($part:ident),*> $type:ty),*) => {$(
        // SAFETY: it holds nothing else.
        unsafe impl<$($part: DeviceCopy),*> DeviceCopy for $type {}
    )*};
}

use core::marker::PhantomData;
use core::{mem, num, primitive};

plain!(primitive: bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
plain!(num: NonZeroU8 NonZeroU16 NonZeroU32 NonZeroU64 NonZeroU128);
plain!(<T> mem::MaybeUninit<T>);
plain!(<T> num::Wrapping<T>, <T> Option<T>, <T, E> Result<T, E>, <T> PhantomData<T>, <> PhantomData<&()>);
plain!(<> (), <A, B> (A, B), <A, B, C> (A, B, C), <A, B, C, D> (A, B, C, D), <A, B, C, D, E> (A, B, C, D, E));
plain!(<A, B, C, D, E, F> (A, B, C, D, E, F), <A, B, C, D, E, F, G> (A, B, C, D, E, F, G));
plain!(<A, B, C, D, E, F, G, H> (A, B, C, D, E, F, G, H));

// SAFETY: it holds only its elements.
unsafe impl<T: DeviceCopy, const N: usize> DeviceCopy for [T; N] {}

// SAFETY: only `unsafe` code can follow a raw pointer, and that code answers for the side that it is on.
unsafe impl<T> DeviceCopy for *const T {}
// SAFETY: as above.
unsafe impl<T> DeviceCopy for *mut T {}

#[cfg(feature = "glam")]
plain! {
    glam: Vec2 Vec3 Vec3A Vec4 DVec2 DVec3 DVec4 IVec2 IVec3 IVec4 UVec2 UVec3 UVec4 I8Vec2 I8Vec3 I8Vec4 U8Vec2 U8Vec3
    U8Vec4 I16Vec2 I16Vec3 I16Vec4 U16Vec2 U16Vec3 U16Vec4 I64Vec2 I64Vec3 I64Vec4 U64Vec2 U64Vec3 U64Vec4 USizeVec2
    USizeVec3 USizeVec4 Mat2 Mat3 Mat3A Mat4 DMat2 DMat3 DMat4 Quat DQuat Affine2 Affine3A DAffine2 DAffine3
    BVec2 BVec3 BVec3A BVec4 BVec4A
}
#[cfg(feature = "vek")]
plain!(vek<T>: Vec2 Vec3 Vec4 Extent2 Extent3 Mat2 Mat3 Mat4 CubicBezier2 CubicBezier3 Quaternion);
#[cfg(feature = "half")]
plain!(half: f16 bf16);
#[cfg(feature = "mint")]
plain! {
    mint<T>: Vector2 Vector3 Vector4 ColumnMatrix2 ColumnMatrix3 ColumnMatrix4 ColumnMatrix3x4 RowMatrix2 RowMatrix3
    RowMatrix4 RowMatrix3x4
}
#[cfg(feature = "num-complex")]
plain!(num_complex<T>: Complex);
