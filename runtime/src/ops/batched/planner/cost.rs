//! How long the kernels on Hopper's pipeline take.

use kernels_gpu::gemm::batch::Cut;
use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::gemm::hopper::family::Member;

use super::{LAUNCH_US, Products};
use crate::{Card, DType};

/// The share of the highest clock that is left when the tensor cores are busy.
const CLOCK_SHARE: f64 = 0.91;

/// The bytes that L2 gives an SM in a cycle.
const L2_BYTES: f64 = 45.0;

/// A consumer's cycles for a step besides its products, for a tile besides its steps, and to store 16×32 sums without
/// TMA. They pass side by side in the blocks of an SM.
const STEP_CYCLES: f64 = 300.0;
const TILE_CYCLES: f64 = 500.0;
const PLAIN_STORE_CYCLES: f64 = 900.0;

/// What a tile adds where the consumers cut, which leaves no time for another block's.
const CUT_TILE_CYCLES: f64 = 800.0;

/// The microseconds of one launch.
pub(super) fn on_hopper<P>(
    products: &Products,
    member: &Member<P>,
    cluster: [u32; 2],
    store: Store,
    card: &Card,
) -> f64 {
    let (tile, dtype, per_sm) = (member.tile, products.plain.dtype, f64::from(member.kernel.info.needs.min_blocks));
    let (([m, n, _], count), [rows, cols]) = (products.typical(), [tile.m, tile.n].map(f64::from));
    let [down, across, steps] = products.pieces([tile.m, tile.n, 128 / dtype.size() as u32]);
    // A block whose half of a pair's tile is empty waits for the other.
    let [high, wide, _] = products.pieces([cluster[0] * tile.m, cluster[1] * tile.n, 1]);
    let each_sm = high * wide * f64::from(cluster[0] * cluster[1]) * count / f64::from(card.sms);
    let each_sm = if products.cut == Cut::Batch { each_sm.ceil() } else { (each_sm + 0.3).max(1.0) };

    // A consumer without rows leaves the tensor cores to the other, unless it helps to cut B, or its pair has rows.
    let is_cut = member.dtype == DType::F32;
    let busy_rows = if is_cut || cluster[0] > 1 { rows } else { 64.0 * products.pieces([64, 1, 1])[0] / down };
    let terms = if dtype == DType::F32 { 3.0 } else { 1.0 };
    let multiplying = terms * busy_rows * cols * 128.0 / card.f16_per_cycle;
    let cutting = if is_cut { 4.0 * (rows + cols) } else { 0.0 };
    let loading =
        128.0 * ((m / down).min(rows) / f64::from(cluster[1]) + n / across / f64::from(cluster[0])) / L2_BYTES;
    let each_store = if store == Store::Plain { PLAIN_STORE_CYCLES * (1.0 + cols / 512.0) } else { 40.0 };
    let storing = cols.min(n + 31.0) / 32.0 * each_store;
    let step = (multiplying + cutting).max(loading) + 0.15 * loading;
    let shared = steps * step + if is_cut { CUT_TILE_CYCLES + storing } else { 0.0 };
    let own = steps * STEP_CYCLES.max(step) + TILE_CYCLES + 2.0 * cols + storing;
    // Pairs draw no tickets, so among groups of rows some end later than others.
    let lag = if products.cut == Cut::Rows && cluster != [1; 2] { 1.04 } else { 1.0 };
    let cycles = lag * each_sm * shared.max(own / per_sm.min(each_sm));

    // The first loads and the last stores overlap nothing.
    let ends_us = card.transfer_us(f64::from(card.sms) * per_sm * rows * cols);
    let (busy_us, memory_us) = (cycles / (CLOCK_SHARE * card.clock_ghz * 1e3), products.memory_us(card));
    LAUNCH_US + ends_us + busy_us.max(memory_us) + 0.15 * busy_us.min(memory_us)
}
