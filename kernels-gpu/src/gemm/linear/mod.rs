//! A product with an *epilogue*: a function that turns each finished f32 sum into an element of the output.
//!
//! An [`Epilogue`] is compiled into a set of [`Kernels`]. The [`pass`] follows any product on any card, and
//! the [`fused`] kernels multiply too. The library's own epilogue is [`activation::Layer`], and a user's is compiled in
//! the user's crate.

pub mod activation;
mod epilogue;
mod finish;
pub mod fused;
pub mod pass;

pub use self::epilogue::{Element, Epilogue, MOST_OPERANDS, Span};
pub use self::finish::{Array, Finish};
use self::pass::Pass;
use crate::Kernel;

/// One epilogue, compiled by [`epilogue!`](crate::epilogue!).
#[derive(Debug)]
pub struct Kernels {
    #[doc(hidden)]
    pub apply: fn(Element) -> f32,
    #[doc(hidden)]
    pub operands: &'static [Span],
    /// For any card, and for a launch that overlaps.
    #[doc(hidden)]
    pub passes: [&'static Kernel<Pass>; 2],
    /// For single products and for gated pairs, by type.
    #[doc(hidden)]
    pub fused: [&'static [&'static [fused::family::Member]]; 2],
}

/// Compiles an [`Epilogue`](crate::epilogue::Epilogue), and declares its [`Kernels`](crate::epilogue::Kernels).
///
/// ```text
/// epilogue!(pub static NAME = Type, "prefix", single: [f16, bf16], gated: [bf16]);
/// ```
///
/// The kernels' names start with the prefix. A pass after the product serves every type and card. The two lists, which
/// may be left out, add Hopper's fused kernels for a single product and for a gated pair.
#[macro_export]
macro_rules! epilogue {
    (
        $(#[$doc:meta])* $vis:vis static $name:ident = $epilogue:ty, $prefix:literal
        $(, single: [$($single:ident),*])? $(, gated: [$($gated:ident),*])? $(;)?
    ) => {
        $(#[$doc])*
        #[allow(missing_docs)]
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
            __linear::Kernels {
                apply: <$epilogue as __linear::Epilogue>::apply,
                operands,
                passes: [&__PASS, &__PASS_SM90],
                fused: [
                    &[$($($crate::fused_members!(single $epilogue, $prefix, $single)),*)?],
                    &[$($($crate::fused_members!(gated $epilogue, $prefix, $gated)),*)?],
                ],
            }
        };
    };
}

epilogue! {
    /// Bias, activation, gate and residual.
    pub static LAYER = activation::Layer, "linear", single: [f16, bf16], gated: [f16, bf16]
}
