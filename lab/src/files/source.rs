//! An array that has been found in a file but not yet loaded.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use cpu_ref::tensor::Format;
use cpu_ref::{Element, Layout, Matrix};

use super::input::Input;
use super::rounding::Rounding;
use super::text::Table;
use crate::status::Failure;

/// Values that are converted at a time.
const RUN: usize = 1 << 16;

/// NumPy's own limit.
const MOST_AXES: usize = 64;

/// How a file stores each value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    /// A type that kernels take as it is.
    Float(Element),
    Fp8(Format),
    F64,
    Signed {
        bytes: usize,
    },
    Unsigned {
        bytes: usize,
    },
    Bool,
    /// Decimal numbers, each parsed to an f64.
    Text,
}

impl Stored {
    pub(super) fn size(self) -> usize {
        match self {
            Self::Float(element) => element.size(),
            Self::F64 | Self::Text => 8,
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::Bool | Self::Fp8(_) => 1,
        }
    }

    /// One little-endian value of a type that `Matrix` can't hold.
    fn decode(self, bytes: &[u8]) -> f64 {
        let mut wide = [0; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        let (bits, spare) = (u64::from_le_bytes(wide), 64 - 8 * bytes.len());
        match self {
            Self::Signed { .. } => ((bits << spare) as i64 >> spare) as f64,
            Self::Unsigned { .. } => bits as f64,
            Self::Fp8(format) => format.value(bytes).into(),
            Self::Bool => f64::from(bits != 0),
            Self::F64 | Self::Text | Self::Float(_) => f64::from_bits(bits),
        }
    }
}

impl std::fmt::Display for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Float(Element::F16) => f.write_str("f16"),
            Self::Float(Element::Bf16) => f.write_str("bf16"),
            Self::Float(_) => f.write_str("f32"),
            Self::Fp8(Format::E4m3) => f.write_str("e4m3"),
            Self::Fp8(_) => f.write_str("e5m2"),
            Self::F64 => f.write_str("f64"),
            Self::Signed { bytes } => write!(f, "i{}", 8 * bytes),
            Self::Unsigned { bytes } => write!(f, "u{}", 8 * bytes),
            Self::Bool => f.write_str("bool"),
            Self::Text => f.write_str("text"),
        }
    }
}

/// What a header says about an array.
#[derive(Debug, PartialEq)]
pub struct Description {
    pub stored: Stored,
    pub big_endian: bool,
    pub column_major: bool,
    pub shape: Vec<u64>,
}

enum Data {
    Binary { bytes: Box<dyn Read + Send + Sync>, big_endian: bool },
    Text(Box<Table<File>>),
}

/// An array whose values are all there to be read.
pub struct Source {
    /// As the user wrote it.
    pub name: String,
    pub stored: Stored,
    /// Of its first matrix. A vector is one row.
    pub layout: Layout,
    /// The extent and the stride of each axis before the last two.
    pub leading: Vec<(usize, usize)>,
    pub rank: usize,
    data: Data,
}

impl Source {
    /// The array that comes next in `input`, if the file is long enough to hold it.
    pub(super) fn from_file(
        name: String,
        description: Description,
        input: Input<impl Read + Send + Sync + 'static>,
    ) -> Result<Self> {
        let Description { stored, big_endian, column_major, shape } = description;
        ensure!(shape.len() <= MOST_AXES, "it has {} axes, but an array may have {MOST_AXES}", shape.len());
        let fits = shape.iter().all(|&side| side <= i32::MAX as u64);
        ensure!(fits, "its shape is {shape:?}, but a side can reach 2³¹ − 1 at most");
        let needed = shape.iter().fold(stored.size() as u128, |bytes, &side| bytes.saturating_mul(side.into()));
        let (sides, held) = (shape.iter().map(u64::to_string).collect::<Vec<_>>().join("×"), input.left);
        ensure!(
            needed <= held.into(),
            "it is cut short: {sides} of {stored} takes {needed} bytes, and {held} are there; save or copy it again"
        );
        let ones = std::iter::repeat_n(1, 2usize.saturating_sub(shape.len()));
        let extents: Vec<_> = ones.chain(shape.iter().map(|&side| side as usize)).collect();
        let stride = |axis: usize| {
            let faster = if column_major { &extents[..axis] } else { &extents[axis + 1..] };
            faster.iter().fold(1usize, |stride, &extent| stride.saturating_mul(extent))
        };
        let mut leading: Vec<_> = (0..extents.len()).map(|axis| (extents[axis], stride(axis))).collect();
        let last = leading.split_off(extents.len() - 2);
        let ((rows, row_stride), (cols, col_stride)) = (last[0], last[1]);
        let layout = Layout { rows, cols, row_stride, col_stride, offset: 0 };
        let data = Data::Binary { bytes: Box::new(input.reader.take(input.left)), big_endian };
        Ok(Self { name, stored, layout, leading, rank: shape.len(), data })
    }

    pub(super) fn from_table(name: String, table: Table<File>) -> Self {
        table.notes().iter().for_each(|note| note!("{name}: {note}"));
        let ((rows, cols), data) = (table.shape(), Data::Text(Box::new(table)));
        Self { name, stored: Stored::Text, layout: Layout::row_major(rows, cols), leading: Vec::new(), rank: 2, data }
    }

    pub fn is_vector(&self) -> bool {
        self.rank == 1
    }

    /// Such as 8x3x4.
    pub fn sides(&self) -> String {
        let leading: String = self.leading.iter().map(|(extent, _)| format!("{extent}x")).collect();
        format!("{leading}{}x{}", self.layout.rows, self.layout.cols)
    }

    /// Of the matrix that `load` gives.
    fn loaded_layout(&self) -> Layout {
        let Layout { rows, cols, .. } = self.layout;
        let count = self.leading.iter().fold(rows * cols, |count, &(extent, _)| count.saturating_mul(extent));
        if self.leading.is_empty() { self.layout } else { Layout::row_major(1, count) }
    }

    /// The bytes of a binary file's values, as they are.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let (Layout { rows, cols, .. }, name) = (self.loaded_layout(), self.name);
        let Data::Binary { bytes: reader, .. } = self.data else { bail!("{name} is text") };
        let left = (rows * cols * self.stored.size()) as u64;
        Input { reader, left }.read_header(left).with_context(|| format!("cannot load {name}"))
    }

    /// The same values with rows and columns exchanged; nothing is moved.
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The same values with each row as a matrix of its own.
    pub fn with_rows_apart(mut self) -> Self {
        self.leading.push((self.layout.rows, self.layout.row_stride));
        Self { layout: Layout { rows: 1, ..self.layout }, ..self }
    }

    /// Reads the values, rounded once to `element`, and keeps their order in memory. It takes little more memory than
    /// the matrix that it gives. An array of more than two axes comes as one row.
    pub fn load(self, element: Element) -> Result<Matrix> {
        let failure = format!("cannot load {}", self.name);
        self.convert(element).context(failure)
    }

    fn convert(self, element: Element) -> Result<Matrix> {
        start_threads()?;
        let (layout, Self { name, stored, data, .. }) = (self.loaded_layout(), self);
        let (mut source, big_endian) = match data {
            Data::Binary { bytes, big_endian } => (bytes, big_endian),
            Data::Text(table) => {
                let mut rounding = Rounding::new(element, layout)?;
                table.read(RUN, |values| rounding.push(values.len(), &|at| values[at]))?;
                return Ok(rounding.finish(&name));
            }
        };
        let (count, size) = (layout.rows * layout.cols, stored.size());
        // Little-endian is the order of every machine that has a CUDA driver.
        let mut read = |bytes: &mut [u8]| {
            source.read_exact(bytes)?;
            if big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            anyhow::Ok(())
        };
        if stored == Stored::Float(element) || (stored, element) == (Stored::Float(Element::F32), Element::Tf32) {
            let mut matrix = Matrix::zeros(element, layout)?;
            read(matrix.bytes_mut())?;
            return finish(source).map(|()| matrix);
        }
        let mut rounding = Rounding::new(element, layout)?;
        for len in (0..count).step_by(RUN).map(|start| RUN.min(count - start)) {
            let mut bytes = vec![0; len * size];
            read(&mut bytes)?;
            match stored {
                Stored::Float(own) => rounding.push_row(&Matrix::from_bytes(own, Layout::row_major(1, len), bytes)?)?,
                _ => rounding.push(len, &|at| stored.decode(&bytes[at * size..][..size]))?,
            }
        }
        finish(source).map(|()| rounding.finish(&name))
    }
}

/// Rayon would start them at its first use, and panic if the matrix had by then taken the memory for their stacks.
fn start_threads() -> Result<()> {
    match rayon::ThreadPoolBuilder::new().build_global() {
        // With no cause, it only says that they are running.
        Err(error) if std::error::Error::source(&error).is_some() => {
            bail!(Failure::Lacking(format!("there is no memory for threads ({error}); set RAYON_NUM_THREADS=1")))
        }
        _ => Ok(()),
    }
}

/// Reads what follows the values, since an archive is checked at its member's end.
fn finish(mut rest: impl Read) -> Result<()> {
    Ok(std::io::copy(&mut rest, &mut std::io::sink()).map(drop)?)
}
