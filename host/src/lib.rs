//! GPU matrix multiplication in Rust, kernels included: C ← α·A·B + β·C in f32, tf32, f16 and bf16.
//!
//! ```
//! let gpu = oxgemm::Handle::new()?; // the first card, or the emulator where there is none
//! let a = gpu.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3)?;
//! let mut c = gpu.zeros::<f32>(2, 2)?;
//! gpu.gemm(1.0, a.view(), a.view().t(), 0.0, c.view_mut())?;
//! assert_eq!(c.to_vec()?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), oxgemm::Error>(())
//! ```
//!
//! Start at [`Handle`], or at [`multiply`] for two slices. Hidden modules serve the command line and may change.

mod api;
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod capi;
mod card;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod driver;
mod error;
pub mod own;
#[doc(hidden)]
pub mod plan;
mod problem;
#[doc(hidden)]
pub mod ptx;
mod variant;

pub use api::{Device, Element, Handle, Host, MatMut, MatRef, Matrix, Options, Output, Stream, Workspace, multiply};
pub use backend::Outcome;
#[doc(hidden)]
pub use card::Card;
pub use cust;
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use kernels_gpu::device::float::DType;
#[doc(hidden)]
pub use problem::{Problem, Storage};
pub use variant::Variant;
