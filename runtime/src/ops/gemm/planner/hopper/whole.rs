//! Launches for other operations' kernels that are built like `hopper`'s, and must see whole sums.

use kernels_gpu::gemm::hopper::family::Member;
use kernels_gpu::gemm::hopper::{Hopper, Tile};

use super::choice::Choice;
use super::division::Division;
use super::{cost, stored};
use crate::Card;
use crate::ops::gemm::planner::{Model, Plan, Product, View};

/// A kernel with its settings, in which only a cluster's own blocks may divide k.
pub(crate) struct Whole<P: 'static> {
    choice: Choice<P>,
    /// The height and width of a cluster's layer.
    pub layer: [u32; 2],
    pub stages: u32,
    pub stage_bytes: u32,
    /// The most tiles that a block has.
    pub waves: u32,
}

impl<P: Copy> Whole<P> {
    /// Every sensible one. The product has the kernel's roles, and operands that are aligned along one side.
    ///
    /// With `halves` of two, the tile's rows or columns come half from this product's operand and half from another.
    pub fn all(
        member: &'static Member<P>,
        product: Product,
        swapped: bool,
        halves: [u32; 2],
        card: &Card,
    ) -> Vec<Self> {
        let ([m, n, _], layouts) = (product.shape(), stored(&product));
        let covered = Tile { m: member.tile.m / halves[0], n: member.tile.n / halves[1], ..member.tile };
        let (rows, cols) = (m * halves[0], n * halves[1]);
        // It costs what one product with both operands side by side would.
        let widened = |view: View, side: usize, rows: u32| match layouts[side].1 {
            true => View { rows, col_stride: view.col_stride * u64::from(halves[side]), ..view },
            false => View { rows, ..view },
        };
        let (a, b) = (widened(product.a, 0, rows), widened(product.b.transposed(), 1, cols).transposed());
        let apart = |stride: u64, times: u32| if stride > 1 { stride * u64::from(times) } else { stride };
        let [row_stride, col_stride] = [apart(product.c.row_stride, halves[1]), apart(product.c.col_stride, halves[0])];
        let both = Product { a, b, c: View { rows, cols, row_stride, col_stride, ..product.c }, ..product };
        // Each block loads whole slabs, or whole groups of 8 rows.
        let can_load = |d: &Division| {
            let unit = |side: usize| if layouts[side].1 { 64 } else { 8 * d.layer[1 - side] };
            (0..2).all(|side| halves[side] == 1 || [covered.m, covered.n][side].is_multiple_of(unit(side)))
        };
        // Layers exchange as many sums as the tile of C has, and a pair has twice as many.
        let is_whole = |d: &Division| d.parts == 1 && (d.layers == 1 || halves == [1, 1]);
        let whole = |d: Division| Self {
            choice: Choice {
                member,
                product,
                swapped,
                division: Division { tile: covered, ..d },
                estimate_us: cost::microseconds(&Model::FITTED, &d, &both, card),
            },
            layer: d.layer,
            stages: d.stages(card),
            stage_bytes: d.stage_bytes,
            waves: d.units().div_ceil(d.clusters()),
        };
        Division::all(member.tile, &both, card).filter(|d| is_whole(d) && can_load(d)).map(whole).collect()
    }

    /// As a plain product.
    pub fn estimate_us(&self) -> f64 {
        self.choice.estimate_us
    }

    /// A plan of this one launch. Its stages, shared memory and estimate are the caller's to set.
    pub fn plan(&self, card: &Card, wrap: fn(Hopper) -> P) -> Plan {
        let mut plan = Plan::default();
        self.choice.append(&mut plan, stored(&self.choice.product), None, card, move |hopper, _| wrap(hopper));
        plan
    }
}
