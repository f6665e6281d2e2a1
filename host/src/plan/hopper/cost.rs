//! How long a kernel of the `hopper` family takes.

use kernels_gpu::gemm::hopper::epilogue::Store;

use super::choice::Division;
use crate::Card;
use crate::plan::Product;

/// The whole plan's time, less any packing.
pub(super) fn microseconds(d: &Division, product: &Product, card: &Card) -> f64 {
    let (m, n, pieces) = (f64::from(d.tile.m), f64::from(d.tile.n), f64::from(d.tile.pieces));
    let blocks = f64::from(d.units().min(d.slots) * d.blocks_per_cluster());
    let products = 2.0 * pieces - 1.0;
    let tensor = products * m * n / 32.0 / 1550.0;
    let shared = (products * m / 64.0 * (64.0 + n) + pieces * (m + n)) / 1750.0 * 0.9;
    let from_l2 = 128.0 * pieces * (m / f64::from(d.cluster[1]) + n / f64::from(d.cluster[0]));
    let step = tensor.max(shared).max(from_l2 * blocks / 5.5e6).max(0.12) + 0.01;
    let store = m * n / 32768.0
        * match d.store {
            Store::Halves => 1.0,
            Store::Floats => 2.0,
            Store::Plain => 4.0,
        };
    let between = if d.tile.take_turns || (d.store == Store::Halves && d.tile.stores_later()) { 0.2 } else { store };
    let waves = f64::from(d.whole.div_ceil(d.slots));
    let rounds = f64::from((d.cut() * d.parts).div_ceil(d.slots));
    let busy = waves * (f64::from(d.steps) * step + between)
        + rounds * (f64::from(d.steps.div_ceil(d.parts)) * step + m * n / 16384.0);
    let memory = card.transfer_us(product.bytes()).max(product.bytes() / (blocks * 45e3));
    2.0 + store + (busy.powi(4) + memory.powi(4)).powf(0.25) + reduction_microseconds(d)
}

/// The time that adding up the parts takes.
pub(super) fn reduction_microseconds(d: &Division) -> f64 {
    let [rows, cols] = d.size().map(f64::from);
    if d.parts == 1 { 0.0 } else { 2.0 + 4.0 * rows * cols * f64::from(d.cut() * d.parts) / 4e6 }
}
