//! The operations of models: batches, groups, fused linear layers, FP8 and attention.
//!
//! Each starts from its inputs and ends, given its outputs, as a [`Call`] that a [`Handle`](crate::Handle) or a
//! [`Stream`](crate::Stream) runs. An operand is a view of a [`Tensor`], of a [`Matrix`](crate::Matrix), or of a slice.
//!
//! ```
//! use oxgemm::ops::{Activation, Linear, Tensor};
//!
//! let gpu = oxgemm::Handle::new()?;
//! let x = Tensor::upload(&gpu, &[1.0f32, 2.0], &[1, 2])?;
//! let weight = Tensor::upload(&gpu, &[3.0f32, 4.0, -5.0, -6.0], &[2, 2])?;
//! let bias = Tensor::upload(&gpu, &[0.5f32, 0.5], &[2])?;
//! let mut y = Tensor::<f32>::zeros(&gpu, &[1, 2])?;
//! gpu.run(Linear::new(x.view(), weight.view()).bias(bias.view()).activation(Activation::Relu).to(y.view_mut()))?;
//! assert_eq!(y.to_vec()?, [11.5, 0.0]);
//! # Ok::<(), oxgemm::Error>(())
//! ```

mod attention;
mod call;
mod fp8;
mod linear;
mod products;
mod scalar;
mod tensor;
mod view;

pub use attention::Attention;
pub use call::Call;
pub use fp8::{Quantize, Scaled};
pub use linear::Linear;
pub use products::{Batched, Grouped};
pub use runtime::ops::attention::Variant as AttentionVariant;
pub use runtime::ops::linear::Activation;
#[cfg(feature = "ndarray")]
pub(super) use scalar::kind_of;
pub use scalar::{E4m3, E5m2, Scalar};
pub use tensor::Tensor;
pub use view::{TensorMut, TensorRef};

/// Declares a builder's methods that each add an operand, in a field of the same name.
macro_rules! operands {
    ($($(#[$doc:meta])* $name:ident: $view:ident, $how:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: impl Into<super::$view<'a, P>>) -> Self {
            self.$name = Some(self.borrowed.$how($name));
            self
        }
    )*};
}
use operands;
