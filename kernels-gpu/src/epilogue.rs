//! Your own last step of a linear layer: implement [`Epilogue`], and compile it with [`epilogue!`](crate::epilogue!).

pub use crate::gemm::linear::activation::{gelu, gelu_tanh, relu, sigmoid, silu};
pub use crate::gemm::linear::{Element, Epilogue, Kernels, Span};
