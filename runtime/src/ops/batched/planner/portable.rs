//! Plans for the kernels that need nothing of Hopper's.

use kernels_gpu::gemm::Tiling;
use kernels_gpu::gemm::batch::small::{SIDE, Small, TILINGS};
use kernels_gpu::gemm::batch::{Cut, Stacks, buffered, fragments, warps};

use super::{LAUNCH_US, Products};
use crate::ops::gemm::View;
use crate::plan::{Launch, Plan, Setting};
use crate::{Card, DType};

/// Every such plan. At least one needs no scratch memory.
pub(super) fn plans(products: &Products, card: &Card) -> Vec<Plan> {
    let (mut plans, per_cycle) = (small(products, card), |share: f64, peak: f64| share * peak / 2.0);
    match products.plain.dtype {
        _ if !card.has(80) => {}
        DType::F32 => {
            let tilings = buffered::TILINGS.iter().zip([0.62, 0.55]);
            plans.extend(tilings.filter_map(|(tiling, share)| {
                tiled(Plan::default(), products, (tiling, "batch_buffered"), per_cycle(share, card.f32_per_cycle), card)
            }));
        }
        dtype @ (DType::F16 | DType::Bf16) if products.is_short_enough() => {
            let tiling = (&fragments::TILINGS[usize::from(dtype == DType::Bf16)], "batch_mma");
            plans.extend(by_warps(products, &warps::TILINGS[usize::from(dtype == DType::Bf16)], card));
            let share = if card.has(90) { 0.4 } else { 0.65 };
            let rate = per_cycle(share, card.f16_per_cycle);
            plans
                .extend(products.aligned(card).and_then(|(plan, products)| tiled(plan, &products, tiling, rate, card)));
        }
        _ => {}
    }
    plans
}

/// A block for each tile, where an SM does `rate` multiply-adds a cycle.
fn tiled(
    mut plan: Plan,
    products: &Products,
    (tiling, family): (&'static Tiling<Stacks>, &'static str),
    rate: f64,
    card: &Card,
) -> Option<Plan> {
    let (products, [rows, cols], scheduler) = (*products, tiling.tile, products.scheduler(tiling.tile, 16)?);
    let grid = [scheduler.most_tiles() as u32, 1, 1];
    let launch = Launch::of(tiling.kernel, grid, move |arguments| Ok(products.bind(scheduler, arguments)));

    let [down, across, steps] = products.pieces([rows, cols, tiling.step]);
    let each_sm = (down * across * products.typical().1 / f64::from(card.sms)).ceil();
    let passes = if products.first.c.has_aligned_rows() { 1.35 } else { 3.5 };
    // Starting and storing a tile takes about as long as two steps, and a block that is alone hides nothing.
    let cycles = (each_sm + 0.5) * (steps + 2.0) * f64::from(rows * cols * tiling.step) / rate;
    let us = LAUNCH_US + 1.0 + (cycles / card.clock_ghz / 1e3).max(passes * products.memory_us(card));
    plan.label = tiling.kernel.info.name.into();
    plan.push(launch.in_family(family).set(true, products.setting()), us);
    Some(plan)
}

/// A warp for each tile.
fn by_warps(products: &Products, tiling: &'static Tiling<Stacks>, card: &Card) -> Option<Plan> {
    let (products, [rows, cols], scheduler) = (*products, tiling.tile, products.scheduler(tiling.tile, 1)?);
    let blocks = (32 * scheduler.most_tiles()).div_ceil(tiling.kernel.info.needs.threads.into()) as u32;
    let launch = Launch::of(tiling.kernel, [blocks, 1, 1], move |arguments| Ok(products.bind(scheduler, arguments)));
    let [down, across, turns] = products.pieces([rows, cols, tiling.step]);
    let turn = 15.0 + loading_cycles(&products) / 4.0;
    let mut plan = Plan::new(tiling.kernel.info.name);
    let us = warps_us(&products, down * across, turns, [turn, 130.0], card);
    plan.push(launch.in_family("batch_warps").set(true, products.setting()), us);
    Some(plan)
}

/// An SM's cycles for a warp that loads 64 bytes a lane of each operand.
fn loading_cycles(products: &Products) -> f64 {
    let is_aligned = |view: View| view.has_aligned_rows() || view.transposed().has_aligned_rows();
    [products.first.a, products.first.b].map(|view| if is_aligned(view) { 50.0 } else { 160.0 }).iter().sum()
}

/// The microseconds of so many warps for each product, which keep an SM for `turn` cycles a turn and `rest` besides.
fn warps_us(products: &Products, warps: f64, turns: f64, [turn, rest]: [f64; 2], card: &Card) -> f64 {
    /// The cycles that each turn waits for memory.
    const LATENCY: f64 = 900.0;
    let cycles = (warps * products.typical().1 / f64::from(card.sms) * (turns * turn + rest)).max(turns * LATENCY);
    LAUNCH_US + (cycles / card.clock_ghz / 1e3).max(1.1 * products.memory_us(card))
}

/// The plans for the kernel that takes anything: with a thread for each sum, and with several where that gains.
pub(super) fn small(products: &Products, card: &Card) -> Vec<Plan> {
    let ([m, n, k], _) = products.typical();
    let steps = (k * products.plain.dtype.size() as f64 / 16.0).max(1.0);
    let most_k_bits = (steps.log2() as u32).min(5);
    let plan = |k_bits: u32| {
        // Among groups a tile is a warp's, and as square as their rows allow.
        let rest = if products.cut == Cut::Batch { 0 } else { 5 - k_bits };
        let m_bits = (rest / 2).min(bits_for(m)).max(rest.saturating_sub(bits_for(n)));
        small_with(products, [m_bits, rest - m_bits, k_bits], card)
    };
    let divided = (1..=most_k_bits).filter_map(plan).min_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
    plan(0).into_iter().chain(divided).collect()
}

/// The threads along a side of this length are 2 to the power of this, at most.
fn bits_for(length: f64) -> u32 {
    (length / f64::from(SIDE)).log2().ceil() as u32
}

fn small_with(products: &Products, team_bits: [u32; 3], card: &Card) -> Option<Plan> {
    let (products, dtype, [m_bits, n_bits, k_bits]) = (*products, products.plain.dtype, team_bits);
    let (Tiling { kernel, step, .. }, tile) = (&TILINGS[dtype as usize], [SIDE << m_bits, SIDE << n_bits]);
    let (kernel, step) = (*kernel, *step);
    let (scheduler, team) = (products.scheduler(tile, 1)?, 1 << (m_bits + n_bits + k_bits));
    let blocks = (scheduler.most_tiles() * team).div_ceil(kernel.info.needs.threads.into()) as u32;
    let launch = Launch::of(kernel, [blocks, 1, 1], move |arguments| {
        Ok(Small { stacks: products.bind(scheduler, arguments), team_bits })
    });

    let [down, across, turns] = products.pieces([tile[0], tile[1], step << k_bits]);
    let cycles = [f64::from(step * step) * 2.0 + loading_cycles(&products), 130.0 + 20.0 * f64::from(k_bits)];
    let us = warps_us(&products, down * across * team as f64 / 32.0, turns, cycles, card);
    let parts = if k_bits > 0 { format!(" split-k {}", 1 << k_bits) } else { String::new() };
    let mut plan = Plan::new(format!("{}{parts}", kernel.info.name));
    let launch = launch.in_family("batch_small").set(true, products.setting());
    plan.push(launch.set(k_bits > 0, Setting::Parts("split-k", 1 << k_bits)), us);
    Some(plan)
}
