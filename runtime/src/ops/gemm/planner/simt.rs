//! What `auto` can do without Hopper's tensor cores: the rungs with k split, `double-buffered` with other tiles, and
//! the matrix-vector kernels.

use kernels_gpu::device::Plain;
use kernels_gpu::gemm::gemv::{self, Gemv};
use kernels_gpu::gemm::simt::{self, Gated};
use kernels_gpu::gemm::{Tiling, double_buffered, vectorized};

use super::blocks::{Pace, Speed, Tiler, Work};
use super::ladder::{self, Rung};
use super::{Bindings, Launch, Model, Place, Plan, Product};
use crate::{Card, DType};

/// Every such plan. At least one needs no scratch memory.
pub(crate) fn plans(product: &Product, card: &Card) -> Vec<Plan> {
    let mut plans = matrix_vector(product, card);
    plans.extend(super::short::plans(product, card));
    match (product.a.dtype, card.has(80)) {
        (DType::F32, true) => {
            plans.extend(choices(product, card).map(|choice| choice.plan()));
            if !card.has(90) {
                plans.extend(split(&ladder::plain(&double_buffered::TILING, ladder::BUFFERED_SHARE, card), product));
            }
        }
        (DType::F32, false) => plans.extend(split(&volta(card), product)),
        // Hopper has kernels of its own.
        _ if card.has(90) => {}
        (dtype, true) => plans.extend(ladder::mma_rungs(dtype, card).flat_map(|rung| split(&rung, product))),
        (DType::F16, false) => plans.extend(split(&ladder::wmma_rung(product, card), product)),
        (_, false) => {
            let prepare: ladder::Prepare = |plan, product, card| Product {
                a: plan.widened(product.a, card),
                b: plan.widened(product.b, card),
                ..product
            };
            plans.extend(split(&Rung { prepare, ..volta(card) }, product));
        }
    }
    plans
}

/// The best f32 kernel for cards without `cp.async`.
fn volta(card: &Card) -> Rung<'_, f32> {
    ladder::plain(&vectorized::TILING, ladder::VECTORIZED_SHARE, card)
}

/// A rung's plans with k whole and in parts.
fn split<T: Plain>(rung: &Rung<T>, product: &Product) -> Vec<Plan> {
    let mut splits = rung.tiler.splits(&product.with_c_by_rows());
    splits.iter_mut().for_each(|parts| *parts = product.least_parts().max(*parts));
    splits.dedup();
    splits.into_iter().map(|parts| rung.plan(product, parts)).collect()
}

/// Those of `tilings` that run on the card. Of two with the same tile, the first is Hopper's and hides the other.
fn offered<P>(tilings: &'static [Tiling<P>], card: &Card) -> Vec<&'static Tiling<P>> {
    let mut offered: Vec<_> = tilings.iter().filter(|tiling| card.runs(&tiling.kernel.info.needs)).collect();
    offered.dedup_by_key(|tiling| tiling.tile);
    offered
}

/// What the speed of a matrix-vector kernel depends on.
#[derive(Clone, Copy)]
struct MatrixVector {
    rows: u32,
    along_rows: bool,
    dtype: DType,
    /// The cache lines of a strided A that a warp touches in a turn.
    lines: f64,
}

impl Pace for MatrixVector {
    fn speed(self, model: &Model, card: &Card) -> Speed {
        let share = match (self.rows, self.dtype) {
            (1, _) => model.gemv_one_row,
            (8, _) => model.gemv_eight_rows,
            _ if self.along_rows => model.gemv_along,
            (_, DType::F32) => model.gemv_down_f32,
            _ => model.gemv_down,
        };
        let (share, block_us) =
            if self.dtype == DType::Tf32 { (share * model.gemv_tf32, model.gemv_tf32_block) } else { (share, 0.0) };
        let per_cycle = share / (1.0 + model.gemv_line * self.lines) * card.f32_per_cycle;
        Speed { per_cycle, turn_us: model.gemv_turn * self.dtype.size() as f64, block_us }
    }

    fn microseconds(self, model: &Model, work: Work) -> f64 {
        let byte = if self.along_rows && self.dtype.size() == 2 { model.gemv_half_line } else { 1.0 };
        work.computing.max(work.moving * byte * (1.0 + model.gemv_uneven * work.surplus)) + work.starting
    }
}

/// These kernels take any product in place, if slowly when both m and n are large.
fn matrix_vector(product: &Product, card: &Card) -> Vec<Plan> {
    let product = if product.c.rows <= product.c.cols { *product } else { product.transposed() };
    let along_rows = product.b.is_by_rows() && product.b.cols > 1;
    let (dtype, mut plans) = (product.a.dtype, Vec::new());
    let mut tilings = offered(if along_rows { &gemv::ALONG_ROWS } else { &gemv::DOWN_COLUMNS }, card);
    if !along_rows && dtype == DType::F32 {
        tilings.extend(offered(&gemv::DOWN_COLUMNS_F32, card));
    }
    for tiling in tilings {
        // Down B's columns, a warp's lanes lie along k in A too. Each cache line that they touch there takes time.
        let lines = (product.a.col_stride.min(64) * dtype.size() as u64 / 4).min(32) as f64;
        let lines = lines * (f64::from(product.a.cols) / f64::from(tiling.step)).min(1.0);
        let lines = if along_rows || product.a.col_stride <= 1 { 0.0 } else { lines };
        let tiler = Tiler { tiling, speed: MatrixVector { rows: tiling.tile[0], along_rows, dtype, lines }, card };
        for parts in tiler.splits(&product) {
            let mut plan = Plan::new(tiler.label(&product, parts));
            tiler.append(&mut plan, product, parts, None, |division| {
                let params = move |bindings: &Bindings| Gemv { blocks: division.bind(bindings), dtype };
                Launch::new(tiling.kernel, division.grid(), params).overlapping().in_family("gemv")
            });
            plans.push(plan);
        }
    }
    plans
}

/// A tile of `double-buffered`.
#[derive(Clone, Copy)]
struct Simt([u32; 2]);

impl Pace for Simt {
    fn speed(self, model: &Model, card: &Card) -> Speed {
        let (share, block_us) = match self.0 {
            [128, 256] => (model.simt_128x256, model.simt_128x256_block),
            [64, 128] => (model.simt_64x128, model.simt_64x128_block),
            [64, 64] => (model.simt_64x64, model.simt_64x64_block),
            [32, 64] => (model.simt_32x64, model.simt_32x64_block),
            _ => (model.simt_16x128, model.simt_16x128_block),
        };
        Speed { per_cycle: share * card.f32_per_cycle, turn_us: model.simt_turn, block_us }
    }

    /// With a short k, one block's stores drain while the next computes.
    fn microseconds(self, model: &Model, work: Work) -> f64 {
        let busy = work.computing * (1.0 + model.simt_last_wave * work.empty) + work.starting;
        (busy.powi(4) + (model.simt_byte * work.moving).powi(4)).sqrt().sqrt()
    }
}

/// One way to run a tiling of `double-buffered`.
struct Choice<'a> {
    tiler: Tiler<'a, Gated, Simt>,
    product: Product,
    parts: u32,
}

fn choices<'a>(product: &Product, card: &'a Card) -> impl Iterator<Item = Choice<'a>> {
    let (by_rows, mut choices) = (product.with_c_by_rows(), Vec::new());
    for tiling in offered(&simt::TILINGS, card) {
        let tiler = || Tiler { tiling, speed: Simt(tiling.tile), card };
        // Tiles are wider than tall, so a C that is narrower than one may fit better on its side.
        let swapped = (by_rows.c.cols < tiling.tile[1].min(by_rows.c.rows)).then(|| by_rows.transposed());
        for product in [by_rows].into_iter().chain(swapped) {
            choices.extend(tiler().splits(&product).into_iter().map(|parts| Choice { tiler: tiler(), product, parts }));
        }
    }
    choices.into_iter()
}

impl Choice<'_> {
    fn plan(&self) -> Plan {
        let mut plan = Plan::new(self.tiler.label(&self.product, self.parts));
        self.append(&mut plan, None);
        plan
    }

    fn append(&self, plan: &mut Plan, gate: Option<Place>) {
        let Self { tiler, product, parts } = self;
        tiler.append(plan, *product, *parts, gate, |division| {
            let [tiles, parts, _] = division.grid();
            // A gate is mostly shut, and then one wave of blocks is all that need find that out.
            let wave = (tiler.resident() * tiler.card.sms).div_ceil(parts);
            let grid = [if gate.is_some() { tiles.min(wave) } else { tiles }, parts, 1];
            let params = move |bindings: &Bindings| Gated {
                blocks: division.bind(bindings),
                tiles,
                gate: Place::gate(gate, bindings),
            };
            Launch::new(tiler.tiling.kernel, grid, params).overlapping().in_family("simt")
        });
    }
}

/// Appends a plain f32 product that runs only if the word at `gate` isn't zero. The estimate is for a gate that is shut.
pub(super) fn gated(plan: &mut Plan, product: &Product, gate: Place, card: &Card) {
    // A reduction is one more launch that every call pays for, so it has to gain clearly.
    let cost = |choice: &Choice| choice.plan().estimate_us * if choice.parts > 1 { 1.1 } else { 1.0 };
    let Some(best) = choices(product, card).min_by(|a, b| cost(a).total_cmp(&cost(b))) else { return };
    let (before, estimate_us) = (plan.launches.len(), plan.estimate_us);
    best.append(plan, Some(gate));
    plan.estimate_us = estimate_us;
    for launch in plan.launches.split_off(before) {
        plan.push_modelled(launch, card, |model, _| model.shut_gate);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::gemm::Problem;

    const MOST: u32 = i32::MAX as u32;

    #[test]
    fn every_card_has_a_plan_without_scratch_for_extreme_shapes() {
        for card in Card::targets().map(|target| Card::named(&target).unwrap()) {
            for shape in [[1, 1, 1], [MOST, 1, 3], [3, MOST, 1], [1, 1, MOST], [5, 7, MOST], [65_537, 65_539, 9]] {
                for &dtype in DType::ALL {
                    let plans = plans(&Product::of(&Problem::dense(shape, dtype, [false, true])), &card);
                    let runs = |plan: &Plan| plan.launches.iter().all(|launch| launch.fits(&card));
                    let found = plans.iter().any(|plan| plan.scratch_bytes == 0 && runs(plan));
                    assert!(found, "{shape:?} in {dtype} on the {}", card.name);
                }
            }
        }
    }

    #[test]
    fn a_shut_gate_starts_one_wave_of_blocks() {
        let (card, mut plan) = (Card::default(), Plan::default());
        let product = Product::of(&Problem::dense([8192, 8192, 256], DType::F32, [false; 2]));
        gated(&mut plan, &product, Place::Scratch(0), &card);
        let [launch] = &plan.launches[..] else { panic!("{plan:?}") };
        assert!(launch.grid[0] <= launch.kernel.needs.min_blocks * card.sms, "{launch:?}");
    }
}
