//! The C library's maths, under its names: the `libm` crate's, except where the card has something better.

pub use libm::*;

pub use super::special::*;

/// An exactly rounded instruction on the GPU, and `libm` on the CPU.
macro_rules! exact {
    ($($double:ident $single:ident($($x:ident),*) = $method:ident;)*) => {$(
        exact!(f64 $double($($x),*) $method);
        exact!(f32 $single($($x),*) $method);
    )*};
    ($float:ident $name:ident($($x:ident),*) $method:ident) => {
        #[inline]
        pub fn $name($($x: $float),*) -> $float {
            #[cfg(target_arch = "nvptx64")]
            return core::$float::math::$method($($x),*);
            #[cfg(not(target_arch = "nvptx64"))]
            libm::$name($($x),*)
        }
    };
}

exact! {
    sqrt sqrtf(x) = sqrt;
    fma fmaf(x, y, z) = mul_add;
    floor floorf(x) = floor;
    ceil ceilf(x) = ceil;
    trunc truncf(x) = trunc;
    rint rintf(x) = round_ties_even;
}

/// The card's own approximations. The CPU gives the precise value.
macro_rules! approximate {
    ($($name:ident($x:ident $(, $y:ident)?) = $template:literal, $precise:expr;)*) => {$(
        #[inline]
        pub fn $name($x: f32 $(, $y: f32)?) -> f32 {
            #[cfg(target_arch = "nvptx64")]
            return super::pure!($template, reg32, in(reg32) $x $(, in(reg32) $y)?);
            #[cfg(not(target_arch = "nvptx64"))]
            $precise
        }
    )*};
}

approximate! {
    exp2f(x) = "ex2.approx.f32 {}, {};", libm::exp2f(x);
    exp2_normal(x) = "ex2.approx.ftz.f32 {}, {};", libm::exp2f(x);
    fast_log2f(x) = "lg2.approx.f32 {}, {};", log2f(x);
    fast_sinf(x) = "sin.approx.f32 {}, {};", sinf(x);
    fast_cosf(x) = "cos.approx.f32 {}, {};", cosf(x);
    fast_fdividef(x, y) = "div.approx.f32 {}, {}, {};", x / y;
    rsqrtf(x) = "rsqrt.approx.f32 {}, {};", rsqrt(x.into()) as f32;
}

/// eˣ = 2ⁿ · 2ᶠ, where n is whole and the small f is worked out with more bits than an f32 has. No branches.
#[inline]
pub fn expf(x: f32) -> f32 {
    use core::f32::consts::LOG2_E;
    const LOG2_E_REST: f32 = (core::f64::consts::LOG2_E - LOG2_E as f64) as f32;
    // Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    // n goes from -126 to 127. What those limits leave over goes to f, and so to underflow or overflow. So does a NaN.
    let biased = fmaf(saturated_fmaf(x, LOG2_E / 253.0, 126.0 / 253.0), 253.0, ROUNDER - 126.0);
    let fraction = fmaf(x, LOG2_E_REST, fmaf(x, LOG2_E, ROUNDER - biased));
    exp2_normal(fraction) * f32::from_bits(biased.to_bits() << 23)
}

/// x·y + z, held to between 0 and 1, which costs the card nothing more.
#[inline]
fn saturated_fmaf(x: f32, y: f32, z: f32) -> f32 {
    #[cfg(target_arch = "nvptx64")]
    return super::pure!("fma.rn.sat.f32 {}, {}, {}, {};", reg32, in(reg32) x, in(reg32) y, in(reg32) z);
    #[cfg(not(target_arch = "nvptx64"))]
    saturatef(fmaf(x, y, z))
}

/// `libm`'s gives a number for some negative arguments.
#[inline]
pub fn acoshf(x: f32) -> f32 {
    if x < 1.0 { f32::NAN } else { libm::acoshf(x) }
}

#[inline]
pub fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

#[inline]
pub fn rsqrt(x: f64) -> f64 {
    1.0 / sqrt(x)
}

#[inline]
pub fn powi(x: f64, n: i32) -> f64 {
    let (mut power, mut square, mut rest) = (1.0, x, n.unsigned_abs());
    while rest != 0 {
        power *= if rest & 1 == 1 { square } else { 1.0 };
        (square, rest) = (square * square, rest >> 1);
    }
    if n < 0 { 1.0 / power } else { power }
}

#[inline]
pub fn powif(x: f32, n: i32) -> f32 {
    // The commonest case needs no f64, which most cards are slow at.
    if n == 2 { x * x } else { powi(x.into(), n) as f32 }
}

#[inline]
pub fn saturatef(x: f32) -> f32 {
    if x > 0.0 { x.min(1.0) } else { 0.0 }
}
