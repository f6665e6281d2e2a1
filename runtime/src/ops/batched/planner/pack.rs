//! Copies of operands that the tensor cores' loads can't read where they are.

use kernels_gpu::gemm::batch::{Cut, pack};

use super::{LAUNCH_US, Products};
use crate::Card;
use crate::ops::gemm::{Product, View};
use crate::plan::{Launch, Plan, Role};

impl Products {
    /// A (side 0) or Bᵀ (side 1) as it is stored, and whether that is along m or n rather than k. `None` unless every
    /// stored row starts at a multiple of 16 bytes, wherever a group starts.
    pub(crate) fn stored(&self, side: usize) -> Option<(View, bool)> {
        let lines = self.lines(side);
        let mut ways = [(lines, false), (lines.transposed(), true)].into_iter();
        let is_allowed = |mn_major: bool| self.required_major(side).is_none_or(|required| required == mn_major);
        let stored = ways.find(|&(view, mn_major)| view.has_aligned_rows() && is_allowed(mn_major));
        stored.filter(|_| self.steps[side].iter().all(|&step| step < 1 << 40))
    }

    /// Whether that operand has to be stored along m or n, or along k. A group may start anywhere, so stored rows must
    /// not run along the side that groups divide.
    fn required_major(&self, side: usize) -> Option<bool> {
        match self.cut {
            Cut::Rows if side == 0 => Some(false),
            Cut::Depth => Some(true),
            Cut::Rows | Cut::Batch => None,
        }
    }

    /// The rows of A, or the columns of B.
    fn lines(&self, side: usize) -> View {
        [self.first.a, self.first.b.transposed()][side]
    }

    /// The same products from operands that are [`stored`](Self::stored) well, and the plan that makes those.
    pub(crate) fn aligned(mut self, card: &Card) -> Option<(Plan, Self)> {
        let mut plan = Plan::default();
        for side in 0..2 {
            if self.stored(side).is_none() {
                let is_turned = self.required_major(side).unwrap_or(!self.lines(side).is_by_rows());
                let turn = |view: View, is_due: bool| if is_due { view.transposed() } else { view };
                let (copy, steps) = self.pack(&mut plan, turn(self.lines(side), is_turned), self.steps[side], card)?;
                *[&mut self.first.a, &mut self.first.b][side] = turn(copy, is_turned != (side == 1));
                self.steps[side] = steps;
            }
        }
        Some((plan, self))
    }

    /// Appends a copy of each distinct matrix that lies `steps` from this one. Gives the first copy, and their steps.
    fn pack(&self, plan: &mut Plan, from: View, steps: [u64; 2], card: &Card) -> Option<(View, [u64; 2])> {
        let (size, counts) = (from.dtype.size() as u64, [0, 1].map(|i| if steps[i] == 0 { 1 } else { self.counts[i] }));
        let row_stride = u64::from(from.cols).next_multiple_of(16 / size);
        let inner = (row_stride * size).checked_mul(from.rows.into()).filter(|&bytes| bytes < 1 << 40)?;
        let outer = inner.checked_mul(counts[1].into()).filter(|&bytes| bytes < 1 << 40)?;
        let bytes = outer.checked_mul(counts[0].into())?;
        let to = View { place: plan.scratch(bytes), row_stride, col_stride: 1, alignment: 16, ..from };
        let to_steps = [outer * u64::from(counts[0] > 1), inner * u64::from(counts[1] > 1)];

        let (mut copy, tiling) = (*self, &pack::TILINGS[usize::from(size == 4)]);
        (copy.cut, copy.counts, copy.steps) = (Cut::Batch, counts, [steps, [0; 2], to_steps]);
        copy.first = Product { a: from, c: to, ..self.first };
        let scheduler = copy.scheduler(tiling.tile, 1)?;
        let grid = [scheduler.most_tiles() as u32, 1, 1];
        let launch = Launch::of(tiling.kernel, grid, move |arguments| Ok(copy.bind(scheduler, arguments)));
        let blocks_us = f64::from(grid[0]) / f64::from(card.sms) * 0.15;
        plan.push(launch.in_role(Role::Prepare), LAUNCH_US + blocks_us.max(card.transfer_us(2.4 * bytes as f64)));
        Some((to, to_steps))
    }
}
