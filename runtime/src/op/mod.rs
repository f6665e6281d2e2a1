//! What an operation tells the back ends. Checks of memory, staging and the emulator's regions all follow from that.

mod operand;
mod overlap;
mod tensor;

use std::hash::Hash;

pub use self::operand::{Access, Axis, Operand};
pub use self::tensor::{Kind, Tensor};
use crate::plan::{Plan, Scalars};
use crate::{Card, Error, Result};

/// One call of an operation: its operands, at known addresses, and its scalars.
pub trait Op: Sized {
    /// All of the call that its planner may know.
    type Problem: Plannable<Op = Self>;
    /// An array of them.
    type Operands: AsRef<[Operand]> + AsMut<[Operand]>;

    /// Always as many, in the same order: a launch finds their addresses by their places here.
    fn operands(&self) -> Self::Operands;

    /// The same call on copies of its operands, which have other addresses and strides.
    fn on(&self, operands: &Self::Operands) -> Self;

    /// The numbers that may change from call to call without a new plan.
    fn scalars(&self) -> Scalars;

    /// Refuses operands that don't go together. Each has passed its own checks: no size is above 2³¹ − 1.
    fn pose(&self) -> Result<Self::Problem>;

    /// Checks everything, and keeps what the planner may know.
    fn problem(&self) -> Result<Self::Problem> {
        let operands = self.operands();
        let problem = pose_checked(self, operands.as_ref())?;
        require_placed(operands.as_ref()).map(|()| problem)
    }

    /// The same for operands that have no memory yet: of their addresses, only the alignment counts.
    fn problem_anywhere(&self) -> Result<Self::Problem> {
        pose_checked(self, self.operands().as_ref())
    }
}

/// A call without its addresses, so that a plan can be used again on other buffers.
pub trait Plannable: Copy + Eq + Hash + Send + Sync + 'static {
    /// The calls that pose such problems.
    type Op: Op<Problem = Self>;
    /// Chooses the kernels: a rung of the operation's ladder, or the fastest.
    type Variant: Copy + Eq + Hash + Send + Sync + 'static;

    /// A call that poses this problem. Its addresses are below 16, and so give only the alignments.
    fn example(&self) -> Self::Op;

    /// The variant's plans that fit the card, the least estimate first. There is at least one, which with `best_only`
    /// may be all.
    fn plans(&self, variant: Self::Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>>;

    /// What a plan asks of the emulator.
    fn effort(&self, plan: &Plan) -> Effort;

    /// Its sizes, for messages.
    fn sizes(&self) -> String;

    /// Every plan that the variant has, the least estimate first.
    fn candidates(&self, variant: Self::Variant, card: &Card) -> Result<Vec<Plan>> {
        self.plans(variant, card, false)
    }

    /// The plan with the least estimate among those that need at most `scratch_limit` bytes.
    fn plan(&self, variant: Self::Variant, card: &Card, scratch_limit: u64) -> Result<Plan> {
        let all = self.plans(variant, card, scratch_limit == u64::MAX)?;
        let needed = all.iter().map(|plan| plan.scratch_bytes).min().unwrap_or(0);
        let best = all.into_iter().find(|plan| plan.scratch_bytes <= scratch_limit);
        best.ok_or(Error::out_of_memory(needed, scratch_limit))
    }
}

/// The variants of an operation.
pub type VariantOf<O> = <<O as Op>::Problem as Plannable>::Variant;

/// What a plan asks of the emulator. It depends on no clock, so a job is refused everywhere or nowhere.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// Roughly how long one core takes.
    pub seconds: f64,
    /// More instructions than a kernel that ends could need.
    pub most_instructions: u64,
}

fn pose_checked<O: Op>(call: &O, operands: &[Operand]) -> Result<O::Problem> {
    operands.iter().try_for_each(Operand::check)?;
    let problem = call.pose()?;
    operands.iter().filter(|operand| operand.is_written()).try_for_each(Operand::require_distinct_elements)?;
    Ok(problem)
}

/// Refuses null pointers, and outputs that share memory with any other operand.
fn require_placed(operands: &[Operand]) -> Result<()> {
    if let Some(null) = operands.iter().find(|operand| operand.is_used() && operand.address == 0) {
        return Err(Error::input(format!("the data of {} is a null pointer", null.name)));
    }
    for (place, output) in operands.iter().enumerate().filter(|(_, operand)| operand.is_written()) {
        let mut others = operands.iter().enumerate().filter(|&(other, it)| other != place && it.address != 0);
        if let Some((_, other)) = others.find(|(_, other)| output.overlaps(other)) {
            let (output, other) = (output.name, other.name);
            return Err(Error::input(format!("{output} overlaps {other}; give the result memory of its own")));
        }
    }
    Ok(())
}
