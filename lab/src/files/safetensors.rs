//! The `.safetensors` format. Only the header and the one tensor asked for are read.
//!
//! The `safetensors` crate refuses a whole header for one type that it doesn't know, and new types come every year.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cpu_ref::tensor::Format;
use cpu_ref::{Element, Matrix};
use serde::{Deserialize, Serialize};

use super::input::{self, Input, Members};
use super::source::{Description, Source, Stored};
use super::text;

/// The name of the tensor written when the user gives none.
pub const DEFAULT_NAME: &str = "c";

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// The one entry of a header that is not a tensor.
const METADATA: &str = "__metadata__";

#[derive(Deserialize, Serialize)]
struct Tensor {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

fn header(input: &mut Input) -> Result<Vec<(String, Tensor)>> {
    let start = input.read_header(8)?;
    ensure!(start != b"version ", "it is a Git LFS pointer, not the weights; run `git lfs pull`");
    let length = u64::from_le_bytes(start[..].try_into()?);
    ensure!(length <= LONGEST_HEADER, "its header claims {length} bytes, so it is damaged or not a .safetensors file");
    let parse = |bytes: &[u8]| -> serde_json::Result<_> {
        let mut entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(bytes)?;
        entries.remove(METADATA);
        entries.into_iter().map(|(name, entry)| Ok((name, serde_json::from_value(entry)?))).collect()
    };
    parse(&input.read_header(length)?).context("its header is damaged")
}

pub fn names(mut input: Input) -> Result<Vec<String>> {
    Ok(header(&mut input)?.into_iter().map(|(name, _)| name).collect())
}

pub fn open(name: String, mut input: Input, tensor: Option<&str>) -> Result<Source> {
    const TENSORS: Members = Members { noun: "tensor", syntax: "FILE.safetensors:TENSOR" };
    let all = header(&mut input)?;
    for (name, Tensor { dtype, shape, data_offsets: (start, end) }) in &all {
        let Ok(stored) = stored(dtype) else { continue };
        let needed = shape.iter().try_fold(stored.size() as u64, |bytes, &side| bytes.checked_mul(side));
        let fits = needed.is_some() && needed == end.checked_sub(*start);
        ensure!(fits, "its header is damaged: the shape of {name:?} does not fit its bytes");
    }
    let mut places: Vec<_> = all.iter().map(|(_, tensor)| tensor.data_offsets).collect();
    places.sort_unstable();
    let follow = |done, &(start, end): &(u64, u64)| (start == done && start <= end).then_some(end);
    let claimed = places.iter().try_fold(0, follow).context("its header is damaged: tensors overlap or leave gaps")?;
    let held = input.left;
    ensure!(claimed <= held, "it is cut short: its tensors take {claimed} bytes, and {held} are there; copy it again");

    let detail = |tensor: &Tensor| format!("  {} {:?}", tensor.dtype.escape_debug(), tensor.shape);
    let Tensor { dtype, shape, data_offsets: (start, end) } = TENSORS.choose(all, tensor, detail)?;
    let stored = stored(&dtype)?;
    input.reader.seek_relative(start as i64)?;
    let description = Description { stored, big_endian: false, column_major: false, shape };
    Source::from_file(name, description, Input { left: end - start, ..input })
}

fn stored(dtype: &str) -> Result<Stored> {
    let bytes = || dtype[1..].parse::<usize>().map(|bits| bits / 8);
    Ok(match dtype {
        "F16" => Stored::Float(Element::F16),
        "BF16" => Stored::Float(Element::Bf16),
        "F32" => Stored::Float(Element::F32),
        "F8_E4M3" => Stored::Fp8(Format::E4m3),
        "F8_E5M2" => Stored::Fp8(Format::E5m2),
        "F64" => Stored::F64,
        "BOOL" => Stored::Bool,
        "I8" | "I16" | "I32" | "I64" => Stored::Signed { bytes: bytes()? },
        "U8" | "U16" | "U32" | "U64" => Stored::Unsigned { bytes: bytes()? },
        "C64" | "C128" => {
            bail!("the tensor's type {dtype} is complex; multiply the real and imaginary parts separately")
        }
        _ => bail!("the tensor's type {} is not supported; convert it to bf16, f16 or f32", dtype.escape_debug()),
    })
}

/// The file that holds `tensor`, by the index of a model that is saved in shards.
pub fn shard(index: &Path, tensor: Option<&str>) -> Result<(PathBuf, String)> {
    const TENSORS: Members = Members { noun: "tensor", syntax: "FILE.index.json:TENSOR" };
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, PathBuf>,
    }
    let parsed = serde_json::from_reader(text::decoded(input::open(index)?.reader));
    let Index { weight_map } = parsed.context("it is damaged, or not the index of a sharded model")?;
    let all = weight_map.into_iter().map(|(tensor, shard)| (tensor.clone(), (shard, tensor))).collect();
    let (shard, tensor) = TENSORS.choose(all, tensor, |_| String::new())?;
    let is_inside = shard.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(is_inside, "it names the shard {shard:?}, which is outside its own folder");
    let is_readable = shard.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"));
    ensure!(is_readable, "its shard {shard:?} is not a .safetensors file; save the model in that format");
    // Not beside the file that a link leads to: in Hugging Face's cache only the links have these names.
    Ok((index.with_file_name(shard), tensor))
}

/// Writes a row-major matrix as the file's only tensor.
pub fn write(file: &mut dyn Write, matrix: &Matrix, shape: &[usize], name: &str) -> Result<()> {
    ensure!(name != METADATA, "the format reserves the name {METADATA}");
    let tensor = Tensor {
        dtype: Stored::Float(matrix.element()).to_string().to_uppercase(),
        shape: shape.iter().map(|&side| side as u64).collect(),
        data_offsets: (0, matrix.bytes().len() as u64),
    };
    let mut header = serde_json::to_vec(&BTreeMap::from([(name, tensor)]))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    Ok(file.write_all(matrix.bytes())?)
}
