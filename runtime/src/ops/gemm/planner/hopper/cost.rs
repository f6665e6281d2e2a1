//! How long a kernel of the `hopper` family takes.
//!
//! Times are in microseconds, and a *row* is the 128 bytes that a step takes from one row of A or column of B.

use kernels_gpu::gemm::hopper::Tile;
use kernels_gpu::gemm::hopper::epilogue::Store;

use super::division::{Division, has_plain_columns};
use super::order::Order;
use super::traffic::Traffic;
use super::{goes_through_registers, is_transposed, stored};
use crate::ops::gemm::planner::{Model, Product};
use crate::{Card, DType};

/// Nearly the largest of some times. Limits that are close together hinder each other a little.
pub(super) fn slowest<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(8)).sum::<f64>().sqrt().sqrt().sqrt()
}

/// The largest of some times, and `hindrance` times what they add to it together.
fn hindered<const N: usize>(times: [f64; N], together: f64, hindrance: f64) -> f64 {
    let largest = times.into_iter().fold(0.0, f64::max);
    largest + hindrance * (together - largest)
}

/// The tensor cores' cycles in a block's step.
fn cycles(tile: &Tile) -> f64 {
    f64::from((2 * tile.pieces - 1) * tile.m * tile.n / 32)
}

/// A bound on [`microseconds`] that is quick to find: the tensor cores' time in the busiest block.
pub(super) fn at_least(model: &Model, d: &Division) -> f64 {
    let steps =
        |units: u32, parts: u32| f64::from(units.div_ceil(d.slots)) * f64::from(d.steps.div_ceil(parts * d.layers));
    let all_steps = steps(d.whole, 1) + steps(d.cut() * d.parts, d.parts);
    model.launch - model.early_start + all_steps * cycles(&d.tile) / model.tensor_rate
}

/// A consumer's step, if it waits for its own products before it takes the next A through its registers.
fn through_registers(model: &Model, tile: &Tile, product: &Product) -> f64 {
    let besides = if product.a.dtype == DType::F32 {
        model.cutting + model.cutting_column * f64::from(tile.n) + model.cutting_slabs * f64::from(stored(product)[0].1)
    } else if is_transposed(product) {
        model.transposing + model.transposing_column * f64::from(tile.n)
    } else if goes_through_registers(product) {
        model.through_registers
    } else {
        return 0.0;
    };
    tile.slices() as f64 * (cycles(tile) / f64::from(tile.m / 64) / model.tensor_rate + besides)
}

/// Whether 16-bit elements are stored one by one, because C has neither aligned rows nor aligned columns.
fn stores_single_halves(d: &Division, product: &Product) -> bool {
    d.store == Store::Plain && d.stores_one_by_one && product.c.dtype.size() == 2 && !product.c.has_aligned_rows()
}

/// The time that each of its limits would give a step, in a wave of so many units that are so many parts to a tile.
fn limits(
    model: &Model,
    d: &Division,
    traffic: &Traffic,
    product: &Product,
    card: &Card,
) -> impl Fn(u32, u32) -> [f64; 8] {
    let (tile, stages, cycles) = (d.tile, d.stages(card), cycles(&d.tile));
    let extra = match (tile.pieces, tile.consumers) {
        (2, consumers) if product.a.dtype == DType::F32 => model.cutting_shown * f64::from(consumers),
        (2, _) => model.step_of_pieces,
        (_, 1) => model.step_alone + model.step_alone_column * f64::from(tile.n),
        _ if tile.take_turns => model.step_by_turns,
        (_, 2 | 3) if tile.n + d.left_out <= 96 && tile.m < 256 => model.step_lean,
        (_, 2) => model.step,
        _ => model.step_of_three,
    };
    let (multiplying, fetching) = (cycles / model.tensor_rate + extra, through_registers(model, &tile, product));
    // Each 64 rows of A read all of B.
    let shared_rows = f64::from((2 * tile.pieces - 1) * tile.m / 64 * (64 + tile.n)) + traffic.staged();
    let energy = cycles * model.power_per_cycle
        + traffic.asked() * model.power_per_row
        + shared_rows * model.power_per_shared_row;
    let refill = match (d.layer, stages) {
        ([1, 1], _) => model.refill,
        (_, ..=3) => model.refill_shared,
        _ => model.refill_coupled,
    };
    let (refilling, sharing) = (refill / f64::from(stages - 1), shared_rows * model.shared_row);
    let arriving = match d.layer {
        [1, 1] => 1.0,
        [1, _] | [_, 1] => model.one_shared,
        _ => model.both_shared,
    };
    let arriving = arriving * traffic.staged() * model.arriving_row;
    let is_stacked = d.layer[0] > 1 && d.layer[1] == 1 && d.height() > 2 && tile.m * tile.n <= 128 * 128;
    // Such blocks load slower, but not if halves are stored one by one.
    let is_stacked = is_stacked && !stores_single_halves(d, product);
    move |units, parts| {
        let blocks = f64::from(units * d.blocks_per_cluster());
        let rows = (blocks + model.l2_idle_blocks) * traffic.delivered(units, parts);
        let delivering = rows / model.l2_rate * if is_stacked { model.stacked } else { 1.0 };
        [multiplying, fetching, refilling, sharing, arriving, traffic.copying(), delivering, blocks * energy]
    }
}

/// The [`limits`] of the first wave.
pub(super) fn first_limits(model: &Model, d: &Division, product: &Product, card: &Card) -> [f64; 8] {
    limits(model, d, &Traffic::new(model, d, product), product, card)(
        d.clusters(),
        if d.whole > 0 { 1 } else { d.parts },
    )
}

/// The time to store a tile, and the time between two tiles.
fn storing(model: &Model, d: &Division, area: f64, product: &Product) -> (f64, f64) {
    let (tile, is_halves) = (d.tile, product.c.dtype.size() == 2);
    let chunks = |width: u32| f64::from(tile.n.div_ceil(width)) * tile.slices() as f64;
    let narrow = model.store_narrow_chunk * f64::from(!tile.n.is_multiple_of(64))
        + area * model.store_off_sector * f64::from(!tile.n.is_multiple_of(16));
    let (store, is_held) = match d.store {
        Store::Halves if d.is_turned => (area * model.store_halves + chunks(64) * model.store_turned_chunk, true),
        Store::Halves => (area * model.store_halves + chunks(64) * model.store_held_chunk + narrow, true),
        Store::Floats => (area * model.store_floats, tile.holds_floats(product.a.dtype)),
        Store::Plain if has_plain_columns(product) && is_halves => {
            (area * model.store_halves_down + chunks(64) * model.store_held_chunk, false)
        }
        Store::Plain if has_plain_columns(product) => (area * model.store_floats_down, false),
        Store::Plain => {
            (area * model.store_singly * f64::from(d.stores_one_by_one) + model.store_chunk * chunks(32), false)
        }
    };
    let rushed = model.rushed_shown * (1.0 - f64::from(d.steps) / chunks(if is_halves { 64 } else { 32 })).max(0.0);
    let shown = match d.store {
        _ if tile.take_turns => {
            let is_single = d.store == Store::Plain && d.stores_one_by_one && !is_halves;
            let shown = if is_single { model.turns_singly_shown } else { model.turns_shown };
            let last = if stores_single_halves(d, product) { store } else { model.store_by_turns * store };
            return (last, model.next_turn + shown * store);
        }
        _ if stores_single_halves(d, product) => model.single_halves_shown,
        Store::Plain if d.stores_one_by_one => 1.0,
        _ if !is_held || !tile.stores_later() => model.unheld_shown,
        _ if d.is_turned => model.held_down_shown + rushed,
        _ => model.held_shown + rushed,
    };
    (store, model.next_tile + shown * store)
}

/// An estimate, and what it is made of.
pub(super) struct Terms {
    /// The whole plan's time, less any packing.
    pub total: f64,
    /// The time for all steps, between all tiles, for memory, for the exchange, and for the last store or the reduction.
    pub times: [f64; 5],
}

/// [`Terms::total`].
pub(super) fn microseconds(model: &Model, d: &Division, product: &Product, card: &Card) -> f64 {
    terms(model, d, product, card).total
}

pub(super) fn terms(model: &Model, d: &Division, product: &Product, card: &Card) -> Terms {
    let (traffic, area) = (Traffic::new(model, d, product), f64::from(d.tile.m * d.tile.n) / 32768.0);
    let limits = limits(model, d, &traffic, product, card);
    let odd_width = if d.tile.n.is_multiple_of(16) { 1.0 } else { model.odd_width };
    let step = |units: u32, parts: u32| {
        let limits = limits(units, parts);
        hindered(limits, slowest(limits), model.hindrance) * odd_width * if parts > 1 { model.in_parts } else { 1.0 }
    };
    // The time for all steps of so many units, and their waves.
    let waves = |units: u32, parts: u32| {
        let waves = [(d.slots, units / d.slots), (units % d.slots, 1)].into_iter().filter(|wave| wave.0 * wave.1 > 0);
        let one_step: f64 = waves.map(|(units, times)| f64::from(times) * step(units, parts)).sum();
        (f64::from(d.steps.div_ceil(parts * d.layers)) * one_step, f64::from(units.div_ceil(d.slots)))
    };
    let ((whole, whole_waves), (parts, part_waves)) = (waves(d.whole, 1), waves(d.cut() * d.parts, d.parts));

    let (store, between) = storing(model, d, area, product);
    let (changes, last) =
        if d.parts > 1 { (whole_waves, reduction_microseconds(model, d, product)) } else { (whole_waves - 1.0, store) };
    let partial_bytes = f64::from(d.cut() * d.parts) * f64::from(d.size()[0] * d.size()[1]) * 4.0;
    let last = last + partial_bytes / model.partials_rate;
    let busy = whole + changes * between + parts + part_waves * area * model.store_partials;
    // Loading and multiplying overlap less well than the limits within each do.
    let (memory, in_waves) = (traffic.memory(product, card), whole_waves + part_waves > 2.0);
    let hindrance = if in_waves { model.memory_hindrance_in_waves } else { model.memory_hindrance };
    let hindrance = hindrance * if d.layer == [1, 1] { 1.0 } else { model.memory_hindrance_coupled };
    let both = hindered([busy, memory], (busy.powi(4) + memory.powi(4)).sqrt().sqrt(), hindrance);

    let clustering = match d.blocks_per_cluster() {
        1 => 0.0,
        2..=4 => model.cluster,
        _ => model.cluster_of_eight,
    };
    let alone = model.start_alone * f64::from(d.tile.consumers == 1);
    let waiting = model.start_in_step * f64::from(d.order == Order::InStep);
    let start = model.launch + model.first_row * traffic.staged() + clustering + alone + waiting;
    let layers = f64::from(d.layers);
    let exchange = if d.layers > 1 {
        model.exchange + model.exchange_layer * layers + model.exchange_copy * area * (1.0 - 1.0 / layers)
    } else {
        0.0
    };
    Terms {
        total: start - model.early_start * f64::from(d.units() <= d.slots / 2) + both + exchange + last,
        times: [whole + parts, changes * between, memory, exchange, last],
    }
}

/// The time that adding up the parts takes.
pub(super) fn reduction_microseconds(model: &Model, d: &Division, product: &Product) -> f64 {
    let (c, share) = (&product.c, f64::from(d.cut()) / f64::from(d.whole + d.cut()));
    // Storing down columns costs about as much as one more part.
    let bytes = 4.0 * f64::from(c.rows) * f64::from(c.cols) * share * (f64::from(d.parts) + f64::from(!c.is_by_rows()));
    if d.parts == 1 { 0.0 } else { model.reduction + bytes / model.reduction_rate }
}
