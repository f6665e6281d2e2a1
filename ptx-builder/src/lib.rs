//! Compiles Rust kernels to PTX.
