//! A list of launches that computes an operation. Both back ends run the same plan.

mod launch;
mod nest;

use kernels_gpu::KernelInfo;

pub use self::launch::{Arguments, Launch, Params, Role, Scalars, Setting};

/// Launches that compute an operation, in order, on one stream.
#[derive(Debug, Default)]
pub struct Plan {
    /// The kernels.
    pub launches: Vec<Launch>,
    /// The memory that they need besides the operands. It starts at a multiple of 256 bytes, and needn't be cleared.
    pub scratch_bytes: u64,
    /// The main kernel and its settings, in a few words.
    pub label: String,
    /// The cost model's time.
    pub estimate_us: f64,
}

impl Plan {
    /// A plan with no launches yet.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// Appends a launch that should take `us` microseconds.
    pub fn push(&mut self, launch: Launch, us: f64) {
        self.launches.push(Launch { estimate_us: us, ..launch });
        self.estimate_us += us;
    }

    /// The launch that does the operation's own work.
    #[doc(hidden)]
    pub fn main_launch(&self) -> Option<&Launch> {
        // Your own planner gives its launches no roles, so all of those are left to choose from.
        let main = self.launches.iter().filter(|launch| launch.role == Role::Main);
        main.max_by_key(|launch| (launch.shared_bytes, launch.estimate_us as u64))
    }

    /// The kernel that multiplies, and not one that packs or reduces.
    pub fn main_kernel(&self) -> Option<&'static KernelInfo> {
        self.main_launch().map(|launch| launch.kernel)
    }

    /// Sets `bytes` of scratch memory aside, and gives their offset.
    pub(crate) fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.scratch_bytes;
        self.scratch_bytes = offset.saturating_add(bytes).saturating_add(255) & !255;
        offset
    }
}

/// A plan of one launch, named after its kernel.
impl From<Launch> for Plan {
    fn from(launch: Launch) -> Self {
        Self { label: launch.kernel.name.into(), launches: vec![launch], ..Self::default() }
    }
}
