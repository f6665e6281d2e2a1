//! Each function of floats, by name. A grid of any size applies one to pairs of numbers.

use cuda_std::intrinsics as c;
use cuda_std::{FloatExt, GpuFloat, kernel, thread};

macro_rules! functions {
    ($kernel:ident $names:ident $float:ty; $x:ident $y:ident; $($name:ident = $body:expr;)*) => {
        pub const $names: &[&str] = &[$(stringify!($name)),*];

        #[kernel]
        pub unsafe fn $kernel(which: usize, pairs: &[[$float; 2]], out: *mut $float) {
            let i = thread::index_1d() as usize;
            // With a table of pointers, the driver would compile these for every kernel that calls through any pointer.
            #[allow(non_camel_case_types)]
            enum Name { $($name),* }
            let [$x, $y] = pairs[i];
            $(if which == Name::$name as usize {
                #[inline(never)]
                fn apply($x: $float, #[allow(unused_variables)] $y: $float) -> $float {
                    $body
                }
                let result = apply($x, $y);
                unsafe { *out.add(i) = result };
            })*
        }
    };
}

macro_rules! in_both {
    ([$($unary:ident)*] [$($extra:ident)*] [$($binary:ident)*] [$($fast:ident)*] [$($fast_binary:ident)*]) => {
        functions! {
            maths_f64 F64 f64; x y;
            $($unary = GpuFloat::$unary(x);)* $($extra = FloatExt::$extra(x);)* $($binary = GpuFloat::$binary(x, y);)*
            powi = GpuFloat::powi(x, y as i32);
            rsqrt = unsafe { c::rsqrt(x) };
        }
        functions! {
            maths_f32 F32 f32; x y;
            $($unary = GpuFloat::$unary(x);)* $($extra = FloatExt::$extra(x);)* $($binary = GpuFloat::$binary(x, y);)*
            powi = GpuFloat::powi(x, y as i32);
            rsqrt = unsafe { c::rsqrtf(x) };
            $($fast = unsafe { c::$fast(x) };)* $($fast_binary = unsafe { c::$fast_binary(x, y) };)*
        }
    };
}

in_both! {
    [floor ceil round trunc sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh
     acosh atanh]
    [sinpi cospi rcbrt error_function complementary_error_function scaled_complementary_error_function
     inv_complementary_error_function norm_cdf inv_norm_cdf gamma log_gamma j0 j1 y0 y1]
    [powf hypot atan2 rem_euclid]
    [fast_expf fast_exp10f fast_logf fast_log2f fast_log10f fast_sinf fast_cosf fast_tanf]
    [fast_powf fast_fdividef]
}
