//! GPU matrix multiplication in Rust, kernels included.
