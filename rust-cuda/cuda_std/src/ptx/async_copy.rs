//! Copies that go on while the thread does: `cp.async` (sm_80) and TMA (sm_90).
//!
//! `map` is the address of a two-dimensional tensor map. `x` counts along its rows, and `y` counts rows. `policy`
//! is a hint to L2.

/// Starts to copy `BYTES` (4, 8 or 16) to shared memory. Only the first `valid` are read; zeros follow them.
#[inline(always)]
pub fn cp_async<const BYTES: u32>(to: u32, from: u64, valid: u32) {
    if BYTES == 16 {
        // Only this size can bypass L1.
        ptx!("cp.async.cg.shared.global [{}], [{}], 16, {};", in(reg32) to, in(reg64) from, in(reg32) valid);
    } else {
        ptx!("cp.async.ca.shared.global [{}], [{}], {}, {};",
             in(reg32) to, in(reg64) from, const BYTES, in(reg32) valid);
    }
}

/// Closes a group of this thread's `cp.async` copies.
#[inline(always)]
pub fn cp_async_commit() {
    ptx!("cp.async.commit_group;");
}

/// Waits until at most `PENDING` of this thread's groups are unfinished.
#[inline(always)]
pub fn cp_async_wait<const PENDING: u32>() {
    ptx!("cp.async.wait_group {};", const PENDING);
}

/// Starts to copy a box to shared memory. Its bytes count towards the mbarrier `barrier`.
#[inline(always)]
pub fn tma_load(to: u32, map: u64, x: u32, y: u32, barrier: u32, policy: u64) {
    ptx!("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint \
          [{}], [{}, {{{}, {}}}], [{}], {};",
         in(reg32) to, in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) barrier, in(reg64) policy);
}

/// As `tma_load`, to the same address and mbarrier in each block whose rank is a bit of `blocks`.
#[inline(always)]
pub fn tma_multicast(to: u32, map: u64, x: u32, y: u32, barrier: u32, blocks: u16, policy: u64) {
    ptx!("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster\
          .L2::cache_hint [{}], [{}, {{{}, {}}}], [{}], {}, {};",
         in(reg32) to, in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) barrier, in(reg16) blocks, in(reg64) policy);
}

/// Starts to copy a box from shared memory.
#[inline(always)]
pub fn tma_store(map: u64, x: u32, y: u32, from: u32, policy: u64) {
    ptx!("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint [{}, {{{}, {}}}], [{}], {};",
         in(reg64) map, in(reg32) x, in(reg32) y, in(reg32) from, in(reg64) policy);
}

/// `tma_load` for a map of five dimensions.
#[inline(always)]
pub fn tma_load_nd(to: u32, map: u64, at: [u32; 5], barrier: u32, policy: u64) {
    ptx!("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint \
          [{}], [{}, {{{}, {}, {}, {}, {}}}], [{}], {};",
         in(reg32) to, in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3],
         in(reg32) at[4], in(reg32) barrier, in(reg64) policy);
}

/// `tma_multicast` for a map of five dimensions.
#[inline(always)]
pub fn tma_multicast_nd(to: u32, map: u64, at: [u32; 5], barrier: u32, blocks: u16, policy: u64) {
    ptx!("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster\
          .L2::cache_hint [{}], [{}, {{{}, {}, {}, {}, {}}}], [{}], {}, {};",
         in(reg32) to, in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3],
         in(reg32) at[4], in(reg32) barrier, in(reg16) blocks, in(reg64) policy);
}

/// `tma_store` for a map of five dimensions.
#[inline(always)]
pub fn tma_store_nd(map: u64, at: [u32; 5], from: u32, policy: u64) {
    ptx!("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group.L2::cache_hint [{}, {{{}, {}, {}, {}, {}}}], [{}], {};",
         in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3], in(reg32) at[4],
         in(reg32) from, in(reg64) policy);
}

/// Starts to copy `bytes` to shared memory, with no map. They count towards `barrier`.
#[inline(always)]
pub fn bulk_load(to: u32, from: u64, bytes: u32, barrier: u32) {
    ptx!("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
         in(reg32) to, in(reg64) from, in(reg32) bytes, in(reg32) barrier);
}

/// Starts to add `bytes` of f32 in shared memory to global memory, each element atomically.
#[inline(always)]
pub fn bulk_reduce_add_f32(to: u64, from: u32, bytes: u32) {
    ptx!("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [{}], [{}], {};",
         in(reg64) to, in(reg32) from, in(reg32) bytes);
}

/// Starts to copy `bytes` of shared memory to the cluster's block `rank`, where they count towards `barrier`.
#[inline(always)]
pub fn copy_to_block(to: u32, from: u32, bytes: u32, barrier: u32, rank: u32) {
    ptx!("{{ .reg .b32 t, b; mapa.shared::cluster.u32 t, {0}, {4}; mapa.shared::cluster.u32 b, {3}, {4}; \
          cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [t], [{1}], {2}, [b]; }}",
         in(reg32) to, in(reg32) from, in(reg32) bytes, in(reg32) barrier, in(reg32) rank);
}

/// Closes a group of this thread's TMA stores.
#[inline(always)]
pub fn tma_commit() {
    ptx!("cp.async.bulk.commit_group;");
}

/// Waits until at most `PENDING` of this thread's groups still read shared memory.
#[inline(always)]
pub fn tma_wait_read<const PENDING: u32>() {
    ptx!("cp.async.bulk.wait_group.read {};", const PENDING);
}

/// A hint: fetches a box into L2. It reads nothing, as far as the program can tell.
#[inline(always)]
pub fn tma_prefetch(map: u64, x: u32, y: u32) {
    ptx!("cp.async.bulk.prefetch.tensor.2d.L2.global [{}, {{{}, {}}}];", in(reg64) map, in(reg32) x, in(reg32) y);
}

/// `tma_prefetch` for a map of five dimensions.
#[inline(always)]
pub fn tma_prefetch_nd(map: u64, at: [u32; 5]) {
    ptx!("cp.async.bulk.prefetch.tensor.5d.L2.global [{}, {{{}, {}, {}, {}, {}}}];",
         in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3], in(reg32) at[4]);
}

/// A hint: fetches the map itself into the TMA unit's cache.
#[inline(always)]
pub fn tma_prefetch_map(map: u64) {
    ptx!("prefetch.tensormap [{}];", in(reg64) map);
}

/// Orders this thread's accesses to shared memory with those of TMA and `wgmma`.
#[inline(always)]
pub fn fence_proxy_async() {
    ptx!("fence.proxy.async.shared::cta;");
}
