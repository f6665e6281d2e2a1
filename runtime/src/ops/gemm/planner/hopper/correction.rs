//! A small network that corrects the estimates of the `hopper` family's close contenders.
//!
//! The formulas in [`cost`](super::cost) tell a time to about 5%, and dozens of plans often lie closer together than that. What
//! they miss depends on many things at once, such as how a cluster's shape goes with the operands' layouts. The network
//! learns that from measured times. It sees a plan's [`features`], and never a product's sizes as such.

use super::choice::Choice;
use super::features::{self, COUNT, Features};
use crate::Card;
use crate::ops::gemm::planner::{Plan, Product};
use crate::plan::Role;

const UNITS: usize = 48;

/// Each takes some microseconds to weigh, and one further down almost never wins.
const MOST_CONTENDERS: usize = 64;

/// A plan whose formulas give more than this times the best one's is no contender.
const REACH: f64 = 1.35;

/// Two hidden layers of rectified units.
#[derive(Clone, Debug)]
pub struct Correction {
    /// Each feature's least and greatest value among the measured plans. They count as −1 and 1, as do all beyond.
    pub ranges: [[f32; 2]; COUNT],
    /// For each layer, its units' weights for each input and then their biases. The last row has the second layer's
    /// weights in the result.
    pub rows: [[f32; UNITS]; COUNT + UNITS + 3],
}

/// The values of a layer's units.
fn layer(inputs: &[f32], rows: &[[f32; UNITS]]) -> [f32; UNITS] {
    let mut units = rows[inputs.len()];
    for (&input, weights) in inputs.iter().zip(rows).filter(|(input, _)| **input != 0.0) {
        // Without optimisation, as in `cargo test`, an iterator here would take most of the planner's time.
        let mut unit = 0;
        while unit < UNITS {
            units[unit] += input * weights[unit];
            unit += 1;
        }
    }
    units.map(|unit| unit.max(0.0))
}

impl Correction {
    /// The network's inputs, and the units in each layer.
    pub const SIZE: [usize; 2] = [COUNT, UNITS];

    /// The most that the logarithm of an estimate moves.
    pub const MOST: f32 = 0.25;

    /// What the planner uses. `cargo run -p oxgemm-calibrate -- train` rewrites it.
    #[allow(clippy::approx_constant, reason = "some of the numbers are logarithms, and others come close by chance")]
    #[allow(clippy::excessive_precision, reason = "all have four decimals, however large")]
    pub const TRAINED: &Self = &include!("correction.in");

    /// What the network saw of a plan, if it was a contender.
    pub fn features_of(plan: &Plan) -> Option<&Features> {
        plan.main_launch()?.detail.as_ref()?.downcast_ref()
    }

    /// The network's inputs.
    pub fn scaled(&self, features: &Features) -> Features {
        std::array::from_fn(|i| {
            let [least, most] = self.ranges[i];
            if least < most { (2.0 * (features[i] - least) / (most - least) - 1.0).clamp(-1.0, 1.0) } else { 0.0 }
        })
    }

    /// Both layers' values, and the logarithm of the factor before it is bounded.
    pub fn evaluate(&self, inputs: &Features) -> ([[f32; UNITS]; 2], f32) {
        let first = layer(inputs, &self.rows);
        let second = layer(&first, &self.rows[COUNT + 1..]);
        ([first, second], second.iter().zip(&self.rows[COUNT + UNITS + 2]).map(|(unit, weight)| unit * weight).sum())
    }

    fn factor(&self, features: &Features) -> f64 {
        f64::from(self.evaluate(&self.scaled(features)).1.clamp(-Self::MOST, Self::MOST)).exp()
    }
}

/// [`REACH`], or 1 where nothing is corrected: for cards and kinds of C that were not measured.
pub(super) fn reach(product: &Product, card: &Card) -> f64 {
    let Product { a, c, reads_c, .. } = product.with_c_by_rows();
    let is_usual = !reads_c && c.dtype.size() == a.dtype.size() && c.has_aligned_rows() && c.cols.is_multiple_of(8);
    if is_usual && card.sms == 132 { REACH } else { 1.0 }
}

/// A choice, and the factor on its estimate.
pub(super) struct Corrected<P: 'static> {
    pub choice: Choice<P>,
    factor: f64,
    /// If it is a contender.
    features: Option<Box<Features>>,
}

impl<P> Corrected<P> {
    /// The choices that follow the same packing, or only the best if that is all that is wanted.
    pub fn all(mut choices: Vec<Choice<P>>, packing_us: f64, product: &Product, card: &Card) -> Vec<Self> {
        choices.sort_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
        let most_us = choices.first().map_or(0.0, |best| reach(product, card) * best.estimate_us);
        let contenders = choices.partition_point(|choice| choice.estimate_us < most_us).min(MOST_CONTENDERS);
        let others = choices.split_off(contenders);
        let contender = |choice: Choice<P>| {
            let features = features::of(&choice.division, packing_us, &choice.product, card);
            Self { choice, factor: Correction::TRAINED.factor(&features), features: Some(Box::new(features)) }
        };
        let mut all: Vec<_> = choices.into_iter().map(contender).collect();
        let us = |it: &Self| (packing_us + it.choice.estimate_us) * it.factor;
        // The others take the contenders' mean, but stay behind the best.
        let mean = all.iter().map(|it| it.factor).sum::<f64>() / all.len() as f64;
        let factor = all.iter().min_by(|a, b| us(a).total_cmp(&us(b))).map_or(1.0, |best| best.factor.max(mean));
        all.extend(others.into_iter().map(|choice| Self { choice, factor, features: None }));
        if product.best_only {
            all.into_iter().min_by(|a, b| us(a).total_cmp(&us(b))).into_iter().collect()
        } else {
            all
        }
    }

    /// Corrects the finished plan.
    pub fn apply(self, plan: &mut Plan) {
        plan.estimate_us *= self.factor;
        plan.launches.iter_mut().for_each(|launch| launch.estimate_us *= self.factor);
        if let Some(main) = plan.launches.iter_mut().find(|launch| launch.role == Role::Main) {
            main.detail = self.features.map(|features| features as _);
        }
    }
}
