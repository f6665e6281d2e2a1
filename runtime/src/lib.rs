//! Plans operations, and runs the plans on a card or on the emulator.
//!
//! An operation in [`ops`] says what its operands are and which launches compute it, through the traits of [`op`].
//! [`backend`] does the rest, and knows no operation. Programs use all this through the crate `host`.

pub mod backend;
mod card;
mod models;
mod named;
pub mod op;
pub mod ops;
pub mod plan;
pub mod ptx;

pub use card::Card;
pub use driver::{Error, Result};
pub use kernels_gpu::device::float::DType;
pub use models::Model;
