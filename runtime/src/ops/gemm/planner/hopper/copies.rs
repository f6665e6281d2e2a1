//! Which operands are copied before a kernel of the `hopper` family reads them.

use kernels_gpu::layout::swizzle::ROW;

use super::stored;
use crate::ops::gemm::planner::{Plan, Product, View};
use crate::{Card, DType};

/// A copy that isn't needed is weighed only if reading the operand takes no more than this share of the product's time.
const MOST_SHARE: f64 = 0.15;

/// For A and B, whether it is copied though it could be read in place. One that can't be is always copied.
#[derive(Clone, Copy)]
pub(super) struct Copies([bool; 2]);

impl Copies {
    pub const NEEDED: Self = Self([false; 2]);

    /// Those that may pay.
    pub fn all(product: &Product, card: &Card) -> impl Iterator<Item = Self> {
        let multiplying_us = product.flops() / (1e3 * card.f16_per_cycle * card.clock_ghz * f64::from(card.sms));
        let least_us = multiplying_us.max(card.transfer_us(product.bytes()));
        let may_pay = stored(product).map(|(view, mn_major)| match view.dtype {
            _ if !view.has_aligned_rows() => false,
            // The consumers have to turn this one themselves.
            DType::Tf32 => mn_major,
            // TMA is slow on rows that straddle cache lines, and many tiles may read each.
            _ => {
                let straddles = !view.row_bytes().is_multiple_of(ROW.into()) && view.cols > view.box_width();
                straddles && view.cols.is_multiple_of(8) && card.transfer_us(view.bytes()) <= MOST_SHARE * least_us
            }
        });
        let ways = [[true, true], [false, true], [true, false], [false, false]].into_iter();
        ways.filter(move |copies| (0..2).all(|side| may_pay[side] || !copies[side])).map(Self)
    }

    /// Appends the copies, and gives the operands that TMA and `wgmma` can then read.
    pub fn append(self, plan: &mut Plan, product: Product, card: &Card) -> Product {
        let mut along_k = |side: usize, view: View| match (view.dtype, self.0[side]) {
            (DType::Tf32, false) if view.has_aligned_rows() || view.transposed().has_aligned_rows() => view,
            (DType::Tf32, _) => plan.tf32_rows(view, card),
            (_, false) => plan.aligned(view, card),
            (_, true) => plan.realigned(view, card),
        };
        Product { a: along_k(0, product.a), b: along_k(1, product.b.transposed()).transposed(), ..product }
    }

    /// The end of a plan's label. In tf32 it is the operands that aren't copied that a label names.
    pub fn label(self, product: &Product) -> &'static str {
        match self.0 {
            _ if product.a.dtype == DType::Tf32 => "",
            [false, false] => "",
            [true, false] => ", A realigned",
            [false, true] => ", B realigned",
            [true, true] => ", both realigned",
        }
    }
}
