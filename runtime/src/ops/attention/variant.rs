//! The rungs of attention's ladder, and `auto`.

use crate::DType::{self, Bf16, F16, F32};
use crate::named::named;
use crate::{Card, Error, Result};

named! {
    /// Which kernels compute attention. Each takes every size, stride, window and packing. What a rung has no kernel
    /// for, such as gradients or an arbitrary mask, goes to the nearest rung that has one.
    Variant "variant" {
        /// Scores, softmax and product as separate passes through memory.
        Naive "naive",
        /// The online softmax: the scores never exist as a matrix.
        Flash "flash",
        /// Tensor cores, with the weights kept in registers.
        Mma "mma",
        /// TMA, `wgmma`, the softmax hidden behind the products, persistent tiles.
        Hopper "hopper",
        /// The fastest for this problem and card.
        Auto "auto",
    }
}

impl Variant {
    /// The types that it takes.
    pub fn dtypes(self) -> &'static [DType] {
        match self {
            Self::Naive => &[F32],
            Self::Mma | Self::Hopper => &[F16, Bf16],
            Self::Flash | Self::Auto => &[F32, F16, Bf16],
        }
    }

    fn least_arch(self) -> u32 {
        match self {
            Self::Naive | Self::Flash | Self::Auto => 70,
            Self::Mma => 80,
            Self::Hopper => 90,
        }
    }

    pub(super) fn serves(self, dtype: DType, card: &Card) -> bool {
        self.dtypes().contains(&dtype) && card.has(self.least_arch())
    }

    /// Refuses a type that it doesn't take, and then a card that can't run it.
    pub(super) fn check(self, dtype: DType, card: &Card) -> Result<()> {
        let serving = || Self::ALL.iter().filter(|variant| variant.serves(dtype, card));
        let others = || serving().map(|variant| variant.name()).collect::<Vec<_>>().join(", ");
        if !self.dtypes().contains(&dtype) {
            Err(Error::input(format!("`{self}` doesn't take {dtype}; for {dtype} use {}", others())))
        } else if !self.serves(dtype, card) {
            let (needs, name, target) = (self.least_arch(), &card.name, card.target());
            Err(Error::lacking(format!("`{self}` needs sm_{needs}, but the {name} is {target}; use {}", others())))
        } else {
            Ok(())
        }
    }
}
