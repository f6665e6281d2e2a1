//! Holds the checked-in constants to the kept measurements.

use runtime::op::Plannable;
use runtime::ops::gemm::Variant;

use super::race::Score;
use super::*;

#[test]
fn the_constants_choose_well_on_shapes_that_the_fit_left_out() {
    let cards = kept().unwrap();
    let races = Race::all(&cards, Case::is_left_out).unwrap();
    let (score, table) = (Score::of(&races, |race| race.planned()), race::table(&races));
    assert!(score.cases >= 50 && score.times >= 10 * score.cases, "too little is measured of today's plans:\n{table}");
    assert!(score.error < 0.08 && score.mean_loss < 0.015 && score.worst_loss < 0.25, "refit the model:\n{table}");
    assert_eq!(table, read(&at(REPORT)).unwrap(), "the model has changed since it was fitted");
}

#[test]
fn the_planner_takes_the_least_of_the_estimates_that_are_fitted() {
    let Measurements { card, times } = &kept().unwrap()[0];
    for case in times.keys().step_by(12) {
        let [all, best] = [false, true].map(|best_only| case.problem().plans(Variant::Auto, card, best_only).unwrap());
        let least = all.iter().map(|plan| plan.estimate_us).fold(f64::INFINITY, f64::min);
        assert!((best[0].estimate_us / least - 1.0).abs() < 1e-9, "{case}");
    }
}

#[test]
fn the_fit_finds_constants_that_were_spoilt() {
    let cards = kept().unwrap();
    let few: Vec<_> = cards[0].times.keys().filter(|case| case.dtype.size() == 2).step_by(30).collect();
    let mut races = Race::all(&cards[..1], |case| few.contains(&case)).unwrap();
    for race in &mut races {
        race.times = race.estimates(&Model::FITTED);
    }
    let mut spoilt = Model::FITTED;
    (spoilt.launch, spoilt.tensor_rate) = (2.0 * spoilt.launch, 0.7 * spoilt.tensor_rate);
    let fitted = |names: &[&str]| fit::fit(&races, &spoilt, &fit::places(names).unwrap(), drop);
    let [before, after] = [spoilt, fitted(&[])].map(|model| Score::of(&races, |race| race.estimates(&model)).error);
    assert!(before > 0.1 && after < 0.02, "from {before} to {after}");

    let mut partly = fitted(&["tensor_rate"]);
    assert!(partly.tensor_rate > 1.2 * spoilt.tensor_rate, "{}", partly.tensor_rate);
    partly.tensor_rate = spoilt.tensor_rate;
    assert_eq!(partly, spoilt);
    assert!(fit::places(&["lunch"]).unwrap_err().to_string().contains("no constant \"lunch\""));
}

#[test]
fn only_the_values_in_the_source_are_rewritten() {
    let (source, mut model) = (read(&at(CONSTANTS)).unwrap(), Model::FITTED);
    assert_eq!(with_values(&source, model).unwrap(), source);
    (model.step, model.l2_rate) = (0.25, 123_400.0);
    let new = with_values(&source, model).unwrap();
    let changed: Vec<_> = new.lines().zip(source.lines()).filter(|(new, old)| new != old).map(|(new, _)| new).collect();
    assert_eq!(changed, ["    step = 0.25, \"µs\";", "    l2_rate = 1.234e5, \"rows/µs\";"]);
}
