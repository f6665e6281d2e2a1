//! A linear layer: activation(x·weightᵀ + bias) ∘ (x·upᵀ) + residual.
//!
//! All but the first product may be left out.

mod call;
mod fused;
mod layer;
mod names;
mod own;
mod plans;
mod unfused;

pub use self::call::Call;
pub use self::names::{Activation, Variant};
pub use self::own::OwnEpilogue;
pub use self::plans::Problem;
