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

#[cfg(feature = "cli")]
#[macro_use]
extern crate lab;

mod api;
#[doc(hidden)]
pub mod capi;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod own;

pub use api::ops;
pub use api::{Device, Element, Handle, Host, MatMut, MatRef, Matrix, Options, Output, Stream, Workspace, multiply};
pub use cust;
pub use half::{bf16, f16};
pub use runtime::backend::Outcome;
pub use runtime::ops::gemm::Variant;
pub use runtime::{DType, Error, Result};
