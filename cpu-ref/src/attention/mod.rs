//! Attention and its gradients in f64, straight from the definition: O = softmax(scale · Q·Kᵀ + mask) · V.

mod check;
mod rows;
#[cfg(test)]
mod tests;
mod visibility;

use rayon::prelude::*;

use self::check::Sum;
pub use self::check::{Expected, Verdict};
use self::rows::{Row, Rows, Totals};
pub use self::visibility::Visibility;
use crate::fill::mix;
use crate::tensor::Tensor;
use crate::{Coverage, Element};

/// A product with more multiply-adds than this is sampled, and a sample takes about a quarter as many.
const MOST_IN_FULL: f64 = (1u64 << 31) as f64;

/// The inputs, each of batch × head × row × column.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// The type of Q, K, V and the results.
    pub element: Element,
    /// The queries.
    pub q: &'a Tensor,
    /// The keys. Each head serves consecutive query heads.
    pub k: &'a Tensor,
    /// The values.
    pub v: &'a Tensor,
    /// The factor on the scores.
    pub scale: f32,
    /// Added to the scores, and broadcast. −∞ hides a key altogether.
    pub mask: Option<&'a Tensor>,
    /// What else hides keys.
    pub visibility: &'a Visibility,
    /// The output's gradient, if those of Q, K and V are wanted.
    pub d_output: Option<&'a Tensor>,
}

impl Attention<'_> {
    /// Whether a check should look at some rows only.
    pub fn is_sampled(&self, coverage: Coverage) -> bool {
        coverage == Coverage::Sample || (coverage == Coverage::Auto && self.multiply_adds() > MOST_IN_FULL)
    }

    fn multiply_adds(&self) -> f64 {
        self.q.values().len() as f64 * self.k.extents()[2] as f64
    }

    /// O and the log-sum-exp, which has one column; then dQ, dK and dV, if they are wanted.
    pub fn expected(&self) -> Vec<Expected> {
        self.in_rows(1, None)
    }

    /// The same in a sample of the rows.
    ///
    /// A row of dK or dV needs the log-sum-exp and the output of every query in its head, which would be most of the
    /// work. So for those it takes what the backward pass was `given`, which the sample of queries has checked.
    pub fn sampled(&self, given: Option<[&Tensor; 2]>) -> Vec<Expected> {
        assert!(given.is_some() || self.d_output.is_none(), "a sample of gradients needs the forward results");
        self.in_rows((4.0 * self.multiply_adds() / MOST_IN_FULL).max(2.0) as usize, given)
    }

    /// In one row of every `apart`.
    fn in_rows(&self, apart: usize, given: Option<[&Tensor; 2]>) -> Vec<Expected> {
        let (all, [queries, keys]) = (Rows::of(self), [self.q, self.k].map(Tensor::extents));
        let of_queries = each_row(queries, apart, &|place| all.of_query(place));
        let top_score = of_queries.iter().fold(0.0, |top, row| row.top_score.max(top));
        let expected = |name, element, extents, rows: &[Row], which: usize| {
            let rows = rows.iter().map(|row| (row.place, row.results[which].clone())).collect();
            Expected::new(name, element, extents, rows, top_score)
        };
        let mut results = vec![
            expected("O", self.element, queries, &of_queries, 0),
            expected("lse", Element::F32, [queries[0], queries[1], queries[2], 1], &of_queries, 1),
        ];
        let Some(d_output) = self.d_output else { return results };
        let totals = |[batch, head, query]: [usize; 3]| match given {
            None => of_queries[(batch * queries[1] + head) * queries[2] + query].totals,
            Some([output, lse]) => Totals {
                top: lse.row(batch, head, query)[0].into(),
                sum: 1.0,
                delta: Sum::dot(output.row(batch, head, query), d_output.row(batch, head, query), 1.0),
            },
        };
        let of_keys = each_row(keys, apart, &|place| all.of_key(place, d_output, &totals));
        results.push(expected("dQ", self.element, queries, &of_queries, 2));
        results.push(expected("dK", self.element, keys, &of_keys, 0));
        results.push(expected("dV", self.element, keys, &of_keys, 1));
        results
    }
}

/// Computes, on all cores, a row at random from each run of `apart`; but the very first and the very last are among them.
fn each_row(extents: [usize; 4], apart: usize, compute: &(dyn Fn([usize; 3]) -> Row + Sync)) -> Vec<Row> {
    let [batch, heads, rows, _] = extents;
    let count = batch * heads * rows;
    let apart = apart.min(count / 64).max(1);
    let mut computed = vec![Row::default(); count.div_ceil(apart)];
    computed.par_iter_mut().enumerate().for_each(|(run, row)| {
        let within = if run == 0 { 0 } else { mix(run as u64) as usize % apart };
        let number = if (run + 1) * apart >= count { count - 1 } else { run * apart + within };
        *row = compute([number / rows / heads, number / rows % heads, number % rows]);
    });
    computed
}
