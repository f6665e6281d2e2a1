//! Rung 4, `hopper`: TMA, `wgmma`, the softmax hidden behind the products, persistent tiles.
//!
//! **Before:** in `mma` the same warps fetch, multiply and take exponentials, one after the other.
//!
//! **Now:** a block stays on its SM and takes tile after tile. One thread does nothing but load (`pipeline`). Each
//! other warpgroup, a *consumer*, has 64 of the tile's rows, and works on one step's softmax while the tensor cores
//! add up the step before (`forward`). The gradients use the same pipeline (`backward`, `queries`, [`passes`]).
//!
//! Rows must be contiguous and aligned to 16 bytes, and the scale positive. The only mask is that of `padding`, for
//! heads of up to 64.

mod backward;
mod family;
mod forward;
mod padding;
pub mod passes;
mod pipeline;
mod products;
mod queries;
mod ring;

pub use self::family::{BACKWARD, BACKWARD_KEYS, BACKWARD_QUERIES, FORWARD};
use self::passes::Kept;
use super::panel::{Panel, SLAB};
use super::problem::Sequence;
use super::{Gradients, Order, Problem, Side};
use crate::device::Global;
use crate::device::mbarrier::Mbarrier;
use crate::device::tma::{Caching, Tensor, TensorMap};

/// The rows of a box of the output's map: a warp's.
pub const OUT_ROWS: u32 = 16;

/// The strides in bytes of a map's last two dimensions, and how many places each has.
pub const SHIFTS: ([u64; 2], u64) = ([1 << 4, 1 << 34], 1 << 30);

/// The parameter of every persistent kernel.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Hopper {
    /// Q, K, V, and the output or its gradient. A box is 64 columns of a tile's or a step's rows.
    ///
    /// TMA stops only at the end of a dimension, but a sequence may end anywhere. So the dimensions are column, row,
    /// head and two more, with strides of [`SHIFTS`], which together move the map by any multiple of 16 bytes. They move
    /// it to the batch, and so far that the sequence's last row is the map's last. Beyond that, loads give zeros and
    /// stores do nothing. Moving back means wrapping around 2⁶⁴. The map can't start early instead: TMA may then fault.
    pub maps: [TensorMap; 4],
    /// What is computed.
    pub problem: Problem,
    /// The tiles.
    pub order: Order,
    /// Zero at the start, and counts the tiles that blocks take after their first. If the tiles are all as long, its
    /// address may be zero, and they are dealt out in turn.
    pub counter: Global<u32>,
    /// Forward, whether only one tile reads each key, as in decoding. Then K and V pass through L2 without pushing
    /// anything else out, and their first rows are prefetched.
    pub reads_once: bool,

    /// Backward, the gradients.
    pub d: Gradients,
    /// Backward, what is kept for each query.
    pub kept: Kept,
}

/// One of [`Hopper::maps`].
#[derive(Clone, Copy)]
enum Map {
    Q,
    K,
    V,
    Out,
    DOut,
}

impl Map {
    #[inline]
    fn tensor(self) -> Tensor {
        Tensor::in_params(core::mem::offset_of!(Hopper, maps) + (self as usize).min(3) * size_of::<TensorMap>())
    }

    /// Where a head has one of the sequence's rows.
    #[inline]
    fn corner(self, p: &Hopper, sequence: &Sequence, [head, row]: [u32; 2]) -> Corner {
        let (side, [by_batch, _, by_row, _]) = match self {
            Self::Q => (Side::Queries, p.problem.q.strides),
            Self::K => (Side::Keys, p.problem.k.strides),
            Self::V => (Side::Keys, p.problem.v.strides),
            Self::Out => (Side::Queries, p.problem.out.strides),
            Self::DOut => (Side::Queries, p.d.out.strides),
        };
        let (first, ([fine, coarse], places)) = (side.of(sequence.first), SHIFTS);
        let after = side.of(p.problem.rows) - first - side.of(sequence.count);
        let shift = (u64::from(sequence.batch) * by_batch).wrapping_sub(u64::from(after) * by_row);
        Corner { row: after + first + row, head, shifts: [(shift / fine % places) as u32, (shift / coarse) as u32] }
    }

    /// Starts to fill a panel of `size` columns.
    #[inline]
    #[track_caller]
    fn load(self, from: Corner, to: Panel, full: Mbarrier, size: u32) {
        self.load_as(Caching::Normal, from, to, full, size);
    }

    #[inline]
    #[track_caller]
    fn load_as(self, caching: Caching, from: Corner, to: Panel, full: Mbarrier, size: u32) {
        for slab in 0..size / SLAB {
            self.tensor().load_5d(from.slab(slab), to.slab(slab).start, full, caching);
        }
    }
}

/// A row in a map.
#[derive(Clone, Copy)]
struct Corner {
    row: u32,
    head: u32,
    shifts: [u32; 2],
}

impl Corner {
    /// The coordinates of the box that starts there, in one of the slabs.
    #[inline]
    fn slab(self, slab: u32) -> [u32; 5] {
        [slab * SLAB, self.row, self.head, self.shifts[0], self.shifts[1]]
    }
}
