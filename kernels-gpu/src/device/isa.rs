#![allow(missing_docs, unused_variables, clippy::missing_safety_doc)]
pub fn ldmatrix<const TRANSPOSE: bool>(row: u32) -> [u32; 4] { unimplemented!() }
pub fn stmatrix(row: u32, r: [u32; 4]) { unimplemented!() }
pub fn mma<const INPUT: u32>(acc: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) { unimplemented!() }
pub fn wmma_load<const IS_B: bool, const COL_MAJOR: bool>(from: u32, stride: u32) -> [u32; 8] { unimplemented!() }
pub fn wmma_mma<const A_COL_MAJOR: bool, const B_COL_MAJOR: bool>(acc: &mut [f32; 8], a: [u32; 8], b: [u32; 8]) { unimplemented!() }
pub fn wmma_store(to: u32, r: [f32; 8], stride: u32) { unimplemented!() }
pub fn clock() -> u64 { unimplemented!() }
pub fn sync_threads() { unimplemented!() }
pub fn sync_warp() { unimplemented!() }
pub fn cluster_arrive() { unimplemented!() }
pub fn cluster_wait() { unimplemented!() }
pub fn grid_dependency_wait() { unimplemented!() }
pub fn launch_dependents() { unimplemented!() }
pub fn shrink_registers<const COUNT: u32>() { unimplemented!() }
pub fn grow_registers<const COUNT: u32>() { unimplemented!() }
pub fn elect_one() -> bool { unimplemented!() }
pub fn state_needs<const ARCH: u32, const THREADS: u32, const MIN_BLOCKS: u32>() { unimplemented!() }
pub fn wgmma<const REGS: usize, const INPUT: u32, const A_MN: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) { unimplemented!() }
pub fn wgmma_fence() { unimplemented!() }
pub fn wgmma_commit() { unimplemented!() }
pub fn wgmma_wait<const PENDING: u32>() { unimplemented!() }
pub fn wgmma_settle<const REGS: usize>(acc: &mut [f32; REGS]) { unimplemented!() }
pub fn shared_base() -> u32 { unimplemented!() }
pub fn params_address() -> u64 { unimplemented!() }
pub fn atomic_add(address: u64, value: u32) -> u32 { unimplemented!() }
pub fn mbarrier_init(barrier: u32, arrivals: u32) { unimplemented!() }
pub fn fence_mbarrier_init() { unimplemented!() }
pub fn mbarrier_arrive(barrier: u32) { unimplemented!() }
pub fn mbarrier_arrive_expect(barrier: u32, bytes: u32) { unimplemented!() }
pub fn mbarrier_arrive_at(barrier: u32, rank: u32) { unimplemented!() }
pub fn mbarrier_wait(barrier: u32, parity: u32) { unimplemented!() }
pub fn print(text: core::fmt::Arguments) { unimplemented!() }
pub fn fma(a: f32, b: f32, c: f32) -> f32 { unimplemented!() }
pub fn f16_to_f32(bits: u16) -> f32 { unimplemented!() }
pub fn f32_to_f16(value: f32) -> u16 { unimplemented!() }
pub fn pack_f16(low: f32, high: f32) -> u32 { unimplemented!() }
pub fn pack_bf16(low: f32, high: f32) -> u32 { unimplemented!() }
pub fn cp_async<const BYTES: u32>(to: u32, from: u64, valid: u32) { unimplemented!() }
pub fn cp_async_commit() { unimplemented!() }
pub fn cp_async_wait<const PENDING: u32>() { unimplemented!() }
pub fn tma_load(to: u32, map: u64, x: u32, y: u32, barrier: u32) { unimplemented!() }
pub fn tma_multicast(to: u32, map: u64, x: u32, y: u32, barrier: u32, blocks: u16) { unimplemented!() }
pub fn tma_store(map: u64, x: u32, y: u32, from: u32) { unimplemented!() }
pub fn tma_commit() { unimplemented!() }
pub fn tma_wait_read<const PENDING: u32>() { unimplemented!() }
pub fn tma_prefetch(map: u64, x: u32, y: u32) { unimplemented!() }
pub fn tma_prefetch_map(map: u64) { unimplemented!() }
pub fn fence_proxy_async() { unimplemented!() }
pub fn thread_idx() -> [u32; 3] { unimplemented!() }
pub fn block_dim() -> [u32; 3] { unimplemented!() }
pub fn block_idx() -> [u32; 3] { unimplemented!() }
pub fn grid_dim() -> [u32; 3] { unimplemented!() }
pub fn shuffle_idx(value: u32, x: u32) -> u32 { unimplemented!() }
pub fn shuffle_xor(value: u32, x: u32) -> u32 { unimplemented!() }
pub fn shuffle_down(value: u32, x: u32) -> u32 { unimplemented!() }
pub unsafe fn load_global<T: Copy>(a: u64) -> T { unimplemented!() }
pub unsafe fn store_global<T: Copy>(a: u64, v: T) { unimplemented!() }
pub unsafe fn load_shared<T: Copy>(a: u32) -> T { unimplemented!() }
pub unsafe fn store_shared<T: Copy>(a: u32, v: T) { unimplemented!() }
