//! Attention: O = softmax(scale · Q·Kᵀ + mask) · V, and its gradients.
//!
//! Every rung takes the same [`Problem`], and finds its [`Tile`] of it through an [`Order`].
//!
//! | Rung | The idea |
//! |---|---|
//! | [`naive`] | Scores, softmax and product as separate passes through memory |
//! | [`flash`] | The online softmax: the scores never exist as a matrix |
//! | [`mma`] | Tensor cores, with the weights kept in registers |
//! | [`hopper`] | TMA, `wgmma`, the softmax hidden behind the products, persistent tiles |

mod fixed;
pub mod flash;
mod fragment;
mod heads;
pub mod hopper;
pub mod mma;
pub mod naive;
mod order;
mod panel;
pub mod passes;
mod problem;
mod softmax;

pub use self::heads::{Heads, Integers, Mask, MaskKind};
pub use self::order::{Order, Tile};
pub use self::problem::{Gradients, Problem, Side};
use crate::Kernel;
use crate::device::float::DType;
use crate::device::thread;

/// The parameter of a kernel whose blocks each take one tile.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tiles {
    /// What is computed.
    pub problem: Problem,
    /// Which block has which tile.
    pub order: Order,
}

/// A kernel that is compiled for one type and for heads up to one size. Smaller heads are padded with zeros.
#[derive(Debug)]
pub struct Member<P: 'static> {
    /// The type of Q, K and V.
    pub dtype: DType,
    /// The largest head size.
    pub size: u32,
    /// The rows of its tile, and how many of the other side's it takes at a step.
    pub tile: [u32; 2],
    /// The kernel.
    pub kernel: &'static Kernel<P>,
}

/// `first`, and every `apart`th number after it that is below `end`.
fn every(apart: u32, first: u32, end: u32) -> impl Iterator<Item = u32> {
    (0..end.saturating_sub(first).div_ceil(apart)).map(move |turn| first + turn * apart)
}

/// The thread's index, anew at each use: there are no registers to keep what follows from it across a loop.
#[inline]
fn me() -> u32 {
    thread::opaque(thread::thread_idx_x())
}
