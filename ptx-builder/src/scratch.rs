//! A folder that removes itself. Every user of the library builds this crate, so it avoids `tempfile`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, process};

use crate::error::{Result, at};

#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new_in(parent: &Path) -> Result<Self> {
        fs::create_dir_all(parent).map_err(at(parent))?;
        let mut attempt = 0;
        loop {
            let path = parent.join(format!("ptx-builder-{}-{attempt}", process::id()));
            match fs::create_dir(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => attempt += 1,
                made => return made.map_err(at(parent)).map(|()| Self(path)),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // It may have been renamed, to keep it.
        let _ = fs::remove_dir_all(&self.0);
    }
}
