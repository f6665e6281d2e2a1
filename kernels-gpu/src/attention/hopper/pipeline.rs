//! The skeleton of the persistent kernels: a producer that finds tiles and loads for them, and consumers that follow.

use core::array::from_fn;

use super::ring::{BARRIER_BYTES, Ring, Stages};
use super::{Hopper, Map};
use crate::Needs;
use crate::attention::fixed::Fixed;
use crate::attention::problem::Sequence;
use crate::attention::{Side, Tile};
use crate::device::float::DType;
use crate::device::wgmma::WARPGROUP;
use crate::device::{Shared, mbarrier, thread, warp};

/// What tells the kernels of one source apart.
#[derive(Clone, Copy)]
pub struct Shape {
    pub dtype: DType,
    /// The head size.
    pub size: u32,
    pub consumers: u32,
    /// The other side's rows in a step.
    pub step: u32,
    /// For the tile's own rows, for those of its steps, and for what consumers hand to each other.
    pub rings: [Stages; 3],
    /// Shared memory that the kernel lays out itself.
    pub spare_bytes: u32,
    /// Forward, whether Q moves to registers, which spares shared memory's bandwidth.
    pub holds_queries: bool,
    /// Whether it takes a boolean mask that is the same for all queries.
    pub hides_keys: bool,
    /// With two consumers, whether the producer keeps 40 registers a thread in place of 24.
    pub roomy_producer: bool,
}

/// The producer may be two tiles ahead of the one that a consumer is starting, while it stores the one before.
const NOTES: u32 = 4;
const NOTE_WORDS: u32 = 12;

impl Shape {
    /// The rows of a tile.
    pub const fn rows(&self) -> u32 {
        64 * self.consumers
    }

    /// Where a ring starts in shared memory. After the rings come the spare bytes, the barriers and the notes.
    const fn ring_at(&self, ring: usize) -> u32 {
        let (mut at, mut before) = (0, 0);
        while before < ring {
            at += self.rings[before].count * self.rings[before].bytes;
            before += 1;
        }
        at
    }

    const fn barriers_at(&self) -> u32 {
        self.ring_at(3) + self.spare_bytes
    }

    const fn notes_at(&self) -> u32 {
        self.barriers_at() + 3 * BARRIER_BYTES
    }

    pub const fn needs(&self) -> Needs {
        let shared_bytes = self.notes_at() + NOTES * NOTE_WORDS * 4;
        assert!(shared_bytes <= 227 << 10);
        Needs { arch: 90, threads: (self.consumers + 1) * WARPGROUP, min_blocks: 1, shared_bytes }
    }
}

/// Where the producer describes a tile to the consumers. It counts as part of the buffer with the tile's own rows.
#[derive(Clone, Copy)]
pub struct Note(Shared<[u32; 4]>);

impl Note {
    #[track_caller]
    fn write(
        self,
        Tile { sequence: Sequence { index, batch, first, count }, head, out_batch, row, from, steps }: Tile,
    ) {
        self.0.write(0, [row, from, steps, head]);
        self.0.write(1, [count[0], count[1], first[0], first[1]]);
        self.0.write(2, [index, batch, out_batch, 0]);
    }

    /// Reading it again costs less than the registers to keep it.
    #[inline]
    #[track_caller]
    pub fn read(self) -> Tile {
        let [[row, from, steps, head], [queries, keys, first_query, first_key], [index, batch, out_batch, _]] =
            from_fn(|i| self.0.read(i as u32));
        let sequence = Sequence { index, batch, first: [first_query, first_key], count: [queries, keys] };
        Tile { sequence, head, out_batch, row, from, steps }
    }
}

/// One thread's place in everything that the block shares.
pub struct Pipeline {
    /// For the tile's own rows.
    pub resident: Ring,
    /// For the other side's, a step at a time.
    pub stream: Ring,
    /// For what consumers hand to each other.
    pub exchange: Ring,
    pub spare: Shared<u8>,
    pub warp: u32,
    notes: Shared<u32>,
    tiles: u32,
}

impl Pipeline {
    /// Sets up the barriers, and gives each warp its role. Only the first `busy` consumers have any rows.
    #[inline]
    pub fn run(shape: impl Fixed<Shape>, busy: u32, produce: impl FnOnce(Self), consume: impl FnOnce(Self)) {
        let shape = shape.get();
        // The shuffles tell the assembler that these are the same in all lanes.
        let warp = warp::shuffle_idx(thread::thread_idx_x() / 32, 0);
        let base = Shared::<u8>::new(warp::shuffle_idx(Shared::<u8>::base().address(), 0));
        let warps = 4 * shape.consumers;
        let ring = |index: usize, writers| {
            let barriers = base.at(shape.barriers_at() + index as u32 * BARRIER_BYTES);
            Ring::set_up(base.at(shape.ring_at(index)), barriers, shape.rings[index], [writers, 4 * busy], warp)
        };
        let (resident, stream, exchange) = (ring(0, 1), ring(1, 1), ring(2, warps));
        if warp == warps && warp::elect_one() {
            Map::Q.tensor().prefetch_map();
            Map::K.tensor().prefetch_map();
            Map::V.tensor().prefetch_map();
        }
        mbarrier::publish();
        thread::sync_threads();

        let (spare, notes) = (base.at(shape.ring_at(3)), base.at(shape.notes_at()).cast());
        let pipeline = Self { resident, stream, exchange, spare, warp, notes, tiles: 0 };
        if warp >= warps {
            if shape.roomy_producer {
                thread::shrink_registers::<40>()
            } else if shape.consumers == 2 {
                thread::shrink_registers::<24>()
            } else {
                thread::shrink_registers::<32>()
            }
            if warp == warps && warp::elect_one() {
                produce(pipeline);
            }
        } else if warp < 4 * busy {
            thread::follow_previous_kernel();
            if shape.roomy_producer {
                thread::grow_registers::<232>()
            } else if shape.consumers == 2 {
                thread::grow_registers::<240>()
            } else {
                thread::grow_registers::<160>()
            }
            consume(pipeline);
        }
    }

    #[inline]
    fn next_note(&mut self) -> Note {
        self.tiles += 1;
        Note(self.notes.at(self.tiles % NOTES * NOTE_WORDS).cast())
    }

    /// The producer's loop. `load` gets each of the block's tiles, and the buffer for its own rows.
    ///
    /// Unless lengths have to be read for it, the first tile is found while the stream's previous kernel still runs.
    /// `foresee` gets it then, and may only prefetch.
    #[inline]
    pub fn for_each_tile(
        &mut self,
        p: &Hopper,
        shape: Shape,
        side: Side,
        foresee: impl Fn(&Tile),
        mut load: impl FnMut(&mut Self, &Tile, Ring),
    ) {
        if p.problem.is_packed() || p.problem.key_lengths.address != 0 {
            thread::follow_previous_kernel();
        }
        let mut number = thread::block_idx_x();
        while number < p.order.count() {
            let tile = p.order.tile(&p.problem, side, [shape.rows(), shape.step], number);
            if self.tiles == 0 {
                tile.iter().for_each(&foresee);
                thread::follow_previous_kernel();
            }
            if let Some(mut tile) = tile {
                // A tile that sees nothing takes one step beyond the end, and so needs no code of its own.
                if tile.steps == 0 {
                    (tile.from, tile.steps) = (side.other().of(tile.sequence.count), 1);
                }
                let own = self.resident.claim();
                self.next_note().write(tile);
                load(self, &tile, own.expect(0));
            }
            number = thread::grid_dim_x() + if p.counter.address() == 0 { number } else { p.counter.atomic_add(0, 1) };
        }
        let last = self.resident.claim();
        self.next_note().write(Tile::default());
        last.full().arrive();
    }

    /// A consumer's next tile, its note and the buffer with its own rows. After the last comes one of no steps.
    #[inline]
    #[track_caller]
    pub fn next_tile(&mut self) -> (Tile, Note, Ring) {
        let (own, note) = (self.resident.acquire(), self.next_note());
        let tile = note.read();
        let [from, steps] = [tile.from, tile.steps].map(|same| warp::shuffle_idx(same, 0));
        (Tile { from, steps, ..tile }, note, own)
    }

    /// The first of this consumer's 64 rows in a tile.
    #[inline]
    pub fn consumer_row(&self) -> u32 {
        self.warp / 4 * 64
    }

    /// The first of this warp's 16.
    #[inline]
    pub fn warp_row(&self) -> u32 {
        self.warp * 16
    }
}
