//! What a call may be told beyond its matrices.

use std::fmt;

use runtime::backend::{Allocation, Policy};
use runtime::op::Op;
use runtime::ops::gemm;
use runtime::ops::gemm::Call;

use super::{Element, Handle, MatMut, MatRef, Output};
use crate::{DType, Result, Variant};

/// Options of a call. The default is `auto`, full f32 precision, and scratch memory from the library's pool.
///
/// ```
/// let options = oxgemm::Options::new().variant("tiled".parse()?).replan(false);
/// # Ok::<(), oxgemm::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Options<'a> {
    pub(super) variant: Variant,
    tf32: bool,
    replan: bool,
    pub(super) workspace: Option<&'a Workspace>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Options<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self { variant: Variant::Auto, tf32: false, replan: true, workspace: None }
    }

    /// Runs one rung of the ladder, or `split`, in place of `auto`.
    pub fn variant(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    /// Whether to round f32 inputs to tf32, for the tensor cores. 16-bit inputs stay as they are.
    pub fn tf32(self, tf32: bool) -> Self {
        Self { tf32, ..self }
    }

    /// Whether a call that is short of scratch memory may take another plan, whose bits may differ. Otherwise it fails.
    pub fn replan(self, replan: bool) -> Self {
        Self { replan, ..self }
    }

    /// Takes scratch memory from `workspace` alone.
    pub fn workspace(self, workspace: &'a mut Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    pub(super) fn chooses_kernels(&self) -> bool {
        self.tf32 || self.variant != Variant::Auto
    }

    pub(super) fn policy(&self) -> Policy {
        let workspace = self.workspace.map(|Workspace(storage)| (storage.address(), storage.bytes() as u64));
        Policy { replan: self.replan, workspace }
    }

    pub(super) fn call<T: Element, U: Output<T>, P>(
        &self,
        (alpha, beta): (f32, f32),
        inputs: [MatRef<T, P>; 2],
        c: &MatMut<U, P>,
    ) -> Call {
        let dtype = if self.tf32 && T::DTYPE == DType::F32 { DType::Tf32 } else { T::DTYPE };
        let [a, b] = inputs.map(|input| gemm::Matrix { dtype, ..input.matrix });
        Call { a, b, c: c.0.matrix, alpha, beta }
    }
}

/// Scratch memory of the caller's own, for [`Options::workspace`].
pub struct Workspace(pub(super) Allocation);

impl Handle {
    /// Allocates a workspace. [`workspace_size`](Self::workspace_size) says how much a call can use.
    pub fn workspace(&self, bytes: usize) -> Result<Workspace> {
        Ok(Workspace(Allocation::new(self.backend().allocate(bytes)?, self.context())))
    }

    /// The scratch memory, in bytes, with which this call takes its best plan. It is often 0.
    pub fn workspace_size<T: Element, U: Output<T>>(
        &self,
        options: &Options,
        alpha: f32,
        a: MatRef<T>,
        b: MatRef<T>,
        beta: f32,
        c: MatMut<U>,
    ) -> Result<usize> {
        let problem = options.call((alpha, beta), [a, b], &c).problem()?;
        Ok(self.backend().plan(&problem, options.variant)?.scratch_bytes as usize)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Workspace({} bytes)", self.0.bytes())
    }
}
