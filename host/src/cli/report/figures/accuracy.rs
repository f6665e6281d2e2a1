//! Errors against f64, and what each costs in speed.

use anyhow::Result;

use super::{Block, Card, Timed, grouped};
use crate::cli::chart::{Colour, Mark, Plot, Point, Scale, Series, Unit};
use crate::cli::numbers::or_dash;
use crate::cli::output::Table;
use crate::cli::report::document::introduced;
use crate::cli::results::{Accuracy, Record};

type Measured<'a> = (&'a Record, &'a Accuracy);

/// The measurements by their data and shape.
fn by_data(card: &Card) -> Vec<([String; 2], Vec<Measured<'_>>)> {
    let passed = card.records.iter().filter(|record| record.passed());
    let measured = passed.filter_map(|record| Some((record, record.accuracy.as_ref()?)));
    grouped(measured, |(record, _)| [record.case.data.clone(), record.case.shape.to_string()])
}

fn name(record: &Record) -> String {
    match record.case.variant.as_str() {
        "auto" => record.case.dtype.clone(),
        "split" => "split".to_owned(),
        variant => format!("{} ({variant})", record.case.dtype),
    }
}

pub(super) fn table(card: &Card) -> Vec<Block> {
    let rows = by_data(card);
    let columns = grouped(rows.iter().flat_map(|(_, measured)| measured), |(record, _)| name(record));
    if columns.is_empty() {
        return Vec::new();
    }
    let mut table =
        Table::new(["Data", "Shape", "cuBLAS f32"].into_iter().chain(columns.iter().map(|(name, _)| &**name)));
    for (data, measured) in &rows {
        let peer = measured.iter().find_map(|(_, accuracy)| accuracy.cublas_f32);
        let ours =
            columns.iter().map(|(column, _)| Some(measured.iter().find(|(record, _)| name(record) == *column)?.1.ours));
        let errors = [peer]
            .into_iter()
            .chain(ours)
            .map(|errors| or_dash(errors, |errors| format!("{:.1e}", errors.rms.unwrap_or(f64::INFINITY))));
        table.row(data.iter().cloned().chain(errors));
    }
    introduced("Root-mean-square error against f64, each element's divided by its Σ|a||b|:", vec![Block::Table(table)])
}

/// For the first data that was timed.
pub(super) fn chart(card: &Card) -> Result<Vec<Block>> {
    for ([data, shape], measured) in by_data(card) {
        let ours = |(record, accuracy): &Measured| {
            Some(Point::labelled(Timed::of(record)?.tflops, accuracy.ours.rms?, &name(record)))
        };
        let peer = |(record, accuracy): &Measured| {
            let speed = Timed::of(record)?.peer().filter(|_| record.case.dtype == "f32")?;
            Some(Point::labelled(speed.tflops, accuracy.cublas_f32?.rms?, "cuBLAS f32"))
        };
        let ours: Vec<_> = measured.iter().filter_map(ours).collect();
        if ours.is_empty() {
            continue;
        }
        let dots = |colour, points| Series { name: String::new(), colour, mark: Mark::Dots, points };
        let series = vec![
            dots(Colour::Neutral, measured.iter().find_map(peer).into_iter().collect()),
            dots(Colour::Nth(0), ours),
        ];
        let title = format!("Error against speed: {shape}, {data} data");
        let (x, y) = (Scale::linear("TFLOP/s"), Scale::log("rms error over Σ|a||b|", Unit::Scientific));
        return Ok(vec![Block::chart(&title, Plot { title: title.clone(), x, y, series }.svg()?)]);
    }
    Ok(Vec::new())
}
