//! Plans for Hopper's tensor cores.
//!
//! Pairs of FP8s move as 16-bit elements do, and take the tensor cores as long. So the planner of plain products chooses
//! clusters and splits, for a bf16 product with half the k.

use kernels_gpu::gemm::hopper::fp8::{Fp8, Options, plain};
use kernels_gpu::gemm::hopper::{Hopper, Tile};

use super::Problem;
use super::call::Cover;
use super::operands::dtype;
use crate::Card;
use crate::ops::gemm::{Place, Product, View, plans_of_member};
use crate::plan::{Launch, Plan, Role, Setting};

impl Problem {
    /// The product of the pairs, after any launches that make them readable, and the bytes from one group's B to the next.
    pub(super) fn of_pairs(&self, plan: &mut Plan, best_only: bool, card: &Card) -> Option<(Product, u64)> {
        let [(a, _), (b, group_bytes)] = [self.readable(0, plan, card)?, self.readable(1, plan, card)?];
        let ([m, n, _], out) = (self.shape(), &self.call.out);
        let [.., row_stride, col_stride] = out.steps();
        // The stride along a side of one is free.
        let row_stride = if m > 1 { row_stride } else { u64::from(n).next_multiple_of(8) };
        let (col_stride, alignment) = (col_stride.max(1), 1 << out.address.trailing_zeros().min(4));
        let c = View { place: Place::C, dtype: dtype(out), rows: m, cols: n, row_stride, col_stride, alignment };
        Some((Product { a, b: b.transposed(), c, reads_c: false, best_only }, group_bytes))
    }

    fn is_by_block(&self) -> bool {
        self.covers.contains(&Cover::Block)
    }

    fn is_fast(&self) -> bool {
        self.call.fast_accumulation && !self.is_by_block()
    }

    /// A launch for the pairs, with all that its consumers need.
    pub(super) fn completed<P: Copy + 'static>(self, launch: Launch) -> Launch {
        let (is_by_block, is_fast) = (self.is_by_block(), self.is_fast());
        let launch = launch.amended(move |p: &mut Fp8<P>, arguments| {
            p.options = Options { factors: self.factors(arguments), is_by_block, is_fast };
            Ok(())
        });
        launch.set(is_fast, Setting::On("fast")).set(is_by_block, Setting::On("by-block"))
    }

    /// What moving the sums to f32 adds to the pairs' time. The shares of the tensor cores' own are an H100's.
    fn adding_us(&self, tile: Tile, pairs: &Product, card: &Card) -> f64 {
        let share = match (self.is_by_block(), tile.consumers) {
            _ if self.is_fast() => 0.0,
            // While one consumer adds, two others can keep the tensor cores busy.
            (false, 3) => 0.14,
            (false, _) => 0.25,
            (true, _) if tile.m * tile.n > 128 * 128 => 0.3,
            (true, _) => 0.45,
        };
        share * pairs.flops() / (1e3 * card.f16_per_cycle * card.clock_ghz * f64::from(card.sms))
    }

    pub(super) fn hopper(&self, card: &Card, best_only: bool) -> Vec<Plan> {
        let Some((pairs, _)) = self.of_pairs(&mut Plan::default(), best_only, card) else { return Vec::new() };
        let start = || {
            let mut plan = Plan::default();
            self.of_pairs(&mut plan, best_only, card);
            plan
        };
        let mut plans = Vec::new();
        for member in plain::FAMILY {
            for mut plan in plans_of_member(member, pairs, card, &start, |pairs| Fp8 { pairs, options: Options::UNSET })
            {
                plan.estimate_us = 0.0;
                for launch in std::mem::take(&mut plan.launches) {
                    let us = launch.estimate_us;
                    if launch.role == Role::Main {
                        let launch = self.completed::<Hopper>(launch).in_family("fp8");
                        plan.push(launch, us + self.adding_us(member.tile, &pairs, card));
                    } else {
                        plan.push(launch, us);
                    }
                }
                plans.push(plan);
            }
        }
        plans
    }
}
