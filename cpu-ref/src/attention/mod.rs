//! Attention and its gradients in f64, straight from the definition: O = softmax(scale · Q·Kᵀ + mask) · V.

mod check;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rayon::prelude::*;

use self::check::Sum;
pub use self::check::{Expected, Verdict};
use crate::Element;
pub use crate::tensor::Tensor;

/// The inputs. Packed sequences are one batch, whose rows the offsets divide.
#[derive(Clone, Debug)]
pub struct Attention {
    /// The type of Q, K, V and the results.
    pub element: Element,
    /// The queries.
    pub q: Tensor,
    /// The keys. Each head serves consecutive query heads.
    pub k: Tensor,
    /// The values.
    pub v: Tensor,
    /// The factor on the scores.
    pub scale: f32,
    /// How many keys a query sees to the left and the right of its own, with the last query at the last key.
    /// Causal attention sees none to the right.
    pub window: [Option<u32>; 2],
    /// Added to the scores, and broadcast. −∞ hides a key altogether.
    pub mask: Option<Tensor>,
    /// How many of each sequence's keys are in use.
    pub key_lengths: Option<Vec<i32>>,
    /// Where each sequence's queries start and the last one's end, and the same for keys. An offset that falls counts
    /// as the greatest before it, and one that overshoots as the end.
    pub offsets: Option<[Vec<i32>; 2]>,
}

/// What attention should give.
#[derive(Clone, Debug)]
pub struct Reference {
    /// Zero for a query that sees no key.
    pub output: Expected,
    /// The log-sum-exp of each query's scores, or −∞: an f32 tensor with one column.
    pub lse: Expected,
    /// Those of Q, K and V, if the output's was given.
    pub gradients: Option<[Expected; 3]>,
}

/// The results that one head of keys has a part in.
#[derive(Default)]
struct Share {
    output: Vec<Sum>,
    lse: Vec<Sum>,
    gradients: [Vec<Sum>; 3],
    top_score: f64,
}

impl Attention {
    /// Full attention, with the usual scale.
    pub fn new(element: Element, q: Tensor, k: Tensor, v: Tensor) -> Self {
        let scale = (q.extents()[3] as f32).sqrt().recip();
        Self { element, q, k, v, scale, window: [None; 2], mask: None, key_lengths: None, offsets: None }
    }

    /// Computes the results, with the gradients if there is one for the output.
    pub fn reference(&self, d_output: Option<&Tensor>) -> Reference {
        let (queries, keys) = (self.q.extents(), self.k.extents());
        let heads = (0..keys[0] * keys[1]).into_par_iter();
        let shares: Vec<_> = heads.map(|i| self.share(i / keys[1], i % keys[1], d_output)).collect();
        let top_score = shares.iter().map(|share| share.top_score).fold(0.0, f64::max);
        let join = |name, element, extents, part: &dyn Fn(&Share) -> &Vec<Sum>| {
            Expected::new(name, element, extents, shares.iter().flat_map(part).copied().collect(), top_score)
        };
        let gradient = |(i, name, extents): (usize, _, _)| join(name, self.element, extents, &|s| &s.gradients[i]);
        Reference {
            output: join("O", self.element, queries, &|share| &share.output),
            lse: join("lse", Element::F32, [queries[0], queries[1], queries[2], 1], &|share| &share.lse),
            gradients: d_output.map(|_| [(0, "dQ", queries), (1, "dK", keys), (2, "dV", keys)].map(gradient)),
        }
    }

    /// The keys that a query sees, but for the mask.
    pub fn visible(&self, batch: usize, query: usize) -> Range<usize> {
        let rows = [self.q.extents()[2], self.k.extents()[2]];
        let (sequence, [queries, mut keys]) = match &self.offsets {
            None => (batch, rows.map(|rows| 0..rows)),
            Some(offsets) => {
                let start = |side: usize, sequence: usize| {
                    offsets[side][..=sequence].iter().fold(0, |most, &offset| offset.max(most)) as usize
                };
                let span = |side: usize, i: usize| start(side, i).min(rows[side])..start(side, i + 1).min(rows[side]);
                let Some(found) = (0..offsets[0].len() - 1).find(|&i| span(0, i).contains(&query)) else { return 0..0 };
                (found, [span(0, found), span(1, found)])
            }
        };
        if let Some(lengths) = &self.key_lengths {
            keys.end = keys.end.min(keys.start + lengths[sequence].max(0) as usize);
        }
        let own = keys.end as i64 - (queries.end - query) as i64;
        let within = |key: i64| key.clamp(keys.start as i64, keys.end as i64) as usize;
        let [left, right] = self.window.map(|reach| reach.map_or(1 << 40, i64::from));
        within(own - left)..within(own + right + 1)
    }

    /// The keys that a query attends to, with their scores.
    fn scores(&self, batch: usize, [head, key_head]: [usize; 2], query: usize) -> Vec<(usize, Sum)> {
        let added = |key| self.mask.as_ref().map_or(0.0, |mask| mask.get([batch, head, query, key]));
        let score = |key| {
            let mut score = dot(self.q.row(batch, head, query), self.k.row(batch, key_head, key), self.scale.into());
            score.value += f64::from(added(key));
            (key, score)
        };
        self.visible(batch, query).filter(|&key| added(key) != f32::NEG_INFINITY).map(score).collect()
    }

    fn share(&self, batch: usize, key_head: usize, d_output: Option<&Tensor>) -> Share {
        let ([_, heads, queries, size], [_, key_heads, keys, _]) = (self.q.extents(), self.k.extents());
        let (group, scale) = (heads / key_heads, f64::from(self.scale));
        let zeros = |rows: usize| vec![Sum::default(); rows * size];
        let mut share = Share { gradients: [Vec::new(), zeros(keys), zeros(keys)], ..Share::default() };
        // Below its normal range f16 rounds more coarsely.
        let least = if self.element == Element::F16 { 2f64.powi(-14) } else { 2f64.powi(-102) };
        let add = |sums: &mut [Sum], weight: f64, coarseness: f64, row: &[f32]| {
            sums.iter_mut().zip(row).for_each(|(sum, &x)| sum.add(weight, coarseness.max(least), x));
        };
        for (head, query) in (0..group * queries).map(|i| (key_head * group + i / queries, i % queries)) {
            let scores = self.scores(batch, [head, key_head], query);
            let top = scores.iter().map(|(_, score)| score.value).fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = scores.iter().map(|(_, score)| (score.value - top).exp()).sum();
            let weights = scores.iter().map(|&(key, score)| (key, (score.value - top).exp() / total));
            // A score far below the rest, as from a mask that adds −10⁹, has no weight to be wrong about.
            let weighty = scores.iter().filter(|(_, score)| score.value > top - 100.0);
            share.top_score = weighty.map(|(_, score)| score.scale()).fold(share.top_score, f64::max);
            share.lse.push(Sum { value: top + total.ln(), squares: 1.0 });

            let (mut output, mut d_q) = (zeros(1), zeros(1));
            weights.clone().for_each(|(key, p)| add(&mut output, p, p, self.v.row(batch, key_head, key)));
            if let Some(d_output) = d_output.map(|d_output| d_output.row(batch, head, query)) {
                // δ = dO·O. Kernels take it from the rounded output, and its error reaches every key alike.
                let (mut delta, mut mean_key) = (Sum::default(), zeros(1));
                output.iter().zip(d_output).for_each(|(o, &d)| delta.add(o.value, o.scale(), d));
                let [_, d_k, d_v] = &mut share.gradients;
                for (key, p) in weights {
                    let (k, at) = (self.k.row(batch, key_head, key), key * size..(key + 1) * size);
                    let d_score =
                        p * (dot(d_output, self.v.row(batch, key_head, key), 1.0).value - delta.value) * scale;
                    let coarseness = d_score.hypot(p * delta.squares.sqrt() * scale);
                    add(&mut d_q, d_score, coarseness, k);
                    add(&mut d_k[at.clone()], d_score, coarseness, self.q.row(batch, head, query));
                    add(&mut d_v[at], p, p, d_output);
                    add(&mut mean_key, p * scale, 0.0, k);
                }
                d_q.iter_mut().zip(mean_key).for_each(|(d_q, mean)| d_q.squares += delta.squares * mean.value.powi(2));
            }
            share.output.extend(output);
            share.gradients[0].extend(d_q);
        }
        share
    }
}

fn dot(a: &[f32], b: &[f32], factor: f64) -> Sum {
    let mut sum = Sum::default();
    a.iter().map(|&a| f64::from(a) * factor).zip(b).for_each(|(a, &b)| sum.add(a, a, b));
    sum
}
