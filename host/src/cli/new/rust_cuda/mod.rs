//! `--template rust-cuda`: the project of `examples/rust-cuda`, standing alone.

use super::COPIED;
use super::source::Source;

const EXAMPLE: [(&str, &str); 4] = [
    ("README.md", include_str!("README.md")),
    ("build.rs", include_str!("../../../../../examples/rust-cuda/build.rs")),
    ("src/main.rs", include_str!("../../../../../examples/rust-cuda/src/main.rs")),
    ("kernels/src/lib.rs", include_str!("../../../../../examples/rust-cuda/kernels/src/lib.rs")),
];

/// Those of the other template's files that any project can use.
const GENERAL: [&str; 4] = [".gitignore", "Cargo.lock", "rust-toolchain.toml", "rustfmt.toml"];

/// Each file's path and text, for a package called `name`.
pub fn files(name: &str, source: &Source) -> Vec<(String, String)> {
    let host = format!(
        include_str!("Cargo.toml.in"),
        name = name,
        cust = source.keys("rust-cuda/cust"),
        builder = source.keys("rust-cuda/cuda_builder"),
        core = source.keys("patches/cust_core"),
        patch = source.keys("patches/find_cuda_helper"),
    );
    let kernels = format!(include_str!("kernels.toml.in"), library = source.keys("rust-cuda/cuda_std"));
    let copied = COPIED.into_iter().filter(|(path, _)| GENERAL.contains(path)).chain(EXAMPLE);
    let manifests = [("Cargo.toml", host.as_str()), ("kernels/Cargo.toml", &kernels)];
    copied.chain(manifests).map(|(path, text)| (path.into(), text.into())).collect()
}
