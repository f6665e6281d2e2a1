//! `.npy` files of any type and shape, whose elements are never looked at.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use runtime::backend::HostMemory;

use super::input;
pub use super::npy::header;
use super::npy::{Dictionary, read_header};

/// All that precedes a file's elements, and those.
pub fn read_whole(path: &Path) -> Result<(Vec<u8>, Vec<u8>)> {
    let is_archive = path.extension().is_some_and(|extension| extension == "npz");
    ensure!(!is_archive, "a launch takes each array from a .npy file of its own: save it with numpy.save");
    let mut input = input::open(path)?;
    let (header, dictionary) = read_header(&mut input)?;
    let (dictionary, there) = (Dictionary::new(&dictionary), input.left);
    let descr = dictionary.value("descr")?;
    ensure!(!descr.contains("'|O"), "it holds pickled Python objects, which no kernel can use");
    let way_out = "save `a.astype(a.dtype.newbyteorder('<'))` instead";
    ensure!(!descr.contains("'>"), "it is big-endian, and a card would read other numbers from it: {way_out}");
    // A structured array's fields aren't added up: all that follows its header counts.
    if let Some(descr) = dictionary.descr()? {
        let size = element_bytes(descr).with_context(|| format!("its type {descr:.20} has no size"))?;
        let promised = dictionary.shape()?.into_iter().fold(size, u64::saturating_mul);
        ensure!(promised == there, "its header promises {promised} bytes of data, and {there} are there");
        if dictionary.is_column_major()? {
            note!("{} is stored by columns, and is passed as it is", path.display());
        }
    }
    HostMemory::require_room(there)?;
    Ok((header, input.read_header(there)?))
}

/// Of codes such as `<f4`, `<M8[ns]` and `<U3`, which counts characters of four bytes.
fn element_bytes(code: &str) -> Option<u64> {
    let digits = code.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    digits.parse::<u64>().ok()?.checked_mul(if code.contains('U') { 4 } else { 1 })
}
