//! A product with an *epilogue*: a function that turns each finished f32 sum into an element of the output.
//!
//! An [`Epilogue`] is compiled into a set of [`Kernels`]. The [`pass`] follows any product on any card. The library's
//! own epilogue is [`activation::Layer`], and a user's is compiled in the user's crate.

pub mod activation;
mod epilogue;
mod finish;
pub mod fused;
pub mod pass;

pub use self::epilogue::{Element, Epilogue, MOST_OPERANDS, Span};
pub use self::finish::{Array, Finish};
use self::pass::Pass;
use crate::Kernel;

/// One epilogue, compiled.
#[derive(Debug)]
pub struct Kernels {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub operands: &'static [Span],
    /// For any card, and for a launch that overlaps.
    #[doc(hidden)]
    pub passes: [&'static Kernel<Pass>; 2],
    /// For single products and for gated pairs, by type.
    #[doc(hidden)]
    pub fused: [&'static [&'static [fused::family::Member]]; 2],
}

/// Compiles an epilogue.
#[macro_export]
#[doc(hidden)]
macro_rules! epilogue {
    ($(#[$doc:meta])* $vis:vis static $name:ident = $epilogue:ty, $prefix:literal $(, single: [$($single:ident),*])? $(, gated: [$($gated:ident),*])? $(;)?) => {
        $(#[$doc])*
        $vis static $name: $crate::gemm::linear::Kernels = {
            use $crate::gemm::linear as __linear;
            $crate::kernel! {
                static __PASS: Kernel<__linear::pass::Pass> =
                    __linear::pass::pass::<$epilogue>, concat!($prefix, "_pass"), __linear::pass::needs(70)
            }
            $crate::kernel! {
                static __PASS_SM90: Kernel<__linear::pass::Pass> =
                    __linear::pass::overlapping::<$epilogue>, concat!($prefix, "_pass_sm90"), __linear::pass::needs(90)
            }
            let operands = <$epilogue as __linear::Epilogue>::OPERANDS;
            assert!(operands.len() <= __linear::MOST_OPERANDS, "an epilogue has at most four operands");
            __linear::Kernels { name: $prefix, operands, passes: [&__PASS, &__PASS_SM90], fused: [
                &[$($($crate::fused_members!(single $epilogue, $prefix, $single)),*)?],
                &[$($($crate::fused_members!(gated $epilogue, $prefix, $gated)),*)?],
            ] }
        };
    };
}

epilogue! {
    /// Bias, activation, gate and residual.
    pub static LAYER = activation::Layer, "linear", single: [bf16], gated: [bf16]
}
