//! GPU matrix multiplication in Rust, kernels included.

mod card;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
#[doc(hidden)]
pub mod plan;
mod problem;
#[doc(hidden)]
pub mod ptx;
mod variant;

#[doc(hidden)]
pub use card::Card;
pub use error::{Error, Result};
pub use kernels_gpu::device::float::DType;
#[doc(hidden)]
pub use problem::{Problem, Storage};
pub use variant::Variant;
