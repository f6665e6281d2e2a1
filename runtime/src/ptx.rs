//! Finds a kernel's PTX: ours is embedded by the build script, and other people's is registered.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError, RwLock};

use kernels_gpu::{KernelInfo, registry};
use ptx_builder::families::Archive;

use crate::{Error, Result};

/// What `PtxBuilder::embed` writes: each entry with its PTX, or why there is none.
pub type Embedded = std::result::Result<&'static [(&'static str, &'static str)], &'static str>;

/// Each family of our kernels, packed, or why it is missing.
static OURS: &[std::result::Result<&[u8], &str>] = include!(concat!(env!("OUT_DIR"), "/families.rs"));

/// Why this build lacks some of our kernels' PTX, if it does.
pub const fn missing() -> Option<&'static str> {
    let mut families = OURS;
    while let [Ok(_), rest @ ..] = families {
        families = rest;
    }
    if let [Err(reason), ..] = families { Some(reason) } else { None }
}

/// Those of ours that have been asked for.
static UNPACKED: Mutex<BTreeMap<&str, &str>> = Mutex::new(BTreeMap::new());

/// Found by address, since a user's kernel may share its name with one of ours.
static OTHERS: RwLock<Vec<(&'static KernelInfo, Embedded)>> = RwLock::new(Vec::new());

/// A kernel from another compiler, which the emulator has only as PTX.
#[derive(Clone, Copy)]
pub struct Foreign {
    /// The kernel.
    pub kernel: &'static KernelInfo,
    /// What reports call its PTX.
    pub file: &'static str,
    /// Whether what is common in working code is a fault, as it is in our kernels, and not a warning.
    pub is_strict: bool,
}

static FOREIGN: RwLock<Vec<Foreign>> = RwLock::new(Vec::new());

/// Says that a kernel has no source. Its PTX must be [registered](register) too.
pub fn mark_foreign(foreign: Foreign) {
    FOREIGN.write().unwrap_or_else(PoisonError::into_inner).push(foreign);
}

pub(crate) fn foreign(kernel: &KernelInfo) -> Option<Foreign> {
    let known = FOREIGN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().find(|foreign| std::ptr::eq(foreign.kernel, kernel)).copied()
}

/// Says where a kernel's PTX is, unless it is one of ours.
pub fn register(kernel: &'static KernelInfo, ptx: Embedded) {
    let mut others = OTHERS.write().unwrap_or_else(PoisonError::into_inner);
    if !others.iter().map(|(known, _)| *known).chain(registry::kernels()).any(|known| std::ptr::eq(known, kernel)) {
        others.push((kernel, ptx));
    }
}

/// A module that holds the kernel. PTX that is older than its source is never returned.
pub fn for_kernel(kernel: &KernelInfo) -> Result<&'static str> {
    let others = OTHERS.read().unwrap_or_else(PoisonError::into_inner);
    let found = match others.iter().find(|(known, _)| std::ptr::eq(*known, kernel)) {
        Some((_, ptx)) => {
            let table = ptx.map_err(|reason| Error::Lacking(reason.into()))?;
            table.iter().find(|(entry, _)| *entry == kernel.name).map(|(_, text)| *text)
        }
        None => ours(kernel.name).map_err(Error::Lacking)?,
    };
    found.ok_or_else(|| Error::Lacking(format!("there is no PTX for kernel `{}`", kernel.name)))
}

fn ours(name: &'static str) -> std::result::Result<Option<&'static str>, String> {
    let mut unpacked = UNPACKED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(text) = unpacked.get(name) {
        return Ok(Some(text));
    }
    let archives = OURS.iter().flatten().filter_map(|file| Archive::open(file));
    let Some(packed) = archives.flat_map(|archive| archive.kernels).find(|kernel| kernel.entry == name) else {
        return OURS.iter().find_map(|family| family.err()).map_or(Ok(None), |reason| Err(reason.into()));
    };
    let way_out = "run `cargo run -p ptx-builder -- --all`, and build again";
    let ptx = packed.unpack().map_err(|cause| format!("the PTX of `{name}` is damaged ({cause}): {way_out}"))?;
    Ok(Some(unpacked.entry(name).or_insert(ptx.text.leak())))
}
