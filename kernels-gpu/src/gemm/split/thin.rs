//! `split` for a product with one small operand, where a pass over the large one would take longer than multiplying.
//!
//! Here the pieces are tf32, which has f32's range and needs no scaling. So nothing has to be known about a line before
//! it is cut, and the consumers cut A in their registers as it streams by. Only B is cut beforehand.

use crate::device::{warp, wgmma};
use crate::gemm::Gate;
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::epilogue::Epilogue;
use crate::gemm::hopper::member::{Member, member};
use crate::gemm::hopper::pieces::{self, are_trusted, cut, is_spoilt, plainly, start};
use crate::gemm::hopper::sums::{self, Sums};
use crate::gemm::hopper::words;
use crate::gemm::hopper::{Hopper, Tile, specialize};
use crate::gemm::pack::{self, Pack};
use crate::layout::swizzle::ROW;
use crate::{Needs, kernel};

/// Writes an element of B: its high piece, and its low piece as many rows further on as B has.
fn put_pieces(p: &Pack, [row, col]: [u32; 2], [value]: [f32; 1]) {
    let [high, low] = if are_trusted([value]) && !value.is_nan() { pieces::of(value) } else { [value, f32::NAN] };
    p.put([row, col], [high]);
    Pack { to: p.to.at(4 * u64::from(p.from.rows) * p.stride), ..*p }.put([row, col], [low]);
}

fn thin<B: Build>(p: &Hopper, build: B) {
    let (c, mn_major) = (&p.to.c.matrix, p.operands[0].mn_major);
    specialize(p, build, &[[0, 0], [0, c.cols]], Gate::OPEN, |mut ring, index| {
        let (tile, mut epilogue, mut partial) = (build.tile(), Epilogue::new(p, build, index), [0.0; _]);
        p.schedule.for_each(|unit| {
            let (origin, first) = (p.schedule.origin(&tile, &unit), epilogue.first());
            let inside = [c.rows.saturating_sub(origin[0] + first[0]), c.cols.saturating_sub(origin[1] + first[1])];
            let mut sums: Sums = [[0.0; _]; 2];
            for _ in 0..unit.steps {
                ring.acquire();
                let tiles = [ring.tile(p, 0, 0), ring.tile(p, 1, 0), ring.tile(p, 1, 1)];
                let mine = tiles[0].at(index / 4 * 64 * ROW);
                let a = cut(if mn_major { words::from_slabs(mine) } else { words::from_rows(mine) });
                start(build, &mut partial, a, [0, 1].map(|piece| ring.descriptors(p, piece)[1]));
                wgmma::wait::<0>();
                sums::settle(build, &mut partial);
                if is_spoilt(tile.n, &partial, inside) {
                    plainly(tile.n, &mut sums[0], tiles, mn_major, epilogue.first());
                } else {
                    (0..tile.n as usize / 2).for_each(|i| sums[0][i] += partial[i]);
                }
                // One lane releases the stage for all.
                warp::sync_warp();
                ring.release(p);
                ring.advance(p.stages);
                epilogue.store_some();
            }
            epilogue.take(origin, unit.part, &mut sums);
        });
        epilogue.finish();
    });
}

macro_rules! family {
    ($($m:literal x $n:literal,)*) => {
        /// The multiplying kernels. B's map holds its high pieces, and then as many rows of low ones.
        pub static FAMILY: &[Member<Hopper>] = &[$(
            member!(thin(Hopper), f32, concat!("split_thin_", $m, "x", $n), Tile { pieces: 2, ..Tile::shared($m, $n) }),
        )*];
    };
}

family! {
    128 x 128,
    128 x 96,
    128 x 64,
    128 x 48,
    128 x 32,
    // A third consumer hides more of the cutting.
    192 x 64,
    192 x 32,
}

kernel! {
    /// Cuts a B whose lines are the rows of `from`.
    pub static CUT: Kernel<Pack> = |p| pack::straight::<f32, 1, true>(p, put_pieces), "split_thin_cut",
        // With the registers of four blocks to an SM, CUDA 12 spills.
        Needs { min_blocks: 3, ..pack::needs(90, false) }
}

kernel! {
    /// The same where `from`'s columns are contiguous.
    pub static CUT_TURNED: Kernel<Pack> = |p| pack::turned::<f32, true>(p, put_pieces), "split_thin_cut_turned",
        pack::needs(90, true)
}
