//! The ladder, one rung to a file, and the passes around a product.

mod bands;
#[doc(hidden)]
pub mod batch;
mod blocks;
pub mod coalesced;
pub mod double_buffered;
#[doc(hidden)]
pub mod fp8;
pub mod gemv;
pub mod hopper;
#[doc(hidden)]
pub mod linear;
pub mod mma;
pub mod naive;
mod operands;
mod output;
pub mod pack;
pub mod reduce;
pub mod register_tiled;
pub mod scale;
#[doc(hidden)]
pub mod short;
pub mod simt;
mod slabs;
pub mod split;
pub mod tiled;
pub mod vectorized;
mod warp_tile;
pub mod wgmma;
pub mod wmma;

use blocks::Vector;
pub use blocks::{Blocks, Grid, Tiling};
pub use operands::{Gate, Gemm, Matrix};
pub use output::Output;
