//! Kernels as the emulator runs them from their PTX.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::{env, ptr};

use ::emulator::ptx::{self as front_end, ErrorKind, Module};
use ::emulator::{Counts, Fault, Launch, Memory};
use kernels_gpu::KernelInfo;

use crate::{Card, Error, Result, ptx};

/// Which form of a kernel the emulator runs, where it has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Its Rust, compiled for this processor.
    Source,
    /// What the compiler made of it for a card.
    Ptx,
}

impl FromStr for Form {
    type Err = Error;

    /// An empty name is that of an unset variable.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "source" | "" => Ok(Self::Source),
            "ptx" => Ok(Self::Ptx),
            _ => Err(Error::input(format!("the emulator has no form `{name}`; choose source or ptx"))),
        }
    }
}

impl Form {
    pub(super) fn from_env() -> Result<Self> {
        let name = env::var_os("OXGEMM_EMULATE").unwrap_or_default();
        name.to_string_lossy().parse().map_err(|error| Error::input(format!("OXGEMM_EMULATE: {error}")))
    }
}

/// The error for PTX that the emulator won't load.
pub fn refusal(error: front_end::Error) -> Error {
    match error.kind() {
        ErrorKind::Unsupported => Error::lacking(error.to_string()),
        _ => Error::input(error.to_string()),
    }
}

pub(super) struct Compiled {
    kernel: front_end::Kernel,
    is_strict: bool,
    /// Hopper kernels multiply whole tiles of which TMA filled a part, and drop the rest of the result. Only their
    /// source says which bytes those are, so it is there that such reads are checked.
    leaves_undefined: bool,
}

impl Compiled {
    /// As on a card, a kernel is loaded once, so its variables last. PTX for a later card is refused.
    pub fn of(kernel: &'static KernelInfo, card: &Card) -> Result<Self> {
        static LOADED: Mutex<BTreeMap<usize, (Module, front_end::Kernel)>> = Mutex::new(BTreeMap::new());
        let (key, foreign) = (ptr::from_ref(kernel).addr(), ptx::foreign(kernel));
        let leaves_undefined = foreign.is_none() && kernel.needs.arch == 90;
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let (module, kernel) = match loaded.get(&key) {
            Some(known) => known,
            None => {
                let file = foreign.map_or_else(|| format!("{}.ptx", kernel.name), |foreign| foreign.file.to_owned());
                let module = Module::parse(&file, ptx::for_kernel(kernel)?).map_err(refusal)?;
                let entry = module.kernel(kernel.name).map_err(refusal)?;
                loaded.entry(key).or_insert((module, entry))
            }
        };
        module.check_card(card.arch).map_err(refusal)?;
        Ok(Self {
            kernel: kernel.clone(),
            is_strict: foreign.is_none_or(|foreign| foreign.is_strict),
            leaves_undefined,
        })
    }

    /// Each parameter starts a word of `words`, as for the driver.
    pub fn run(
        &self,
        mut launch: Launch,
        memory: &mut Memory,
        words: &[u8],
    ) -> std::result::Result<Counts, Box<Fault>> {
        let mut params = Vec::new();
        for (word, param) in self.kernel.params().iter().enumerate() {
            params.resize(param.offset(), 0);
            params.extend(words.iter().skip(8 * word).take(param.size()));
        }
        (launch.strict, launch.shared_is_undefined) = (self.is_strict, self.leaves_undefined);
        let report = self.kernel.run(&launch, memory, &params);
        // As on a card, a failure to print is not the kernel's.
        let _ = io::stdout().write_all(report.printed.as_bytes());
        report.warnings.iter().for_each(|warning| self.warn(warning));
        report.result
    }

    /// Once for each line, however many launches there are.
    fn warn(&self, warning: &Fault) {
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let (name, line) = (self.kernel.name(), warning.culprit.as_ref().map(|culprit| &culprit.line));
        if SAID.lock().unwrap_or_else(PoisonError::into_inner).insert(format!("{name} {:?} {line:?}", warning.kind)) {
            let _ = writeln!(io::stderr(), "warning: kernel `{name}`: {warning}; --strict makes this a fault");
        }
    }
}
