//! Hopper kernels that multiply and apply an epilogue, on `hopper`'s ring, producers and schedule.
//!
//! A tile can't be held for later as `hopper` holds it, since it would have to be rounded first. So in the fastest tile
//! two consumers take turns, and one applies the epilogue while the other has the tensor cores.
//!
//! A gated pair is one product whose tile has both weights' rows, one half above the other. A thread then has both sums
//! of each of its elements.

pub mod family;
mod operands;
mod staged;
mod thin;

use core::mem::offset_of;

use self::staged::Staged;
use self::thin::Thin;
use super::{Epilogue, Finish};
use crate::device::thread;
use crate::device::tma::TensorMap;
use crate::gemm::Gate;
use crate::gemm::hopper::build::{self, Build};
use crate::gemm::hopper::sums::Sums;
use crate::gemm::hopper::{Config, Hopper, Tile, exchange, mainloop, specialize};

/// The most operands that may be matrices in a wide tile.
pub const MOST_MATRICES: usize = 2;

/// The parameter of every such kernel.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Fused {
    /// The product, in which no tile is cut into parts. It comes first, where the producers look for the tensor maps.
    pub hopper: Hopper,
    gap: [u8; size_of::<Hopper>().next_multiple_of(64) - size_of::<Hopper>()],
    /// The up weight's map and that of its edge, which are like the other weight's.
    pub up: [TensorMap; 2],
    /// The maps of the operands that are matrices. Thin tiles don't use them.
    pub matrices: [TensorMap; MOST_MATRICES],
    /// What becomes of the sums.
    pub finish: Finish,
    /// Thin tiles have none.
    pub banks: Banks,
}

impl Fused {
    /// With no epilogue yet.
    pub fn around(hopper: Hopper) -> Self {
        let (up, matrices, banks) = Default::default();
        Self { hopper, gap: [0; _], up, matrices, finish: Finish::NOTHING, banks }
    }
}

/// Where in shared memory the *banks* lie. Each has a [chunk](Tile::CHUNK_BYTES) for every consumer warp.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Banks {
    /// For the output.
    pub out: u32,
    /// For the outputs that are kept.
    pub kept: u32,
    /// For the sums that a tile [parks](Form::parks).
    pub parked: [u32; 2],
    /// For the operands that are matrices.
    pub matrices: [u32; MOST_MATRICES],
    /// No bank, but two consumers' room for each operand that is a vector.
    pub vectors: u32,
}

impl Banks {
    /// A consumer's room for a vector: an f32 for each of the widest tile's columns.
    pub const VECTOR_BYTES: u32 = 256 * 4;
}

/// A kernel's tile, and what is in it.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// What the tensor cores compute.
    pub tile: Tile,
    /// Whether it holds a gated pair.
    pub is_gated: bool,
}

impl Form {
    /// Whether the weights are along its rows and x along its few columns. It then takes operands and outputs of any
    /// type and strides. The other tiles take 16-bit matrices with aligned rows.
    #[inline(always)]
    pub const fn is_thin(self) -> bool {
        self.tile.n <= 32
    }

    /// Whether the sums leave too few registers for the epilogue, until 32 of them have gone to shared memory.
    #[inline(always)]
    pub const fn parks(tile: Tile) -> bool {
        tile.sums() > 128
    }

    /// The matrices that share the tile's rows, and its columns.
    #[inline(always)]
    pub const fn halves(self) -> [u32; 2] {
        match (self.is_gated, self.is_thin()) {
            (false, _) => [1, 1],
            (true, true) => [2, 1],
            (true, false) => [1, 2],
        }
    }

    /// The tile of the output that it covers.
    #[inline(always)]
    pub const fn covered(self) -> Tile {
        Tile { m: self.tile.m / self.halves()[0], n: self.tile.n / self.halves()[1], ..self.tile }
    }
}

/// A build that knows whether its tile holds a gated pair.
trait Pair: Build {
    fn is_gated(self) -> bool;
}

/// A build in which a stage's pieces are the halves of a gated pair's tile. Like the tile, whether there is a pair is a
/// constant on the GPU and a variable in the emulator.
#[derive(Clone, Copy)]
struct Paired<B, const GATED: bool> {
    build: B,
    #[cfg(not(target_arch = "nvptx64"))]
    is_gated: bool,
}

impl<B: Build, const GATED: bool> Pair for Paired<B, GATED> {
    #[inline(always)]
    fn is_gated(self) -> bool {
        cfg_select! { target_arch = "nvptx64" => { GATED } _ => { self.is_gated } }
    }
}

impl<B: Build, const GATED: bool> Build for Paired<B, GATED> {
    type In = B::In;
    const COLUMNS: Option<u32> = B::COLUMNS;
    const SECOND_MAPS: Option<usize> = Some(offset_of!(Fused, up));

    #[inline(always)]
    fn tile(self) -> Tile {
        self.build.tile()
    }

    #[inline(always)]
    fn covered(self) -> Tile {
        Form { tile: self.tile(), is_gated: self.is_gated() }.covered()
    }

    #[inline(always)]
    fn pieces(self) -> [u32; 2] {
        Form { tile: self.tile(), is_gated: self.is_gated() }.halves()
    }
}

/// One warp's way from its sums to the outputs.
trait Store {
    /// Asks for the operands of the consumer's next rows, which start at this row and column of the output.
    fn begin(&mut self, origin: [u32; 2], warp: u32);

    /// Fetches into L2 those that it will ask for later.
    fn prefetch(&self) {}

    /// What the consumer's warps do together after the last step, even those that will store nothing.
    fn meet(&mut self) {}

    /// Applies the epilogue to their sums, and stores them.
    fn end(&mut self, sums: &mut Sums);

    /// Waits for whatever still uses shared memory.
    fn finish(&self) {}
}

/// How many steps before a tile's end its matrices are fetched into L2.
const PREFETCH_STEPS: u32 = 8;

/// The kernel for an epilogue, a type and a tile.
#[inline]
pub fn fused<E: Epilogue, C: Config, const GATED: bool>(p: &Fused, config: C) {
    const { assert!(!C::TILE.borrows_stage(), "nothing here gives a borrowed stage back") };
    #[cfg(target_arch = "nvptx64")]
    let build = Paired::<_, GATED> { build: build::of(config) };
    #[cfg(not(target_arch = "nvptx64"))]
    let build = Paired::<_, false> { build: build::of(config), is_gated: GATED };
    if const { Form { tile: C::TILE, is_gated: false }.is_thin() } {
        run(p, build, Thin::<E, _>::new);
    } else {
        run(p, build, Staged::<E, _>::new);
    }
}

fn run<'a, B: Pair, S: Store>(fused: &'a Fused, build: B, store: impl Fn(&'a Fused, B, u32) -> S) {
    let p = &fused.hopper;
    specialize(p, build, &[[0; 2]; 2][..1 + usize::from(build.is_gated())], Gate::OPEN, |mut ring, warp| {
        let (tile, mut store) = (build.tile(), store(fused, build, warp));
        let (mut sums, mut count): (Sums, _) = ([[0.0; _]; 2], 0);
        p.schedule.for_each(|unit| {
            // What follows from the opaque values would otherwise be worked out ahead of the loop, and hold registers.
            let warp = thread::opaque(warp);
            let consumer = warp / 4;
            count += 1;
            if tile.take_turns && count % 2 == consumer {
                return ring.skip(unit.steps, p.stages);
            }
            let [m, n] = [build.covered().m, build.covered().n].map(thread::opaque);
            let [top, left] = p.schedule.origin(&Tile { m, n, ..tile }, &unit);
            store.begin([top + if tile.take_turns { 0 } else { consumer * tile.slices() as u32 * 64 }, left], warp);
            if tile.take_turns {
                ring.consumer_barrier(consumer).wait((count / 2 % 2) ^ 1);
            }
            // Early enough to arrive, and late enough to stay. Small tiles have no time for that in their later steps.
            let due = if tile.n > 128 { unit.steps.saturating_sub(PREFETCH_STEPS) } else { 0 };
            mainloop::multiply(p, &mut ring, consumer, unit.steps, &mut sums, |step| {
                if step == due {
                    store.prefetch();
                }
                step >= due
            });
            store.meet();
            if exchange::gather(p, build, warp, &mut sums[0]) {
                store.end(&mut sums);
            }
        });
        exchange::finish(p, build);
        store.finish();
    });
}
