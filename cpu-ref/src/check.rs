//! The check: each element must hold |c − r| ≤ tolerance · s + one rounding of the output type at r, where
//! s = max(|r|, |β·c₀|, |α|·√Σ(a·b)², |α|·the largest running sum).

use crate::blocks::{Block, SIDE};
use crate::product::Expected;
use crate::sums::Weight;
use crate::{Coverage, Element, Product, View};
use rayon::prelude::*;
use std::fmt;

/// The tolerance for inputs of a type: 1e-4, growing in proportion to a long k as rounding error does.
pub fn tolerance(input: Element, k: usize) -> f64 {
    let knee = if input == Element::F32 { 65_536.0 } else { 8192.0 };
    (1e-4 * (k as f64 / knee).max(1.0)).min(1e-2)
}

/// An element that failed the check.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its row.
    pub row: usize,
    /// Its column.
    pub col: usize,
    /// What the result holds.
    pub got: f32,
    /// What the reference holds.
    pub expected: f64,
}

/// What the check found. It prints as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// `Full` or `Sample`.
    pub coverage: Coverage,
    /// The largest error beyond the output's rounding, over the element's scale. Infinite for a misplaced NaN.
    pub max_error: f64,
    /// What `max_error` may reach.
    pub tolerance: f64,
    /// Elements compared.
    pub compared: usize,
    /// Elements compared that failed.
    pub failed: usize,
    /// The worst of those.
    pub worst: Option<Mismatch>,
}

impl Verdict {
    /// Whether the result is right.
    pub fn passed(&self) -> bool {
        self.failed == 0
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        let worse = if other.max_error > self.max_error { other } else { self };
        Self { compared: self.compared + other.compared, failed: self.failed + other.failed, ..worse }
    }

    /// This verdict, which must be blank, after comparing one block.
    pub(crate) fn judge(mut self, block: &Block, expected: &[Expected], c: View) -> Self {
        for ((row, col), &expected) in block.places().zip(expected) {
            let got = c.get(row, col);
            let error = error(got, expected, c.element());
            let fails = error > self.tolerance;
            self.failed += usize::from(fails);
            if error > self.max_error {
                self.max_error = error;
                self.worst = fails.then_some(Mismatch { row, col, got, expected: expected.value });
            }
        }
        Self { compared: expected.len(), ..self }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { coverage, max_error, tolerance, compared, failed, worst } = self;
        let word = if self.passed() { "passed" } else { "FAILED" };
        write!(f, "{word} ({}): error {max_error:.1e}, tolerance {tolerance:.1e}", coverage.name())?;
        if let Some(Mismatch { row, col, got, expected }) = worst {
            write!(f, "; {failed} of {compared} wrong, worst C[{row}, {col}] = {got:e} for {expected:.7e}")?;
        }
        Ok(())
    }
}

/// Never NaN, so that no comparison can let one through.
fn error(got: f32, Expected { value, scale }: Expected, output: Element) -> f64 {
    if !got.is_finite() {
        let rounded = output.round(value);
        return if rounded.is_finite() || got == -rounded { f64::INFINITY } else { 0.0 };
    }
    if !value.is_finite() {
        return f64::INFINITY;
    }
    let excess = (f64::from(got) - value).abs() - output.rounding_at(value);
    if excess > 0.0 { excess / scale } else { 0.0 }
}

/// A reference computed once, to check many results against. It holds 16 bytes per element compared.
pub struct Reference<'a> {
    product: Product<'a>,
    coverage: Coverage,
    blocks: Vec<(Block, Vec<Expected>)>,
}

impl Reference<'_> {
    /// Checks a result. Panics if it has the wrong shape.
    pub fn check(&self, c: View) -> Verdict {
        let blank = self.product.blank_verdict(c, self.coverage);
        let verdicts = self.blocks.par_iter().map(|(block, expected)| blank.judge(block, expected, c));
        self.product.scan(verdicts.reduce(|| blank, Verdict::merge), c)
    }
}

impl<'a> Product<'a> {
    /// Checks a result, without keeping the reference. Panics if it has the wrong shape.
    pub fn check(&self, c: View, coverage: Coverage) -> Verdict {
        self.check_among(1, c, coverage)
    }

    /// The same for one of `count` like products, which are sampled as thinly as one that is as large as all.
    pub(crate) fn check_among(&self, count: usize, c: View, coverage: Coverage) -> Verdict {
        let [m, n, k] = self.shape();
        let shape = [m, n, k.saturating_mul(count)];
        let blank = self.blank_verdict(c, coverage.resolve(shape));
        let verdicts = coverage.batches(shape).map(|blocks| self.compare(blank, &blocks, c));
        self.scan(verdicts.fold(blank, Verdict::merge), c)
    }

    /// Computes the reference for later checks.
    pub fn reference(self, coverage: Coverage) -> Reference<'a> {
        Reference { product: self, coverage, blocks: self.expect_all(coverage, Weight::Squares) }
    }

    fn blank_verdict(&self, c: View, coverage: Coverage) -> Verdict {
        self.assert_fits(c);
        let tolerance = tolerance(self.element(), self.shape()[2]).max(self.least_tolerance);
        let coverage = coverage.resolve(self.shape());
        Verdict { coverage, max_error: 0.0, tolerance, compared: 0, failed: 0, worst: None }
    }

    fn compare(&self, blank: Verdict, blocks: &[Block], c: View) -> Verdict {
        let judge = |block| blank.judge(block, &self.expect(block, Weight::Squares), c);
        blocks.par_iter().with_max_len(1).map(judge).reduce(|| blank, Verdict::merge)
    }

    /// After a sample has passed, compares every NaN and infinity too, until one is out of place.
    fn scan(&self, mut verdict: Verdict, c: View) -> Verdict {
        if verdict.coverage == Coverage::Full || !verdict.passed() || c.count_non_finite() == 0 {
            return verdict;
        }
        let m = self.shape()[0];
        for start in (0..m).step_by(SIDE) {
            let found = (start..m.min(start + SIDE)).map(|row| (row, c.non_finite_in_row(row)));
            let (rows, cols): (Vec<_>, Vec<_>) = found.filter(|(_, cols)| !cols.is_empty()).unzip();
            let mut cols = cols.concat();
            cols.sort_unstable();
            cols.dedup();
            verdict =
                verdict.merge(self.compare(self.blank_verdict(c, Coverage::Sample), &Block::cut(&rows, &cols), c));
            if !verdict.passed() {
                break;
            }
        }
        verdict
    }
}
