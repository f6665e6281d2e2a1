//! A digest of all that decides the PTX, the same in every checkout.

use std::fs;
use std::hash::Hasher;
use std::path::{Path, PathBuf};

use fnv::FnvHasher;

use crate::error::{Result, at};

/// Raise this when the builder turns the same sources and flags into different text.
const BUILDER_VERSION: &str = "4";

/// Covers the flags and the Rust files under `folders`, but not where those lie or how lines end.
///
/// The compiler's version is left out: PTX from an older rustc stays right under a newer one.
pub fn of(folders: &[PathBuf], flags: &[String]) -> Result<String> {
    let mut parts = vec![BUILDER_VERSION.into(), flags.join(" ")];
    for folder in folders {
        parts.extend(files(folder)?.into_iter().flat_map(|(name, text)| [format!("/{name}"), text]));
    }
    Ok(digest(&parts.join("\0")))
}

/// Sixteen hex digits. This guards against accidents, not forgery.
pub fn digest(text: &str) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish())
}

/// The Rust files under `folder`, in order: each one's path from there, and its text with Unix line ends.
pub fn files(folder: &Path) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for path in crate::store::list(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Editors keep their locks and backups under hidden names.
        if name.starts_with('.') {
            continue;
        }
        if path.is_dir() {
            found.extend(files(&path)?.into_iter().map(|(inner, text)| (format!("{name}/{inner}"), text)));
        } else if name.ends_with(".rs") {
            found.push((name.into(), fs::read_to_string(&path).map_err(at(&path))?.replace("\r\n", "\n")));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_files(files: &[(&str, &str)], flag: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("gemm")).unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        of(&[folder.path().into()], &[flag.into()]).unwrap()
    }

    #[test]
    fn ignores_location_line_endings_and_editor_files() {
        let plain = of_files(&[("gemm/a.rs", "a\nb\n")], "-O");
        let windows = [("gemm/a.rs", "a\r\nb\r\n"), ("gemm/a.rs~", "x"), (".#a.rs", "x")];
        assert_eq!(plain, of_files(&windows, "-O"));
    }

    #[test]
    fn sees_edits_renames_and_flags() {
        let plain = of_files(&[("gemm/a.rs", "a")], "-O");
        assert_ne!(plain, of_files(&[("gemm/a.rs", "b")], "-O"));
        assert_ne!(plain, of_files(&[("gemm/b.rs", "a")], "-O"));
        assert_ne!(plain, of_files(&[("gemm/a.rs", "a")], "-g"));
    }
}
