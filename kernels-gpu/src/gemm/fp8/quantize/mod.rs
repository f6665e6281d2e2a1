//! From f32, f16 or bf16 to FP8 and a scale for each block.
//!
//! A *team* of threads holds a *cell* of the input in registers, finds its largest value, and writes it out again. So
//! memory is read once. A block too large for that is cut into cells and takes three [`Pass`]es.
//!
//! Blocks of one column would be read a value at a time, so there a cell is [`COLUMNS`] of them side by side.

mod piece;
mod rounding;

use self::piece::Piece;
use self::rounding::divide;
use super::Format;
use crate::device::float::{self, DType};
use crate::device::{Global, Plain, Shared, thread, warp};
use crate::layout::Divisor;
use crate::{KernelInfo, Needs, kernel};

/// Neighbours in a row that a thread takes at once.
pub const PIECE: u32 = 8;
/// The pieces that a thread holds.
pub const PIECES: u32 = 4;
/// The width of a cell in which each column has its own scale.
pub const COLUMNS: u32 = 64;
/// The threads of a block, unless a team has more.
pub const THREADS: u32 = 256;

/// What a launch does with each cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Pass {
    /// Writes its scale and its values.
    Whole,
    /// Writes its largest size in place of a scale.
    Maxima,
    /// Writes only its scale.
    Scales,
    /// Reads its block's scale, and writes its values.
    Values,
}

/// An array with two axes before its rows and columns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Array {
    /// Its first element.
    pub data: Global<u8>,
    /// In bytes.
    pub strides: [u64; 4],
}

impl Array {
    fn offset(&self, place: [u32; 4]) -> u64 {
        (0..4).map(|axis| u64::from(place[axis]) * self.strides[axis]).sum()
    }

    fn at<T: Plain>(&self, place: [u32; 4]) -> Global<T> {
        self.data.at(self.offset(place)).cast()
    }
}

/// How rows, or columns, are cut.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Cut {
    /// Cells in all.
    pub cells: Divisor,
    /// Cells in a block.
    pub parts: Divisor,
    /// Elements in all.
    pub extent: u32,
    /// Elements in a block.
    pub block: u32,
    /// Elements in a cell.
    pub cell: u32,
}

impl Cut {
    /// A cell's block, its first element, and how many it has.
    fn find(&self, cell: u32) -> [u32; 3] {
        let (block, part) = self.parts.divide(cell);
        let first = block * self.block + part * self.cell;
        [block, first, self.cell.min(self.block - part * self.cell).min(self.extent.saturating_sub(first))]
    }
}

/// The kernels' parameter. Teams take the cells in order.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Quantize {
    /// The input.
    pub x: Array,
    /// FP8, in the same shape.
    pub values: Array,
    /// One for each cell; for [`Pass::Values`], for each block.
    pub scales: Array,
    /// Of the rows and the columns.
    pub cuts: [Cut; 2],
    /// The extent of the second axis.
    pub inner: Divisor,
    /// The rows and columns from one of a thread's pieces to the next.
    pub pace: [u32; 2],
    /// Of a team's threads, 2 to the power of this many lie side by side.
    pub across_bits: u32,
    /// Cells in all.
    pub cells: u32,
    /// A team has 2 to the power of this many threads.
    pub team_bits: u32,
    /// The input's type.
    pub dtype: DType,
    /// The values' type.
    pub format: Format,
    /// What to do.
    pub pass: Pass,
    /// Whether every piece of the input is whole, contiguous and aligned.
    pub reads_pieces: bool,
    /// The same for the values.
    pub writes_pieces: bool,
}

/// Replaces each of a thread's numbers by the largest in its team. If there are several, only every eighth lane counts.
fn team_maxima<const N: usize>(team_bits: u32, maxima: &mut [f32; N]) {
    let mut bit = N.ilog2();
    while bit < team_bits.min(5) {
        thread::keep_rolled();
        (0..N).for_each(|i| maxima[i] = maxima[i].max(warp::shuffle_xor(maxima[i], 1 << bit)));
        bit += 1;
    }
    if team_bits <= 5 {
        return;
    }
    let (warp, lane, warps) = (thread::thread_idx_x() / 32, warp::lane_id(), 1 << (team_bits - 5));
    let place = |warp: u32| Shared::<f32>::base().at((warp * N as u32 + lane % N as u32) * N as u32);
    if lane < N as u32 {
        (0..N).for_each(|i| place(warp).write(i as u32, maxima[i]));
    }
    thread::sync_threads();
    if N == 1 {
        maxima[0] = warp::reduce(place(warp ^ (lane & (warps - 1))).read(0), f32::max);
        return;
    }
    for other in 1..warps {
        thread::keep_rolled();
        let theirs: [[f32; 4]; 2] = [0, 1].map(|half| place(warp ^ other).cast().read(half));
        (0..N).for_each(|i| maxima[i] = maxima[i].max(theirs[i / 4][i % 4]));
    }
}

/// A piece has `N` scales: one, or one for each column. Only Hopper has instructions that round to FP8.
fn quantize<const N: usize>(p: &Quantize, on_hopper: bool) {
    let (team, member) = (thread::index_1d() >> p.team_bits, thread::thread_idx_x() & ((1 << p.team_bits) - 1));
    let (is_used, team) = (team < p.cells.into(), team.min((p.cells - 1).into()) as u32);
    // A second reading starts at the end, which L2 still holds.
    let (rest, across) = p.cuts[1].cells.divide(if p.pass == Pass::Values { p.cells - 1 - team } else { team });
    let (rest, down) = p.cuts[0].cells.divide(rest);
    let (outer, inner) = p.inner.divide(rest);
    let ([block_row, top, rows], [block_col, left, cols]) = (p.cuts[0].find(down), p.cuts[1].find(across));
    let pieces = |member: u32, array: &Array| -> [Piece; PIECES as usize] {
        let (row, col) = (member >> p.across_bits, (member & ((1 << p.across_bits) - 1)) * PIECE);
        let first = array.at::<u8>([outer, inner, top + row, left + col]);
        let (step, rows) = (array.offset([0, 0, p.pace[0], p.pace[1]]), if is_used { rows } else { 0 });
        core::array::from_fn(|i| {
            let (row, col) = (row + i as u32 * p.pace[0], col + i as u32 * p.pace[1]);
            let len = if row < rows { cols.saturating_sub(col).min(PIECE) } else { 0 };
            Piece { place: first.at(i as u64 * step), len }
        })
    };
    if on_hopper {
        thread::follow_previous_kernel();
    }
    let numbers = piece::read(p, &pieces(member, &p.x));

    // With several scales, all of a thread's pieces lie above each other.
    let own_col = member % (COLUMNS / PIECE) * PIECE;
    let has_scale = |i: usize| is_used && (N == 1 || own_col + (i as u32) < cols);
    let (row, col) = if p.pass == Pass::Values { (block_row, block_col) } else { (down, across) };
    let first_scale = p.scales.at::<u8>([outer, inner, row, if N == 1 { col } else { left + own_col }]);
    let scale_at = |i: usize| first_scale.at(i as u64 * p.scales.strides[3]).cast::<f32>();
    let mut scales = [0.0; N];
    if p.pass == Pass::Values {
        (0..N).for_each(|i| scales[i] = if has_scale(i) { scale_at(i).read(0) } else { 1.0 });
    } else {
        for piece in &numbers {
            (0..PIECE as usize).for_each(|i| scales[i % N] = scales[i % N].max(rounding::finite(piece[i]).abs()));
        }
        team_maxima(p.team_bits, &mut scales);
        for i in 0..N {
            if p.pass != Pass::Maxima {
                scales[i] = rounding::scale_for(scales[i], p.format);
            }
            if member < N as u32 && has_scale(i) {
                scale_at(i).write(0, scales[i]);
            }
        }
    }
    if matches!(p.pass, Pass::Whole | Pass::Values) {
        // Either is near enough. Eight divisions are slow, but without even one `ptxas` starts too much at once, and spills.
        let invert = |scale: f32| if N == 1 { 1.0 / scale } else { float::reciprocal(scale) };
        let reciprocals = scales.map(invert);
        let scaled = |piece: [f32; 8]| core::array::from_fn(|i| divide(piece[i], scales[i % N], reciprocals[i % N]));
        let rounded = |format: Format| numbers.map(|piece| rounding::to_fp8(scaled(piece), format, on_hopper));
        // With a branch for each piece, Hopper would round to both formats.
        let values = if on_hopper && p.format == Format::E4m3 {
            rounded(Format::E4m3)
        } else {
            rounded(if on_hopper { Format::E5m2 } else { p.format })
        };
        // Finding the pieces again spares the registers that they would have held.
        piece::write(p, &pieces(thread::opaque(member), &p.values), values);
    }
}

/// A team may have all the threads. Rounding without Hopper's instructions takes more registers than 1024 would leave.
const fn for_blocks(arch: u32) -> Needs {
    let threads = if arch == 90 { 1024 } else { 512 };
    Needs { arch, shared_bytes: threads / 32 * 4, ..Needs::threads(threads) }
}

const fn for_columns(arch: u32) -> Needs {
    Needs { arch, threads: THREADS, min_blocks: 3, shared_bytes: THREADS / 32 * COLUMNS * 4 }
}

kernel! {
    /// For any card.
    pub static BLOCKS: Kernel<Quantize> = |p| quantize::<1>(p, false), "quantize_blocks", for_blocks(70)
}

kernel! {
    /// For blocks of one column.
    pub static BY_COLUMNS: Kernel<Quantize> = |p| quantize::<8>(p, false), "quantize_columns", for_columns(70)
}

kernel! {
    /// For Hopper.
    pub static BLOCKS_SM90: Kernel<Quantize> = |p| quantize::<1>(p, true), "quantize_blocks_sm90", for_blocks(90)
}

kernel! {
    /// For blocks of one column, on Hopper.
    pub static BY_COLUMNS_SM90: Kernel<Quantize> = |p| quantize::<8>(p, true), "quantize_columns_sm90", for_columns(90)
}

/// All of them.
pub static KERNELS: &[&KernelInfo] = &[&BLOCKS.info, &BY_COLUMNS.info, &BLOCKS_SM90.info, &BY_COLUMNS_SM90.info];
