//! The forward pass. A consumer starts a step's Q·Kᵀ together with the P·V of the step before, and takes the softmax of
//! the one while the other runs. Consumers take turns to start products, so one of them always has the tensor cores.

use core::f32::consts::LOG2_E;

use super::pipeline::{Note, Pipeline, Shape};
use super::products::{dots, held_dots, weighted};
use super::ring::Ring;
use super::{Hopper, Map, OUT_ROWS, padding};
use crate::attention::fixed::Fixed;
use crate::attention::fragment::{self, Packed, Sight};
use crate::attention::panel::{Panel, SLAB};
use crate::attention::softmax::Softmax;
use crate::attention::{Side, Tile};
use crate::device::float::DType;
use crate::device::mma::{load_matrices, store_matrices};
use crate::device::wgmma::{self, WARPGROUP};
use crate::device::{thread, tma, warp};

/// `SCORES` is half a step, and `OUT` half the head size.
pub fn forward<const SCORES: usize, const OUT: usize>(shape: impl Fixed<Shape>, p: &Hopper) {
    let busy = if is_alone(p) { 1 } else { shape.get().consumers };
    Pipeline::run(
        shape,
        busy,
        |pipe| produce(shape, p, pipe),
        |pipe| Consumer::<_, SCORES, OUT>::new(shape, p, pipe).run(),
    );
}

/// Whether the first consumer has all the queries, as in decoding.
#[inline]
fn is_alone(p: &Hopper) -> bool {
    p.problem.rows[0] <= 64
}

/// Whether a tile's first step overlaps the last of the tile before. For that its Q must be there early.
const fn chains(shape: &Shape) -> bool {
    shape.holds_queries || shape.rings[0].count > 1
}

/// K and V share one ring, in the order of their use: each K comes before the V of the step before.
fn produce(shape: impl Fixed<Shape>, p: &Hopper, mut pipe: Pipeline) {
    let (problem, Shape { size, step, .. }) = (&p.problem, shape.get());
    let caching = if p.reads_once { tma::Caching::EvictFirst } else { tma::Caching::Normal };
    let load = |pipe: &mut Pipeline, map: Map, from| {
        let to = pipe.stream.claim().expect(0);
        map.load_as(caching, from, to.panel(step), to.full(), size);
    };
    let prefetch = |tile: &Tile| {
        if p.reads_once && tile.steps > 0 {
            let keys = [problem.key_head(tile.head), tile.from + (tile.steps - 1) * step];
            for slab in 0..size / SLAB {
                Map::K.tensor().prefetch_5d(Map::K.corner(p, &tile.sequence, keys).slab(slab));
                Map::V.tensor().prefetch_5d(Map::V.corner(p, &tile.sequence, keys).slab(slab));
            }
        }
    };
    let mut owed = None;
    pipe.for_each_tile(p, shape.get(), Side::Queries, prefetch, |pipe, tile, own| {
        let queries = Map::Q.corner(p, &tile.sequence, [tile.head, tile.row]);
        Map::Q.load(queries, own.panel(shape.get().rows()), own.full(), size);
        for turn in (0..tile.steps).rev() {
            let keys = [problem.key_head(tile.head), tile.from + turn * step];
            load(pipe, Map::K, Map::K.corner(p, &tile.sequence, keys));
            if let Some(values) = owed.replace(Map::V.corner(p, &tile.sequence, keys)) {
                load(pipe, Map::V, values);
            }
        }
        if let Some(values) = owed.take_if(|_| !chains(&shape.get())) {
            load(pipe, Map::V, values);
        }
    });
    if let Some(values) = owed {
        load(&mut pipe, Map::V, values);
    }
}

/// What a consumer keeps of its tile.
#[derive(Clone, Copy)]
struct Walk {
    note: Note,
    queries: Ring,
    sight: Sight,
    /// The first key of the last step. The walk goes backwards, from the diagonal.
    from: u32,
    steps: u32,
}

struct Consumer<'a, S, const SCORES: usize, const OUT: usize> {
    shape: S,
    p: &'a Hopper,
    pipe: Pipeline,
    q: Packed<OUT>,
    scores: [f32; SCORES],
    weights: Packed<SCORES>,
    out: [f32; OUT],
    softmax: Softmax,
}

impl<'a, S: Fixed<Shape>, const SCORES: usize, const OUT: usize> Consumer<'a, S, SCORES, OUT> {
    fn new(shape: S, p: &'a Hopper, pipe: Pipeline) -> Self {
        let (scores, out, softmax) = ([0.0; SCORES], [0.0; OUT], Softmax::EMPTY);
        Self { shape, p, pipe, q: Packed::ZERO, scores, weights: Packed::ZERO, out, softmax }
    }

    fn run(&mut self) {
        if self.consumer() + 1 == self.shape.get().consumers {
            self.pass_turn();
        }
        let mut walk = self.next_walk();
        while walk.steps > 0 {
            self.out = [0.0; OUT];
            let keys = self.start_scores(&walk);
            self.pass_turn();
            wgmma::wait::<0>();
            self.first_weights(&walk, keys);
            self.weights = Packed::round(self.shape.get().dtype, &self.scores);
            loop {
                self.later_steps(&walk);
                if !chains(&self.shape.get()) {
                    self.finish_alone(&walk);
                    walk = self.next_walk();
                    break;
                }
                let last = core::mem::replace(&mut walk, self.next_walk());
                if walk.steps == 0 {
                    self.finish_alone(&last);
                    break;
                }
                let (keys, softmax) = (self.start_scores(&walk), self.softmax);
                let values = self.start_values();
                self.pass_turn();
                wgmma::wait::<1>();
                self.first_weights(&walk, keys);
                self.finish_values(values);
                self.weights = Packed::round(self.shape.get().dtype, &self.scores);
                self.store(last.note, softmax);
                self.out = [0.0; OUT];
            }
        }
        if self.consumer() == 0 {
            self.take_turn();
        }
        tma::wait_read::<0>();
    }

    fn later_steps(&mut self, walk: &Walk) {
        for left in (0..walk.steps - 1).rev() {
            let keys = self.start_scores(walk);
            let values = self.start_values();
            self.pass_turn();
            wgmma::wait::<1>();
            self.take_scores(walk, keys, left);
            let rate = self.rate();
            let (moved, shrink) = self.softmax.next(&mut self.scores, rate);
            // ptxas lifts this wait above the exponentials. Holding it back was measured, and is slower.
            self.finish_values(values);
            self.weights = Packed::round(self.shape.get().dtype, &self.scores);
            if moved {
                fragment::scale_rows(&mut self.out, shrink);
            }
            wgmma::settle(&mut self.out);
        }
    }

    fn next_walk(&mut self) -> Walk {
        let (tile, note, queries) = self.pipe.next_tile();
        if self.shape.get().holds_queries && tile.steps > 0 {
            let (own, lane) = (queries.panel(self.shape.get().rows()).skip(self.pipe.warp_row()), warp::lane_id());
            self.q = Packed::from_pieces(|piece| load_matrices::<_, false>(own.at(lane % 16, piece, lane / 16)));
        }
        let sight = Sight::of_queries(&self.p.problem, &tile.sequence, tile.row + self.pipe.warp_row());
        Walk { note, queries, sight, from: tile.from, steps: tile.steps }
    }

    fn start_scores(&mut self, walk: &Walk) -> Ring {
        let keys = self.pipe.stream.acquire();
        self.take_turn();
        if self.shape.get().holds_queries {
            held_dots(self.shape.get().dtype, &mut self.scores, &self.q, keys.panel(self.shape.get().step));
        } else {
            let own = keys.pin(walk.queries.panel(self.shape.get().rows())).skip(self.pipe.consumer_row());
            dots(
                self.shape.get().dtype,
                &mut self.scores,
                own,
                keys.panel(self.shape.get().step),
                self.shape.get().size,
            );
        }
        keys
    }

    /// After the wait for the scores of the step that has `left` more after it.
    fn take_scores(&mut self, walk: &Walk, keys: Ring, left: u32) {
        keys.release();
        if !self.shape.get().holds_queries && left == 0 {
            walk.queries.release();
        }
        wgmma::settle(&mut self.scores);
        let (p, first) = (&self.p.problem, walk.from + left * self.shape.get().step);
        if self.shape.get().hides_keys && padding::is_there(p) {
            padding::hide(p, &walk.note.read(), first, &mut self.scores, f32::NEG_INFINITY);
        }
        walk.sight.hide(&mut self.scores, first, f32::NEG_INFINITY);
    }

    fn first_weights(&mut self, walk: &Walk, keys: Ring) {
        if self.shape.get().holds_queries {
            walk.queries.release();
        }
        self.take_scores(walk, keys, walk.steps - 1);
        let rate = self.rate();
        self.softmax = Softmax::first(&mut self.scores, rate);
    }

    fn start_values(&mut self) -> Ring {
        let values = self.pipe.stream.acquire();
        weighted(self.shape.get().dtype, &mut self.out, &self.weights, values.panel(self.shape.get().step));
        values
    }

    fn finish_values(&mut self, values: Ring) {
        wgmma::wait::<0>();
        values.release();
        wgmma::settle(&mut self.out);
    }

    /// Ends a tile with nothing to overlap.
    fn finish_alone(&mut self, walk: &Walk) {
        let values = self.start_values();
        self.finish_values(values);
        self.store(walk.note, self.softmax);
    }

    /// Each warp stores its own 16 rows, and so waits for no other.
    fn store(&mut self, note: Note, softmax: Softmax) {
        let (p, tile, first) = (&self.p.problem, note.read(), self.pipe.warp_row());
        let mut out = self.out;
        fragment::scale_rows(&mut out, softmax.finish(p, &tile, first, self.rate()));
        if self.p.order.parts() > 1 {
            fragment::store(DType::F32, tile.results(&p.out).skip(first), &out, 0, p.size);
        } else if self.shape.get().spare_bytes == 0 {
            fragment::store(self.shape.get().dtype, tile.results(&p.out).skip(first), &out, 0, p.size);
        } else {
            self.send(&tile, &Packed::round(self.shape.get().dtype, &out));
        }
        // Otherwise ptxas takes the warp for divided from here on, and gives up its uniform registers.
        warp::sync_warp();
    }

    /// Stores by TMA, which is quicker where shared memory has room for it.
    fn send(&self, tile: &Tile, rounded: &Packed<OUT>) {
        let first = self.pipe.warp_row();
        let (own, lane) =
            (Panel { start: self.pipe.spare.at(first * self.shape.get().size * 2), rows: OUT_ROWS }, warp::lane_id());

        tma::wait_read::<0>();
        warp::sync_warp();
        for piece in 0..Packed::<OUT>::PIECES {
            store_matrices(own.at(lane % 16, piece, lane / 16), rounded.piece(piece));
        }
        tma::fence_proxy_async();
        warp::sync_warp();
        if warp::elect_one() {
            let to = Map::Out.corner(self.p, &tile.sequence, [tile.head, tile.row + first]);
            for slab in 0..self.shape.get().size / SLAB {
                Map::Out.tensor().store_5d(to.slab(slab), own.slab(slab).start, tma::Caching::Normal);
            }
            tma::commit();
        }
    }

    fn rate(&self) -> f32 {
        self.p.problem.scale * LOG2_E
    }

    fn consumer(&self) -> u32 {
        self.pipe.warp / 4
    }

    /// Each consumer has a barrier, at which it waits for the one before it.
    #[track_caller]
    fn take_turn(&self) {
        if !is_alone(self.p) {
            thread::barrier_sync(1 + self.consumer(), 2 * WARPGROUP);
        }
    }

    #[track_caller]
    fn pass_turn(&self) {
        if !is_alone(self.p) {
            thread::barrier_arrive(1 + (self.consumer() + 1) % self.shape.get().consumers, 2 * WARPGROUP);
        }
    }
}
