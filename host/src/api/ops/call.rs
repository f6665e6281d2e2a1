//! A call of any operation, ready to run.

use std::fmt;
use std::marker::PhantomData;

use runtime::backend::{Allocation, AnyCall, Outcome};
use runtime::op::{self, Op, VariantOf};

use super::{TensorMut, TensorRef};
use crate::api::{Device, Handle, Host, Options, Stream, Workspace};
use crate::{Error, Result};

/// An operation with all its operands, which it borrows. Nothing is checked or computed until it is run.
#[must_use = "give it to `Handle::run`, `Stream::run` or `Handle::run_host`"]
pub struct Call<'a, P = Device> {
    call: Box<dyn AnyCall>,
    borrowed: Borrowed<'a, P>,
}

/// The allocations that a call's views came from.
pub(super) struct Borrowed<'a, P>(Vec<&'a Allocation>, PhantomData<(&'a mut [u8], P)>);

impl<'a, P> Borrowed<'a, P> {
    pub fn new() -> Self {
        Self(Vec::new(), PhantomData)
    }

    /// For an operand that the call only reads.
    pub fn input(&mut self, view: impl Into<TensorRef<'a, P>>) -> op::Tensor {
        let view = view.into();
        self.0.extend(view.storage);
        view.tensor
    }

    /// For one that it writes.
    pub fn output(&mut self, view: impl Into<TensorMut<'a, P>>) -> op::Tensor {
        self.input(view.into().0)
    }

    /// Every tensor of `call` must have come from `input` or `output`, whichever fits what the call does to it.
    pub fn call<O: Op + 'static>(self, call: O, variant: VariantOf<O>) -> Call<'a, P> {
        Call { call: Box::new((call, variant)), borrowed: self }
    }
}

impl Stream {
    /// Queues a call.
    pub fn run(&self, call: Call) -> Result<Outcome> {
        self.run_with(&mut Options::new(), call)
    }

    /// [`run`](Self::run) with a workspace, or without replanning. The variant and tf32 are the call's own business.
    pub fn run_with(&self, options: &mut Options, Call { call, borrowed }: Call) -> Result<Outcome> {
        if options.chooses_kernels() {
            return Err(Error::input("give the variant to the operation, and tf32 to its inputs, not to the options"));
        }
        let owner = |operand: &op::Operand| {
            let holds =
                |storage: &&Allocation| operand.address.wrapping_sub(storage.address()) < storage.bytes() as u64;
            borrowed.0.iter().copied().find(holds).filter(|_| operand.is_used())
        };
        let workspace = options.workspace.map(|Workspace(storage)| storage);
        let owners: Vec<_> = call.operands().iter().map(owner).chain([workspace]).collect();
        // SAFETY: each view lies within its owner, or was made from raw parts, with the promise that this needs. The
        // outputs and the workspace are borrowed alone.
        unsafe { call.in_turn(&self.backend, &options.policy(), self.queue.as_ref(), &owners) }
    }
}

impl Handle {
    /// Queues a call on the handle's own stream.
    pub fn run(&self, call: Call) -> Result<Outcome> {
        self.stream.run(call)
    }

    /// Runs a call on slices: copies the inputs to the card, and the outputs back.
    pub fn run_host(&self, Call { call, .. }: Call<Host>) -> Result<Outcome> {
        // SAFETY: host views lie within their slices, and the outputs' are borrowed alone.
        unsafe { call.on_host(self.backend(), true) }
    }

    /// The scratch memory, in bytes, with which this call takes its best plan.
    pub fn workspace_size_of(&self, call: &Call) -> Result<usize> {
        Ok(call.call.plan(self.backend())?.scratch_bytes as usize)
    }
}

impl<P> fmt::Debug for Call<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operands = self.call.operands();
        f.debug_list().entries(operands.iter().filter(|operand| operand.is_used())).finish()
    }
}

impl<P> fmt::Debug for Borrowed<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} allocations", self.0.len())
    }
}
