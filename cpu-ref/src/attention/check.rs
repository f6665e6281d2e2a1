//! The check: each element must hold |x − r| ≤ tolerance · s + one rounding of the type at r.
//!
//! An element's scale s is the larger of |r| and the root of its terms' squares, as for a product.
//!
//! | Type | Tolerance | s |
//! |---|---|---|
//! | f32 | 1e-4 | The largest in the row |
//! | f16, bf16 | Four roundings, since the weights are rounded before they are used | The element's own |
//!
//! Scores are f32 too, and an error in one is a relative error in its weight. So the tolerance grows by 2⁻²¹ of the
//! largest score, which matters once that is in the hundreds. An element with no terms must be exactly zero. Rows
//! outside a sample must hold no NaN, which is what the lab puts in a result beforehand.

use std::fmt;

use crate::Element;
use crate::tensor::Tensor;

/// One element of a result, as it is added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub value: f64,
    pub squares: f64,
}

impl Sum {
    /// Adds `weight · x`, where the weight is rounded like a number of size `coarseness`.
    pub fn add(&mut self, weight: f64, coarseness: f64, x: f32) {
        self.value += weight * f64::from(x);
        self.squares += (coarseness * f64::from(x)).powi(2);
    }

    #[inline(never)]
    pub fn dot(a: &[f32], b: &[f32], factor: f64) -> Self {
        let mut sum = Self::default();
        a.iter().map(|&a| f64::from(a) * factor).zip(b).for_each(|(a, &b)| sum.add(a, a, b));
        sum
    }

    pub fn scale(self) -> f64 {
        self.value.abs().max(self.squares.sqrt())
    }
}

/// A result in f64, and how far from it each element may be.
#[derive(Clone, Debug)]
pub struct Expected {
    name: &'static str,
    element: Element,
    extents: [usize; 4],
    /// Each with its batch, head and row.
    rows: Vec<([usize; 3], Vec<Sum>)>,
    tolerance: f64,
}

/// What the check found. It prints as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// Which result was checked.
    pub name: &'static str,
    /// The largest error beyond the last rounding, over the element's scale. Infinite for a misplaced NaN.
    pub max_error: f64,
    /// What `max_error` may reach.
    pub tolerance: f64,
    /// The place of the largest error, what the result holds there, and what the reference does, if it is known.
    pub worst: Option<([usize; 4], f32, Option<f64>)>,
}

impl Expected {
    pub(super) fn new(
        name: &'static str,
        element: Element,
        extents: [usize; 4],
        rows: Vec<([usize; 3], Vec<Sum>)>,
        top_score: f64,
    ) -> Self {
        let tolerance = if element.size() == 2 { 4.0 * element.rounding_at(1.0) } else { 1e-4 };
        Self { name, element, extents, rows, tolerance: tolerance + top_score * 2f64.powi(-21) }
    }

    /// The whole result, rounded once to its type.
    #[cfg(test)]
    pub(super) fn rounded(&self) -> Tensor {
        let sums = self.rows.iter().flat_map(|(_, row)| row);
        Tensor::new(self.extents, sums.map(|sum| self.element.round(sum.value)).collect())
    }

    /// Checks a result. Panics if it has the wrong extents.
    pub fn check(&self, result: &Tensor) -> Verdict {
        assert_eq!(result.extents(), self.extents, "the extents of {}", self.name);
        let (mut max_error, mut worst, [batches, heads, rows, cols]) = (0.0, None, self.extents);
        for &([batch, head, row], ref sums) in &self.rows {
            let row_scale = sums.iter().map(|sum| sum.scale()).fold(0.0, f64::max);
            for (col, (sum, &got)) in sums.iter().zip(result.row(batch, head, row)).enumerate() {
                let error = self.error(got, sum.value, if self.element.size() == 2 { sum.scale() } else { row_scale });
                if error > max_error {
                    (max_error, worst) = (error, Some(([batch, head, row, col], got, Some(sum.value))));
                }
            }
        }
        let is_sample = self.rows.len() < batches * heads * rows;
        if let Some(at) = result.values().iter().position(|value| value.is_nan()).filter(|_| is_sample) {
            let place = [at / cols / rows / heads, at / cols / rows % heads, at / cols % rows, at % cols];
            (max_error, worst) = (f64::INFINITY, Some((place, f32::NAN, None)));
        }
        Verdict { name: self.name, max_error, tolerance: self.tolerance, worst }
    }

    /// Never NaN, so that no comparison can let one through.
    fn error(&self, got: f32, value: f64, scale: f64) -> f64 {
        if !got.is_finite() || !value.is_finite() {
            let rounded = self.element.round(value);
            return if got == rounded || (got.is_nan() && rounded.is_nan()) { 0.0 } else { f64::INFINITY };
        }
        let excess = (f64::from(got) - value).abs() - self.element.rounding_at(value);
        if excess > 0.0 { excess / scale } else { 0.0 }
    }
}

impl Verdict {
    /// Whether the result is right.
    pub fn passed(&self) -> bool {
        self.max_error <= self.tolerance
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, max_error, tolerance, worst, .. } = self;
        let word = if self.passed() { "passed" } else { "FAILED" };
        write!(f, "{name} {word}: error {max_error:.1e}, tolerance {tolerance:.1e}")?;
        match worst {
            Some((place, got, None)) => write!(f, "; {place:?} = {got}"),
            Some((place, got, Some(value))) if !self.passed() => {
                write!(f, "; worst {place:?} = {got:e} for {value:.7e}")
            }
            _ => Ok(()),
        }
    }
}
