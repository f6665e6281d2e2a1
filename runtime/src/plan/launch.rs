//! One kernel launch, with its parameter still waiting for the call's addresses.

use std::any::Any;
use std::fmt;
use std::mem::MaybeUninit;

use driver::TensorMapSpec;
use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::parameter::ParameterType;
use kernels_gpu::{Kernel, KernelInfo};

use crate::{Card, Result};

/// The numbers of a call that are not sizes, such as α and β.
pub type Scalars = [f32; 4];

/// Makes a tensor map in a back end's own form.
type Encode<'a> = &'a dyn Fn(&TensorMapSpec) -> Result<[u64; 16]>;

/// What a plan leaves open until it runs.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    addresses: [u64; Arguments::MOST_OPERANDS],
    /// The call's scalars.
    pub scalars: Scalars,
    /// The address of the plan's scratch memory.
    pub scratch: u64,
    pub(super) encode: Encode<'a>,
}

impl<'a> Arguments<'a> {
    /// The most operands that an operation may have.
    pub const MOST_OPERANDS: usize = 16;

    #[inline]
    pub(crate) fn new(of: impl IntoIterator<Item = u64>, scalars: Scalars, scratch: u64, encode: Encode<'a>) -> Self {
        let mut addresses = [0; Self::MOST_OPERANDS];
        of.into_iter().enumerate().for_each(|(place, address)| addresses[place] = address);
        Self { addresses, scalars, scratch, encode }
    }

    /// The address of the operand at this place in the operation's list.
    #[inline]
    pub fn address(&self, place: usize) -> u64 {
        self.addresses[place]
    }

    /// Makes a tensor map in the back end's own form.
    #[inline]
    pub fn tensor_map(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        (self.encode)(spec).map(TensorMap)
    }
}

/// What a launch does in its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Copies, converts or looks at the operands.
    Prepare,
    /// The operation's own work.
    Main,
    /// The same work in a slower way, which runs only if the data calls for it.
    Fallback,
    /// Adds up partial results.
    Reduce,
}

/// A way of running a kernel that is not its usual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// Something is on.
    On(&'static str),
    /// The work is cut into this many parts. Any number takes the same paths through the kernel.
    Parts(&'static str, u32),
    /// Something has this shape.
    Shape(&'static str, [u32; 3]),
    /// Something has this value. That matters beside each other setting, but not to how those act together.
    Detail(&'static str, u32),
}

impl Setting {
    /// The same for any number of parts.
    pub fn uncounted(&self) -> Self {
        if let Self::Parts(name, _) = self { Self::On(name) } else { *self }
    }
}

/// A kernel's parameter, as bytes. It is filled in place, since moving one would copy them all.
#[repr(C, align(64))]
pub struct Params([MaybeUninit<u8>; 1792]);

impl Params {
    #[inline]
    pub(crate) fn unset() -> Self {
        Self([MaybeUninit::uninit(); _])
    }

    fn set<P: Copy>(&mut self, value: P) {
        const { assert!(size_of::<P>() <= size_of::<Self>() && align_of::<P>() <= align_of::<Self>()) };
        // SAFETY: size and alignment were just checked.
        unsafe { self.0.as_mut_ptr().cast::<P>().write(value) };
    }

    /// Points at the parameter.
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    /// The parameter and what follows it, with some value in each byte that Rust left uninitialised, such as padding.
    pub(crate) fn bytes(&mut self) -> &[u8] {
        // SAFETY: the compiler must assume that the assembly wrote the bytes, so all count as initialised after it.
        unsafe {
            std::arch::asm!("/* {} */", in(reg) self.0.as_mut_ptr(), options(nostack, preserves_flags));
            self.0.assume_init_ref()
        }
    }
}

type Binder = Box<dyn Fn(&Arguments, &mut Params) -> Result<()> + Send + Sync>;

/// A launch's microseconds on a card, given the constants of its operation's cost model.
type Cost = Box<dyn Fn(&dyn Any, &Card) -> f64 + Send + Sync>;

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
    pub(crate) cost: Option<Cost>,
    pub(crate) role: Role,
    pub(crate) family: &'static str,
    pub(crate) settings: Vec<Setting>,
    /// What `binder` makes. Safe code can change `kernel` to one that takes something else.
    pub(crate) parameter_type: ParameterType,
    pub(crate) binder: Binder,
    /// What its planner tells one that builds on its plan.
    pub(crate) detail: Option<Box<dyn Any + Send + Sync>>,
}

impl Launch {
    /// The main launch of a plan, with the threads and shared memory that the kernel states, and no clusters.
    #[doc(hidden)]
    pub fn of<P: Copy>(
        kernel: &'static Kernel<P>,
        grid: [u32; 3],
        params: impl Fn(&Arguments) -> Result<P> + Send + Sync + 'static,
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
            cost: None,
            detail: None,
            role: Role::Main,
            family: kernel.info.name,
            settings: Vec::new(),
            parameter_type: ParameterType::of::<P>(),
            binder: Box::new(move |arguments, into| params(arguments).map(|value| into.set(value))),
        }
    }

    /// In another role than the main one.
    pub(crate) fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Of a kernel that shares its source with others.
    pub(crate) fn in_family(self, family: &'static str) -> Self {
        Self { family, ..self }
    }

    /// With `setting`, if it `applies`.
    pub(crate) fn set(mut self, applies: bool, setting: Setting) -> Self {
        self.settings.extend(applies.then_some(setting));
        self
    }

    /// With a parameter that `amend` completes. Panics if the kernel takes no `P`.
    pub(crate) fn amended<P: Copy + 'static>(
        self,
        amend: impl Fn(&mut P, &Arguments) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.parameter_type.announced(kernels_gpu::parameter::require::<P>);
        let bind = self.binder;
        let binder = move |arguments: &Arguments, params: &mut Params| {
            bind(arguments, params)?;
            // SAFETY: the binder makes a `P`, as was just checked.
            amend(unsafe { &mut *params.0.as_mut_ptr().cast() }, arguments)
        };
        Self { binder: Box::new(binder), ..self }
    }

    /// What it does in its plan.
    #[doc(hidden)]
    pub fn role(&self) -> Role {
        self.role
    }

    /// The name that all kernels from the same source share.
    #[doc(hidden)]
    pub fn family(&self) -> &'static str {
        self.family
    }

    /// How it differs from the kernel's usual launch.
    #[doc(hidden)]
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// With blocks of this shape.
    pub fn with_block(self, block: [u32; 3]) -> Self {
        Self { block, ..self }
    }

    /// Overlapping the kernel before, if this is a Hopper kernel. It must call `follow_previous_kernel`.
    pub fn overlapping(self) -> Self {
        Self { overlaps: self.kernel.needs.arch == 90, ..self }
    }

    /// Makes the parameter for one call.
    #[inline]
    pub(crate) fn bind(&self, arguments: &Arguments, params: &mut Params) -> Result<()> {
        (self.binder)(arguments, params)
    }

    /// Whether the card has its instructions and shared memory, and allows its grid.
    pub fn fits(&self, card: &Card) -> bool {
        self.excess(card).is_none()
    }

    /// What it asks for that the card can't give.
    #[doc(hidden)]
    pub fn excess(&self, card: &Card) -> Option<&'static str> {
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
