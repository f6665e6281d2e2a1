//! An epilogue as a kernel of its own, after a product that left f32 sums in memory.
//!
//! If that product cut k into parts, this adds them up too, in the order of k, and takes the place of `reduce`.

use core::array::from_fn;

use super::finish::kept;
use super::{Array, Epilogue, Finish, MOST_OPERANDS};
use crate::Needs;
use crate::device::thread;
use crate::gemm::Gate;
use crate::layout::{Divisor, TileOrder};

/// The grid's y counts tiles, and x covers one with a thread for each four elements of a row.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pass {
    /// The product's sums, and a gated pair's second. Each part of each tile follows the rows of the one before.
    pub sums: [Array; 2],
    /// Parts per tile: none if k is zero.
    pub parts: u32,
    /// A tile's rows. Whole sums are one tile.
    pub rows: u32,
    /// A quarter of its columns.
    pub quads: Divisor,
    /// Where tiles lie in the output.
    pub order: TileOrder,
    /// What becomes of the sums.
    pub finish: Finish,
    /// Whether to run at all.
    pub gate: Gate,
}

/// Loads in flight per thread, when there are parts.
const BATCH: u32 = 4;

/// Of the kernel for this architecture.
pub const fn needs(arch: u32) -> Needs {
    // A thread has few loads in flight, so an SM needs many threads.
    Needs { arch, min_blocks: if arch == 90 { 6 } else { 4 }, ..Needs::threads(256) }
}

/// The kernel for a launch that overlaps.
#[inline]
pub fn overlapping<E: Epilogue>(p: &Pass) {
    thread::follow_previous_kernel();
    pass::<E>(p);
}

/// The kernel for any card.
#[inline]
pub fn pass<E: Epilogue>(p: &Pass) {
    // The sums that were written last are the likeliest to be in L2 still.
    let index = (thread::grid_dim_x() - 1 - thread::block_idx_x()) * thread::block_dim_x() + thread::thread_idx_x();
    let (f, tile, (line, quad)) = (&p.finish, thread::block_idx_y(), p.quads.divide(index));
    let [tile_row, tile_col] = p.order.tile(tile);
    let at = [tile_row * p.rows + line, (tile_col * p.quads.get() + quad) * 4];
    if line >= p.rows || at[0] >= f.size[0] || at[1] >= f.size[1] || !p.gate.is_open() {
        return;
    }
    let count = f.size[1] - at[1];
    let mut bits = [[0; 4]; MOST_OPERANDS];
    for i in 0..E::OPERANDS.len() {
        bits[i] = f.operands[i].read_quad(at, count);
    }
    let [sums, ups] = add_up(p, [tile * p.parts * p.rows + line, quad * 4], count);
    let operands = f.widen::<E, 4>(&bits);
    let up = |i: usize| if p.sums[1].is_there() { ups[i] } else { 1.0 };
    let elements: [_; 4] =
        from_fn(|i| f.element([sums[i], up(i)], [at[0], at[1] + i as u32], from_fn(|j| operands[j][i])));
    f.out.write_quad(at, count, f.apply::<E, 4>(&elements));
    for which in 0..2 {
        if E::IS_BUILT_IN && f.kept[which].is_there() {
            f.kept[which].write_quad(at, count, from_fn(|i| kept(&elements[i], which)));
        }
    }
}

/// Four sums of each product, whose first parts are here.
#[inline]
fn add_up(p: &Pass, [line, col]: [u32; 2], count: u32) -> [[f32; 4]; 2] {
    if p.parts == 1 {
        let whole = |sums: &Array| Array { dtype: Array::ABSENT.dtype, ..*sums }.read_quad([line, col], count);
        return [whole(&p.sums[0]).map(f32::from_bits), whole(&p.sums[1]).map(f32::from_bits)];
    }
    let mut sums = [[0.0; 4]; 2];
    for side in 0..2 {
        let mut first = 0;
        while first < p.parts && p.sums[side].is_there() {
            let place = |part: u32| p.sums[side].at::<f32>([line + part * p.rows, col]).cast::<[f32; 4]>();
            let load = |part: u32| if part < p.parts { place(part).read(0) } else { [0.0; 4] };
            let batch: [_; BATCH as usize] = from_fn(|i| load(first + i as u32));
            for part in &batch {
                sums[side] = from_fn(|i| sums[side][i] + part[i]);
            }
            first += BATCH;
        }
    }
    sums
}
