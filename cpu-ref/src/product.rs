//! r = α·A·B + β·C, in f64.

use crate::blocks::Block;
use crate::sums::{Weight, sum_block};
use crate::{Coverage, Element, Error, Layout, Matrix, View};
use rayon::prelude::*;

/// The inputs of a multiplication.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    a: View<'a>,
    b: View<'a>,
    alpha: f64,
    beta: f64,
    before: Option<View<'a>>,
    pub(crate) least_tolerance: f64,
}

/// One element of the reference, and the size that its error is measured against.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    pub value: f64,
    pub scale: f64,
}

impl<'a> Product<'a> {
    /// A·B. Panics if the inner sizes differ.
    pub fn new(a: View<'a>, b: View<'a>) -> Self {
        assert_eq!(a.layout().cols, b.layout().rows, "the inner sizes differ");
        Self { a, b, alpha: 1.0, beta: 0.0, before: None, least_tolerance: 0.0 }
    }

    /// Sets α. If it is 0, A and B are not read.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Adds β times what C held `before`, which is not read if β is 0. Panics if it has the wrong shape.
    pub fn beta(self, beta: f32, before: View<'a>) -> Self {
        self.assert_fits(before);
        Self { beta: beta.into(), before: (beta != 0.0).then_some(before), ..self }
    }

    /// Widens the check's tolerance to this, for judging a library that rounds its partial sums to the output's type.
    pub fn tolerating(self, least_tolerance: f64) -> Self {
        Self { least_tolerance, ..self }
    }

    /// The reference, rounded to a row-major matrix.
    pub fn evaluate(&self, element: Element) -> Result<Matrix, Error> {
        let [m, n, _] = self.shape();
        let mut result = Matrix::zeros(element, Layout::row_major(m, n))?;
        for (block, expected) in self.expect_all(Coverage::Full, Weight::Squares) {
            block.places().zip(expected).for_each(|((row, col), expected)| result.set(row, col, expected.value));
        }
        Ok(result)
    }

    pub(crate) fn shape(&self) -> [usize; 3] {
        [self.a.layout().rows, self.b.layout().cols, self.a.layout().cols]
    }

    pub(crate) fn element(&self) -> Element {
        self.a.element()
    }

    pub(crate) fn assert_fits(&self, c: View) {
        assert_eq!([c.layout().rows, c.layout().cols], self.shape()[..2], "C has the wrong shape");
    }

    pub(crate) fn expect_all(&self, coverage: Coverage, weight: Weight) -> Vec<(Block, Vec<Expected>)> {
        let with_values = |block| {
            let expected = self.expect(&block, weight);
            (block, expected)
        };
        coverage.blocks(self.shape()).into_par_iter().with_max_len(1).map(with_values).collect()
    }

    /// The reference for a block, with the check's scale (`Squares`) or with |α|·Σ|a||b| + |β·c| (`Magnitudes`).
    pub(crate) fn expect(&self, block: &Block, weight: Weight) -> Vec<Expected> {
        let k = if self.alpha == 0.0 { 0 } else { self.shape()[2] };
        let alpha = if k == 0 { 0.0 } else { self.alpha };
        let sums = sum_block(self.a, self.b, k, block, weight);
        let expected = block.places().zip(sums).map(|((row, col), sums)| {
            let kept = self.before.map_or(0.0, |c| self.beta * f64::from(c.get(row, col)));
            let value = alpha * sums.total + kept;
            let scale = match weight {
                Weight::Squares => value.abs().max(kept.abs()).max(alpha.abs() * sums.weight.sqrt().max(sums.peak)),
                Weight::Magnitudes => alpha.abs() * sums.weight + kept.abs(),
            };
            Expected { value, scale }
        });
        expected.collect()
    }
}
