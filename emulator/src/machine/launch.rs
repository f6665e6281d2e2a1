//! A launch: its geometry, and the limits on it.

use super::fault::{Checked, Line, require};

/// What to launch, and how closely to watch it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster.
    pub cluster: [u32; 3],
    /// Dynamic shared memory per block.
    pub shared_bytes: u32,
    /// Whether it may start while the kernel before it still runs.
    pub overlaps: bool,
    /// Whether to fill in [`Counts::lines`](crate::Counts::lines), which takes longer.
    pub count: bool,
    /// Runs at most this many clusters, spread over the grid.
    pub sample: u64,
    /// A cluster that runs more memory and barrier instructions than this is taken to loop for ever.
    pub patience: u64,
    /// Leaves out the barrier, wait or fence on this line, to see whether it is missed.
    pub skip: Option<Line>,
    /// If false, faults that are common in working code become [`Counts::warnings`](crate::Counts::warnings).
    pub strict: bool,
    /// Whether shared memory that nothing wrote may be read, and holds NaNs. `leave_undefined` leaves no trace in PTX.
    #[doc(hidden)]
    pub shared_is_undefined: bool,
    /// The bytes from shared address 0 that the driver sets aside, if the kernel asks where they are.
    pub(crate) reserved_shared: usize,
}

impl Launch {
    /// A launch with no clusters and no shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            cluster: [1; 3],
            shared_bytes: 0,
            overlaps: false,
            count: false,
            sample: u64::MAX,
            patience: 1 << 28,
            skip: None,
            strict: true,
            shared_is_undefined: false,
            reserved_shared: 0,
        }
    }

    /// The limits that the driver enforces on every card.
    pub(crate) fn validate(&self) -> Checked {
        let Self { grid, block, cluster, .. } = *self;
        let within = |size: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&size[axis]));
        require!(
            within(grid, [i32::MAX as u32, 65535, 65535]),
            Illegal,
            "a grid of {grid:?}: each side must be at least 1, x below 2^31, and y and z below 65536"
        );
        require!(
            within(block, [1024, 1024, 64]) && volume(block) <= 1024,
            Illegal,
            "a block of {block:?}: it must have 1 to 1024 threads, and at most 64 along z"
        );
        require!(
            within(cluster, [8; 3]) && volume(cluster) <= 8 && (0..3).all(|axis| grid[axis] % cluster[axis] == 0),
            Illegal,
            "a cluster of {cluster:?} in a grid of {grid:?}: it must have 1 to 8 blocks and divide the grid"
        );
        require!(
            self.shared_bytes <= 227 << 10,
            Illegal,
            "{} bytes of shared memory: no card gives a block more than 227 KiB",
            self.shared_bytes
        );
        Ok(())
    }

    pub(crate) fn clusters(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// Where in the grid block `rank` of a cluster is.
    pub(crate) fn block_index(&self, cluster: u64, rank: usize) -> [u32; 3] {
        let (outer, inner) = (unflatten(cluster, self.clusters()), unflatten(rank as u64, self.cluster));
        std::array::from_fn(|axis| outer[axis] * self.cluster[axis] + inner[axis])
    }
}

pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// The coordinates of the `index`th point of a box, x changing fastest.
pub(crate) fn unflatten(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
