//! The results for one query, or for one key.
//!
//! With the weights P, dP = dO·Vᵀ, and δ = dO·O in each row, dS = scale · P ∘ (dP − δ). Then dQ = dS·K, dK = dSᵀ·Q and
//! dV = Pᵀ·dO.

use std::ops::Range;

use super::Attention;
use super::check::Sum;
use crate::Element;
use crate::tensor::Tensor;

/// What a key's gradients need to know of a query's whole row.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// A score's weight is exp(score − top) / sum.
    pub top: f64,
    pub sum: f64,
    pub delta: Sum,
}

impl Totals {
    fn weight(&self, score: Sum) -> f64 {
        (score.value - self.top).exp() / self.sum
    }
}

#[derive(Clone, Default)]
pub struct Row {
    /// Its batch, head and row.
    pub place: [usize; 3],
    /// O, the log-sum-exp and dQ of a query, or dK and dV of a key.
    pub results: [Vec<Sum>; 3],
    pub totals: Totals,
    /// The size of the largest score that has any weight.
    pub top_score: f64,
}

pub struct Rows<'a> {
    of: &'a Attention<'a>,
    /// For each batch and query.
    visible: Vec<Vec<Range<usize>>>,
    /// The query heads for each head of keys.
    group: usize,
}

impl<'a> Rows<'a> {
    pub fn of(of: &'a Attention) -> Self {
        let ([batches, heads, queries, _], [_, key_heads, keys, _]) = (of.q.extents(), of.k.extents());
        let visible = (0..batches).map(|batch| of.visibility.keys(batch, [queries, keys])).collect();
        Self { of, visible, group: heads / key_heads.max(1) }
    }

    /// None if the mask hides the key.
    fn score(&self, [batch, head, query]: [usize; 3], key: usize) -> Option<Sum> {
        let Attention { q, k, scale, mask, .. } = *self.of;
        let added = mask.map_or(0.0, |mask| mask.get([batch, head, query, key]));
        let mut score = Sum::dot(q.row(batch, head, query), k.row(batch, head / self.group, key), scale.into());
        score.value += f64::from(added);
        (added != f32::NEG_INFINITY).then_some(score)
    }

    /// dS, and the size of the number whose rounding it shares: kernels take δ from the rounded output.
    fn d_score(&self, weight: f64, totals: &Totals, d_output: &[f32], value: &[f32]) -> [f64; 2] {
        let scaled = weight * f64::from(self.of.scale);
        let d_score = scaled * (Sum::dot(d_output, value, 1.0).value - totals.delta.value);
        [d_score, d_score.hypot(scaled * totals.delta.squares.sqrt())]
    }

    fn zeros(&self) -> Vec<Sum> {
        vec![Sum::default(); self.of.q.extents()[3]]
    }

    #[inline(never)]
    fn add(&self, sums: &mut [Sum], [weight, coarseness]: [f64; 2], row: &[f32]) {
        // Below its normal range a type rounds more coarsely.
        let least = if self.of.element == Element::F16 { 2f64.powi(-14) } else { 2f64.powi(-102) };
        sums.iter_mut().zip(row).for_each(|(sum, &x)| sum.add(weight, coarseness.max(least), x));
    }

    pub fn of_query(&self, place @ [batch, head, query]: [usize; 3]) -> Row {
        let (Attention { k, v, scale, .. }, key_head) = (*self.of, head / self.group);
        let (mut scores, mut totals) = (Vec::new(), Totals { top: f64::NEG_INFINITY, ..Totals::default() });
        for key in self.visible[batch][query].clone() {
            if let Some(score) = self.score(place, key) {
                totals.top = totals.top.max(score.value);
                scores.push((key, score));
            }
        }
        totals.sum = scores.iter().map(|(_, score)| (score.value - totals.top).exp()).sum();
        let (mut output, mut d_q, mut top_score) = (self.zeros(), self.zeros(), 0f64);
        for &(key, score) in &scores {
            self.add(&mut output, [totals.weight(score); 2], v.row(batch, key_head, key));
            // A score far below the rest, as from a mask that adds −10⁹, has no weight to be wrong about.
            if score.value > totals.top - 100.0 {
                top_score = top_score.max(score.scale());
            }
        }
        if let Some(d_output) = self.of.d_output.map(|d_output| d_output.row(batch, head, query)) {
            output.iter().zip(d_output).for_each(|(o, &d)| totals.delta.add(o.value, o.scale(), d));
            let mut mean_key = self.zeros();
            for &(key, score) in &scores {
                let (weight, [k, v]) = (totals.weight(score), [k, v].map(|of| of.row(batch, key_head, key)));
                self.add(&mut d_q, self.d_score(weight, &totals, d_output, v), k);
                self.add(&mut mean_key, [weight * f64::from(scale), 0.0], k);
            }
            // An error in δ reaches every key alike.
            for (d_q, mean) in d_q.iter_mut().zip(mean_key) {
                d_q.squares += totals.delta.squares * mean.value.powi(2);
            }
        }
        let lse = Sum { value: totals.top + totals.sum.ln(), squares: 1.0 };
        Row { place, results: [output, vec![lse], d_q], totals, top_score }
    }

    pub fn of_key(&self, place: [usize; 3], d_output: &Tensor, totals: &dyn Fn([usize; 3]) -> Totals) -> Row {
        let ([batch, key_head, key], mut d_k, mut d_v) = (place, self.zeros(), self.zeros());
        for head in key_head * self.group..(key_head + 1) * self.group {
            for (query, _) in self.visible[batch].iter().enumerate().filter(|(_, keys)| keys.contains(&key)) {
                let Some(score) = self.score([batch, head, query], key) else { continue };
                let (totals, d_output) = (totals([batch, head, query]), d_output.row(batch, head, query));
                let weight = totals.weight(score);
                let d_score = self.d_score(weight, &totals, d_output, self.of.v.row(batch, key_head, key));
                self.add(&mut d_k, d_score, self.of.q.row(batch, head, query));
                self.add(&mut d_v, [weight; 2], d_output);
            }
        }
        Row { place, results: [d_k, d_v, Vec::new()], ..Row::default() }
    }
}
