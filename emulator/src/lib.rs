//! Runs a GPU kernel's Rust source on the CPU and watches it.
