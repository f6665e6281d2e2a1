//! A family's file: lines of text that index it, an empty line, and then each kernel as an lzip member.
//!
//! Kernels are packed one by one, so that a launch unpacks only its own.

use std::io::{self, Read, Write};

use lzma_rust2::{LzipOptions, LzipReader, LzipWriter};

use crate::Ptx;

const FORMAT: &str = "oxgemm-ptx 1";

/// A family's file, with its index read.
#[derive(Debug)]
pub struct Archive<'a> {
    /// Of the sources and flags that made it.
    pub fingerprint: &'a str,
    /// Its kernels, in order of name.
    pub kernels: Vec<Packed<'a>>,
}

/// One kernel of an [`Archive`].
#[derive(Debug)]
pub struct Packed<'a> {
    /// The name of its entry point.
    pub entry: &'a str,
    bytes: &'a [u8],
}

impl<'a> Archive<'a> {
    /// `None` for another format, or a file that was cut short.
    pub fn open(file: &'a [u8]) -> Option<Self> {
        let (index, mut rest) = file.split_at(file.windows(2).position(|pair| pair == b"\n\n")? + 2);
        let mut lines = str::from_utf8(index).ok()?.trim_end().lines();
        lines.next().filter(|&format| format == FORMAT)?;
        let fingerprint = lines.next()?;
        let kernel = |line: &'a str| {
            let (entry, length) = line.split_once(' ')?;
            Some(Packed { entry, bytes: rest.split_off(..length.parse().ok()?)? })
        };
        let kernels = lines.map(kernel).collect::<Option<_>>()?;
        rest.is_empty().then_some(Self { fingerprint, kernels })
    }
}

impl Packed<'_> {
    /// Fails if its checksum is wrong.
    pub fn unpack(&self) -> io::Result<Ptx> {
        let mut text = String::new();
        LzipReader::new(self.bytes).read_to_string(&mut text)?;
        Ok(Ptx { entry: self.entry.into(), text })
    }
}

/// The same kernels always give the same bytes.
pub(super) fn pack(fingerprint: &str, kernels: &[Ptx]) -> io::Result<Vec<u8>> {
    let (mut index, mut members) = (format!("{FORMAT}\n{fingerprint}\n"), Vec::new());
    for Ptx { entry, text } in kernels {
        let mut options = LzipOptions::with_preset(6);
        // Unpacking allocates this much, and a kernel is seldom longer.
        options.lzma_options.dict_size = 1 << 18;
        // Unrolled code repeats at length, so the longest matches are worth looking for.
        options.lzma_options.nice_len = 273;
        let mut writer = LzipWriter::new(Vec::new(), options);
        writer.write_all(text.as_bytes())?;
        let member = writer.finish()?;
        index += &format!("{entry} {}\n", member.len());
        members.extend(member);
    }
    Ok([index.as_bytes(), b"\n", &members].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_comes_back_alone_and_damage_is_seen() {
        let kernels = ["a", "b"].map(|entry| Ptx { entry: entry.into(), text: format!("{entry}\n\n").repeat(99) });
        let mut file = pack("f00", &kernels).unwrap();
        assert!(Archive::open(&file[..file.len() - 1]).is_none());
        let last = file.len() - 25;
        file[last] ^= 1;
        let archive = Archive::open(&file).unwrap();
        assert_eq!((archive.fingerprint, archive.kernels[0].unpack().unwrap()), ("f00", kernels[0].clone()));
        assert!(archive.kernels[1].unpack().is_err());
    }
}
