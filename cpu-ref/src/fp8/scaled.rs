//! A product of FP8 matrices is checked as a plain product of the numbers that they stand for, with more tolerance.

use crate::tensor::Tensor;
use crate::{Coverage, Element, Error, Layout, Matrix, Product, Verdict};

/// The side of a block that has one scale.
const BLOCK: usize = 128;

/// What an element's error may reach, over its scale. Tensor cores keep about 14 bits of an FP8 sum and drop the rest, so
/// if they add up all of `k` the error grows with it.
pub fn tolerance(k: usize, fast_accumulation: bool) -> f64 {
    (2e-3 + if fast_accumulation { 1e-5 * k as f64 } else { 0.0 }).min(0.2)
}

/// The inputs of a product, as they are stored.
#[derive(Clone, Copy)]
pub struct Scaled<'a> {
    /// m × k.
    pub a: &'a Tensor,
    /// k × n, for each group.
    pub b: &'a Tensor,
    /// One number, m × 1 or m × ⌈k/128⌉.
    pub a_scale: &'a Tensor,
    /// One number, 1 × n or ⌈k/128⌉ × ⌈n/128⌉; for each group, or for all.
    pub b_scale: &'a Tensor,
    /// One for each column.
    pub bias: Option<&'a Tensor>,
    /// Each group's last row, plus one. Ends that fall or overshoot are clamped.
    pub ends: Option<&'a [i64]>,
}

fn matrix(element: Element, layout: Layout, value: &(dyn Fn(usize, usize) -> f32 + Sync)) -> Result<Matrix, Error> {
    let mut matrix = Matrix::zeros(element, layout)?;
    matrix.write_each(value);
    Ok(matrix)
}

impl Scaled<'_> {
    /// Checks a result of m × n, which was rounded to `element`. A mismatch has its row in the whole result.
    pub fn check(&self, out: &Tensor, element: Element, tolerance: f64, coverage: Coverage) -> Result<Verdict, Error> {
        let ([.., m, k], [_, groups, _, n]) = (self.a.extents(), self.b.extents());
        let (mut all, mut start) = (None::<Verdict>, 0);
        // The rows after the last end are one more group, with no terms and no bias.
        for group in 0..=groups {
            let given = self.ends.and_then(|ends| ends.get(group));
            let end = given.map_or(m, |&end| end.clamp(start as i64, m as i64) as usize);
            if end == start && all.is_some() {
                continue;
            }
            let (rows, is_used) = (end - start, group < groups);
            let (k, width) = (if is_used { k } else { 0 }, if self.b_scale.extents()[3] == n { 1 } else { BLOCK });
            let a = matrix(Element::F32, Layout::row_major(rows, k), &|row, i| {
                self.a.get([0, 0, start + row, i]) * self.a_scale.get([0, 0, start + row, i / BLOCK])
            })?;
            let b = matrix(Element::F32, Layout::row_major(k, n), &|i, col| {
                self.b.get([0, group, i, col]) * self.b_scale.get([0, group, i / BLOCK, col / width])
            })?;
            let bias = matrix(Element::F32, Layout::row_major(1, n), &|_, col| {
                self.bias.filter(|_| is_used).map_or(0.0, |bias| bias.values()[col])
            })?;
            let bias = crate::View::new(Element::F32, Layout { rows, row_stride: 0, ..bias.layout() }, bias.bytes())?;
            let got = matrix(element, Layout::row_major(rows, n), &|row, col| out.values()[(start + row) * n + col])?;
            let product = Product::new(a.view(), b.view()).beta(1.0, bias).tolerating(tolerance);
            let mut verdict = product.check(got.view(), coverage);
            verdict.worst.iter_mut().for_each(|worst| worst.row += start);
            (all, start) = (Some(all.map_or(verdict, |all| all.merge(verdict))), end);
        }
        Ok(all.expect("the first group is always checked"))
    }
}
