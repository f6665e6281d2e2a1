//! How long a kernel of the `hopper` family takes.
//!
//! The constants are fitted to what `oxgemm bench --candidates` measures on an H100 and an H200. Times
//! are in microseconds, and a *row* is the 128 bytes that a step takes from one row of A or column of B.

use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::layout::swizzle::ROW;

use super::division::Division;
use super::stored;
use crate::Card;
use crate::plan::Product;

/// Cycles per microsecond that an SM's tensor cores and its shared memory reach when they alone are the limit.
const TENSOR_RATE: f64 = 1740.0;
const SHARED_RATE: f64 = 2160.0;
/// With one block above the other in bands of three or more clusters, small tiles are slower by this factor.
const STACKED: f64 = 1.17;
/// Rows per microsecond that L2 delivers to all SMs together.
const L2_RATE: f64 = 165e3;
/// TMA's time per row, and its extra for a row outside the matrix if all tiles have such rows, or only the last.
const COPY: [f64; 3] = [0.9e-3, 1.72e-3, 0.4e-3];
/// A busy card is limited by power. This is the whole card's time per tensor cycle, shared-memory cycle and row.
const POWER: [f64; 3] = [3.31e-6, 0.223e-6, 4.15e-6];

/// From the end of the kernel before to the first product, and from the last store to the end.
const LAUNCH: f64 = 2.64;
/// The part of that which is saved where half the SMs are free, so that blocks can set themselves up early.
const EARLY_START: f64 = 0.423;
/// Between two tiles, apart from storing.
const NEXT_TILE: f64 = 0.39;
/// Storing 128×256 sums: as 16-bit elements, as f32, one by one, and as partial sums.
const STORES: [f64; 4] = [0.757, 1.96, 5.44, 1.32];
/// The part of that which still shows if the tile is held, and if consumers take turns.
const HELD: f64 = 0.37;
const TURNS: f64 = 0.722;
/// The reducing kernel's least time, and its bytes per microsecond.
const REDUCTION: [f64; 2] = [1.04, 1.9e6];

/// The share of the memory's peak that a stream reaches, and the bytes per microsecond that one SM can draw.
const MEMORY_SHARE: f64 = 0.919;
const SM_RATE: f64 = 136e3;
/// What a byte counts for if it is C's, if it is read by several clusters at once, and if a later wave reads it again.
const WRITTEN: f64 = 0.905;
const SHARED: f64 = 0.22;
const READ_AGAIN: f64 = 2.35;

/// Nearly the largest of some times. Limits that are close together hinder each other a little.
fn slowest<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(8)).sum::<f64>().sqrt().sqrt().sqrt()
}

/// The share of the tiles' rows, and of their columns, that lies inside C.
fn fill(d: &Division, product: &Product) -> [f64; 2] {
    [0, 1].map(|side| f64::from(product.shape()[side]) / (f64::from(d.tiles[side]) * f64::from(d.size()[side])))
}

/// A step's time, by the number of blocks at work.
fn step(d: &Division, product: &Product) -> impl Fn(u32) -> f64 {
    let (m, n, pieces) = (f64::from(d.tile.m), f64::from(d.tile.n), f64::from(d.tile.pieces));
    let (products, staged) = (2.0 * pieces - 1.0, f64::from(d.stage_bytes / ROW));
    let tensor = products * m * n / 32.0;
    // Each `wgmma` reads both of its operands, and TMA writes them first.
    let shared = products * m / 64.0 * (64.0 + n) + staged;
    let stacked = if d.cluster[0] > 1 && d.band > 2 { STACKED } else { 1.0 };
    let (sizes, fill, stored) = ([pieces * m, staged - pieces * m], fill(d, product), stored(product));
    let loaded = |side: usize| {
        // A row that doesn't start on a cache line takes two.
        let lines = if stored[side].0.row_bytes().is_multiple_of(ROW.into()) { 1.0 } else { 2.0 };
        sizes[side] / f64::from(d.cluster[1 - side]) * fill[side] * lines
    };
    let rows = loaded(0) + loaded(1);
    // TMA fills what lies outside a matrix with zeros, and is slower at that than at copying.
    let outside = |side: usize| {
        let padding = f64::from(d.tiles[side]) * f64::from(d.size()[side]) - f64::from(product.shape()[side]);
        match (stored[side].1, d.tiles[side]) {
            (true, _) => 0.0,
            (false, 1) => COPY[1] * padding / f64::from(d.cluster[side]),
            (false, _) => COPY[2] * padding.min([m, n][side]),
        }
    };
    let copy = COPY[0] * staged + outside(0) + outside(1);
    let energy = tensor * POWER[0] + shared * POWER[1] + rows * POWER[2];
    move |blocks| {
        let blocks = f64::from(blocks);
        slowest([tensor / TENSOR_RATE, stacked * shared / SHARED_RATE, copy, blocks * rows / L2_RATE, blocks * energy])
    }
}

/// The time if memory were the only limit.
fn memory(d: &Division, product: &Product, card: &Card) -> f64 {
    let ([m, n, _], [rows, cols]) = (product.shape().map(f64::from), d.size().map(f64::from));
    let [a, b] = [product.a, product.b].map(|view| view.bytes() * f64::from(d.tile.pieces));
    let (band, slots) = (f64::from(d.band), f64::from(d.slots));
    let per_wave = a * (band * rows / m).min(1.0) + b * (slots / band * cols / n).min(1.0);
    let again = (per_wave * f64::from(d.whole + d.cut()) / slots - (a + b)).max(0.0);
    let missed = ((a + b) / card.l2_bytes as f64).min(1.0);
    let by_several = a * f64::from(d.tiles[1] > 1) + b * f64::from(d.tiles[0] > 1);
    let bytes = a + b + SHARED * by_several + WRITTEN * product.c.bytes() + READ_AGAIN * again * missed;
    slowest([bytes / (card.bandwidth * 1e3 * MEMORY_SHARE), bytes / (f64::from(d.blocks()) * SM_RATE)])
}

/// The whole plan's time, less any packing.
pub(super) fn microseconds(d: &Division, product: &Product, card: &Card) -> f64 {
    let (step, area) = (step(d, product), f64::from(d.tile.m * d.tile.n) / 32768.0);
    // The time for one step of each of so many units, and their waves.
    let waves = |units: u32| {
        let (full, rest) = (units / d.slots, units % d.slots * d.blocks_per_cluster());
        (f64::from(full) * step(card.sms) + if rest > 0 { step(rest) } else { 0.0 }, f64::from(units.div_ceil(d.slots)))
    };
    let ((whole_step, whole_waves), (part_step, part_waves)) = (waves(d.whole), waves(d.cut() * d.parts));

    let store = area * STORES[d.store as usize];
    let is_held = match d.store {
        Store::Halves => d.tile.stores_later(),
        Store::Floats => {
            d.tile.stores_later() && d.tile.n <= 128 && product.a.dtype.size() * d.tile.pieces as usize == 4
        }
        Store::Plain => false,
    };
    let between = if d.tile.take_turns { TURNS * store } else { NEXT_TILE + store * if is_held { HELD } else { 1.0 } };
    let (changes, last) =
        if d.parts > 1 { (whole_waves, reduction_microseconds(d, product)) } else { (whole_waves - 1.0, store) };
    let busy = f64::from(d.steps) * whole_step
        + changes * between
        + f64::from(d.steps.div_ceil(d.parts)) * part_step
        + part_waves * area * STORES[3];

    let idle = f64::from(2 * d.blocks() <= card.sms);
    // Loading and multiplying overlap less well than the limits within each do.
    let both = (busy.powi(4) + memory(d, product, card).powi(4)).sqrt().sqrt();
    LAUNCH * (1.0 - EARLY_START * idle) + both + last
}

/// The time that adding up the parts takes.
pub(super) fn reduction_microseconds(d: &Division, product: &Product) -> f64 {
    let ([rows, cols], [high, wide]) = (d.size().map(f64::from), fill(d, product));
    let bytes = 4.0 * rows * high * cols * wide * f64::from(d.cut() * d.parts);
    if d.parts == 1 { 0.0 } else { REDUCTION[0] + bytes / REDUCTION[1] }
}
