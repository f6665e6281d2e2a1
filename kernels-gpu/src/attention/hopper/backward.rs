//! dK and dV, and with them dQ unless the result must repeat. The formulas are those of `flash::backward`.
//!
//! A tile is 128 keys, whose sums stay in registers while the queries stream past. So the scores are computed
//! transposed, with a row for each key: then Pᵀ and dSᵀ are left operands as they lie. dQ sums over the keys, across
//! consumers and blocks. The consumers pool their dSᵀ in shared memory, each multiplies for 64×64 of dQ, and TMA adds
//! that to f32 sums in global memory, in whatever order the blocks come.

use core::f32::consts::LOG2_E;

use super::passes::PATCH_BYTES;
use super::pipeline::{Pipeline, Shape};
use super::products::{crossed, dots, weighted};
use super::ring::{Ring, arrive_as_warp};
use super::{Hopper, Map, padding};
use crate::attention::fixed::Fixed;
use crate::attention::fragment::{self, Packed, Sight, lane_col};
use crate::attention::panel::{Panel, SLAB};
use crate::attention::{Side, Tile};
use crate::device::float::{exp2, fma};
use crate::device::mma::store_matrices;
use crate::device::{Shared, tma, warp, wgmma};

/// `SCORES` is half a step, and `OUT` half the head size.
pub fn backward<const SCORES: usize, const OUT: usize>(shape: impl Fixed<Shape>, p: &Hopper) {
    Pipeline::run(
        shape,
        shape.get().consumers,
        |pipe| produce(shape, p, pipe),
        |pipe| Consumer::<_, SCORES, OUT>::new(shape, p, pipe).run(),
    );
}

const fn makes_d_q(shape: &Shape) -> bool {
    shape.rings[2].count > 0
}

/// The offsets of a stage's queries, and their δs. They lie after each warp's patch of dQ.
fn statistics(shape: Shape, pipe: &Pipeline, stage: Ring) -> [Shared<f32>; 2] {
    let first = pipe.spare.at(if makes_d_q(&shape) { 8 * PATCH_BYTES } else { 0 }).cast::<f32>();
    [0, 1].map(|which| first.at((2 * stage.stage + which) * shape.step))
}

fn produce(shape: impl Fixed<Shape>, p: &Hopper, mut pipe: Pipeline) {
    let (problem, Shape { size, step, .. }) = (&p.problem, shape.get());
    pipe.for_each_tile(
        p,
        shape.get(),
        Side::Keys,
        |_| (),
        |pipe, tile, own| {
            let load_pair = |maps: [Map; 2], from, to: Ring, rows| {
                maps[0].load(maps[0].corner(p, &tile.sequence, from), to.panel(rows), to.full(), size);
                maps[1].load(maps[1].corner(p, &tile.sequence, from), to.panel(rows).next(size), to.full(), size);
            };
            load_pair([Map::K, Map::V], [tile.head, tile.row], own, shape.get().rows());
            for head in (0..problem.group.get()).map(|member| tile.head * problem.group.get() + member) {
                for first in (0..tile.steps).map(|turn| tile.from + turn * step) {
                    let to = pipe.stream.claim().expect(2 * step * 4);
                    load_pair([Map::Q, Map::DOut], [head, first], to, step);
                    let row = p.kept.first_row(problem, &tile.sequence, head) + first;
                    let [offsets, deltas] = statistics(shape.get(), pipe, to);
                    tma::load_bytes(p.kept.offset.at(row.into()).cast(), step * 4, offsets.cast(), to.full());
                    tma::load_bytes(p.kept.delta.at(row.into()).cast(), step * 4, deltas.cast(), to.full());
                }
            }
        },
    );
}

struct Consumer<'a, S, const SCORES: usize, const OUT: usize> {
    shape: S,
    p: &'a Hopper,
    pipe: Pipeline,

    d_k: [f32; OUT],
    d_v: [f32; OUT],
}

/// A consumer's way through the steps of each query head that shares its keys.
#[derive(Clone, Copy)]
struct Walk {
    keys: Panel,
    sight: Sight,
    /// The first query of this step, of the first one, and after the last.
    query: u32,
    span: [u32; 2],
    /// The head's first row in what is kept.
    kept_row: u32,
}

impl<'a, S: Fixed<Shape>, const SCORES: usize, const OUT: usize> Consumer<'a, S, SCORES, OUT> {
    fn new(shape: S, p: &'a Hopper, pipe: Pipeline) -> Self {
        Self { shape, p, pipe, d_k: [0.0; OUT], d_v: [0.0; OUT] }
    }

    fn run(&mut self) {
        let p = &self.p.problem;
        loop {
            let (tile, note, own) = self.pipe.next_tile();
            if tile.steps == 0 {
                break;
            }
            let mut walk = Walk {
                keys: own.panel(self.shape.get().rows()),
                sight: Sight::of_keys(p, &tile.sequence, tile.row + self.pipe.warp_row()),
                query: tile.from,
                span: [tile.from, tile.from + tile.steps * self.shape.get().step],
                kept_row: warp::shuffle_idx(self.p.kept.first_row(p, &tile.sequence, tile.head * p.group.get()), 0),
            };
            if self.shape.get().hides_keys && padding::is_there(p) {
                padding::blind(p, &tile, tile.row + self.pipe.warp_row(), &mut walk.sight);
            }
            (self.d_k, self.d_v) = ([0.0; OUT], [0.0; OUT]);
            wgmma::settle(&mut self.d_k);
            wgmma::settle(&mut self.d_v);
            let mut left = tile.steps * p.group.get();
            loop {
                self.step(&mut walk);
                left -= 1;
                if left == 0 {
                    break;
                }
            }
            own.release();
            self.store(&note.read());
        }
        tma::wait_read::<0>();
    }

    fn step(&mut self, walk: &mut Walk) {
        let (Shape { dtype, size, step, .. }, rate) = (self.shape.get(), self.p.problem.scale * LOG2_E);
        let stage = self.pipe.stream.acquire();
        let (keys, queries) = (stage.pin(walk.keys).skip(self.pipe.consumer_row()), stage.panel(step));
        let [offset, delta] =
            statistics(self.shape.get(), &self.pipe, stage).map(|all| all.at(lane_col()).cast::<[f32; 2]>());
        let (mut weights, mut d_scores) = ([0.0; SCORES], [0.0; SCORES]);
        dots(dtype, &mut weights, keys, queries, size);
        dots(dtype, &mut d_scores, keys.next(size), queries.next(size), size);

        wgmma::wait::<1>();
        wgmma::settle(&mut weights);
        for (group, weights) in weights.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let offset = offset.read(4 * group as u32);
            (0..4).for_each(|i| weights[i] = exp2(fma(weights[i], rate, offset[i % 2])));
        }
        walk.sight.hide(&mut weights, walk.query, 0.0);

        wgmma::wait::<0>();
        wgmma::settle(&mut d_scores);
        for (group, d_scores) in d_scores.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let delta = delta.read(4 * group as u32);
            (0..4).for_each(|i| d_scores[i] = weights[4 * group + i] * (d_scores[i] - delta[i % 2]));
        }
        let d_scores = Packed::round(dtype, &d_scores);

        weighted(dtype, &mut self.d_v, &Packed::round(dtype, &weights), queries.next(size));
        if makes_d_q(&self.shape.get()) {
            // The consumers meet while dV is being added up, and dQ leaves while dK is.
            let (pooled, [rows, cols], mut d_q) = (self.pool(&d_scores), self.share(), [0.0; 32]);
            crossed(
                dtype,
                &mut d_q,
                pooled.panel(self.shape.get().rows()).slab(rows),
                pooled.pin(walk.keys).slab(cols),
            );
            weighted(dtype, &mut self.d_k, &d_scores, queries);
            wgmma::wait::<1>();
            pooled.release();
            wgmma::settle(&mut d_q);
            self.add_d_q(&d_q, walk.kept_row + walk.query);
        } else {
            weighted(dtype, &mut self.d_k, &d_scores, queries);
        }
        wgmma::wait::<0>();
        stage.release();

        walk.query += step;
        if walk.query == walk.span[1] {
            (walk.query, walk.kept_row) = (walk.span[0], walk.kept_row + self.p.kept.head_rows());
        }
    }

    /// Puts this warp's rows of dSᵀ where both consumers can multiply by them, and waits for all the others.
    fn pool(&mut self, d_scores: &Packed<SCORES>) -> Ring {
        let (to, lane) = (self.pipe.exchange.claim(), warp::lane_id());
        let own = to.panel(self.shape.get().rows()).skip(self.pipe.warp_row());
        for piece in 0..Packed::<SCORES>::PIECES {
            store_matrices(own.at(lane % 16, piece, lane / 16), d_scores.piece(piece));
        }
        tma::fence_proxy_async();
        arrive_as_warp(to.full());
        to.await_full();
        to
    }

    /// Which 64 queries of a step and which 64 columns this consumer has of dQ.
    fn share(&self) -> [u32; 2] {
        if self.shape.get().size == SLAB { [self.pipe.warp / 4, 0] } else { [0, self.pipe.warp / 4] }
    }

    /// Each warp sends its own patch of the step that starts at `row`, in the order of its registers.
    fn add_d_q(&self, d_q: &[f32; 32], row: u32) {
        let (patch, lane, [queries, cols]) =
            (self.pipe.spare.at(self.pipe.warp * PATCH_BYTES), warp::lane_id(), self.share());
        tma::wait_read::<0>();
        warp::sync_warp();
        for (turn, &four) in d_q.as_chunks::<4>().0.iter().enumerate() {
            patch.cast().write(turn as u32 * 32 + lane, four);
        }
        tma::fence_proxy_async();
        warp::sync_warp();
        if warp::elect_one() {
            let to =
                self.p.kept.patch(row + queries * 64 + self.pipe.warp % 4 * 16, cols, self.shape.get().size / SLAB);
            tma::add_f32(patch.cast(), PATCH_BYTES, to.cast());
            tma::commit();
        }
    }

    fn store(&mut self, tile: &Tile) {
        let (p, d) = (&self.p.problem, &self.p.d);
        let own = |of| tile.sequence.rows(Side::Keys, of, tile.head).skip(tile.row + self.pipe.warp_row());
        wgmma::settle(&mut self.d_v);
        fragment::store(self.shape.get().dtype, own(&d.v), &self.d_v, 0, p.size);
        wgmma::settle(&mut self.d_k);
        fragment::scale_rows(&mut self.d_k, [p.scale; 2]);
        fragment::store(self.shape.get().dtype, own(&d.k), &self.d_k, 0, p.size);
        warp::sync_warp();
    }
}
