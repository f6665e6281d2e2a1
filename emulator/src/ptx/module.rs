//! A loaded module.

use std::fmt;
use std::sync::Arc;

use super::code::Program;
use super::error::{Error, ErrorKind};
use super::kernel::Kernel;
use super::link::Linked;
use super::load::load;
use super::param::Param;

/// A PTX module. Its variables and its heap keep their contents from one launch to the next, and clones share them.
#[derive(Clone)]
pub struct Module(Arc<Program>);

impl Module {
    /// Reads a module. `file` is what errors and reports call it.
    pub fn parse(file: &str, text: &str) -> Result<Self, Error> {
        load(file, text).map(|program| Self(Arc::new(program)))
    }

    /// The architecture that it was compiled for, such as `sm_90a`.
    pub fn target(&self) -> &str {
        &self.0.target_name
    }

    /// Refuses, as a driver would, a module that a card of this architecture (90 for sm_90) can't run.
    pub fn check_card(&self, arch: u32) -> Result<(), Error> {
        let Program { file, target, target_name, .. } = &*self.0;
        let way_out = if target.arch > 90 { "compile it for sm_90a or older" } else { "set --target or OXGEMM_TARGET" };
        let cause = || format!("it is for {target_name}, and the emulator plays a card of sm_{arch}: {way_out}");
        if target.runs_on(arch) { Ok(()) } else { Err(Error::new(ErrorKind::Unsupported, file, 0, cause())) }
    }

    /// The names of its kernels, in order.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.entries.iter().map(|entry| self.0.functions[entry.function].name.as_str())
    }

    /// The address and the size in bytes of a `.global` or `.const` variable. Between launches the host may read and
    /// write there, for as long as the module or one of its kernels lives.
    pub fn global(&self, name: &str) -> Option<(u64, u64)> {
        let variable = self.0.variables.iter().find(|variable| variable.name == name)?;
        Some((variable.storage.address, variable.storage.bytes))
    }

    /// The parameters of a kernel, even of one that the emulator can't run.
    pub fn params(&self, name: &str) -> Option<&[Param]> {
        self.entries().position(|entry| entry == name).map(|entry| &self.0.entries[entry].params[..])
    }

    /// Loads one kernel. It is refused if it can reach anything that the emulator can't run.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        let Some(entry) = self.entries().position(|entry| entry == name) else {
            let known = match self.entries().take(21).collect::<Vec<_>>() {
                names if names.is_empty() => "none".to_owned(),
                names if names.len() > 20 => format!("{} and more", names[..20].join(", ")),
                names => names.join(", "),
            };
            let cause = format!("there is no kernel `{name}`; the module has {known}");
            return Err(Error::new(ErrorKind::NotFound, &self.0.file, 0, cause));
        };
        Linked::new(self.0.clone(), entry).map(Kernel::new)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Module").field(&self.0.file).finish()
    }
}
