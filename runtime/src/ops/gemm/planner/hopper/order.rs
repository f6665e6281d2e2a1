//! Which tiles a launch's neighbouring blocks take.
//!
//! With a few hundred tokens, L2 can't deliver every block's loads. But one answer serves all SMs of a group (a GPC)
//! that ask for a row at about the same time, so blocks in a group should need the same rows. The card decides where a
//! block runs, and no result depends on that.

use super::division::Division;
use super::stored;
use crate::ops::gemm::planner::Product;

/// The SMs in most groups.
const GROUP: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// Down a band, so that neighbours share B. Blocks take SMs as the kernel before leaves them, and only a few in
    /// succession land in one group.
    Down,
    /// Along a row, so that they share A.
    Across,
    /// The launch waits until the kernel before has ended. Its blocks then start together, in places that can be
    /// foreseen, and each group gets a patch of tiles.
    InStep,
}

/// Whether both operands' rows start on cache lines.
fn has_whole_lines(product: &Product) -> bool {
    stored(product).iter().all(|(view, _)| view.has_whole_lines())
}

impl Division {
    /// The orders that are worth weighing for a kernel of the `hopper` family itself. The formulas alone can't tell when
    /// waiting pays, so that is offered only if they are corrected.
    pub fn orders(self, product: &Product, is_corrected: bool) -> impl Iterator<Item = Self> {
        let ([high, wide], [down, across]) = (self.layer, self.tiles);
        let may_go_across = across > 1 && down > 1 && self.has_short_rows();
        // Multicasts seldom merge. Loads of an operand that has few tiles often do, wherever the blocks run.
        let shares_a = may_go_across && wide == 1 && (high > 1 || down > across);
        let [usual, other] = if shares_a { [Order::Across, Order::Down] } else { [Order::Down, Order::Across] };
        // Where rows straddle cache lines, either may be a few percent faster.
        let has_choice = may_go_across && self.blocks_per_cluster() > 1;
        let other = (is_corrected && has_choice && !has_whole_lines(product)).then_some(Self { order: other, ..self });
        let in_step = (is_corrected && self.may_gain_in_step(product)).then_some(Self { order: Order::InStep, ..self });
        [Self { order: usual, ..self }].into_iter().chain(other).chain(in_step).filter(|d| !d.wastes_power())
    }

    fn may_gain_in_step(&self, product: &Product) -> bool {
        let ([_, b], [down, across]) = (stored(product), self.tiles);
        let is_cut_evenly = self.parts == 1 || (self.whole == 0 && self.units() <= self.slots);
        // Larger tiles load too little to gain.
        let loads_much = self.tile.m * self.tile.n <= 128 * 192;
        // Loads that straddle cache lines are too slow without multicasts.
        let loads_lines = has_whole_lines(product) && (!b.1 || self.tile.n.is_multiple_of(b.0.box_width()));
        let has_patches = match self.layer {
            [1, 1] => down > 1 && across > 1 && loads_much && loads_lines,
            [_, 1] => across > 1 && self.has_short_rows(),
            [1, _] => down > 1,
            _ => false,
        };
        // Shorter products lose more by waiting, and clusters have less to gain.
        let is_worth_waiting = match self.blocks_per_cluster() {
            1 => self.steps >= 8,
            2..=4 => self.steps >= 16 * self.layers * self.parts && self.tile.sorts_clusters(product.a.dtype),
            _ => false,
        };
        has_patches && is_cut_evenly && is_worth_waiting && 2 * self.units() > self.slots
    }

    /// In step, the grid has a row for each part of k or for each cluster, from which the kernel finds its patch.
    pub fn grid(&self) -> [u32; 3] {
        let rows = match (self.order, self.blocks_per_cluster()) {
            (Order::InStep, 1) => self.parts,
            (Order::InStep, _) => self.clusters(),
            _ => 1,
        };
        [self.blocks() / rows, rows, 1]
    }

    /// The clusters in most groups.
    fn per_group(&self) -> f64 {
        GROUP / f64::from(self.blocks_per_cluster())
    }

    /// A long product is limited by power, and pairs of blocks that share their loads take less.
    fn wastes_power(&self) -> bool {
        let [down, across] = self.tiles.map(u64::from);
        let waves = |rows: u64| (rows * across).div_ceil(self.slots.into());
        let is_long = self.tile.m * self.tile.n >= 128 * 256 && self.steps >= 32 && waves(down) > 3;
        is_long && self.blocks_per_cluster() == 1 && down > 1 && waves(down.next_multiple_of(2)) == waves(down)
    }

    /// Whether a wave of whole rows is about as square as one of bands.
    fn has_short_rows(&self) -> bool {
        let [down, across] = self.tiles.map(u64::from);
        down * across <= self.slots.into() || 2 * across * u64::from(self.band) <= 3 * u64::from(self.slots)
    }

    /// The rows that are taken together, a column at a time.
    pub fn height(&self) -> u32 {
        let [down, across] = self.tiles;
        match self.order {
            Order::Across => 1,
            // A patch shares the operand that isn't multicast.
            Order::InStep if self.layer[0] > 1 => 1,
            Order::InStep if self.layer[1] > 1 && self.units() <= self.slots => down,
            Order::InStep if self.layer[1] > 1 => self.band,
            Order::InStep if across <= 6 && across < down => 1,
            Order::InStep if self.units() <= self.slots || across <= 12 => {
                let side = (self.per_group() * f64::from(self.tile.n) / f64::from(self.tile.m)).sqrt();
                down.div_ceil((f64::from(down) / side).round().max(1.0) as u32)
            }
            _ => self.band,
        }
    }

    /// How many clusters of a group need the same tile of A, and of B, if they start [in step](Order::InStep).
    pub fn sharers_in_step(&self) -> [f64; 2] {
        let [down, across] = self.tiles.map(f64::from);
        let of_a = (self.per_group() / f64::from(self.height())).clamp(1.0, across);
        [of_a, (self.per_group() / of_a).min(down)]
    }
}

#[test]
fn only_launches_that_are_in_step_wait_and_every_plan_has_its_own_label() {
    use crate::op::Plannable;
    use crate::ops::gemm::{Problem, Variant};

    let plans = |shape| {
        let problem = Problem::dense(shape, crate::DType::Bf16, [false, false]);
        problem.plans(Variant::Hopper, &crate::Card::typical(90), false).unwrap()
    };
    let all = plans([456, 3072, 12288]);
    for plan in &all {
        let (main, is_in_step) = (plan.main_launch().unwrap(), plan.label.ends_with("in-step"));
        assert_eq!(main.overlaps, !is_in_step, "{}", plan.label);
        assert!(is_in_step || main.grid[1] == 1, "{}", plan.label);
    }
    let labels: std::collections::HashSet<_> = all.iter().map(|plan| &plan.label["hopper_bf16_".len()..]).collect();
    assert_eq!(labels.len(), all.len());
    assert!(!labels.contains("128x96 in-step"), "its slabs of B start within cache lines");
    for label in ["128x96", "128x96 swapped across", "128x96 swapped in-step", "128x96 swapped cluster 1x2"] {
        assert!(labels.contains(label), "{label}");
    }
    // Rows that straddle cache lines need multicasts.
    let in_step: Vec<_> =
        plans([456, 3072, 12296]).into_iter().filter(|plan| plan.label.ends_with("in-step")).collect();
    assert!(in_step.iter().any(|plan| plan.label.ends_with("128x96 swapped cluster 2x1 in-step")));
    assert!(in_step.iter().all(|plan| plan.label.contains("cluster") && !plan.label.contains("cluster 1x1")));
    // One row of tiles has only one order.
    assert!(!plans([8, 3072, 12288]).iter().any(|plan| plan.label.ends_with("across") || plan.label.ends_with("step")));
}
