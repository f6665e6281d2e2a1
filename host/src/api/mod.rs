//! The safe Rust API. The crate's root re-exports it.

mod element;
mod handle;
mod matrix;
#[cfg(feature = "ndarray")]
mod ndarray;
pub mod ops;
mod options;
mod stream;
mod view;

pub use element::{Element, Output};
pub use handle::{Handle, multiply};
pub use matrix::Matrix;
pub use options::{Options, Workspace};
pub use stream::Stream;
pub use view::{Device, Host, MatMut, MatRef};
