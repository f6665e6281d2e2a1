//! Which operands are copied before a kernel of the `hopper` family reads them.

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
                let fills_box = view.rows.min(view.cols) > view.box_width();
                let straddles = fills_box && !view.has_whole_lines();
                straddles && view.has_whole_vectors() && card.transfer_us(view.bytes()) <= MOST_SHARE * least_us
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

#[test]
fn only_a_small_operand_with_many_rows_off_cache_lines_may_be_realigned() {
    use crate::op::Plannable;
    use crate::ops::gemm::{Problem, Variant};

    let copies = |shape| {
        let plans = Problem::dense(shape, DType::Bf16, [false, true]).plans(Variant::Hopper, &Card::typical(90), false);
        let labels = plans.unwrap().into_iter().filter_map(|plan| Some(plan.label.split_once(", ")?.1.to_owned()));
        Vec::from_iter(labels.collect::<std::collections::BTreeSet<_>>())
    };
    assert_eq!(copies([276, 4096, 8168]), ["A realigned"]);
    assert_eq!(copies([4096, 276, 8168]), ["B realigned"]);
    for shape in [[276, 4096, 8192], [1, 128_256, 4104], [2, 28672, 8200], [276, 276, 8168]] {
        assert_eq!(copies(shape), [""; 0], "{shape:?}");
    }
}
