//! dQ by itself, for a result that repeats: a tile of queries walks over the keys, and no other block adds to it.
//!
//! The price is that S and dP are computed twice, which makes seven products of five.

use core::f32::consts::LOG2_E;

use super::pipeline::{Pipeline, Shape};
use super::products::{dots, weighted};
use super::{Hopper, Map, padding};
use crate::attention::Side;
use crate::attention::fixed::Fixed;
use crate::attention::fragment::{self, Packed, Sight, half, lane_row};
use crate::device::float::{exp2, fma};
use crate::device::{warp, wgmma};

/// `SCORES` is half a step, and `OUT` half the head size.
pub fn queries<const SCORES: usize, const OUT: usize>(shape: impl Fixed<Shape>, p: &Hopper) {
    Pipeline::run(
        shape,
        shape.get().consumers,
        |pipe| produce(shape, p, pipe),
        |pipe| consume::<SCORES, OUT>(shape, p, pipe),
    );
}

fn produce(shape: impl Fixed<Shape>, p: &Hopper, mut pipe: Pipeline) {
    let (problem, Shape { size, step, .. }) = (&p.problem, shape.get());
    pipe.for_each_tile(
        p,
        shape.get(),
        Side::Queries,
        |_| (),
        |pipe, tile, own| {
            let (queries, from) = (own.panel(shape.get().rows()), [tile.head, tile.row]);
            Map::Q.load(Map::Q.corner(p, &tile.sequence, from), queries, own.full(), size);
            Map::DOut.load(Map::DOut.corner(p, &tile.sequence, from), queries.next(size), own.full(), size);
            for turn in 0..tile.steps {
                let from = [problem.key_head(tile.head), tile.from + turn * step];
                let mut load = |map: Map| {
                    let to = pipe.stream.claim().expect(0);
                    map.load(map.corner(p, &tile.sequence, from), to.panel(step), to.full(), size);
                };
                load(Map::K);
                load(Map::V);
            }
        },
    );
}

fn consume<const SCORES: usize, const OUT: usize>(shape: impl Fixed<Shape>, p: &Hopper, mut pipe: Pipeline) {
    let (problem, Shape { dtype, size, step, .. }) = (&p.problem, shape.get());
    loop {
        let (tile, note, own) = pipe.next_tile();
        if tile.steps == 0 {
            break;
        }
        let (queries, first) = (own.panel(shape.get().rows()).skip(pipe.consumer_row()), tile.row + pipe.warp_row());
        let sight = Sight::of_queries(problem, &tile.sequence, first);
        let row = p.kept.first_row(problem, &tile.sequence, tile.head) + first;
        let [offset, delta] =
            [p.kept.offset, p.kept.delta].map(|of| [0, 1].map(|half| of.read((row + lane_row(half)).into())));

        let (mut turn, mut d_q) = (0, [0.0; OUT]);
        loop {
            let (mut weights, mut d_scores) = ([0.0; SCORES], [0.0; SCORES]);
            let (keys, values) = (pipe.stream.acquire(), pipe.stream.acquire());
            let queries = keys.pin(queries);
            dots(dtype, &mut weights, queries, keys.panel(step), size);
            dots(dtype, &mut d_scores, queries.next(size), values.panel(step), size);
            wgmma::wait::<1>();
            wgmma::settle(&mut weights);
            for i in 0..SCORES {
                weights[i] = exp2(fma(weights[i], problem.scale * LOG2_E, offset[half(i)]));
            }
            sight.hide(&mut weights, tile.from + turn * step, 0.0);
            if shape.get().hides_keys && padding::is_there(problem) {
                padding::hide(problem, &note.read(), tile.from + turn * step, &mut weights, 0.0);
            }

            wgmma::wait::<0>();
            values.release();
            if turn + 1 == tile.steps {
                own.release();
            }
            wgmma::settle(&mut d_scores);
            for i in 0..SCORES {
                d_scores[i] = weights[i] * (d_scores[i] - delta[half(i)]);
            }
            weighted(dtype, &mut d_q, &Packed::round(dtype, &d_scores), keys.panel(step));
            wgmma::wait::<0>();
            keys.release();
            turn += 1;
            if turn == tile.steps {
                break;
            }
        }
        wgmma::settle(&mut d_q);
        fragment::scale_rows(&mut d_q, [problem.scale; 2]);
        fragment::store(dtype, note.read().results(&p.d.q).skip(pipe.warp_row()), &d_q, 0, problem.size);
        warp::sync_warp();
    }
}
