//! Which tiles a launch's neighbouring blocks take.
//!
//! With a few hundred tokens, L2 can't deliver every block's loads. But it answers only once if several SMs of one group
//! ask for a row at about the same time, so blocks in a group should need the same rows. The card decides where a block
//! runs, and no result depends on that.

use super::division::Division;

/// The SMs in most groups.
const GROUP: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// Down a band, so that neighbours share B. Blocks take SMs as the kernel before leaves them, and only a few in
    /// succession land in one group.
    Down,
    /// Along a row, so that they share A.
    Across,
    /// The launch waits until the kernel before has ended. Blocks outside a cluster then start together and fill one
    /// group after another, and each group gets a squarish patch.
    InStep,
}

impl Division {
    /// The orders that are worth weighing for a kernel of the `hopper` family itself.
    pub fn orders(self) -> impl Iterator<Item = Self> {
        let ([high, wide], [down, across]) = (self.layer, self.tiles);
        // Multicasts seldom merge. Loads of an operand that has few tiles often do, wherever the blocks run.
        let shares_a = wide == 1 && across > 1 && down > 1 && (high > 1 || down > across) && self.has_short_rows();
        let overlapping = Self { order: if shares_a { Order::Across } else { Order::Down }, ..self };
        // Larger tiles load too little to gain, and shorter products lose more by waiting.
        let loads_much = self.tile.m * self.tile.n <= 128 * 192 && self.steps >= 8 && 2 * self.whole > self.slots;
        let has_patches = self.blocks_per_cluster() == 1 && self.parts == 1 && down > 1 && across > 1;
        [overlapping].into_iter().chain((loads_much && has_patches).then_some(Self { order: Order::InStep, ..self }))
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
            Order::InStep if across <= 6 && across < down => 1,
            Order::InStep if self.units() <= self.slots || across <= 12 => {
                let side = (GROUP * f64::from(self.tile.n) / f64::from(self.tile.m)).sqrt();
                down.div_ceil((f64::from(down) / side).round().max(1.0) as u32)
            }
            _ => self.band,
        }
    }

    /// How many blocks of a group need the same tile of A, and of B, if they start [in step](Order::InStep).
    pub fn sharers_in_step(&self) -> [f64; 2] {
        let [down, across] = self.tiles.map(f64::from);
        let of_a = (GROUP / f64::from(self.height())).clamp(1.0, across);
        [of_a, (GROUP / of_a).min(down)]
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
        assert!(!is_in_step || main.cluster == [1; 3], "{}", plan.label);
    }
    let labels: std::collections::HashSet<_> = all.iter().map(|plan| &plan.label["hopper_bf16_".len()..]).collect();
    assert_eq!(labels.len(), all.len());
    for label in ["128x96", "128x96 swapped across", "128x96 swapped in-step", "128x96 swapped cluster 1x2"] {
        assert!(labels.contains(label), "{label}");
    }
    // One row of tiles has only one order.
    assert!(!plans([8, 3072, 12288]).iter().any(|plan| plan.label.ends_with("across") || plan.label.ends_with("step")));
}
