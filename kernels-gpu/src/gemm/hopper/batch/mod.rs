//! Batches and groups on `hopper`'s ring and main loop.
//!
//! A block stays on its SM and takes tile after tile of the [`Scheduler`]'s list. Only the producers walk that
//! list. They leave each tile's place in a [`note`], so the consumers never wait for a group's size.

pub mod family;
pub mod note;
mod producer;
mod split;
pub(in crate::gemm) mod stores;
pub mod tickets;

use self::note::Note;
use self::stores::Stores;
use super::build::Build;
use super::pipeline::Ring;
use super::sums::Sums;
use super::{Hopper, mainloop};
use crate::device::wgmma::WARPGROUP;
use crate::device::{Global, mbarrier, thread, warp};
use crate::gemm::batch::Scheduler;
use crate::layout::swizzle::ROW;

/// The parameter of every such kernel.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Batch {
    /// The first product, with the shape of a cluster: one block, or a pair. It comes first, where its maps are looked for.
    ///
    /// They have five dimensions: a matrix's two, the second batch axis, the first, and one of extent 1. Where groups
    /// divide k, the third of A's and B's is instead the k at which a group starts.
    pub hopper: Hopper,
    /// Who computes what.
    pub scheduler: Scheduler,
    /// Counts the [`tickets`] that have been drawn. If it is null, blocks take tiles in rotation, as pairs must.
    pub drawn: Global<u32>,
    /// The bytes from one C to the next, along each batch axis.
    pub c_steps: [u64; 2],
    /// For A and B: 1 for each batch axis along which it has several matrices, and 0 where one serves all.
    pub moves: [[u32; 2]; 2],
    /// The rows in the boxes of the maps for A's and B's edges, or 0.
    pub edge_rows: [u32; 2],
    /// Whether the operands of a kernel for f32 are tf32, and so have no low pieces.
    pub is_tf32: bool,
}

/// Gives each warp its role: `consume` runs in the first warpgroups, and the next two warps load A and B.
pub(in crate::gemm) fn specialize<B: Build>(p: &Batch, build: B, consume: impl Fn(Ring<B>, u32)) {
    let (tile, warp) = (build.tile(), warp::shuffle_idx(thread::thread_idx_x() / 32, 0));
    let producer = tile.consumers * WARPGROUP / 32;
    let ring = Ring::set_up(&p.hopper, build, warp);
    if warp >= producer {
        if tile.trades_registers() {
            thread::shrink_registers::<40>();
        }
        if warp < producer + 2 { producer::produce(p, warp % 2, ring) } else { mbarrier::await_cluster() }
    } else {
        if tile.trades_registers() {
            thread::grow_registers::<232>();
        }
        mbarrier::await_cluster();
        thread::follow_previous_kernel();
        consume(ring, warp);
    }
}

/// The elements in a step of k.
const fn depth<B: Build>() -> u32 {
    ROW / size_of::<B::In>() as u32
}

fn batch<B: Build>(p: &Batch, build: B) {
    specialize(p, build, |mut ring, warp| {
        let (mut stores, consumer) = (Stores::new(p, build, warp), warp / 4);
        let (mut sums, mut note): (Sums, _) = ([[0.0; _]; 2], Note::first(build.tile()));
        loop {
            ring.acquire();
            let [rows, steps] = note.rows_and_steps();
            // A group's last tile often leaves a consumer without rows, and the other then has the tensor cores.
            if rows > 64 * consumer {
                mainloop::multiply(&p.hopper, &mut ring, consumer, steps, &mut sums, |step| stores.send_some(step));
            } else {
                for _ in 0..steps {
                    thread::keep_rolled();
                    ring.acquire();
                    warp::sync_warp();
                    ring.release(&p.hopper);
                    ring.advance(p.hopper.stages);
                }
            }
            stores.send_rest();
            if steps == 0 {
                return stores.finish();
            }
            stores.take(note, &mut sums[0]);
            note = note.next();
        }
    });
}
