//! An epilogue's kernels, whether ours or a user's.

use std::hash::{Hash, Hasher};

use kernels_gpu::gemm::linear::{Kernels, LAYER};

use crate::ptx::{self, Embedded};

/// Your own epilogue, with its kernels' PTX.
#[derive(Clone, Copy, Debug)]
pub struct OwnEpilogue(pub(super) &'static Kernels);

impl OwnEpilogue {
    pub(super) const BUILT_IN: Self = Self(&LAYER);

    /// `kernels` is what `kernels_gpu::epilogue!` declared, and `ptx` comes from `include_ptx!`.
    ///
    /// # Safety
    /// Safe calls can then run these kernels, and on a card nothing checks them. The PTX must have been compiled from
    /// them, and the epilogue's function must touch no memory that it has no right to.
    pub unsafe fn new(kernels: &'static Kernels, ptx: Embedded) -> Self {
        let fused = kernels.fused.iter().copied().flatten().copied().flatten().map(|member| &member.kernel.info);
        fused.chain(kernels.passes.map(|pass| &pass.info)).for_each(|kernel| ptx::register(kernel, ptx));
        Self(kernels)
    }

    #[doc(hidden)]
    pub fn kernels(self) -> &'static Kernels {
        self.0
    }
}

/// Names needn't differ, so kernels are told apart by their address.
impl PartialEq for OwnEpilogue {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for OwnEpilogue {}

impl Hash for OwnEpilogue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
