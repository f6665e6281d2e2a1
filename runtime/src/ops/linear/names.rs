//! The choices that people name.

use std::fmt;
use std::str::FromStr;

use kernels_gpu::gemm::linear::activation::Layer;

use crate::{Error, Result};

macro_rules! named {
    ($(#[$about:meta])* $enum:ident $what:literal { $($(#[$doc:meta])* $value:ident $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$doc])* $value,)*
        }

        impl $enum {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$value),*];

            /// As the command line and Python spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name,)*
                }
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $enum {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                let unknown = || format!("unknown {0} `{name}`; the {0}s are {1}", $what, [$($name),*].join(", "));
                Self::ALL.iter().copied().find(|known| known.name() == name).ok_or_else(|| Error::input(unknown()))
            }
        }
    };
}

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
