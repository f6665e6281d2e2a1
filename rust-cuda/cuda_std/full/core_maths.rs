//! What the builder calls in place of `core::intrinsics`' maths, which LLVM can't compile for the GPU.

/// Each is exported under the name of LLVM's intrinsic.
macro_rules! stand_ins {
    ($($name:ident($($y:ident)?))*) => {$(pastey::paste! {
        stand_ins!(@one [<__oxgemm_llvm_ $name _f32>] [<$name f>] f32 $($y: f32)?);
        stand_ins!(@one [<__oxgemm_llvm_ $name _f64>] $name f64 $($y: f64)?);
    })*};
    (@one $symbol:ident $name:ident $float:ident $($y:ident: $type:ty)?) => {
        #[unsafe(no_mangle)]
        fn $symbol(x: $float $(, $y: $type)?) -> $float {
            super::maths::$name(x $(, $y)?)
        }
    };
}

stand_ins!(sin() cos() exp() exp2() log() log2() log10() pow(y));
stand_ins!(@one __oxgemm_llvm_powi_f32_i32 powif f32 n: i32);
stand_ins!(@one __oxgemm_llvm_powi_f64_i32 powi f64 n: i32);
