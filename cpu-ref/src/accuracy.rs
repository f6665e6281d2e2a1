//! How accurate a result is, where the check only says whether it is accurate enough.

use crate::blocks::Block;
use crate::product::Expected;
use crate::sums::Weight;
use crate::{Coverage, Product, View};
use rayon::prelude::*;

/// Statistics of each element's error against f64, divided by that element's own Σ|a||b|.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Errors {
    /// The root mean square.
    pub rms: f64,
    /// The largest. Both are infinite if the result has a NaN or infinity where the reference is finite.
    pub worst: f64,
    /// Elements counted: those compared, less those where the reference is NaN or infinite.
    pub elements: usize,
}

/// A reference computed once, to measure many results on the same elements.
pub struct Yardstick<'a> {
    product: Product<'a>,
    blocks: Vec<(Block, Vec<Expected>)>,
}

impl<'a> Product<'a> {
    /// Computes the reference for later measurements.
    pub fn yardstick(self, coverage: Coverage) -> Yardstick<'a> {
        Yardstick { product: self, blocks: self.expect_all(coverage, Weight::Magnitudes) }
    }
}

impl Yardstick<'_> {
    /// Measures a result, the rounding to its type included. Panics if it has the wrong shape.
    pub fn measure(&self, c: View) -> Errors {
        self.product.assert_fits(c);
        let add = |x: (f64, f64, usize), y: (f64, f64, usize)| (x.0 + y.0, x.1.max(y.1), x.2 + y.2);
        let of_block = |(block, expected): &(Block, Vec<Expected>)| {
            let finite = block.places().zip(expected).filter(|(_, expected)| expected.value.is_finite());
            let errors =
                finite.map(|((row, col), expected)| match (f64::from(c.get(row, col)) - expected.value).abs() {
                    0.0 => 0.0,
                    error if error.is_nan() => f64::INFINITY,
                    error => error / expected.scale,
                });
            errors.map(|error| (error * error, error, 1)).fold((0.0, 0.0, 0), add)
        };
        // Added in order, so that the figures repeat to the last bit.
        let parts: Vec<_> = self.blocks.par_iter().map(of_block).collect();
        let (squares, worst, elements) = parts.into_iter().fold((0.0, 0.0, 0), add);
        Errors { rms: (squares / elements.max(1) as f64).sqrt(), worst, elements }
    }
}
