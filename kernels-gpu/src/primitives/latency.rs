//! Pointer chasing. Each load gives the address of the next, so none overlap and each takes its whole latency.
//!
//! One block lays out the chain and warms the caches; then one thread follows it by the SM's clock.
//!
//! `oxgemm primitives latency`

use super::THREADS;
use crate::device::float::fma;
use crate::device::{Global, Shared, thread};
use crate::{Needs, kernel};

/// Bytes from one node in global memory to the next: a cache line, so that no load fetches another node.
pub const NODE_BYTES: u64 = 128;
/// Nodes in the chains through registers and shared memory.
pub const SHARED_NODES: u32 = 1024;
/// Hops between two tests of the loop's counter, whose cost is then lost among them.
pub const UNROLL: u32 = 32;

/// A ring in which node i leads to node i + `step`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Chain {
    /// `nodes` × [`NODE_BYTES`] bytes, for the chase through global memory.
    pub memory: Global<u64>,
    /// Two words: the node reached, and the cycles taken.
    pub result: Global<u32>,
    /// Nodes in the ring.
    pub nodes: u32,
    /// Less than `nodes`.
    pub step: u32,
    /// A multiple of [`UNROLL`].
    pub hops: u32,
}

impl Chain {
    fn after(&self, node: u32) -> u32 {
        if node + self.step < self.nodes { node + self.step } else { node + self.step - self.nodes }
    }

    /// Calls `visit` on this thread's share of the nodes, and waits for the block.
    fn for_each_node(&self, mut visit: impl FnMut(u32)) {
        let mut node = thread::thread_idx_x();
        while node < self.nodes {
            visit(node);
            node += THREADS;
        }
        thread::sync_threads();
    }

    fn chase<T: Copy>(&self, mut place: T, hop: impl Fn(T) -> T, node_at: impl Fn(T) -> u32) {
        if thread::thread_idx_x() != 0 {
            return;
        }
        let start = thread::clock();
        for _ in 0..self.hops / UNROLL {
            for _ in 0..UNROLL {
                place = hop(place);
            }
        }
        // Written before the clock is read, so that the last hop has to finish first.
        self.result.write(0, node_at(place));
        self.result.write(1, thread::clock().wrapping_sub(start) as u32);
    }
}

/// A register has no address to chase, so each fma takes the result of the one before. The sum is exact.
fn registers(p: &Chain) {
    // Not a constant, or the fma would become an addition.
    let one = p.nodes.min(1) as f32;
    p.chase(0.0, |sum| fma(p.step as f32, one, sum), |sum| sum as u32 & (SHARED_NODES - 1));
}

fn shared(p: &Chain) {
    let ring = Shared::<u32>::base();
    p.for_each_node(|node| ring.write(node, ring.at(p.after(node)).address()));
    p.chase(ring.address(), |address| Shared::new(address).read(0), |address| (address - ring.address()) / 4);
}

fn global(p: &Chain) {
    let place = |node: u32| p.memory.at(u64::from(node) * NODE_BYTES / 8);
    p.for_each_node(|node| place(node).write(0, place(p.after(node)).address()));
    // Each cache keeps what it can of this pass. The write never happens, but the compiler can't drop the reads.
    p.for_each_node(|node| {
        if place(node).read(0) == 0 {
            p.result.write(0, u32::MAX);
        }
    });
    let start = p.memory.address();
    p.chase(start, |address| Global::new(address).read(0), |address| ((address - start) / NODE_BYTES) as u32);
}

kernel! {
    /// A chain of arithmetic.
    pub static REGISTERS: Kernel<Chain> = registers, "latency_registers", Needs::threads(THREADS)
}

kernel! {
    /// A chain through shared memory.
    pub static SHARED: Kernel<Chain> = shared, "latency_shared", Needs { shared_bytes: 4 * SHARED_NODES, ..Needs::threads(THREADS) }
}

kernel! {
    /// A chain through global memory, whose size decides between L1, L2 and DRAM.
    pub static GLOBAL: Kernel<Chain> = global, "latency_global", Needs::threads(THREADS)
}
