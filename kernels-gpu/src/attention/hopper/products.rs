//! The products of attention, each as one group of `wgmma`s. They only start here.

use crate::attention::fragment::Packed;
use crate::attention::panel::Panel;
use crate::device::float::{Bf16, DType, F16};
use crate::device::wgmma;

/// sums = a·bᵀ, over `size` columns of both.
#[inline]
#[track_caller]
pub fn dots<const N: usize>(dtype: DType, sums: &mut [f32; N], a: Panel, b: Panel, size: u32) {
    wgmma::fence();
    for piece in 0..size as usize / 16 {
        multiply::<N, 0>(dtype, sums, a.along(piece), b.along(piece), piece > 0);
    }
    wgmma::commit();
}

/// The same with `a` in registers.
#[inline]
#[track_caller]
pub fn held_dots<const N: usize, const A: usize>(dtype: DType, sums: &mut [f32; N], a: &Packed<A>, b: Panel) {
    wgmma::fence();
    for piece in 0..Packed::<A>::PIECES {
        multiply_held::<N, 0>(dtype, sums, a.piece(piece), b.along(piece), piece > 0);
    }
    wgmma::commit();
}

/// sums += weights·b.
#[inline]
#[track_caller]
pub fn weighted<const N: usize, const A: usize>(dtype: DType, sums: &mut [f32; N], weights: &Packed<A>, b: Panel) {
    wgmma::fence();
    for piece in 0..Packed::<A>::PIECES {
        multiply_held::<N, 1>(dtype, sums, weights.piece(piece), b.down(piece), true);
    }
    wgmma::commit();
}

/// sums = aᵀ·b, over all the rows of one slab of each.
#[inline]
#[track_caller]
pub fn crossed(dtype: DType, sums: &mut [f32; 32], a: Panel, b: Panel) {
    wgmma::fence();
    for piece in 0..a.rows as usize / 16 {
        multiply::<32, 1>(dtype, sums, a.down(piece), b.down(piece), piece > 0);
    }
    wgmma::commit();
}

/// `DOWN` is 1 if the sum runs down the columns of the panels.
#[inline]
#[track_caller]
fn multiply<const N: usize, const DOWN: u32>(dtype: DType, sums: &mut [f32; N], a: u64, b: u64, adds: bool) {
    match dtype {
        DType::F16 => wgmma::multiply::<F16, N, DOWN, DOWN>(sums, a, b, adds),
        _ => wgmma::multiply::<Bf16, N, DOWN, DOWN>(sums, a, b, adds),
    }
}

#[inline]
#[track_caller]
fn multiply_held<const N: usize, const DOWN: u32>(dtype: DType, sums: &mut [f32; N], a: [u32; 4], b: u64, adds: bool) {
    match dtype {
        DType::F16 => wgmma::multiply_fragment::<F16, N, DOWN>(sums, a, b, adds),
        _ => wgmma::multiply_fragment::<Bf16, N, DOWN>(sums, a, b, adds),
    }
}
