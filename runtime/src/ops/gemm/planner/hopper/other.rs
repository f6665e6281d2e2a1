//! The `hopper` family's choices of cluster and split, for another operation's kernels that have its producers.

use kernels_gpu::gemm::hopper::Hopper;
use kernels_gpu::gemm::hopper::family::Member;

use super::choice::Choice;
use super::stored;
use crate::Card;
use crate::ops::gemm::planner::{Plan, Product};

/// The plans that run `member` on readable operands, as they stand. Each begins as `start` makes it.
pub(crate) fn plans_of_member<P: Copy>(
    member: &'static Member<P>,
    product: Product,
    card: &Card,
    start: &dyn Fn() -> Plan,
    wrap: fn(Hopper) -> P,
) -> Vec<Plan> {
    let plan = |choice: Choice<P>| {
        let mut plan = start();
        choice.append(&mut plan, stored(&product), None, card, move |hopper, _| wrap(hopper));
        plan
    };
    Choice::among([(member, product, false)].into_iter(), card).into_iter().map(plan).collect()
}
