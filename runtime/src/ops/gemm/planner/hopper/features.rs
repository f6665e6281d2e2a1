//! What the [correction](super::correction) knows about a way to compute a product.

use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::layout::swizzle::ROW;

use super::division::Division;
use super::order::Order;
use super::{cost, goes_through_registers, is_transposed, stored};
use crate::Card;
use crate::ops::gemm::planner::{Model, Place, Product};

/// How many there are.
pub const COUNT: usize = 81;

/// Ratios, logarithms, and truths as 0 or 1.
pub type Features = [f32; COUNT];

pub(super) fn of(d: &Division, packing_us: f64, product: &Product, card: &Card) -> Features {
    let log = |count: u32| f64::from(count).ln();
    let terms = cost::terms(&Model::FITTED, d, product, card);
    let limits = cost::first_limits(&Model::FITTED, d, product, card);
    let tightest = limits.into_iter().fold(0.0, f64::max);
    let (waves, blocks) = (d.units().div_ceil(d.slots), d.blocks_per_cluster());
    let in_l2 = |bytes: f64| (bytes / card.l2_bytes as f64).max(0.01).ln();
    let whole = [
        terms.total.ln(),
        1.0 / terms.total,
        packing_us / (packing_us + terms.total),
        tightest.ln(),
        card.bandwidth,
        in_l2(product.c.bytes()),
        log(d.steps.div_ceil(d.parts * d.layers)),
        f64::from(product.a.cols) / f64::from(d.steps) / f64::from(product.a.box_width()),
        log(waves),
        f64::from(d.units()) / f64::from(waves * d.slots),
        f64::from(d.blocks()) / f64::from(card.sms),
        log(d.band),
        log(d.stages(card)),
        log(d.layers),
        log(d.parts),
        f64::from(d.tile.consumers),
    ];
    let facts = [
        waves == 1,
        2 * d.blocks() <= card.sms,
        2 * d.blocks() > card.sms && 4 * d.blocks() <= 3 * card.sms,
        blocks == 1,
        blocks == 8,
        d.parts > 1,
        d.tile.take_turns,
        d.tile.borrows_stage(),
        d.tile.stores_later(),
        d.tile.consumers == 3 && d.tile.n > 192,
        d.store == Store::Plain,
        d.is_turned,
        d.loads_in_turns,
        d.tile.n.is_multiple_of(16),
        d.tile.n.is_multiple_of(64),
        d.left_out > 0,
        product.a.dtype.size() == 4,
        goes_through_registers(product),
        is_transposed(product),
    ];
    // What the whole card asks of L2 in a microsecond, before any requests meet. How well they do is hard to foretell.
    let step_us = terms.total / f64::from(d.steps.div_ceil(d.parts * d.layers)) / f64::from(waves);
    let asked = [0, 1].map(|side| {
        let rows = f64::from(product.shape()[side]) / f64::from(d.tiles[side]) / f64::from(d.layer[0] * d.layer[1]);
        rows * f64::from(d.blocks()) / step_us
    });
    let loads = [asked[0] + asked[1], log(d.stages(card) * d.stage_bytes), log(blocks)];
    let operand = |side: usize| {
        let ((view, mn_major), extent) = (stored(product)[side], product.shape()[side]);
        let alignment = (view.row_bytes() | 1 << 14).trailing_zeros();
        [
            log([d.tile.m, d.tile.n][side]),
            log(d.layer[side]),
            f64::from(d.layer[side] > 2),
            asked[side],
            log(d.tiles[side]),
            f64::from(d.tiles[side] == 1),
            f64::from(extent) / f64::from(d.tiles[side]) / f64::from(d.size()[side]),
            in_l2(view.bytes()),
            f64::from(mn_major),
            f64::from(matches!(view.place, Place::Scratch(_))),
            f64::from(d.streamed(product) == Some(side)),
            // Rows that straddle cache lines are slow, and so are rows a large power of two apart.
            f64::from(alignment.min(ROW.ilog2())),
            f64::from(alignment),
        ]
    };
    let shares = limits.map(|limit| limit / tightest).into_iter().chain(terms.times.map(|us| us / terms.total));
    let last_band = f64::from((d.tiles[0] - 1) % d.height() + 1) / f64::from(d.height());
    let order = [f64::from(d.order == Order::Across), f64::from(d.order == Order::InStep), log(d.height()), last_band];
    let all = shares.chain(whole).chain(loads).chain(facts.map(f64::from)).chain(operand(0)).chain(operand(1));
    let mut all = all.chain(order);
    let features = std::array::from_fn(|_| all.next().expect("there are so many") as f32);
    assert!(all.next().is_none(), "COUNT is too small");
    features
}
