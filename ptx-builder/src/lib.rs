//! Compiles Rust kernels to PTX with stable rustc: one self-contained text per kernel.
//!
//! A kernel crate's build script is one line:
//!
//! ```no_run
//! ptx_builder::PtxBuilder::new(".").embed();
//! ```
//!
//! The crate's `src/lib.rs` is compiled for the GPU, where it can use `core` and `kernels_gpu`.

mod embed;
mod error;
#[doc(hidden)]
pub mod families;
mod fingerprint;
mod limits;
mod llvm;
mod module;
mod rustc;
mod scratch;
mod split;
mod store;
pub mod toolkit;

use std::env;
use std::path::{Path, PathBuf};

pub use error::{Error, Result};
pub use rustc::rust_src;

/// For `cuda_builder`, which has cargo compile a crate, and makes one module of it.
#[doc(hidden)]
pub mod parts {
    pub use crate::fingerprint::of as fingerprint;
    pub use crate::llvm::{Options, lower_whole};
    pub use crate::rustc::{NO_MIR_JUMP_THREADING, TARGET, alloc, rust_cuda, sysroot};
}

/// One kernel, ready for the driver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ptx {
    /// The name of its entry point.
    pub entry: String,
    /// A module that holds this entry alone.
    pub text: String,
}

/// Says which crate to compile and where the result goes, in the manner of rust-cuda's `CudaBuilder`.
#[derive(Clone, Debug)]
pub struct PtxBuilder {
    root: PathBuf,
    folder: Option<PathBuf>,
    cache: Option<PathBuf>,
    flags: Vec<String>,
}

impl PtxBuilder {
    /// A builder for the crate whose `src/lib.rs` is under `root`.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self {
            root: root.as_ref().into(),
            folder: None,
            cache: None,
            flags: rustc::KERNEL_FLAGS.iter().map(|&flag| flag.into()).collect(),
        }
    }

    /// The folder that holds the crate's PTX, as `ENTRY.ptx` files and their fingerprint.
    ///
    /// [`build`](Self::build) writes it, [`check`](Self::check) compares with it, and
    /// [`embed`](Self::embed) uses it while it is fresh.
    pub fn copy_to(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = Some(folder.as_ref().into());
        self
    }

    /// Where the compiled `core` is kept between builds, unless `$OXGEMM_PTX_CACHE` says otherwise.
    ///
    /// The default is `$OUT_DIR` in a build script, and the crate's `target` elsewhere.
    pub fn cache(mut self, folder: impl AsRef<Path>) -> Self {
        self.cache = Some(folder.as_ref().into());
        self
    }

    /// Changes the code generation flags, for experiments with the compiler.
    pub fn edit_flags(mut self, edit: impl FnOnce(&mut Vec<String>)) -> Self {
        edit(&mut self.flags);
        self
    }

    /// Compiles the crate. The kernels come in order of name.
    pub fn build(&self) -> Result<Vec<Ptx>> {
        // Taken first, so that an edit during the build leaves the result stale.
        let fingerprint = self.fingerprint()?;
        let kernels = self.compile()?;
        if let Some(folder) = &self.folder {
            store::write(folder, &kernels, &fingerprint)?;
        }
        Ok(kernels)
    }

    /// The kernels in the [`copy_to`](Self::copy_to) folder, if it was built from today's sources and flags.
    pub fn stored(&self) -> Result<Vec<Ptx>> {
        store::read(self.fresh_folder()?)
    }

    /// Proves that the stored kernels are exactly what the sources compile to.
    pub fn check(&self) -> Result<()> {
        store::compare(&self.stored()?, &self.compile()?)
    }

    fn fresh_folder(&self) -> Result<&Path> {
        let fingerprint = self.fingerprint()?;
        let folder = self.folder.as_deref();
        folder.filter(|folder| store::has_fingerprint(folder, &fingerprint)).ok_or(Error::Stale)
    }

    fn fingerprint(&self) -> Result<String> {
        fingerprint::of(&self.sources(), &self.flags)
    }

    /// The `src` folders that the PTX depends on.
    fn sources(&self) -> Vec<PathBuf> {
        [rustc::layer_sources(self.device_layer().as_deref()), vec![self.root.join("src")]].concat()
    }

    /// `kernels-gpu`, unless that is the crate being built. It lies beside this crate in a clone,
    /// in cargo's checkout of a git dependency and in a vendor folder alike.
    fn device_layer(&self) -> Option<PathBuf> {
        let layer = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("kernels-gpu");
        (self.root.canonicalize().ok() != layer.canonicalize().ok()).then_some(layer)
    }

    fn cache_folder(&self) -> PathBuf {
        (env::var_os("OXGEMM_PTX_CACHE").map(PathBuf::from))
            .or_else(|| self.cache.clone())
            .or_else(|| env::var_os("OUT_DIR").map(PathBuf::from))
            .unwrap_or_else(|| self.root.join("target"))
    }

    fn compile(&self) -> Result<Vec<Ptx>> {
        self.compile_from(&self.root)
    }

    /// `root` is the crate's own, or that of a copy of its `src`.
    fn compile_from(&self, root: &Path) -> Result<Vec<Ptx>> {
        let device = self.device_layer();
        split::by_entry(&rustc::compile(root, device.as_deref(), &self.flags, &self.cache_folder())?)
    }
}
