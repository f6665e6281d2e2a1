//! Matrices as text, the way NumPy, MATLAB, pandas and spreadsheets save them.
//!
//! A silently wrong matrix is the worst outcome. So a line that is not blank is a row of the matrix or is named in a
//! note, and whatever has two readings is refused with its line.
//!
//! The top left corner of a file settles its delimiter, header and labels. One pass then holds every row to that, and
//! a second hands over the values, so that neither the text nor a wider copy of the matrix is ever in memory.

mod decimal;
mod delimiter;
mod frame;
mod number;
mod rows;
mod survey;
#[cfg(test)]
mod tests;

use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::{Result, ensure};
use cpu_ref::{Layout, Matrix};
use encoding_rs_io::DecodeReaderBytesBuilder;

use delimiter::Delimiter;
use frame::Frame;
pub use number::{Decimal, is_total};
use rows::{Row, Rows};
use survey::Survey;

/// The size of that corner, in rows that are not comments and in cells.
const HEAD_ROWS: usize = 256;
const HEAD_CELLS: usize = 64;

/// The user's answers to what a file may leave open.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// Whether one row holds column names.
    pub header: Option<bool>,
    /// Whether the first column holds row labels.
    pub index: Option<bool>,
    /// The mark before fractions.
    pub decimal: Option<Decimal>,
}

/// `bytes` without a byte-order mark, and as UTF-8 if that mark said UTF-16.
pub fn decoded(bytes: impl Read) -> impl BufRead {
    BufReader::with_capacity(1 << 16, DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// `bytes` as text whose lines end in `\n`. Only names can hold bytes that aren't UTF-8, so those are replaced.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let mut utf8 = Vec::new();
    decoded(bytes).read_to_end(&mut utf8)?;
    let text = String::from_utf8_lossy(&utf8);
    ensure!(!text.contains('\0'), "it holds binary data, not text; save it as CSV in UTF-8");
    Ok(text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}

/// A file whose every cell has been checked.
pub struct Table<F> {
    file: F,
    delimiter: Delimiter,
    frame: Frame,
    survey: Survey,
}

fn from_start(file: &mut (impl Read + Seek)) -> Result<impl BufRead> {
    file.rewind()?;
    Ok(decoded(file))
}

impl<F: Read + Seek> Table<F> {
    pub fn open(mut file: F, tab_separated: bool, dialect: Dialect) -> Result<Self> {
        let expects_decimal_comma = tab_separated || dialect.decimal == Some(Decimal::Comma);
        let delimiter = delimiter::find(from_start(&mut file)?, HEAD_ROWS, expects_decimal_comma)?;
        let head = head(Rows::new(from_start(&mut file)?, delimiter))?;
        let frame = frame::find(&head, delimiter.byte, dialect)?;
        if delimiter.byte == b',' && dialect.decimal.is_none() {
            decimal::refuse_decimal_commas(&head, &frame)?;
        }
        let evidence = decimal::Evidence::new(dialect.decimal, delimiter.byte);
        let survey = survey::take(Rows::new(from_start(&mut file)?, delimiter), &frame, evidence)?;
        Ok(Self { file, delimiter, frame, survey })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.survey.rows, self.frame.columns.len())
    }

    /// What was left out.
    pub fn notes(&self) -> &[String] {
        &self.survey.notes
    }

    /// Gives `take` the values by rows, at most `run` at a time.
    pub fn read(self, run: usize, mut take: impl FnMut(&[f64]) -> Result<()>) -> Result<()> {
        const CHANGED: &str = "it changed while it was being read";
        let Self { mut file, delimiter, frame, survey } = self;
        let (mut left, mut values, mut outcome) = (survey.rows * frame.columns.len(), Vec::with_capacity(run), Ok(()));
        let mut add = |cell: &str| {
            values.push(decimal::value(cell, survey.decimal).map_err(|error| error.context(CHANGED))?);
            left -= 1;
            if values.len() == run || left == 0 {
                take(&values)?;
                values.clear();
            }
            anyhow::Ok(left == 0)
        };
        let (mut rows, mut is_done) = (Rows::new(from_start(&mut file)?, delimiter), false);
        while !is_done {
            let row = rows.next_row(0, |row, cell| {
                let is_value = row.line >= frame.first_line && frame.has_column(row.len);
                if is_value && !is_done && !(row.is_marked && survey.comments.contains(row.line)) {
                    match add(cell) {
                        Ok(was_last) => is_done = was_last,
                        Err(error) => (is_done, outcome) = (true, Err(error)),
                    }
                }
            });
            ensure!(row?.is_some(), CHANGED);
        }
        outcome
    }
}

fn head(mut rows: Rows<impl BufRead>) -> Result<Vec<Row>> {
    let (mut head, mut plain) = (Vec::new(), 0);
    while plain < HEAD_ROWS
        && let Some(row) = rows.next_row(HEAD_CELLS, |_, _| {})?
    {
        plain += usize::from(!row.is_marked);
        if !row.is_marked || head.len() < 4 * HEAD_ROWS {
            head.push(row);
        }
    }
    let has_values = plain < HEAD_ROWS || head.iter().any(|row| row.has_values && !row.is_marked);
    ensure!(has_values, "its first {HEAD_ROWS} rows hold no numbers");
    Ok(head)
}

/// Writes each value with the fewest digits that give the same f32 back.
pub fn write(file: &mut dyn std::io::Write, matrix: &Matrix, shape: &[usize], delimiter: char) -> Result<()> {
    let Layout { rows, cols, .. } = matrix.layout();
    // A batch times a vector comes as one column.
    let line = if let [_, line] = *shape { line } else { cols };
    for at in 0..rows * cols {
        let end = if (at + 1).is_multiple_of(line) { '\n' } else { delimiter };
        write!(file, "{:?}{end}", matrix.get(at / cols, at % cols))?;
    }
    Ok(())
}
