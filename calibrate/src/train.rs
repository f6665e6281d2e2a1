//! Training the network that corrects the formulas' estimates, by Adam's method with decaying weights.

use std::array::from_fn;
use std::thread;

use anyhow::{Result, ensure};
use runtime::ops::gemm::{Correction, Model};

use crate::fit::{CLOSE, SLOW};
use crate::race::Race;

const INPUTS: usize = Correction::SIZE[0];
const UNITS: usize = Correction::SIZE[1];

/// Where the second layer's rows start, and the result's row.
const SECOND: usize = INPUTS + 1;
const LAST: usize = SECOND + UNITS + 1;

type Rows = [[f32; UNITS]; LAST + 1];

/// Races in each step, and how many of them a thread takes.
const BATCH: usize = 64;
const SHARE: usize = 8;

/// The first step's length. It falls evenly to zero.
const RATE: f32 = 0.007;

/// How strongly weights are drawn to zero.
const DECAY: f32 = 0.06;

/// What an error counts for that all of a race's plans share. The bound on a correction is better spent on the others.
const SHARED: f64 = 0.1;

/// Errors beyond this count by their size and not by its square.
const OUTLIER: f64 = 0.02;

/// What the square of an estimate's shortfall counts for besides. A plan that is taken for fast gets chosen, so a kind
/// whose times are erratic should be judged by its bad ones.
const HOPEFUL: f64 = 60.0;

/// What the chosen plan's loss counts for beside the errors: for other shapes, and for those of the suite.
const LOSS: [f64; 2] = [0.4, 3.0];

/// That counts up to seven times as much unless the best plan is clearly ahead of cuBLAS: a bad choice hurts most there.
fn loss_weight(race: &Race) -> f64 {
    let behind = race.best_speed().map_or(0.0, |speed| ((1.03 - speed) / 0.09).clamp(0.0, 1.0));
    LOSS[usize::from(race.is_in_suite)] * (1.0 + 6.0 * behind)
}

/// A measured contender.
struct Sample {
    inputs: [f32; INPUTS],
    /// The logarithms of the formulas' estimate and of the time, each over the race's best time.
    estimate: f64,
    loss: f64,
}

fn samples(race: &Race, network: &Correction) -> Vec<Sample> {
    let ratio = |us: f64| (us / race.best_us()).ln();
    let all = race.features().zip(race.estimates(&Model::FITTED)).zip(&race.times);
    all.filter_map(|((features, estimate), &us)| {
        Some(Sample { inputs: network.scaled(features?), estimate: ratio(estimate), loss: ratio(us) })
    })
    .collect()
}

/// How a race's misfit grows with each plan's correction.
fn slopes(samples: &[Sample], corrections: &[f64], loss_weight: f64) -> Vec<f64> {
    let each = |of: &dyn Fn(usize) -> f64| (0..samples.len()).map(of).collect::<Vec<_>>();
    let shares = |parts: Vec<f64>| {
        let sum: f64 = parts.iter().sum();
        each(&|i| parts[i] / sum)
    };
    let mean = |shares: &[f64], of: &dyn Fn(usize) -> f64| (0..samples.len()).map(|i| shares[i] * of(i)).sum::<f64>();
    let (estimates, loss) = (each(&|i| samples[i].estimate + corrections[i]), |i: usize| samples[i].loss);
    let least = estimates.iter().copied().fold(f64::INFINITY, f64::min);

    // A slow plan matters as much as a fast one if the model takes it for one.
    let weights = shares(each(&|i| 1.0 / (1.0 + (loss(i).min(estimates[i] - least) / SLOW).powi(2))));
    let errors = each(&|i| estimates[i] - loss(i));
    let centre = mean(&weights, &|i| errors[i]);
    let pulls = each(&|i| errors[i] - (1.0 - SHARED) * centre);
    let pulls = each(&|i| pulls[i] / pulls[i].hypot(OUTLIER));
    // Shortfalls count from the race's mean error, or raising all estimates would hide them.
    let hopes = each(&|i| 2.0 * HOPEFUL * (errors[i] - centre).min(0.0));
    let common = (1.0 - SHARED) * mean(&weights, &|i| pulls[i]) + mean(&weights, &|i| hopes[i]);

    let chances = shares(each(&|i| ((least - estimates[i]) / CLOSE).exp()));
    let expected = mean(&chances, &loss);
    each(&|i| weights[i] * (pulls[i] + hopes[i] - common) + loss_weight * chances[i] * (expected - loss(i)) / CLOSE)
}

/// Adds a layer's share to its rows of the gradient. `back` is how the misfit grows with each of its units' sums.
fn add_layer(inputs: &[f32], back: &[f32; UNITS], gradient: &mut [[f32; UNITS]]) {
    for (row, input) in gradient.iter_mut().zip(inputs.iter().chain([&1.0])).filter(|(_, input)| **input != 0.0) {
        row.iter_mut().zip(back).for_each(|(sum, back)| *sum += input * back);
    }
}

/// Adds a race's share to the gradient.
fn accumulate(network: &Correction, samples: &[Sample], loss_weight: f64, gradient: &mut Rows) {
    let values: Vec<_> = samples.iter().map(|it| network.evaluate(&it.inputs)).collect();
    let bounded = |raw: f32| raw.clamp(-Correction::MOST, Correction::MOST);
    let corrections: Vec<_> = values.iter().map(|&(_, raw)| bounded(raw).into()).collect();
    let slopes = slopes(samples, &corrections, loss_weight);
    for ((sample, ([first, second], raw)), slope) in samples.iter().zip(values).zip(slopes) {
        // Beyond its bound, a correction is only pulled back.
        let slope = if (raw - bounded(raw)) * (slope as f32) < 0.0 { 0.0 } else { slope as f32 };
        gradient[LAST].iter_mut().zip(second).for_each(|(sum, unit)| *sum += slope * unit);
        let back: [_; UNITS] = from_fn(|i| if second[i] > 0.0 { slope * network.rows[LAST][i] } else { 0.0 });
        add_layer(&first, &back, &mut gradient[SECOND..]);
        let through = |i: usize| network.rows[SECOND + i].iter().zip(back).map(|(weight, back)| weight * back).sum();
        add_layer(&sample.inputs, &from_fn(|i| if first[i] > 0.0 { through(i) } else { 0.0 }), gradient);
    }
}

/// The gradient of each share of a batch.
fn gradients(network: &Correction, batch: &[&(Vec<Sample>, f64)]) -> Vec<Rows> {
    let of_share = |share: &[&(Vec<Sample>, f64)]| {
        let mut gradient: Rows = [[0.0; UNITS]; _];
        share.iter().for_each(|(samples, loss_weight)| accumulate(network, samples, *loss_weight, &mut gradient));
        gradient
    };
    thread::scope(|scope| {
        let threads: Vec<_> = batch.chunks(SHARE).map(|share| scope.spawn(move || of_share(share))).collect();
        threads.into_iter().map(|thread| thread.join().expect("arithmetic doesn't panic")).collect()
    })
}

/// A network trained for so many steps. It is the same each time.
pub fn train(races: &[Race], steps: u32) -> Result<Correction> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut ranges = [[f32::INFINITY, f32::NEG_INFINITY]; INPUTS];
    for features in races.iter().flat_map(Race::features).flatten() {
        ranges = from_fn(|i| [ranges[i][0].min(features[i]), ranges[i][1].max(features[i])]);
    }
    // The last row turns units of about 1 into corrections of a few percent, so it is smaller and moves less.
    let scale = |row: usize| if row == LAST { 0.1 } else { 1.0 };
    let rows = from_fn(|row| from_fn(|_| scale(row) * (random.f32() - 0.5) / 4.0));
    let mut network = Correction { ranges, rows };
    let races = races.iter().filter(|race| race.features().any(|features| features.is_some()));
    let races: Vec<_> = races.map(|race| (samples(race, &network), loss_weight(race))).collect();
    ensure!(!races.is_empty(), "nothing to train on: measure 16-bit or tf32 cases on a card of 132 SMs");

    let [mut means, mut squares] = [[[0.0; UNITS]; LAST + 1]; 2];
    for step in 1..=steps {
        let batch: [_; BATCH] = from_fn(|_| &races[random.usize(..races.len())]);
        let gradients = gradients(&network, &batch);
        let rate = RATE * (1.0 - step as f32 / steps as f32);
        let [seen, seen_squares] = [0.9f32, 0.999].map(|kept| 1.0 - kept.powf(step as f32));
        for (row, unit) in (0..=LAST).flat_map(|row| (0..UNITS).map(move |unit| (row, unit))) {
            let slope: f32 = gradients.iter().map(|gradient| gradient[row][unit]).sum();
            let (mean, square) = (&mut means[row][unit], &mut squares[row][unit]);
            (*mean, *square) = (0.9 * *mean + 0.1 * slope, 0.999 * *square + 0.001 * slope * slope);
            let (weight, uphill) =
                (&mut network.rows[row][unit], *mean / seen / (*square / seen_squares + 1e-12).sqrt());
            *weight -= rate * (scale(row) * uphill + DECAY * *weight);
        }
    }
    Ok(network)
}

/// A network as a Rust expression.
pub fn source(network: &Correction) -> String {
    let line = |numbers: &[f32]| numbers.iter().map(|number| format!("{number:.4}")).collect::<Vec<_>>().join(", ");
    let ranges: String = network.ranges.iter().map(|range| format!("[{}],\n", line(range))).collect();
    let rows: String = network.rows.iter().map(|row| format!("[{}],\n", line(row))).collect();
    format!("// Generated by `calibrate train`.\nCorrection {{ ranges: [\n{ranges}], rows: [\n{rows}] }}\n")
}

#[test]
fn the_network_learns_what_the_formulas_miss_and_keeps_it_on_other_shapes() {
    let cards = crate::kept().unwrap();
    let few: Vec<_> = cards[0].times.keys().filter(|case| case.dtype.size() == 2).step_by(12).collect();
    let mut races = Race::all(&cards[..1], |case| few.contains(&case)).unwrap();
    // Plans are made slower the more the tensor cores limit them, which is the first feature.
    for race in &mut races {
        let factors = race.features().map(|features| features.map_or(1.0, |it| f64::from(0.2 * it[0] - 0.1).exp()));
        race.times = race.estimates(&Model::FITTED).iter().zip(factors).map(|(us, factor)| us * factor).collect();
    }
    let (unseen, seen) = races.split_at(races.len() / 4);
    let network = train(seen, 60).unwrap();
    assert!(train(&[], 100).is_err());
    let error = |share: f64| -> f64 {
        let correction = |it: &Sample| f64::from(network.evaluate(&it.inputs).1);
        let all = unseen.iter().flat_map(|race| samples(race, &network));
        all.map(|it| (it.estimate + share * correction(&it) - it.loss).abs()).sum()
    };
    assert!(error(1.0) < 0.5 * error(0.0), "from {} to {}", error(0.0), error(1.0));
}
