//! The conformance cases. `selftest` and `cargo test` both run them, on the emulator or on a GPU.
//!
//! `suite` chooses cases from `hard`, `grid`, `random` and `cover`; `trial` runs and judges one.

mod any;
mod case;
mod cover;
mod data;
mod grid;
mod guarded;
mod hard;
mod random;
mod suite;
#[cfg(test)]
mod tests;
mod trial;

pub use any::AnyCase;
pub use case::Case;
pub use suite::{Depth, Group, Suite};
