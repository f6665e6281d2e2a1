//! Measured candidates beside their plans, and how well a model tells their times.

use anyhow::{Result, ensure};
use lab::results::geometric_mean;
use runtime::Card;
use runtime::op::Plannable;
use runtime::ops::gemm::{Correction, Model, Variant};
use runtime::plan::Plan;

use crate::measurements::{Case, Measurements, PEER};

/// The measured plans of one case on one card.
pub struct Race<'a> {
    case: Case,
    card: &'a Card,
    plans: Vec<Plan>,
    /// Their microseconds.
    pub times: Vec<f64>,
    /// cuBLAS's.
    peer_us: Option<f64>,
    pub is_in_suite: bool,
}

impl<'a> Race<'a> {
    /// Those of the `wanted` cases. Times of plans that the planner no longer offers are left out.
    pub fn all(cards: &'a [Measurements], wanted: impl Fn(&Case) -> bool) -> Result<Vec<Self>> {
        let mut races = Vec::new();
        for Measurements { card, times } in cards {
            for (&case, times) in times.iter().filter(|(case, _)| wanted(case)) {
                let peer_us = times.get(PEER).copied();
                let offered = case.problem().plans(Variant::Auto, card, false)?.into_iter();
                let timed = offered.filter_map(|plan| times.get(&plan.label).map(|&us| (plan, us)));
                let (plans, times): (Vec<_>, _) = timed.unzip();
                ensure!(!plans.is_empty(), "none of the plans for {case} on the {} is measured", card.name);
                races.push(Self { case, card, plans, times, peer_us, is_in_suite: case.is_in_suite() });
            }
        }
        Ok(races)
    }

    /// What the formulas give for each plan, with some constants.
    pub fn estimates(&self, model: &Model) -> Vec<f64> {
        self.plans.iter().map(|plan| model.estimate_us(plan, self.card)).collect()
    }

    /// The planner's own estimates, with their corrections.
    pub fn planned(&self) -> Vec<f64> {
        self.plans.iter().map(|plan| plan.estimate_us).collect()
    }

    /// What each plan's correction is made from, if it has one.
    pub fn features(&self) -> impl Iterator<Item = Option<&[f32; Correction::SIZE[0]]>> {
        self.plans.iter().map(Correction::features_of)
    }

    /// For each plan, the logarithm of its estimate over its time.
    pub fn errors(&self, estimates: &[f64]) -> Vec<f64> {
        estimates.iter().zip(&self.times).map(|(estimate, us)| (estimate / us).ln()).collect()
    }

    pub fn is_of_halves(&self) -> bool {
        self.case.dtype.size() == 2
    }

    pub fn best_us(&self) -> f64 {
        self.times.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The time of the plan with the least estimate, over the best time.
    pub fn loss(&self, estimates: &[f64]) -> f64 {
        self.times[least(estimates)] / self.best_us()
    }

    /// The speed of the planner's choice over cuBLAS's, if that was timed.
    pub fn speed(&self) -> Option<f64> {
        Some(self.peer_us? / self.times[least(&self.planned())])
    }

    /// The same for the fastest plan.
    pub fn best_speed(&self) -> Option<f64> {
        Some(self.peer_us? / self.best_us())
    }

    /// The planner's choice beside the best, in a line.
    pub fn verdict(&self) -> String {
        let [chosen, best] = [&self.planned(), &self.times].map(|times| {
            let (plan, us) = (&self.plans[least(times)], self.times[least(times)]);
            format!("{} takes {us} µs (estimate {:.2})", plan.label, plan.estimate_us)
        });
        format!("{}, {}: {chosen}, and {best}", self.card.name, self.case)
    }
}

/// The place of the first of the least.
fn least(values: &[f64]) -> usize {
    values.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(place, _)| place)
}

/// How a model does on some races. Errors and losses are shares: 0.01 is 1%.
pub struct Score {
    pub cases: usize,
    pub times: usize,
    /// The root mean square of the estimates' errors.
    pub error: f64,
    /// By how much the chosen plan is slower than the best measured one: the geometric mean, and the most.
    pub mean_loss: f64,
    pub worst_loss: f64,
}

impl Score {
    pub fn of(races: &[Race], estimates: impl Fn(&Race) -> Vec<f64>) -> Self {
        let errors: Vec<_> = races.iter().flat_map(|race| race.errors(&estimates(race))).collect();
        let losses: Vec<_> = races.iter().map(|race| race.loss(&estimates(race)).ln()).collect();
        Self {
            cases: races.len(),
            times: errors.len(),
            error: (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt().exp_m1(),
            mean_loss: (losses.iter().sum::<f64>() / losses.len() as f64).exp_m1(),
            worst_loss: losses.into_iter().fold(0.0, f64::max).exp_m1(),
        }
    }
}

/// The planner's scores by card and type, as CSV under a caption.
pub fn table(races: &[Race]) -> String {
    let mut text = "# On the shapes that are left out:\n".to_owned();
    text += "Card,Type,Shapes,Times,Error of the times (%),Mean loss (%),Worst loss (%),Mean loss uncorrected (%),";
    text += "Mean × cuBLAS,Lowest × cuBLAS\n";
    for alike in races.chunk_by(|a, b| (&a.card.name, a.case.dtype) == (&b.card.name, b.case.dtype)) {
        let Score { cases, times, error, mean_loss, worst_loss } = Score::of(alike, |race| race.planned());
        let uncorrected = Score::of(alike, |race| race.estimates(&Model::FITTED)).mean_loss;
        let shares = [error, mean_loss, worst_loss, uncorrected].map(|share| format!("{:.1}", 100.0 * share)).join(",");
        let speeds: Vec<_> = alike.iter().filter_map(Race::speed).collect();
        let both = geometric_mean(speeds.iter().copied()).zip(speeds.into_iter().reduce(f64::min));
        let speeds = both.map_or("-,-".into(), |(mean, lowest)| format!("{mean:.2},{lowest:.2}"));
        let (card, dtype) = (alike[0].card.name.replace(',', ""), alike[0].case.dtype);
        text += &format!("{card},{dtype},{cases},{times},{shares},{speeds}\n");
    }
    text
}
