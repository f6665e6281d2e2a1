//! The shape of a block's work, and all that follows from it.

use crate::Needs;
use crate::device::float::{DType, Element};
use crate::device::wgmma::WARPGROUP;
use crate::layout::swizzle::ROW;

/// What one kernel of the family is compiled for. Layouts, clusters, stages and splits are chosen at run time.
pub trait Config: Copy {
    /// The type that the tensor cores read.
    type In: Element;
    /// The tile.
    const TILE: Tile;
}

/// A block's share of C. Each step along k takes 128 bytes of every row of A and column of B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Rows.
    pub m: u32,
    /// Columns.
    pub n: u32,
    /// Warpgroups that multiply.
    pub consumers: u32,
    /// Whether two consumers take whole tiles in turn (ping-pong), instead of sharing each.
    pub take_turns: bool,
    /// Tiles of each operand per step: 2 where f32 has been cut in two.
    pub pieces: u32,
}

impl Tile {
    /// The most stages in a ring.
    pub const MOST_STAGES: u32 = 16;

    /// What a warp stages for one store: its 16 rows by 128 bytes.
    pub const CHUNK_BYTES: u32 = 16 * ROW;

    /// A tile whose consumers have 64 rows each.
    pub const fn shared(m: u32, n: u32) -> Self {
        Self { m, n, consumers: m / 64, take_turns: false, pieces: 1 }
    }

    /// A consumer's rows, in `wgmma`s of 64.
    pub const fn slices(&self) -> usize {
        (if self.take_turns { self.m } else { self.m / self.consumers }) as usize / 64
    }

    /// The warps that read each stage.
    pub const fn readers(&self) -> u32 {
        if self.take_turns { 4 } else { 4 * self.consumers }
    }

    /// Sums in each consumer thread's registers.
    pub(in crate::gemm) const fn sums(&self) -> u32 {
        self.slices() as u32 * self.n / 2 * self.pieces
    }

    /// Whether consumers take registers from the producers, which must then be a whole warpgroup.
    pub const fn trades_registers(&self) -> bool {
        self.consumers == 3 || (self.consumers == 2 && self.sums() > 64)
    }

    /// Whether C may be 16-bit when the tensor cores read `input`. If so, that is the form in which a tile can be held.
    pub const fn has_halves(&self, input: DType) -> bool {
        matches!(input, DType::F16 | DType::Bf16) && self.pieces == 1
    }

    /// Whether a tile can be held as f32. Cutting an f32 A takes registers too.
    pub const fn holds_floats(&self, input: DType) -> bool {
        let widest = if matches!(input, DType::F32) { 64 } else { 128 };
        !self.has_halves(input) && self.slices() == 1 && self.n <= widest && self.n.is_multiple_of(32)
    }

    /// Whether a tile that can be held is stored during the next one. Consumers that take turns needn't, and the
    /// largest and tallest tiles leave no registers for it.
    pub const fn stores_later(&self) -> bool {
        !self.take_turns && self.m < 256 && self.sums() <= if self.consumers < 3 { 128 } else { 64 }
    }

    /// Whether a consumer stages its stores where its rows of A lay in the tile's last step. Buffers of their own would
    /// leave room for only three stages. Consumers that take turns have smaller stages, which the other one needs.
    #[doc(hidden)]
    pub const fn borrows_stage(&self) -> bool {
        self.sums() > 128 && !self.take_turns
    }

    /// Whether the tile takes only a 16-bit C that it needn't read, with aligned rows or columns. The largest and tallest
    /// have too few registers for the rest.
    #[doc(hidden)]
    pub const fn only_writes_halves(&self, input: DType) -> bool {
        self.has_halves(input) && (self.m == 256 || self.sums() > if self.consumers < 3 { 128 } else { 80 })
    }

    /// Whether a cluster's blocks can divide k among them. Three consumers' widest tile leaves no registers for it.
    #[doc(hidden)]
    pub const fn can_exchange(&self) -> bool {
        !self.take_turns && self.slices() == 1 && (self.consumers < 3 || self.n <= 192)
    }

    /// Whether the consumers can transpose a tf32 B that is contiguous along n: a slab of 32 columns for each warp,
    /// through 32 more registers.
    #[doc(hidden)]
    pub const fn can_transpose_b(&self) -> bool {
        self.can_exchange() && self.n.is_multiple_of(32) && self.n <= if self.consumers == 1 { 128 } else { 96 }
    }

    /// Tiles of A and of B in each stage. An f32 A comes whole, and is cut in registers.
    #[doc(hidden)]
    pub const fn pieces_of(&self, input: DType) -> [u32; 2] {
        [if matches!(input, DType::F32) { 1 } else { self.pieces }, self.pieces]
    }

    /// Chunks that a warp can stage at once: two, unless that would cost a stage.
    pub const fn buffers(&self) -> u32 {
        let (room, each, stage) = (226 << 10, self.consumers * 4 * Self::CHUNK_BYTES, self.stage_bytes(false));
        // Three consumers' buffers are large, and would cost their narrower tiles the fifth.
        let stage = if self.consumers == 3 { stage - 16 * ROW } else { stage };
        if self.borrows_stage() || (room - 2 * each) / stage == (room - each) / stage { 2 } else { 1 }
    }

    /// The staged chunks take so much, and the barriers follow. The family's own kernels have them first (`overlay`).
    pub const fn barriers_at(&self) -> u32 {
        if self.borrows_stage() { 0 } else { self.consumers * 4 * self.buffers() * Self::CHUNK_BYTES }
    }

    /// Where both end, and the stages start unless they cover the chunks too.
    pub const fn stages_at(&self) -> u32 {
        self.barriers_at() + 1024
    }

    /// One step's operands. A B that is contiguous along n comes in whole slabs.
    pub const fn stage_bytes(&self, b_in_slabs: bool) -> u32 {
        (self.m + if b_in_slabs { self.n.next_multiple_of(64) } else { self.n }) * ROW * self.pieces
    }

    /// Checks the tile, and says what its kernel needs at the least.
    pub const fn needs(&self) -> Needs {
        assert!(self.m == 64 * self.slices() as u32 * self.readers() / 4 && self.slices() <= 2);
        assert!(self.n.is_multiple_of(16) && self.n <= 256);
        assert!(self.sums() <= 192, "more sums would spill");
        assert!(self.consumers <= 3 && (self.consumers == 2 || !self.take_turns));
        let threads = self.consumers * WARPGROUP + if self.trades_registers() { WARPGROUP } else { 2 * 32 };
        Needs { arch: 90, threads, min_blocks: 1, shared_bytes: self.stages_at() + 2 * self.stage_bytes(true) }
    }
}
