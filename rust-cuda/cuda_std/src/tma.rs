//! **Addition.** The Tensor Memory Accelerator (sm_90): one thread asks, and a whole box of a matrix is copied.
//!
//! Outside the matrix, a load reads zeros and a store writes nothing.

pub use super::isa::{fence_proxy_async, tma_commit as commit, tma_wait_read as wait_read};
use super::mbarrier::Mbarrier;
use super::{Global, Shared, isa};

/// Describes a matrix and a box size to TMA. The host encodes it, and it travels in the kernel's parameter at a
/// multiple of 64 bytes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(16))]
pub struct TensorMap(pub [u64; 16]);

/// How L2 should treat the lines that a copy touches. The values are those that `createpolicy` makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
#[non_exhaustive]
pub enum Caching {
    /// Like any others.
    Normal = 0x1000 << 48,
    /// As the first to go, since they won't be needed again.
    EvictFirst = 0x12f0 << 48,
}

/// A [`TensorMap`] where TMA can read it. In `[x, y]`, `x` counts along a stored row.
#[derive(Clone, Copy, Debug)]
pub struct Tensor(u64);

impl Tensor {
    /// The map at `offset` bytes into the kernel's parameter, as `offset_of!` gives it. A reference won't do: on the
    /// GPU it would point at a copy.
    #[inline]
    pub fn in_params(offset: usize) -> Self {
        Self(isa::params_address() + offset as u64)
    }

    /// Starts to load a box, whose bytes count towards `full`.
    #[inline]
    #[track_caller]
    pub fn load(self, [x, y]: [u32; 2], to: Shared<u8>, full: Mbarrier, caching: Caching) {
        isa::tma_load(to.address(), self.0, x, y, full.0.address(), caching as u64);
    }

    /// As [`load`](Self::load), into each block of the cluster whose rank is a bit of `blocks`.
    #[inline]
    #[track_caller]
    pub fn multicast(self, [x, y]: [u32; 2], to: Shared<u8>, full: Mbarrier, blocks: u16, caching: Caching) {
        isa::tma_multicast(to.address(), self.0, x, y, full.0.address(), blocks, caching as u64);
    }

    /// Starts to store a box. Those who wrote it must have called [`fence_proxy_async`] and met this thread.
    #[inline]
    #[track_caller]
    pub fn store(self, [x, y]: [u32; 2], from: Shared<u8>, caching: Caching) {
        isa::tma_store(self.0, x, y, from.address(), caching as u64);
    }

    /// [`load`](Self::load) for a map of five dimensions.
    #[inline]
    #[track_caller]
    pub fn load_5d(self, at: [u32; 5], to: Shared<u8>, full: Mbarrier, caching: Caching) {
        isa::tma_load_nd(to.address(), self.0, at, full.0.address(), caching as u64);
    }

    /// [`multicast`](Self::multicast) for a map of five dimensions.
    #[inline]
    #[track_caller]
    pub fn multicast_5d(self, at: [u32; 5], to: Shared<u8>, full: Mbarrier, blocks: u16, caching: Caching) {
        isa::tma_multicast_nd(to.address(), self.0, at, full.0.address(), blocks, caching as u64);
    }

    /// [`store`](Self::store) for a map of five dimensions.
    #[inline]
    #[track_caller]
    pub fn store_5d(self, at: [u32; 5], from: Shared<u8>, caching: Caching) {
        isa::tma_store_nd(self.0, at, from.address(), caching as u64);
    }

    /// Fetches a box into L2. L2 is coherent, so this may come before the previous kernel has ended.
    #[inline]
    #[track_caller]
    pub fn prefetch(self, [x, y]: [u32; 2]) {
        isa::tma_prefetch(self.0, x, y);
    }

    /// [`prefetch`](Self::prefetch) for a map of five dimensions.
    #[inline]
    #[track_caller]
    pub fn prefetch_5d(self, at: [u32; 5]) {
        isa::tma_prefetch_nd(self.0, at);
    }

    /// Fetches the map itself, which the first copy would otherwise wait for.
    #[inline]
    #[track_caller]
    pub fn prefetch_map(self) {
        isa::tma_prefetch_map(self.0);
    }
}

/// Starts to copy `bytes`, a multiple of 16, to `to` in the cluster's block `rank`. They count towards that block's
/// `full`, and `from` is in use until then. Its writers must have called [`fence_proxy_async`] and met this thread.
#[inline]
#[track_caller]
pub fn copy_to_block(from: Shared<u8>, bytes: u32, rank: u32, to: Shared<u8>, full: Mbarrier) {
    isa::copy_to_block(to.address(), from.address(), bytes, full.0.address(), rank);
}

/// Starts to load `bytes`, which count towards `full`. They and both addresses are multiples of 16.
#[inline]
#[track_caller]
pub fn load_bytes(from: Global<u8>, bytes: u32, to: Shared<u8>, full: Mbarrier) {
    isa::bulk_load(to.address(), from.address(), bytes, full.0.address());
}

/// Starts to add `bytes` of f32 to global memory, each element atomically. Otherwise it is like a store.
#[inline]
#[track_caller]
pub fn add_f32(from: Shared<f32>, bytes: u32, to: Global<f32>) {
    isa::bulk_reduce_add_f32(to.address(), from.address(), bytes);
}
