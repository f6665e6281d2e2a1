//! Groups of rows, on the schedule of [`batch`](crate::gemm::hopper::batch).

use super::scales::{Columns, Steps};
use super::store::Stores;
use super::{Fp8, Params, Task, mainloop};
use crate::device::float::Bf16;
use crate::device::{thread, warp};
use crate::gemm::hopper::Tile;
use crate::gemm::hopper::batch::note::Note;
use crate::gemm::hopper::batch::{Batch, specialize};
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::member::{Member, member};
use crate::gemm::hopper::pipeline::Ring;
use crate::gemm::hopper::sums::Slice;

/// The groups' product. Its map of C has two dimensions.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Grouped {
    /// As for any other type.
    pub batch: Batch,
    /// The groups. The rows after the last have this number, and no scales.
    pub count: u32,
}

fn grouped<B: Build>(Fp8 { pairs: Grouped { batch, count }, options }: &Fp8<Grouped>, build: B) {
    let p = Params { hopper: &batch.hopper, options };
    specialize(batch, build, |mut ring, warp| {
        let mut note = Note::first(build.tile());
        // Finds the next tile, starts to load its scales, and says whether this consumer has anything to multiply.
        let mut look_ahead = |ring: Ring<B>| {
            ring.acquire();
            let (work, [rows, steps]) = (note.place(), note.rows_and_steps());
            note = note.next();
            let [group, row, col] = [work.batch[1], work.origin[0], work.origin[1]].map(|it| warp::shuffle_idx(it, 0));
            let (origin, end) = ([row + warp * 16, col], row + rows);
            let task = Task { group, origin, end, first_step: 0, steps, backwards: false };
            let is_busy = group < *count && rows > warp / 4 * 64;
            (task, if is_busy { Steps::load(p, build, &task, 0) } else { Steps::default() }, is_busy)
        };
        let (mut stores, mut sums): (_, Slice) = (Stores::new(p, build, warp), [0.0; _]);
        let mut next = look_ahead(ring);
        while let (task @ Task { steps: 1.., .. }, scales, is_busy) = next {
            if is_busy {
                let multiply = || mainloop::multiply(p, &mut ring, warp / 4, &task, scales, &mut sums);
                Columns::load_around(p, build, &task, multiply).apply(p, build, &task, &mut sums);
            } else {
                (0..build.tile().n as usize / 2).for_each(|i| sums[i] = 0.0);
                for _ in 0..task.steps {
                    thread::keep_rolled();
                    ring.acquire();
                    warp::sync_warp();
                    ring.release(p.hopper);
                    ring.advance(p.hopper.stages);
                }
            }
            next = look_ahead(ring);
            if task.origin[0] < task.end {
                stores.store(task.origin, (task.end - task.origin[0] < 16).then_some(task.end), &sums);
            }
        }
        stores.finish();
    });
}

/// The kernels: for large groups, and for those of a few rows.
pub static FAMILY: &[Member<Fp8<Grouped>>] = &[
    member!(grouped(Fp8<Grouped>), Bf16, "fp8_grouped_128x256", Tile::shared(128, 256)),
    member!(grouped(Fp8<Grouped>), Bf16, "fp8_grouped_64x128", Tile::shared(64, 128)),
];
