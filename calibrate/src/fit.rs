//! Damped least squares on the logarithms of the constants, which keeps them positive and makes their units irrelevant.

use anyhow::{Context, Result};
use runtime::ops::gemm::Model;

use crate::measurements::four_digits;
use crate::race::Race;

const COUNT: usize = Model::CONSTANTS.len();

/// An error that all of a race's plans share misleads no choice, so only this much of it counts.
const SHARED: f64 = 0.3;

/// A plan this much slower than its race's best counts half: its order among the slow ones matters little.
pub const SLOW: f64 = 0.1;

/// Errors beyond this count by their size and not by its square, so that a few can't bend the rest.
const OUTLIER: f64 = 0.05;

/// The cost of moving a constant by a factor of e. It holds those that the measurements say nothing about.
const INERTIA: f64 = 0.01;

/// What the loss of the chosen plan counts for beside the errors: for other shapes, and for those of the suite.
const LOSS: [f64; 2] = [3.0, 60.0];

/// Other shapes count this much more in 16 bits, where cuBLAS is so close that a poor choice loses to it.
const HALVES: f64 = 3.0;

/// For that loss to have a slope, a plan whose estimate is this much longer is taken to be chosen e times less often.
/// Any sharper, and the fit stops at the first few choices that it would have to reverse.
pub const CLOSE: f64 = 0.012;

const MOST_ROUNDS: u32 = 30;

/// By how much the chosen plan is slower than the best, on average if close estimates shared the choice.
fn smooth_loss(race: &Race, errors: &[f64], best: f64) -> f64 {
    let estimates = || errors.iter().zip(&race.times).map(|(error, us)| error + us.ln());
    let least = estimates().fold(f64::INFINITY, f64::min);
    let chances = || estimates().map(|estimate| ((least - estimate) / CLOSE).exp());
    chances().zip(&race.times).map(|(chance, us)| chance * (us / best - 1.0)).sum::<f64>() / chances().sum::<f64>()
}

/// A race's errors as the fit weighs them, and then its loss.
fn residuals(race: &Race, model: &Model) -> Vec<f64> {
    let (errors, best) = (race.errors(&race.estimates(model)), race.best_us());
    let weight = |us: f64| 1.0 / (1.0 + ((us / best - 1.0).max(0.0) / SLOW).powi(2));
    let (sum, weights) = errors
        .iter()
        .zip(&race.times)
        .fold((0.0, 0.0), |(sum, weights), (error, &us)| (sum + error * weight(us), weights + weight(us)));
    let mean = sum / weights;
    let weighed = |(error, us): (&f64, &f64)| {
        // A slow plan matters as much as a fast one if the model takes it for one.
        let (weight, error) = (weight(us * (error - mean).exp().min(1.0)), error - (1.0 - SHARED) * mean);
        error * (weight / (1.0 + error.abs() / OUTLIER)).sqrt()
    };
    let halves = if race.is_of_halves() && !race.is_in_suite { HALVES } else { 1.0 };
    let loss = (halves * LOSS[usize::from(race.is_in_suite)]).sqrt() * smooth_loss(race, &errors, best);
    errors.iter().zip(&race.times).map(weighed).chain([loss]).collect()
}

/// What the fit lowers, apart from inertia.
pub fn misfit(races: &[Race], model: &Model) -> f64 {
    races.iter().flat_map(|race| residuals(race, model)).map(|residual| residual * residual).sum()
}

/// `start` with each constant times e to the power of its `move`.
fn moved(start: &Model, moves: &[f64; COUNT]) -> Model {
    let mut model = *start;
    model.values_mut().into_iter().zip(moves).for_each(|(value, by)| *value *= by.exp());
    model
}

/// The normal equations for a step of the `free` constants from `moves`: JᵀJ and −Jᵀr, by finite differences.
fn linearise(races: &[Race], start: &Model, free: &[usize], moves: &[f64; COUNT]) -> (Vec<[f64; COUNT]>, [f64; COUNT]) {
    const NUDGE: f64 = 1e-4;
    let nudged = |index: usize| moved(start, &std::array::from_fn(|i| moves[i] + if i == index { NUDGE } else { 0.0 }));
    let (model, nudged): (_, Vec<_>) = (moved(start, moves), free.iter().copied().map(nudged).collect());
    let (mut matrix, mut downhill) = (vec![[0.0; COUNT]; COUNT], moves.map(|by| -INERTIA * by));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for race in races {
        let here = residuals(race, &model);
        let slope = |model| residuals(race, model).iter().zip(&here).map(|(new, old)| (new - old) / NUDGE).collect();
        let slopes = free.iter().copied().zip(nudged.iter().map(slope));
        let slopes: Vec<(_, Vec<_>)> = slopes.filter(|(_, slope): &(_, Vec<_>)| dot(slope, slope) > 0.0).collect();
        for (row, slope) in &slopes {
            downhill[*row] -= dot(slope, &here);
            slopes.iter().for_each(|(col, other)| matrix[*row][*col] += dot(slope, other));
        }
    }
    (matrix, downhill)
}

/// Solves those by Gauss-Seidel, with the diagonal enlarged by `damping`.
fn solve(matrix: &[[f64; COUNT]], downhill: &[f64; COUNT], damping: f64) -> [f64; COUNT] {
    let mut step = [0.0; COUNT];
    for row in (0..COUNT).cycle().take(500 * COUNT) {
        let (extra, reached) = (INERTIA + damping, matrix[row].iter().zip(&step).map(|(a, x)| a * x));
        step[row] += (downhill[row] - reached.sum::<f64>() - extra * step[row]) / (matrix[row][row] + extra);
    }
    step
}

/// The places of the constants with these names, or with none, of all.
pub fn places(names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let place = |name: &str| {
        let found = Model::CONSTANTS.iter().position(|[known, _]| *known == name);
        found.with_context(|| format!("there is no constant {name:?}; the planner's constants.rs has their names"))
    };
    let named = names.iter().map(|name| place(name.as_ref())).collect::<Result<Vec<_>>>()?;
    Ok((0..COUNT).filter(|place| named.is_empty() || named.contains(place)).collect())
}

/// The model that fits best near `start`, and differs from it only in the `free` constants. `progress` hears each
/// round's misfit.
pub fn fit(races: &[Race], start: &Model, free: &[usize], progress: impl Fn(f64)) -> Model {
    let cost =
        |moves: &[f64; COUNT]| misfit(races, &moved(start, moves)) + INERTIA * moves.iter().map(|x| x * x).sum::<f64>();
    let (mut moves, mut least) = ([0.0; COUNT], misfit(races, start));
    for _ in 0..MOST_ROUNDS {
        let (matrix, downhill) = linearise(races, start, free, &moves);
        let tries = [0.03, 0.3, 3.0, 30.0, 300.0].into_iter().map(|damping| {
            let step = solve(&matrix, &downhill, damping);
            let further = std::array::from_fn(|i| moves[i] + step[i].clamp(-0.7, 0.7));
            (cost(&further), further)
        });
        // An estimate below zero has no logarithm, and a NaN is not less.
        let better = tries.filter(|(cost, _)| *cost < 0.998 * least).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some(better) = better else { break };
        (least, moves) = better;
        progress(least);
    }
    let mut model = moved(start, &moves);
    model.values_mut().into_iter().for_each(|value| *value = four_digits(*value));
    model
}
