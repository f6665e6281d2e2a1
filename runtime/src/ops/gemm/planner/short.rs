//! Plans for the kernels that take short sums on the f32 pipe.

use kernels_gpu::gemm::short::{Short, TILINGS};

use super::blocks::{Pace, Speed, Tiler, Work};
use super::{Bindings, Launch, Model, Plan, Product};
use crate::{Card, DType};

/// The longest sums that are weighed, in f32 and in tf32. Beyond them a deeper ring or the tensor cores are faster.
const MOST_K: [u32; 2] = [192, 24];

#[derive(Clone, Copy)]
struct ShortSums {
    is_large: bool,
    rounds: bool,
    /// How many of the operands are copied an element at a time.
    transposed: u32,
}

impl Pace for ShortSums {
    fn speed(self, model: &Model, card: &Card) -> Speed {
        let (share, block_us) = match self.is_large {
            true => (model.short_64x128, model.short_64x128_block),
            false => (model.short_32x64, model.short_32x64_block),
        };
        let extra =
            model.short_rounding * f64::from(self.rounds) + model.short_transposing * f64::from(self.transposed);
        Speed { per_cycle: share / (1.0 + extra) * card.f32_per_cycle, turn_us: model.short_turn, block_us }
    }

    fn microseconds(self, model: &Model, work: Work) -> f64 {
        let busy = work.computing * (1.0 + model.short_last_wave * work.empty) + work.starting;
        // The next kernel's blocks start as these end, which saves some of what a kernel costs.
        (busy.powi(4) + (model.short_byte * work.moving).powi(4)).sqrt().sqrt() - model.short_overlap.min(model.pass)
    }
}

/// None, unless those kernels take the product.
pub(super) fn plans(product: &Product, card: &Card) -> Vec<Plan> {
    let product @ Product { a, b, c, reads_c, .. } = product.with_c_by_rows();
    let rounds = a.dtype == DType::Tf32;
    let writes_fours = !reads_c && c.dtype == DType::F32 && c.has_whole_vectors();
    if !(card.has(90) && a.dtype.size() == 4 && a.cols <= MOST_K[usize::from(rounds)] && writes_fours) {
        return Vec::new();
    }
    let transposed = [a.transposed(), b].iter().map(|view| u32::from(!view.has_aligned_rows())).sum();
    let plans = TILINGS.iter().map(|tiling| {
        let tiler = Tiler { tiling, speed: ShortSums { is_large: tiling.tile[0] == 64, rounds, transposed }, card };
        let mut plan = Plan::new(tiler.label(&product, 1));
        tiler.append(&mut plan, product, 1, None, |division| {
            let params = move |bindings: &Bindings| Short { blocks: division.bind(bindings), rounds };
            Launch::new(tiling.kernel, division.grid(), params).overlapping().in_family("short")
        });
        plan
    });
    plans.collect()
}
