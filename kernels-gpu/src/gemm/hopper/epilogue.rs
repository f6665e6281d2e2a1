//! From a consumer's sums to C.
//!
//! All blocks finish a tile at about the same time, and memory can't take all of those at once. So where a finished tile
//! fits in 64 registers it is *held*, and goes out a chunk at a time while the next one is computed. Larger ones go
//! out at once, and so does a block's last if TMA can store it (`straight`).

mod held;

use self::held::chunks;
use super::build::Build;
use super::pipeline::Ring;
use super::staging::{Staging, lane_here};
use super::sums::Sums;
use super::{Hopper, Tile, direct, exchange, overlay, straight};
use crate::device::float::{self, Element};
use crate::device::tma::Caching;
use crate::device::{Global, thread, tma, warp};
use crate::gemm::Output;
use crate::layout::swizzle::ROW;

/// How sums reach C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Store {
    /// 16-bit elements by TMA. If it is C's columns that are contiguous, its map is that of Cᵀ and β is zero.
    Halves,
    /// f32 by TMA. β is zero, and the tile's columns are a multiple of 32.
    Floats,
    /// Ordinary stores, for any strides and alignment.
    Plain,
}

/// Where sums go.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Destination {
    /// C.
    pub c: Output,
    /// For units that cover part of k, laid out as `reduce` reads them.
    pub partials: Global<f32>,
    /// How L2 treats what TMA stores.
    pub caching: Caching,
    /// How to write C.
    pub store: Store,
}

/// One warp's stores.
pub(in crate::gemm) struct Epilogue<'a, B> {
    p: &'a Hopper,
    build: B,
    warp: u32,
    staging: Staging<B>,
    /// The warp's first row in the tile.
    row: u32,
    /// The last tile's slices, as C will have them: 16 words a chunk.
    held: [[u32; 64]; 2],
    /// The next chunk of it to store.
    next: u32,
    /// The warp's first row and column of that tile in C.
    origin: [u32; 2],
}

/// Whether tiles are held as 16-bit elements, if they are held at all.
fn has_halves<B: Build>(build: B) -> bool {
    build.tile().has_halves(B::In::DTYPE)
}

impl<'a, B: Build> Epilogue<'a, B> {
    pub fn new(p: &'a Hopper, build: B, warp: u32) -> Self {
        if p.to.store != Store::Plain && warp == 0 && warp::elect_one() {
            Hopper::tensor(2).prefetch_map();
        }
        let slice = if build.tile().take_turns { 0 } else { warp / 4 * build.tile().slices() as u32 };
        let staging = Staging::new(build, overlay::buffers(build), warp);
        let row = slice * 64 + warp % 4 * 16;
        Self { p, build, warp, staging, row, held: [[0; 64]; 2], next: chunks(build), origin: [0; 2] }
    }

    /// The row and column in the tile of this lane's first sum.
    pub fn first(&self) -> [u32; 2] {
        let lane = lane_here();
        [self.row + lane / 4, lane % 4 * 2]
    }

    /// If C will be read, has it in L2 by then.
    pub fn prefetch(&self, origin: [u32; 2]) {
        let to = &self.p.to;
        if has_halves(self.build) && to.store == Store::Halves && to.c.beta != 0.0 && warp::elect_one() {
            for [row, col] in (0..chunks(self.build)).map(|chunk| self.chunk_at(chunk)) {
                Hopper::tensor(2).prefetch([origin[1] + col, origin[0] + self.row + row]);
            }
        }
    }

    /// Takes this consumer's rows of A in a stage for buffers, once its four warps have read them. `parity` alternates.
    pub fn borrow(&mut self, stage: Ring<B>, parity: u32) {
        let (consumer, warp) = (self.warp / 4, self.warp % 4);
        if warp::lane_id() == 0 {
            stage.consumer_barrier(consumer).arrive();
        }
        stage.consumer_barrier(consumer).wait(parity);
        self.staging = Staging::new(self.build, stage.tile(self.p, 0, 0).at(consumer * 128 * ROW), warp);
    }

    /// Releases the stage that was borrowed, if this tile borrows.
    pub fn give_back(&self, stage: Ring<B>) {
        if self.build.tile().borrows_stage() {
            self.staging.finish();
            // Lanes may have read the buffers themselves, and it is TMA that fills the stage next.
            tma::fence_proxy_async();
            warp::sync_warp();
            stage.release(self.p);
        }
    }

    /// Takes a unit's sums, so that their registers are free again.
    pub fn take(&mut self, origin: [u32; 2], part: Option<u32>, sums: &mut Sums) {
        let (tile, to) = (self.build.tile(), &self.p.to);
        self.store_rest();
        overlay::await_buffers(self.p, self.build);
        self.origin = [origin[0] + self.row, origin[1]];
        let (floats, holds_floats) = (to.store == Store::Floats, tile.holds_floats(B::In::DTYPE));
        let is_held = if has_halves(self.build) { to.store == Store::Halves } else { holds_floats && floats };
        let goes_down = has_halves(self.build) && to.c.dtype == B::In::DTYPE && self.has_plain_columns::<B::In>();
        let only_writes = tile.only_writes_halves(B::In::DTYPE);
        if !exchange::gather(self.p, self.build, self.warp, &mut sums[0]) {
            // Another block stores these rows.
        } else if let Some(part) = part {
            direct::store_part(self.p, self.build, part, self.first(), sums);
        } else if has_halves(self.build) && is_held && !tile.stores_later() && (only_writes || to.c.beta == 0.0) {
            self.store_straight(sums);
        } else if only_writes || goes_down {
            self.store_down(sums);
        } else if is_held {
            self.hold(sums);
            if tile.stores_later() {
                return;
            }
            self.store_all();
        } else if !has_halves(self.build) && self.has_plain_columns::<f32>() {
            direct::store_columns(&to.c, self.build, self.origin, sums);
        } else {
            self.store_now(sums, !holds_floats && tile.n.is_multiple_of(32) && floats);
        }
        // This tells the compiler that it needn't keep those registers through the code above.
        (self.held, self.next) = ([[0; 64]; 2], chunks(self.build));
    }

    /// Stores a block's last sums, if that [suits](straight::suits_last) and nothing else is left.
    pub fn finish_with(&mut self, last_stage: Ring<B>, origin: [u32; 2], sums: &mut Sums) {
        if self.build.tile().borrows_stage() {
            last_stage.release(self.p);
        }
        straight::store_last(self.p, self.build, self.warp, [origin[0] + self.row, origin[1]], sums);
        self.staging.finish();
    }

    /// Whether C is only written, and its columns are contiguous and whole fours of `T`s.
    fn has_plain_columns<T: Element>(&self) -> bool {
        let Destination { c, store, .. } = &self.p.to;
        let is_aligned = c.matrix.cast::<T>().transposed().has_aligned_rows(16) && c.matrix.rows.is_multiple_of(4);
        *store == Store::Plain && c.beta == 0.0 && is_aligned
    }

    /// Stores all that is left.
    pub fn finish(&mut self) {
        self.store_rest();
        exchange::finish(self.p, self.build);
        self.staging.finish();
    }

    /// C as far as the last tile reaches. Sums that are left out would otherwise go to the next one's columns.
    fn clipped(&self) -> Output {
        let mut c = self.p.to.c;
        if B::NARROWS {
            c.matrix.cols = c.matrix.cols.min(self.origin[1] + self.p.tile(self.build).n);
        }
        c
    }

    fn store_straight(&mut self, sums: &mut Sums) {
        let (warp, apart) = (self.warp, self.build.tile().buffers() * Tile::CHUNK_BYTES);
        straight::store(self.p, self.build, [warp, apart], self.origin, sums, |_, is_shared| {
            let chunk = self.staging.claim();
            if is_shared {
                chunk.await_claims(warp);
            }
            chunk
        });
    }

    /// Stores to a 16-bit C with contiguous columns, where TMA can't. β is zero.
    fn store_down(&mut self, sums: &Sums) {
        for next in 0..thread::opaque(chunks(self.build)) {
            thread::keep_rolled();
            self.next = thread::opaque(next);
            // As in `store_now`, hiding the factor keeps each chunk's arithmetic in its own turn.
            let (chunk, alpha) = (self.staging.claim(), f32::from_bits(thread::opaque(self.p.to.c.alpha.to_bits())));
            let scaled = |slice: usize, i: usize| float::fma(alpha, sums[slice][i], 0.0);
            self.put_next::<false>(&chunk, |slice, i| {
                float::pack::<B::In>(scaled(slice, 2 * i), scaled(slice, 2 * i + 1))
            });
            let (at, left) = self.next_place();
            chunk.send_columns(&self.clipped(), at, thread::opaque(left));
        }
    }

    /// Stages the sums 32 columns at a time, and stores them from there.
    fn store_now(&mut self, sums: &Sums, by_tma: bool) {
        let (c, tile) = (&self.clipped(), self.build.tile());
        let (across, slices) = (tile.n.div_ceil(32), tile.slices() as u32);
        let width = |chunk: u32| if chunk % across < tile.n / 32 { 32 } else { tile.n % 32 };
        // The count is hidden from the compiler, which would otherwise copy the slow path for each chunk.
        for next in 0..thread::opaque(across * slices) {
            thread::keep_rolled();
            // So is the factor, or it would scale all chunks at once, into registers that aren't there.
            let factor = f32::from_bits(thread::opaque(if by_tma { c.alpha } else { 1.0 }.to_bits()));
            let chunk = self.staging.claim();
            for index in 0..across * slices {
                if index == next {
                    let sum = |i: usize| sums[(index / across) as usize][(index % across) as usize * 16 + i];
                    chunk.put_floats(width(index) as usize / 2, |i| float::fma(factor, sum(i), 0.0).to_bits());
                }
            }
            let at = [self.origin[0] + next / across * 64, self.origin[1] + next % across * 32];
            if by_tma {
                chunk.send(&self.p.to, at);
            } else if has_halves(self.build) && c.dtype == B::In::DTYPE {
                chunk.copy_out::<B::In>(c, at, width(next), tile.n.min(32));
            } else {
                chunk.copy_out::<f32>(c, at, width(next), tile.n.min(32));
            }
        }
    }
}
