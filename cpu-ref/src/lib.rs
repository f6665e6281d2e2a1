//! The f64 reference product and the check that results must pass.
//!
//! ```
//! use cpu_ref::{Coverage, Distribution, Element, Layout, Matrix, Product, Role};
//!
//! let mut a = Matrix::zeros(Element::F16, Layout::row_major(35, 19))?;
//! let mut b = Matrix::zeros(Element::F16, Layout::col_major(19, 79))?;
//! a.fill(Distribution::Uniform, Role::A, 0);
//! b.fill(Distribution::Uniform, Role::B, 0);
//! let product = Product::new(a.view(), b.view());
//!
//! let mut c = product.evaluate(Element::F16)?;
//! assert!(product.check(c.view(), Coverage::Auto).passed());
//! c.set(34, 78, f64::NAN);
//! assert!(!product.check(c.view(), Coverage::Auto).passed());
//! # Ok::<(), cpu_ref::Error>(())
//! ```

mod accuracy;
#[doc(hidden)]
pub mod attention;
#[doc(hidden)]
pub mod batches;
mod blocks;
mod check;
mod element;
mod fill;
#[doc(hidden)]
pub mod fp8;
#[doc(hidden)]
pub mod linear;
mod matrix;
mod product;
mod sums;
#[doc(hidden)]
pub mod tensor;
#[cfg(test)]
mod tests;

pub use accuracy::{Errors, Yardstick};
pub use blocks::Coverage;
pub use check::{Mismatch, Reference, Verdict, tolerance};
pub use element::Element;
pub use fill::{Distribution, Role};
pub use matrix::{Error, Layout, Matrix, View};
pub use product::Product;
