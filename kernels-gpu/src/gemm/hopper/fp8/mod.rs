//! FP8 on Hopper's tensor cores.
//!
//! The producers, the ring and the schedules take a pair of FP8s for one 16-bit element, so a step is 128 of k. The
//! consumers are this folder's own: each step's sums move to f32 and take their scales on the way (`mainloop`, `scales`).
//! That leaves no registers in which to hold a finished tile, so it is stored at once (`store`).

pub mod grouped;
mod mainloop;
pub mod plain;
mod scales;
mod store;

use super::Hopper;
use crate::gemm::fp8::Factors;

/// A kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Fp8<P> {
    /// The product of the pairs. It comes first, where the producers look for the tensor maps.
    pub pairs: P,
    /// What only the consumers need.
    pub options: Options,
}

/// How the consumers scale and add up.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Options {
    /// Scales and bias.
    pub factors: Factors,
    /// Whether some scales change along k.
    pub is_by_block: bool,
    /// Whether the tensor cores keep the sums for all of k. That rules the other out.
    pub is_fast: bool,
}

impl Options {
    /// Holds their place in a parameter until the addresses are known.
    pub const UNSET: Self = Self { factors: Factors::UNSET, is_by_block: false, is_fast: false };
}

/// Either kind of parameter, as the consumers see it.
#[derive(Clone, Copy)]
struct Params<'a> {
    hopper: &'a Hopper,
    options: &'a Options,
}

/// A warp's share of a tile.
#[derive(Clone, Copy)]
struct Task {
    /// Whose B it takes.
    group: u32,
    /// Its first row and column in C.
    origin: [u32; 2],
    /// The row at which its group ends.
    end: u32,
    first_step: u32,
    steps: u32,
    /// Whether the steps come last to first.
    backwards: bool,
}
