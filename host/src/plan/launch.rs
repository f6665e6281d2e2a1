//! One kernel launch, with its parameter still waiting for the call's addresses.

use std::fmt;
use std::mem::MaybeUninit;

use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::{Kernel, KernelInfo};

use crate::{Card, DType, Result};

/// What a plan leaves open until it runs.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    /// The address of A's first element.
    pub a: u64,
    /// The same for B.
    pub b: u64,
    /// The same for C.
    pub c: u64,
    /// The address of the plan's scratch memory.
    pub scratch: u64,
    /// α.
    pub alpha: f32,
    /// β.
    pub beta: f32,
    /// Makes a tensor map in the back end's own form.
    pub encode: &'a dyn Fn(&TensorSpec) -> Result<TensorMap>,
}

/// A two-dimensional tensor map with the 128-byte swizzle, which reads zeros out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    /// A multiple of 16.
    pub address: u64,
    /// `Tf32` makes loads round to tf32.
    pub dtype: DType,
    /// Elements in a stored row, and rows.
    pub size: [u32; 2],
    /// Bytes from one row to the next: a multiple of 16, below 2⁴⁰.
    pub row_bytes: u64,
    /// The same two for a box. Its rows are 128 bytes.
    pub box_size: [u32; 2],
}

/// A kernel's parameter, as bytes.
#[repr(C, align(64))]
pub struct Params([MaybeUninit<u8>; 1024]);

impl Params {
    fn of<P: Copy>(value: P) -> Self {
        const { assert!(size_of::<P>() <= size_of::<Self>() && align_of::<P>() <= align_of::<Self>()) };
        let mut params = Self([MaybeUninit::uninit(); _]);
        // SAFETY: size and alignment were just checked.
        unsafe { params.0.as_mut_ptr().cast::<P>().write(value) };
        params
    }

    /// Points at the parameter.
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }
}

type Binder = Box<dyn Fn(&Bindings) -> Result<Params> + Send + Sync>;

/// A kernel, where its threads go, and how to make its parameter.
pub struct Launch {
    /// The kernel.
    pub kernel: &'static KernelInfo,
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// A block's threads along x, y and z.
    pub block: [u32; 3],
    /// A cluster's blocks along x, y and z.
    pub cluster: [u32; 3],
    /// Shared memory per block.
    pub shared_bytes: u32,
    /// Whether it may start before the kernel ahead of it has ended. The kernel must then wait for that itself.
    pub overlaps: bool,
    /// Its share of the plan's estimate.
    pub estimate_us: f64,
    pub(super) bind: Binder,
}

impl Launch {
    /// A launch with the threads and shared memory that the kernel states, and no clusters.
    pub fn new<P: Copy>(
        kernel: &'static Kernel<P>,
        grid: [u32; 3],
        params: impl Fn(&Bindings) -> P + Send + Sync + 'static,
    ) -> Self {
        Self::try_new(kernel, grid, move |bindings| Ok(params(bindings)))
    }

    /// The same, for a parameter that can fail to be made, as a tensor map can.
    pub fn try_new<P: Copy>(
        kernel: &'static Kernel<P>,
        grid: [u32; 3],
        params: impl Fn(&Bindings) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        let needs = kernel.info.needs;
        Self {
            kernel: &kernel.info,
            grid,
            block: [needs.threads, 1, 1],
            cluster: [1; 3],
            shared_bytes: needs.shared_bytes,
            overlaps: false,
            estimate_us: 0.0,
            bind: Box::new(move |bindings| params(bindings).map(Params::of)),
        }
    }

    /// With blocks of this shape.
    pub fn with_block(self, block: [u32; 3]) -> Self {
        Self { block, ..self }
    }

    /// Overlapping the kernel before, if this is a Hopper kernel. It must call `follow_previous_kernel`.
    pub fn overlapping(self) -> Self {
        Self { overlaps: self.kernel.needs.arch == 90, ..self }
    }

    /// The parameter for one call.
    #[inline]
    pub fn params(&self, bindings: &Bindings) -> Result<Params> {
        (self.bind)(bindings)
    }

    /// Whether the card has its instructions and shared memory, and allows its grid.
    pub fn fits(&self, card: &Card) -> bool {
        self.excess(card).is_none()
    }

    /// What it asks for that the card can't give.
    pub(crate) fn excess(&self, card: &Card) -> Option<&'static str> {
        let [x, y, z] = self.grid;
        if !card.has(self.kernel.needs.arch) {
            Some("needs another architecture")
        } else if self.shared_bytes > card.shared_per_block {
            Some("needs more shared memory than a block can have")
        } else if x > i32::MAX as u32 || y.max(z) > u16::MAX.into() {
            Some("needs more blocks than a grid can have; try a smaller problem")
        } else {
            None
        }
    }

    /// Blocks in a one-dimensional grid of `rows` × `cols` tiles. Too many give a grid that doesn't [fit](Self::fits).
    pub fn tiles(rows: u32, cols: u32) -> [u32; 3] {
        [rows.saturating_mul(cols), 1, 1]
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}<<<{:?}, {:?}, {}>>>", self.kernel.name, self.grid, self.block, self.shared_bytes)
    }
}
