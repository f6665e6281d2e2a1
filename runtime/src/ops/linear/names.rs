//! The choices that people name.

use kernels_gpu::gemm::linear::activation::Layer;

use crate::named::named;

named! {
    /// What a layer applies to its sum and bias.
    Activation "activation" {
        /// max(x, 0).
        Relu "relu",
        /// x·(1 + erf(x/√2)) / 2.
        Gelu "gelu",
        /// x·(1 + tanh(√(2/π)·(x + 0.044715·x³))) / 2, as GPT-2 has it.
        GeluTanh "gelu_tanh",
        /// x / (1 + e⁻ˣ).
        Silu "silu",
    }
}

named! {
    /// Where the epilogue runs.
    Variant "variant" {
        /// Wherever that is fastest.
        Auto "auto",
        /// In the kernel that multiplies. It needs Hopper, and doesn't take every call.
        Fused "fused",
        /// In a pass of its own, after plain products.
        Unfused "unfused",
    }
}

impl Activation {
    /// Its number in the kernels.
    pub(super) fn setting(self) -> u32 {
        match self {
            Self::Relu => Layer::RELU,
            Self::Gelu => Layer::GELU,
            Self::GeluTanh => Layer::GELU_TANH,
            Self::Silu => Layer::SILU,
        }
    }
}
