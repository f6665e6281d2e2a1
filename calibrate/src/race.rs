//! Measured candidates beside their plans, and how well a model tells their times.

use anyhow::{Result, ensure};
use runtime::Card;
use runtime::op::Plannable;
use runtime::ops::gemm::{Model, Variant};
use runtime::plan::Plan;

use crate::measurements::{Case, Measurements};

/// The measured plans of one case on one card.
pub struct Race<'a> {
    case: Case,
    card: &'a Card,
    plans: Vec<Plan>,
    /// Their microseconds.
    pub times: Vec<f64>,
    pub is_in_suite: bool,
}

impl<'a> Race<'a> {
    /// Those of the `wanted` cases. Times of plans that the planner no longer offers are left out.
    pub fn all(cards: &'a [Measurements], wanted: impl Fn(&Case) -> bool) -> Result<Vec<Self>> {
        let mut races = Vec::new();
        for Measurements { card, times } in cards {
            for (&case, times) in times.iter().filter(|(case, _)| wanted(case)) {
                let offered = case.problem().plans(Variant::Auto, card, false)?.into_iter();
                let timed = offered.filter_map(|plan| times.get(&plan.label).map(|&us| (plan, us)));
                let (plans, times): (Vec<_>, _) = timed.unzip();
                ensure!(!plans.is_empty(), "none of the plans for {case} on the {} is measured", card.name);
                races.push(Self { case, card, plans, times, is_in_suite: case.is_in_suite() });
            }
        }
        Ok(races)
    }

    /// For each plan, the logarithm of its estimate over its time.
    pub fn errors(&self, model: &Model) -> Vec<f64> {
        self.plans.iter().zip(&self.times).map(|(plan, us)| (model.estimate_us(plan, self.card) / us).ln()).collect()
    }

    pub fn is_of_halves(&self) -> bool {
        self.case.dtype.size() == 2
    }

    pub fn best_us(&self) -> f64 {
        self.times.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The place of the plan with the least estimate.
    fn choice(&self, model: &Model) -> usize {
        least(self.plans.iter().map(|plan| model.estimate_us(plan, self.card)))
    }

    /// That plan's time over the best time.
    pub fn loss(&self, model: &Model) -> f64 {
        self.times[self.choice(model)] / self.best_us()
    }

    /// The chosen plan beside the best, in a line.
    pub fn verdict(&self, model: &Model) -> String {
        let [chosen, best] = [self.choice(model), least(self.times.iter().copied())].map(|place| {
            let (plan, us) = (&self.plans[place], self.times[place]);
            format!("{} takes {us} µs (estimate {:.2})", plan.label, model.estimate_us(plan, self.card))
        });
        format!("{}: {chosen}, and {best}", self.case)
    }
}

/// The place of the first of the least.
fn least(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(place, _)| place)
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
    pub fn of(model: &Model, races: &[Race]) -> Self {
        let errors: Vec<_> = races.iter().flat_map(|race| race.errors(model)).collect();
        let losses: Vec<_> = races.iter().map(|race| race.loss(model).ln()).collect();
        Self {
            cases: races.len(),
            times: errors.len(),
            error: (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt().exp_m1(),
            mean_loss: (losses.iter().sum::<f64>() / losses.len() as f64).exp_m1(),
            worst_loss: losses.into_iter().fold(0.0, f64::max).exp_m1(),
        }
    }
}

/// Scores by card and type, as CSV under a caption.
pub fn table(model: &Model, races: &[Race]) -> String {
    let mut text = "# On the shapes that the fit leaves out:\n".to_owned();
    text += "Card,Type,Shapes,Times,Error of the times (%),Mean loss (%),Worst loss (%)\n";
    for alike in races.chunk_by(|a, b| (&a.card.name, a.case.dtype) == (&b.card.name, b.case.dtype)) {
        let Score { cases, times, error, mean_loss, worst_loss } = Score::of(model, alike);
        let shares = [error, mean_loss, worst_loss].map(|share| format!("{:.1}", 100.0 * share)).join(",");
        text += &format!("{},{},{cases},{times},{shares}\n", alike[0].card.name.replace(',', ""), alike[0].case.dtype);
    }
    text
}
