//! A call whose operation is known only at run time, so that an interface is written once for all of them.

use std::sync::Arc;

use driver::StreamRef;

use super::{Allocation, Backend, Outcome, Policy, Queue};
use crate::Result;
use crate::op::{Op, Operand, VariantOf};
use crate::plan::Plan;

/// A call and its variant. Each method does as the [`Backend`]'s that it names, and is unsafe for the same reasons.
#[allow(clippy::missing_safety_doc, reason = "said above")]
pub trait AnyCall {
    /// See [`Op::operands`].
    fn operands(&self) -> Vec<Operand>;

    /// Fails as [`Op::problem`] does.
    fn check(&self) -> Result<()>;

    /// [`Backend::plan`], for which only the alignment of each address counts.
    fn plan(&self, backend: &Backend) -> Result<Arc<Plan>>;

    /// [`Backend::call`] on a card, once its addresses are found to be that card's.
    unsafe fn on_stream(&self, backend: &Backend, policy: &Policy, stream: StreamRef) -> Result<Outcome>;

    /// [`Backend::call_in_turn`].
    unsafe fn in_turn(
        &self,
        backend: &Backend,
        policy: &Policy,
        queue: Option<&Arc<Queue>>,
        owners: &[Option<&Allocation>],
    ) -> Result<Outcome>;

    /// [`Backend::call_on_host`].
    unsafe fn on_host(&self, backend: &Backend, replan: bool) -> Result<Outcome>;
}

impl<O: Op> AnyCall for (O, VariantOf<O>) {
    fn operands(&self) -> Vec<Operand> {
        self.0.operands().as_ref().to_vec()
    }

    fn check(&self) -> Result<()> {
        self.0.problem().map(drop)
    }

    fn plan(&self, backend: &Backend) -> Result<Arc<Plan>> {
        backend.plan(&self.0.problem_anywhere()?, self.1)
    }

    unsafe fn on_stream(&self, backend: &Backend, policy: &Policy, stream: StreamRef) -> Result<Outcome> {
        backend.require_gpu()?.require_reachable(&self.0, policy, stream)?;
        // SAFETY: the caller's promise.
        unsafe { backend.call(&self.0, self.1, policy, Some(stream)) }
    }

    unsafe fn in_turn(
        &self,
        backend: &Backend,
        policy: &Policy,
        queue: Option<&Arc<Queue>>,
        owners: &[Option<&Allocation>],
    ) -> Result<Outcome> {
        // SAFETY: the caller's promise.
        unsafe { backend.call_in_turn(&self.0, self.1, policy, queue, owners) }
    }

    unsafe fn on_host(&self, backend: &Backend, replan: bool) -> Result<Outcome> {
        // SAFETY: the caller's promise.
        unsafe { backend.call_on_host(&self.0, self.1, replan) }
    }
}
