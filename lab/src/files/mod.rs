//! Matrices in files: `.npy`, `.npz`, `.safetensors` and text.
//!
//! Opening a binary file reads its header alone, so shapes and sizes can be refused before anything is allocated.

mod input;
mod npy;
mod npz;
pub(crate) mod raw;
mod rounding;
mod safetensors;
mod source;
#[cfg(test)]
mod tests;
mod text;

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cpu_ref::{Element, Matrix};
pub use source::{Source, Stored};
pub use text::{Decimal, Dialect, decode, decoded, is_total};

use crate::output_file;

const MATRIX_MARKET: &str = "it is in Matrix Market format; convert it with \
    numpy.save(\"a.npy\", scipy.sparse.coo_array(scipy.io.mmread(FILE)).toarray())";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Npy,
    Npz,
    Safetensors,
    /// The list of which `.safetensors` file holds each tensor of a model.
    Index,
    Text {
        delimiter: char,
    },
}

/// A file named on the command line, in the format that its extension gives.
#[derive(Debug)]
pub struct Location {
    path: PathBuf,
    format: Format,
    /// One of the file's arrays.
    member: Option<String>,
}

impl Location {
    pub fn new(argument: &Path) -> Result<Self> {
        let (mut path, mut member) = (argument, None);
        if let Some(text) = argument.to_str() {
            let lower = text.to_ascii_lowercase();
            let marks = [".safetensors:", ".npz:", "index.json:", ".mat:", ".pt:", ".h5:"].iter();
            if let Some(after) = marks.filter_map(|mark| Some(lower.find(mark)? + mark.len())).min() {
                (path, member) = (Path::new(&text[..after - 1]), Some(text[after..].to_owned()));
            }
        }
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default().to_ascii_lowercase();
        let format = match extension.as_str() {
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "safetensors" => Format::Safetensors,
            "json" if path.to_string_lossy().to_ascii_lowercase().ends_with("index.json") => Format::Index,
            "csv" => Format::Text { delimiter: ',' },
            "tsv" => Format::Text { delimiter: '\t' },
            "txt" => Format::Text { delimiter: ' ' },
            other => bail!("{}: {}", argument.display(), way_to_convert(other)),
        };
        Ok(Self { path: path.into(), format, member: member.filter(|member| !member.is_empty()) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A matrix or a vector.
    pub fn open(&self, dialect: Dialect) -> Result<Source> {
        let source = self.open_array(dialect)?;
        let (rank, path) = (source.rank, self.path.display());
        ensure!(
            (1..=2).contains(&rank),
            "cannot read {path}: it has {rank} axes, but needs 1 or 2 dimensions; reshape it"
        );
        Ok(source)
    }

    /// An array of any number of axes.
    pub fn open_array(&self, dialect: Dialect) -> Result<Source> {
        let (name, member) = (self.to_string(), self.member.as_deref());
        let open = || match self.format {
            Format::Npy => npy::open(name, input::open(&self.path)?),
            Format::Npz => npz::open(name, input::open(&self.path)?, member),
            Format::Safetensors => safetensors::open(name, input::open(&self.path)?, member),
            Format::Index => {
                let (shard, tensor) = safetensors::shard(&self.path, member)?;
                let source = input::open(&shard).and_then(|input| safetensors::open(name, input, Some(&tensor)));
                source.with_context(|| format!("its shard {}", shard.display()))
            }
            Format::Text { delimiter } => {
                Ok(Source::from_table(name, text::Table::open(rewindable(&self.path)?, delimiter == '\t', dialect)?))
            }
        };
        open().with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn tensor(&self) -> &str {
        self.member.as_deref().unwrap_or(safetensors::DEFAULT_NAME)
    }

    fn only_read(&self) -> anyhow::Error {
        anyhow!("{self}: this format is only read; write .npy, .safetensors, .csv, .tsv or .txt")
    }

    /// Fails if [`Self::save`] would, or would destroy other tensors.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(!matches!(self.format, Format::Npz | Format::Index), self.only_read());
        if self.format == Format::Safetensors
            && let Ok(held) = input::open(&self.path).and_then(safetensors::names)
        {
            let path = self.path.display();
            ensure!(
                held.iter().all(|held| held == self.tensor()),
                "{path} holds other tensors, which would be lost; name a new file"
            );
        }
        output_file::check_writable(&self.path)
    }

    /// Fails if the format has no arrays of this shape.
    pub fn check_holds(&self, shape: &[usize]) -> Result<()> {
        let holds = shape.len() <= 2 || !matches!(self.format, Format::Text { .. });
        ensure!(holds, "the result's shape is {shape:?}, but {self} can hold one matrix; write .npy or .safetensors");
        Ok(())
    }

    /// Writes a row-major `matrix`, as an array of `shape` where the format has one.
    pub fn save(&self, matrix: &Matrix, shape: &[usize]) -> Result<()> {
        output_file::write_with(&self.path, |file| match &self.format {
            Format::Npy if matrix.element() == Element::Bf16 => {
                note!("{self} holds f32, as .npy has no bf16; .safetensors would keep it");
                npy::write(file, &matrix.view().convert(Element::F32)?, shape)
            }
            Format::Npy => npy::write(file, matrix, shape),
            Format::Safetensors => safetensors::write(file, matrix, shape, self.tensor()),
            Format::Npz | Format::Index => Err(self.only_read()),
            Format::Text { delimiter } => text::write(file, matrix, shape, *delimiter),
        })
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.member.iter().try_for_each(|member| write!(f, ":{member}"))
    }
}

/// Text is read more than once, so what comes through a pipe is kept in a file with no name.
fn rewindable(path: &Path) -> Result<File> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    std::io::copy(&mut file, &mut copy)?;
    Ok(copy)
}

fn way_to_convert(extension: &str) -> String {
    let way = match extension {
        "mtx" | "mm" => return MATRIX_MARKET.into(),
        "mat" => {
            return "MATLAB's files are not read; convert it with writematrix(A, \"a.csv\") in MATLAB, \
                or with numpy.save(\"a.npy\", scipy.io.loadmat(FILE)[\"A\"])"
                .into();
        }
        "xlsx" | "xls" | "ods" => "; save the sheet as CSV",
        "pt" | "pth" | "bin" | "ckpt" => "; convert PyTorch's files with safetensors.torch.save_file",
        "h5" | "hdf5" | "parquet" | "pkl" => "; load it in Python, and write the array with numpy.save",
        "gz" | "bz2" | "xz" | "zst" | "zip" => "; unpack it first",
        _ => "",
    };
    format!("the extension must name the format: .npy, .npz, .safetensors, .index.json, .csv, .tsv or .txt{way}")
}
