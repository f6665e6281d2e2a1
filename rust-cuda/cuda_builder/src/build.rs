//! A build, from the options to the files.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use ptx_builder::parts::{self, Options};

use crate::stored::Stored;
use crate::{CudaBuilder, CudaBuilderError, DebugInfo, EmitOption, cargo};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

impl CudaBuilder {
    /// Compiles the crate, and gives the PTX file's path. It tells cargo to run the build script again after an edit.
    ///
    /// **Addition.** If the crate's folder holds a `stored.ptx` of the same sources and options, that is used, and
    /// `rust-src` is not needed. A build with `OXGEMM_STORE_PTX=1` writes that file.
    pub fn build(self) -> std::result::Result<PathBuf, CudaBuilderError> {
        if !self.root.join("Cargo.toml").is_file() {
            return Err(CudaBuilderError::CratePathDoesntExist(self.root));
        }
        let files = self.files().map_err(|cause| {
            eprintln!("error: {cause}");
            CudaBuilderError::BuildFailed
        })?;
        for (path, bytes) in &files {
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
            let named =
                |cause: std::io::Error| std::io::Error::new(cause.kind(), format!("{}: {cause}", path.display()));
            written.map_err(|cause| CudaBuilderError::FailedToCopyPtxFile(named(cause)))?;
        }
        Ok(files[0].0.clone())
    }

    /// What is to be written, the PTX first.
    fn files(&self) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        if self.optix {
            return Err(
                "OptiX is not supported by oxgemm's cuda_builder: remove `.optix(true)`, or use rust-cuda's own".into(),
            );
        }
        let (cache, options) = (path::absolute(self.cache())?, self.options());
        let settings = [format!("{options:?} {}", self.arch), self.build_args.join(" ")];
        // Builds of other crates, or with other options, may run at the same time.
        let key = [&settings[..], &[format!("{:?} {:?}", self.root.canonicalize()?, self.emit)]].concat();
        let work = cache.join(format!("crate-{}", parts::fingerprint(&[], &key)?));
        let path = self.ptx_file_copy_path.clone().unwrap_or_else(|| work.join("kernels.ptx"));

        let stored = Stored::of(&self.root, &settings)?;
        if let Some(ptx) = stored.read().filter(|_| self.emit.is_none() && self.final_module_path.is_none()) {
            return Ok(vec![(path, ptx.into())]);
        }
        let compiled = cargo::compile(self, &cache, &work)?;
        compiled.sources.iter().filter(|file| !stored.covers(file)).for_each(|file| watch(file));
        // Any manifest above a source may choose its features.
        let folders: BTreeSet<_> = compiled.sources.iter().flat_map(|file| file.ancestors()).collect();
        for folder in folders {
            ["Cargo.toml", "Cargo.lock"].into_iter().for_each(|name| watch(&folder.join(name)));
        }
        let (ptx, optimised) = parts::lower_whole(&compiled.ir, &options, &cache)?;
        let mut files = vec![(path.clone(), ptx.clone().into_bytes())];
        files.extend(stored.file_to_write(&ptx, &compiled.sources)?);
        files.extend(self.final_module_path.clone().map(|path| (path, optimised.into())));
        files.extend(match self.emit {
            Some(EmitOption::LlvmIr) => Some((path.with_extension("ll"), compiled.ir.into())),
            Some(EmitOption::Bitcode) => Some((path.with_extension("bc"), compiled.bitcode)),
            None => None,
        });
        Ok(files)
    }

    fn options(&self) -> Options {
        Options {
            target: self.arch.target(),
            version: self.arch.ptx_version(),
            optimise: self.nvvm_opts,
            brief_panics: self.release,
            lines: self.generate_line_info || self.debug == DebugInfo::LineTables,
            ftz: self.ftz,
            fast_sqrt: self.fast_sqrt,
            fast_div: self.fast_div,
            contract: self.fma_contraction,
            override_libm: self.override_libm,
            fill_constant_memory: self.use_constant_memory_space,
        }
    }

    /// In cargo's `target` itself, so that debug builds, release builds and clippy share one `core`.
    fn cache(&self) -> PathBuf {
        let out = env::var_os("OUT_DIR").map_or_else(|| self.root.join("target"), PathBuf::from);
        let target = out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").is_file()).unwrap_or(&out);
        env::var_os("OXGEMM_PTX_CACHE").map_or_else(|| target.join("ptx"), PathBuf::from)
    }
}

/// Cargo would take a missing path as changed at every build.
pub fn watch(path: &Path) {
    if path.exists() {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}
