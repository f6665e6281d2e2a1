//! Copies an FP8 operand whose lines TMA and `wgmma` can't read: they aren't contiguous along k, or not aligned.

use super::operands::sixteen;
use crate::device::{Global, thread};
use crate::gemm::Matrix;
use crate::layout::Divisor;
use crate::{Needs, kernel};

/// The bytes of a line that a thread copies: a sector.
pub const PIECE: u32 = 32;

/// The kernel's parameter.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pack {
    /// A, or the first group's Bᵀ.
    pub from: Matrix<u8>,
    /// From one group to the next.
    pub group_stride: u64,
    /// The lines of all groups, one after the other. Zeros fill each up to a whole piece.
    pub to: Global<u8>,
    /// From one of those to the next.
    pub stride: u64,
    /// What neighbouring threads count: pieces if `from` is contiguous along k, and otherwise lines.
    pub fast: Divisor,
    /// The other of the two.
    pub slow: Divisor,
    /// Threads that have work.
    pub threads: u32,
    /// Whether `fast` counts pieces.
    pub along_k: bool,
}

fn pack(p: &Pack) {
    let index = thread::index_1d() as u32;
    let (rest, fast) = p.fast.divide(index);
    let (group, slow) = p.slow.divide(rest);
    let [line, piece] = if p.along_k { [slow, fast] } else { [fast, slow] };
    thread::follow_previous_kernel();
    if index < p.threads {
        let from = Matrix { data: p.from.data.at(u64::from(group) * p.group_stride), ..p.from };
        let halves = [0, 16].map(|further| sixteen(&from, line, piece * PIECE + further));
        let line = u64::from(group) * u64::from(from.rows) + u64::from(line);
        let to = p.to.at(line * p.stride + u64::from(piece * PIECE)).cast();
        to.write(0, halves[0]);
        to.write(1, halves[1]);
    }
}

kernel! {
    /// For Hopper.
    pub static KERNEL: Kernel<Pack> = pack, "fp8_pack", Needs { arch: 90, ..Needs::threads(256) }
}
