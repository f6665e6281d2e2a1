//! Each rung under the card's limits on memory and on arithmetic.

use anyhow::Result;
use runtime::DType;

use super::ladder::{Rung, rungs};
use super::{Block, Card, colour_of, grouped};
use crate::chart::{Mark, Plot, Point, Scale, Series, Unit};
use crate::numbers::figure;
use crate::profile::{Counters, Profile, Roofs, Traffic};

pub(super) fn chart(card: &Card) -> Result<Vec<Block>> {
    let rungs = rungs(card);
    let measured = rungs.iter().all(|rung| rung.profile.and_then(Profile::intensity).is_some());
    let mut points: Vec<(&str, Point)> =
        rungs.iter().filter_map(|rung| Some((roof_of(rung.variant(), rung.dtype()), place(rung)?))).collect();
    if rungs.is_empty() {
        let place =
            |profile: &Profile| Some(Point::labelled(profile.intensity()?, profile.tflops()?, &profile.variant));
        points.extend(
            card.profiles
                .iter()
                .filter_map(|profile| Some((roof_of(&profile.variant, profile.dtype.as_deref()?), place(profile)?))),
        );
    }
    if points.is_empty() {
        return Ok(Vec::new());
    }

    let (roofs, source) = roofs(card);
    let drawn = plot(&format!("Roofline of {}", card.title()), "DRAM", roofs.dram_gb_per_s, &roofs, points)?;

    let slope =
        roofs.dram_gb_per_s.map(|rate| format!("The slope is DRAM's peak of {} GB/s; {source}. ", figure(rate)));
    let traffic = if measured {
        "Traffic is what Nsight Compute counted."
    } else {
        "A rung without a profile is placed at the least traffic possible: each matrix moved once."
    };
    let below = "A rung far below its roof is held back on the chip, by caches, shared memory or latency.";
    let mut blocks = vec![drawn, Block::Text(format!("{}{traffic} {below}", slope.unwrap_or_default()))];
    for level in LEVELS {
        blocks.extend(on_chip(card, &roofs, level)?);
    }
    Ok(blocks)
}

/// A cache's name, its traffic, and how that is counted.
type Level = (&'static str, fn(&Counters) -> Option<Traffic>, &'static str);

const LEVELS: [Level; 2] = [
    ("L2", |counters| counters.l2_traffic, "Traffic is what L2 sent to the SMs."),
    (
        "L1",
        |counters| counters.l1_traffic,
        "L1 and shared memory are one unit, and each pass through it counts as the 128 bytes that it could serve, so \
         scattered loads and bank conflicts are traffic too. A rung on the slope is bound by this memory.",
    ),
];

/// Other operations have no points here, so they set no roof.
fn of_products(card: &Card) -> impl Iterator<Item = &Profile> {
    card.profiles.iter().filter(|profile| profile.operation.is_none())
}

/// The same chart against a cache. Speeds are the profiler's, as the traffic is.
fn on_chip(card: &Card, roofs: &Roofs, (level, traffic, counted): Level) -> Result<Vec<Block>> {
    let points = card.profiles.iter().filter_map(|profile| {
        let bytes: f64 = profile.launches.iter().map(|launch| Some(traffic(launch)?.bytes)).sum::<Option<_>>()?;
        let intensity = Some(profile.shape?.flops() / bytes).filter(|intensity| intensity.is_finite())?;
        let point = Point::labelled(intensity, profile.tflops()?, &profile.variant);
        Some((roof_of(&profile.variant, profile.dtype.as_deref()?), point))
    });
    let points: Vec<_> = points.collect();
    let peaks = of_products(card).filter_map(|profile| Some(traffic(profile.main()?)?.peak_gb_per_s));
    let Some(peak) = peaks.reduce(f64::max).filter(|_| !points.is_empty()) else { return Ok(Vec::new()) };
    let drawn = plot(&format!("Roofline at {level} of {}", card.title()), level, Some(peak), roofs, points)?;
    Ok(vec![drawn, Block::Text(format!("The slope is {level}'s peak of {} GB/s. {counted}", figure(peak)))])
}

/// `points` under the slope of a `level` of memory, and under the roof that each names.
fn plot(title: &str, level: &str, gb_per_s: Option<f64>, roofs: &Roofs, points: Vec<(&str, Point)>) -> Result<Block> {
    // Whole decades that hold every point, with room for its label, and the roofs' corners.
    let decades = || points.iter().map(|(_, point)| point.x.log10());
    let left = 10_f64.powf(decades().fold(1.0, f64::min).floor());
    let right = 10_f64.powf(decades().fold(2.5_f64, |most, decade| most.max(decade + 0.3)).ceil());
    let mut series = Vec::new();
    for (dtype, points) in grouped(points, |(dtype, _)| *dtype) {
        let colour = colour_of(dtype);
        let mut name = dtype.to_owned();
        if let (Some(memory), Some(peak)) = (gb_per_s, roofs.tflops(dtype)) {
            let ridge = peak * 1e3 / memory;
            let corners = [left.min(ridge), ridge, right.max(ridge)].map(|x| (x, peak.min(x * memory / 1e3)));
            let points = corners.into_iter().map(|(x, y)| Point::at(x, y)).collect();
            series.push(Series { name: String::new(), colour, mark: Mark::Dashes, points });
            name = format!("{dtype}: roof at {} TFLOP/s", figure(peak));
        }
        series.push(Series {
            name,
            colour,
            mark: Mark::Dots,
            points: points.into_iter().map(|(_, point)| point).collect(),
        });
    }
    let x = Scale::log(&format!("FLOP per byte of {level} traffic"), Unit::Plain);
    Ok(Block::chart(title, Plot { title: title.into(), x, y: Scale::log("TFLOP/s", Unit::Plain), series }.svg()?))
}

fn roof_of<'a>(variant: &'a str, dtype: &'a str) -> &'a str {
    if variant == "split" { variant } else { dtype }
}

fn place(rung: &Rung) -> Option<Point> {
    let case = &rung.timed.record.case;
    let least = || {
        let [input, output] =
            [&case.dtype, &case.out_dtype].map(|name| name.parse().map(|dtype: DType| dtype.size() as f64));
        let [m, n, k] = [case.shape.m, case.shape.n, case.shape.k].map(|size| size as f64);
        Some(case.shape.flops() / ((m + n) * k * input.ok()? + m * n * output.ok()?))
    };
    Some(Point::labelled(rung.profile.and_then(Profile::intensity).or_else(least)?, rung.timed.tflops, rung.variant()))
}

/// The profiler's peaks, or else those of the card's model, with words that say which.
fn roofs(card: &Card) -> (Roofs, &'static str) {
    // A launch under load may be slowed, so take the one with the highest clock.
    let profiled = of_products(card).filter_map(Profile::main).map(|counters| counters.roofs);
    let profiled =
        profiled.reduce(|best, next| if next.f32_tflops > best.f32_tflops { next.or(best) } else { best.or(next) });
    let profiled = profiled.unwrap_or_default();
    let (listed, is_guess) = card.machine.as_ref().and_then(Roofs::of_machine).unwrap_or_default();
    let source = match (profiled.f16_tflops, is_guess) {
        (Some(_), _) => "the roofs are Nsight Compute's, at the highest clock that it saw",
        (None, false) => "the roofs are at the full clock, which a card under load may not hold",
        (None, true) => "the roofs are at the full clock, and those of the tensor cores are a guess for this model",
    };
    (profiled.or(listed), source)
}
