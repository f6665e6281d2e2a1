//! Ordinary Rust, which must give on the GPU what it gives on the CPU.

use alloc::collections::BTreeMap;

use cuda_std::glam::{Mat2, Vec2, Vec3};
use cuda_std::prelude::{Box, Vec, f16, format, kernel, thread};
use cuda_std::{address_space, bf16, intrinsics, vek};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pair {
    pub small: u8,
    pub large: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Point,
    Circle(f32),
    Grid { cols: u16, rows: u16 },
}

type Words<'a> = &'a [u16];

#[allow(clippy::type_complexity)]
pub fn describe(all: (bool, i8, i128, f64, Pair, Shape, [u16; 3], Words, &str, f16, Vec2)) -> [u8; 32] {
    Sha256::digest(format!("{all:?}")).into()
}

#[kernel]
pub unsafe fn parameters<'a>(
    flag: bool,
    #[cfg(false)] absent: &[NoSuchType],
    #[cfg(true)] tiny: i8,
    huge: i128,
    double: f64,
    pair: Pair,
    shape: Shape,
    array: [u16; 3],
    words: Words<'a>,
    text: &'a str,
    half: f16,
    vector: Vec2,
    out: *mut [u8; 32],
) {
    unsafe { *out = describe((flag, tiny, huge, double, pair, shape, array, words, text, half, vector)) };
}

static SQUARES: [u16; 8] = [0, 1, 4, 9, 16, 25, 36, 49];

#[address_space(constant)]
static NAMES: [&str; 3] = ["zero", "one", "three"];

#[repr(align(128))]
struct Line(u64);

fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

pub fn mixture(seed: u64) -> [u64; 16] {
    let wide = u128::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    let fold = |value: u128| (value >> 64) as u64 ^ value as u64;
    let (float, small) = ((seed % 1000) as f32 / 8.0, seed as usize % 8);
    let steps: [&dyn Fn(u64) -> u64; 2] = [&|x| x.rotate_left(7), &|x| x ^ seed.reverse_bits()];
    let mut list: Vec<u64> = (1..9).map(|i| seed.wrapping_mul(i) % 97).collect();
    list.sort_unstable();
    let line = core::hint::black_box(Box::new(Line(seed)));
    [
        fold(wide / (u128::from(seed) + 3) + wide % 1_000_000_007),
        fold((wide as i128 / -12_345).wrapping_shl(seed as u32) as u128),
        fold(wide.checked_mul(wide >> 120).unwrap_or(1)) + u64::from(wide.leading_zeros()),
        ((wide as f64) % f64::from(float + 0.1)).to_bits(),
        (seed as i8).saturating_mul(3) as u64 ^ u64::from((seed as u16).swap_bytes()),
        u64::from((f16::from_f32(float) * f16::from_f32(0.3)).to_bits()) << 16
            | u64::from(bf16::from_f32(float).to_bits()),
        u64::from(SQUARES[small]) + NAMES[small % 3].len() as u64,
        u64::from(libm::sinf(float).to_bits()) ^ libm::log(f64::from(float) + 1.0).to_bits(),
        u64::from(Vec3::new(float, 2.0, 3.0).length().to_bits()),
        (Mat2::from_cols_array(&[1.0, 2.0, 3.0, 4.0]) * Vec2::splat(float)).y as u64
            + vek::Vec2::new(seed % 9, 2).product(),
        steps[small % 2](seed),
        fibonacci(small as u64),
        list.iter().fold(0, |all, item| all * 97 + item),
        list.iter().map(|&item| (item, ())).collect::<BTreeMap<_, _>>().len() as u64,
        line.0 + (&raw const *line).addr() as u64 % 128,
        unsafe { intrinsics::umul64hi(seed as i64, -3) as u64 ^ intrinsics::byte_perm(seed as i32, -2, 0x7140) as u64 },
    ]
}

#[kernel]
pub unsafe fn mixtures(seeds: &[u64], out: *mut [u64; 16]) {
    let i = thread::index() as usize;
    unsafe { *out.add(i) = mixture(seeds[i]) };
}

#[cfg(target_os = "cuda")]
#[kernel]
pub unsafe fn from_core(text: *const core::ffi::c_char, out: *mut [f64; 4]) {
    use core::intrinsics::{logf64, powf32, powif64, sinf32};
    unsafe {
        let n = core::ffi::CStr::from_ptr(text).count_bytes();
        *out = [sinf32(n as f32).into(), logf64(n as f64), powf32(n as f32, 0.5).into(), powif64(1.5, n as i32)];
    }
}

#[address_space(constant)]
#[unsafe(no_mangle)]
static mut SET_BY_THE_HOST: u32 = 0;

#[kernel]
pub unsafe fn settings(out: *mut [u32; 7]) {
    let features = u32::from(cfg!(target_feature = "compute_80")) + 2 * u32::from(cfg!(target_feature = "compute_90"));
    let one = core::hint::black_box(1.0);
    unsafe {
        let thirds = [intrinsics::fdiv_rd(one, 3.0), intrinsics::fdiv_ru(one, 3.0)].map(f32::to_bits);
        let whole = [intrinsics::float2int_rn(2.5 * one), intrinsics::double2int_rd(-0.5)].map(|whole| whole as u32);
        *out =
            [SET_BY_THE_HOST, features, cuda_std::mem::dynamic_smem_size(), thirds[0], thirds[1], whole[0], whole[1]];
    }
}

#[kernel]
pub unsafe fn fails(values: &[u32], how: u32) {
    match how {
        0 => cuda_std::println!("{:>300} 100% {}", values[1], values.len()),
        1 => cuda_std::assert_eq!(values[0], values[1]),
        _ => assert!(values[how as usize] > 0),
    }
}
