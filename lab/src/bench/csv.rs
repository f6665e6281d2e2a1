//! Results as CSV: a row per record, without the samples.

use anyhow::Result;

use crate::results::{Record, ResultFile};

/// A spreadsheet runs a cell that starts like a formula; an apostrophe keeps it text.
fn text(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{cell}", if is_formula { "'" } else { "" })
}

fn maybe(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

type Cell = fn(&ResultFile, &Record) -> String;

/// New columns go at the end.
const COLUMNS: &[(&str, Cell)] = &[
    ("variant", |_, r| text(&r.case.variant)),
    ("group", |_, r| text(&r.case.group)),
    ("name", |_, r| text(&r.case.name)),
    ("m", |_, r| r.case.shape.m.to_string()),
    ("n", |_, r| r.case.shape.n.to_string()),
    ("k", |_, r| r.case.shape.k.to_string()),
    ("dtype", |_, r| text(&r.case.dtype)),
    ("out_dtype", |_, r| text(&r.case.out_dtype)),
    ("layout", |_, r| text(&r.case.layout)),
    ("data", |_, r| text(&r.case.data)),
    ("passed", |_, r| r.passed().to_string()),
    ("max_error", |_, r| maybe(r.check.as_ref().and_then(|check| check.max_error))),
    ("median_ms", |_, r| maybe(r.burst.time_ms.as_ref().map(|time| time.median))),
    ("q1_ms", |_, r| maybe(r.burst.time_ms.as_ref().map(|time| time.q1))),
    ("q3_ms", |_, r| maybe(r.burst.time_ms.as_ref().map(|time| time.q3))),
    ("tflops", |_, r| maybe(r.burst.tflops)),
    ("cublas_tflops", |_, r| maybe(r.burst.cublas.as_ref().map(|peer| peer.tflops))),
    ("ratio", |_, r| maybe(r.burst.ratio())),
    ("ratio_low", |_, r| maybe(r.burst.cublas.as_ref().map(|peer| peer.interval[0]))),
    ("ratio_high", |_, r| maybe(r.burst.cublas.as_ref().map(|peer| peer.interval[1]))),
    ("clocks", |_, r| maybe(r.burst.clocks.as_ref())),
    ("sustained_tflops", |_, r| maybe(r.sustained.as_ref().and_then(|speed| speed.tflops))),
    ("sustained_ratio", |_, r| maybe(r.sustained.as_ref().and_then(|speed| speed.ratio()))),
    ("rms_error", |_, r| maybe(r.accuracy.as_ref().and_then(|accuracy| accuracy.ours.rms))),
    ("worst_error", |_, r| maybe(r.accuracy.as_ref().and_then(|accuracy| accuracy.ours.worst))),
    ("cublas_rms_error", |_, r| maybe(r.accuracy.as_ref().and_then(|accuracy| accuracy.cublas_f32?.rms))),
    ("cublas_worst_error", |_, r| maybe(r.accuracy.as_ref().and_then(|accuracy| accuracy.cublas_f32?.worst))),
    ("plan", |_, r| maybe(r.plan.as_deref().map(text))),
    ("candidate", |_, r| maybe(r.candidate)),
    ("estimate_us", |_, r| maybe(r.estimate_us)),
    ("cache", |file, _| text(&file.settings.cache)),
    ("device", |file, _| text(&file.machine.device)),
    ("error", |_, r| maybe(r.error.as_deref().map(text))),
    ("operation", |_, r| text(r.case.operation.as_deref().unwrap_or_default())),
];

pub fn of(file: &ResultFile) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS.iter().map(|(title, _)| title))?;
    for record in &file.results {
        writer.write_record(COLUMNS.iter().map(|(_, cell)| cell(file, record)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
