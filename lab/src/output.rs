//! What commands print: results on stdout, notes and progress on stderr.
//!
//! `println!` panics when the reader of a pipe has gone. These drop the text instead and let the command finish, so
//! that `oxgemm bench --out FILE | head` still writes its file and still exits with its true status.

use std::fmt::{Arguments, Display};
use std::io::{self, ErrorKind, Write};
use std::sync::Mutex;

use anyhow::Context;
use comfy_table::{CellAlignment, presets};
use indicatif::{ProgressBar, ProgressStyle};

/// Like `print!`, for results.
#[macro_export]
macro_rules! out {
    ($($text:tt)*) => { $crate::output::to_stdout(format_args!($($text)*)) };
}

/// Like `println!`, for results.
#[macro_export]
macro_rules! outln {
    () => { $crate::out!("\n") };
    ($($text:tt)*) => { $crate::out!("{}\n", format_args!($($text)*)) };
}

/// Like `eprintln!`, for a remark that isn't part of the result; adds "note: ".
#[macro_export]
macro_rules! note {
    ($($text:tt)*) => { $crate::output::to_stderr(format_args!("note: {}\n", format_args!($($text)*))) };
}

/// The first failure to write a result, other than a closed pipe.
static WRITE_ERROR: Mutex<Option<io::Error>> = Mutex::new(None);

pub fn to_stdout(text: Arguments) {
    remember(io::stdout().write_fmt(text));
}

pub fn to_stderr(text: Arguments) {
    // There is nowhere left to report a failure of stderr.
    let _ = io::stderr().write_fmt(text);
}

fn remember(written: io::Result<()>) {
    if let (Err(error), Ok(mut first)) = (written, WRITE_ERROR.lock())
        && error.kind() != ErrorKind::BrokenPipe
    {
        first.get_or_insert(error);
    }
}

/// Fails if some result could not be written, as on a full disk.
pub fn finish() -> anyhow::Result<()> {
    remember(io::stdout().flush());
    let first = WRITE_ERROR.lock().ok().and_then(|mut first| first.take());
    first.map_or(Ok(()), Err).context("cannot write to standard output")
}

/// Prints the one object of `--json`.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    outln!("{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

/// A plain table. Columns in which every cell starts with a digit or a sign are aligned to the right.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { header: header.into_iter().map(|cell| cell.to_string()).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        let mut starts = self.rows.iter().filter_map(|row| row.get(column)?.chars().next());
        starts.all(|start| start.is_ascii_digit() || "+-".contains(start))
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).set_header(&self.header).add_rows(&self.rows);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if self.is_numeric(index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}

/// A bar on stderr that shows only on a terminal, and clears itself when dropped.
pub fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("the template is well formed");
    ProgressBar::new(steps as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

/// A size in the largest binary unit that keeps it at 1 or more.
pub fn bytes(count: u64) -> String {
    indicatif::BinaryBytes(count).to_string()
}

/// Adds the fields of one JSON object to another.
pub fn merge(object: &mut serde_json::Value, more: serde_json::Value) {
    if let (Some(object), serde_json::Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_align_right_and_words_left() {
        let mut table = Table::new(["name", "count"]);
        table.row(["a", "7"]);
        table.row(["longer", "1024"]);
        assert_eq!(table.to_string(), "name    count\na           7\nlonger   1024");
    }
}
