//! Quantising has one right answer, so its check compares bits.

use rayon::prelude::*;

use crate::tensor::{Format, Tensor};

/// The values and scales of `x`, for blocks that cover so much of its last two axes.
///
/// A scale is the block's largest finite size over the format's, and no less than the least normal f32. An infinity
/// becomes a NaN.
pub fn quantize(x: &Tensor, block: [usize; 2], format: Format) -> [Tensor; 2] {
    let ([outer, inner, rows, cols], largest) = (x.extents(), format.round(f32::MAX));
    let [down, across] = [rows.div_ceil(block[0]), cols.div_ceil(block[1])];
    let first_scale = |line: usize| (line / rows * down + line % rows / block[0]) * across;
    let mut scales = vec![0.0f32; outer * inner * down * across];
    for (line, numbers) in x.values().chunks(cols.max(1)).enumerate() {
        for (most, numbers) in scales[first_scale(line)..].iter_mut().zip(numbers.chunks(block[1])) {
            *most = numbers.iter().filter(|x| x.is_finite()).fold(*most, |most, x| most.max(x.abs()));
        }
    }
    scales.iter_mut().for_each(|most| *most = (*most / largest).max(f32::MIN_POSITIVE));
    let mut values = x.values().to_vec();
    values.par_chunks_mut(cols.max(1)).enumerate().for_each(|(line, numbers)| {
        for (scale, numbers) in scales[first_scale(line)..].iter().zip(numbers.chunks_mut(block[1])) {
            numbers.iter_mut().for_each(|x| *x = if x.is_finite() { format.round(*x / scale) } else { f32::NAN });
        }
    });
    [Tensor::new(x.extents(), values), Tensor::new([outer, inner, down, across], scales)]
}

/// The first thing that is wrong.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// `values` or `scales`.
    pub name: &'static str,
    /// Its place there.
    pub place: [usize; 4],
    /// What the result holds.
    pub got: f32,
    /// What the reference holds.
    pub expected: f32,
}

/// Compares values and scales with those of [`quantize`].
pub fn check_quantized(
    x: &Tensor,
    block: [usize; 2],
    format: Format,
    [values, scales]: [&Tensor; 2],
) -> Option<Finding> {
    let [right_values, right_scales] = quantize(x, block, format);
    [("scales", scales, right_scales), ("values", values, right_values)].into_iter().find_map(|(name, got, right)| {
        let differs = |(a, b): (&f32, &f32)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
        let place = got.places().nth(got.values().iter().zip(right.values()).position(differs)?)?;
        Some(Finding { name, place, got: got.get(place), expected: right.get(place) })
    })
}
