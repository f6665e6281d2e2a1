//! `oxgemm new`: starts a crate for one's own kernel.

mod rung;
mod rust_cuda;
mod source;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; it may exist if it is empty
    dir: PathBuf,
    /// Start from a copy of this rung of the ladder [default: a short tiled kernel]
    #[arg(long, value_name = "RUNG", value_parser = PossibleValuesParser::new(rung::names()))]
    from: Option<String>,
    /// Start another kind of project: `rust-cuda` has kernels for cuda_std, which cust launches
    #[arg(long, value_name = "NAME", conflicts_with = "from", value_parser = ["rust-cuda"])]
    template: Option<String>,
    /// Depend on oxgemm from this git repository [default: the source that this program was built from]
    #[arg(long, value_name = "URL", conflicts_with = "path", value_parser = NonEmptyStringValueParser::new())]
    git: Option<String>,
    /// The commit or tag to take from that repository
    #[arg(long, requires = "git", value_parser = NonEmptyStringValueParser::new())]
    rev: Option<String>,
    /// Depend on oxgemm from this checkout
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
}

/// The files that are the same in every new crate. With our lock file it starts on versions that we test.
const COPIED: [(&str, &str); 9] = [
    (".gitignore", "/target\n"),
    ("Cargo.lock", include_str!("../../../../Cargo.lock")),
    ("README.md", include_str!("template/README.md")),
    ("build.rs", include_str!("template/build.rs")),
    ("rust-toolchain.toml", include_str!("../../../../rust-toolchain.toml")),
    ("rustfmt.toml", include_str!("../../../../rustfmt.toml")),
    ("src/lib.rs", include_str!("template/lib.rs")),
    ("src/main.rs", include_str!("template/main.rs")),
    ("tests/conformance.rs", include_str!("template/conformance.rs")),
];

pub fn run(args: Args) -> Result<()> {
    let source = match (args.git, &args.path) {
        (Some(url), _) => Source::Git { url, rev: args.rev },
        (None, Some(path)) => Source::folder(path)?,
        (None, None) => Source::of_this_program()?,
    };
    let dir = args.dir.display();
    let failure = || format!("cannot start a crate in {dir}");
    if args.template.is_some() {
        create(&args.dir, |name| rust_cuda::files(name, &source)).with_context(failure)?;
        outln!("Made a project in {dir}. Its kernels are in kernels/src/lib.rs. In that folder:");
        outln!("  cargo run    launches and checks them: on the GPU, or else on the emulator");
        return Ok(());
    }
    let rung = args.from.as_deref().map_or(Ok(Vec::new()), rung::files)?;
    create(&args.dir, |name| gemm_files(name, &source, &rung)).with_context(failure)?;
    outln!(
        "Made a crate in {dir}. Its kernel is {}. In that folder:",
        rung.first().map_or("src/lib.rs", |file| &file.0)
    );
    outln!("  cargo test            checks the kernel on the emulator");
    outln!("  cargo run             checks it and, on a GPU, times it beside the ladder and cuBLAS");
    outln!("  cargo run -- explain  says what limits it");
    Ok(())
}

/// `own` are more files, or take the place of the template's.
fn gemm_files(name: &str, source: &Source, own: &[(String, String)]) -> Vec<(String, String)> {
    let kept = COPIED.into_iter().filter(|(path, _)| own.iter().all(|file| file.0 != *path));
    let kept = kept.map(|(path, text)| (path.into(), text.into()));
    kept.chain(own.iter().cloned()).chain([("Cargo.toml".into(), manifest(name, source))]).collect()
}

/// `files` gives each file's path and text, for a package's name.
fn create(dir: &Path, files: impl FnOnce(&str) -> Vec<(String, String)>) -> Result<()> {
    let existed = match fs::read_dir(dir) {
        Ok(mut entries) => {
            ensure!(entries.next().is_none(), "it is not empty, and nothing is overwritten; name a new folder");
            true
        }
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(error.into()),
    };
    fs::create_dir_all(dir)?;
    let whole = fs::canonicalize(dir)?;
    let files = files(&package_name(&whole.file_name().unwrap_or_default().to_string_lossy()));
    let mut made = Vec::from_iter((!existed).then(|| whole.clone()));
    let written = write_all(&whole, files.iter().map(|(path, text)| (path.as_str(), text.as_str())), &mut made);
    if written.is_err() {
        // Half a crate would block the next try. If this fails too, the first error still says why.
        for path in made.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
    Ok(written?)
}

/// Writes new files under `dir`, and notes each file and folder in `made`.
fn write_all<'a>(
    dir: &Path,
    files: impl Iterator<Item = (&'a str, &'a str)>,
    made: &mut Vec<PathBuf>,
) -> io::Result<()> {
    for (name, text) in files {
        let path = dir.join(name);
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            made.push(folder.into());
        }
        let mut file = File::create_new(&path)?;
        made.push(path);
        file.write_all(text.as_bytes())?;
    }
    Ok(())
}

fn manifest(name: &str, source: &Source) -> String {
    // Cargo takes profiles from the top crate alone, so ours are repeated.
    let workspace = include_str!("../../../../Cargo.toml");
    let profiles = workspace.find("[profile.").map_or("", |start| &workspace[start..]);
    // It warns of one for a package that the crate doesn't use.
    let is_used = |line: &&str| !["oxgemm-python", "pyo3"].iter().any(|package| line.starts_with(package));
    let profiles: String = profiles.split_inclusive('\n').filter(is_used).collect();
    format!(
        include_str!("template/Cargo.toml.in"),
        name = name,
        host = source.keys("host"),
        kernels = source.keys("kernels-gpu"),
        builder = source.keys("ptx-builder"),
        core = source.keys("patches/cust_core"),
        patch = source.keys("patches/find_cuda_helper"),
        profiles = profiles,
    )
}

/// A name that cargo takes for a package and its program, close to the folder's.
fn package_name(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    // Cargo keeps some names for folders of its own, and a profile can't tell a package from its namesake.
    let taken = ["build", "deps", "examples", "incremental"].contains(&name.as_str())
        || COPIED.iter().any(|(file, text)| *file == "Cargo.lock" && text.contains(&format!("name = \"{name}\"")));
    match name.chars().next() {
        None => "my-gemm".into(),
        Some(first) if taken || !first.is_ascii_alphabetic() => format!("my-{name}"),
        Some(_) => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_name_that_cargo_takes() {
        let cases = [
            ("my-gemm", "my-gemm"),
            ("Week 3.final", "week-3-final"),
            ("2d_tiles", "my-2d_tiles"),
            ("build", "my-build"),
            ("emulator", "my-emulator"),
            ("行列", "my-gemm"),
        ];
        for (folder, name) in cases {
            assert_eq!(package_name(folder), name);
        }
    }
}
