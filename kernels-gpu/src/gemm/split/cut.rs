//! Cuts f32 operands into f16 pieces, keeping their layout.
//!
//! A *line* is a row of A or a column of B. Its largest element is scaled to between 2¹⁴ and 2¹⁵, near the top of f16's
//! range. The high piece is the scaled element rounded to f16, and the low piece is the rest, rounded again.

use crate::device::float::{self, F16};
use crate::device::{Global, Plain, Shared, thread, warp};
use crate::gemm::Matrix;
use crate::{Needs, kernel};

/// A scaled element of this size or more is *big*: within about a thousandth of its line's largest.
const BIG: f32 = 32.0;

/// A scaled element below this is *lossy*, unless it is zero: its low piece is subnormal, and it keeps under 22 bits.
const LOSSY: f32 = 0.125;

/// What cutting found out about a line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Line {
    /// Undoes the scaling. Zero for a line of zeros, and infinite for one that can't be scaled.
    pub factor: f32,
    /// Its big elements.
    pub big: u32,
    /// Its lossy elements.
    pub lossy: u32,
    unused: u32,
}

// SAFETY: four numbers of four bytes.
unsafe impl Plain for Line {}

impl Line {
    /// Reads the factor alone.
    #[track_caller]
    pub(super) fn factor_at(line: Global<Self>) -> f32 {
        line.cast().read(0)
    }

    /// A line whose largest magnitude has these bits, and its scale.
    fn with_largest(bits: u32) -> (Self, f32) {
        let power = |exponent: u32| f32::from_bits(exponent << 23);
        let (factor, scale) = match bits >> 23 {
            exponent @ 15..255 => (power(exponent - 14), power(268 - exponent)),
            _ if bits == 0 => (0.0, 0.0),
            _ => (f32::INFINITY, 0.0),
        };
        (Self { factor, ..Self::default() }, scale)
    }

    /// Counts an element, and returns it scaled.
    fn admit(&mut self, value: f32, scale: f32) -> f32 {
        let scaled = value * scale;
        self.big += u32::from(scaled.abs() >= BIG);
        self.lossy += u32::from(scaled.abs() < LOSSY && value != 0.0);
        scaled
    }
}

/// One operand to cut.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Cut {
    /// The operand, turned so that its rows are the more contiguous.
    pub from: Matrix<f32>,
    /// The high pieces, in contiguous rows that are padded to a multiple of 64.
    pub high: Matrix<F16>,
    /// The low pieces, laid out alike.
    pub low: Global<F16>,
    /// One for each line.
    pub lines: Global<Line>,
    /// Where lines are columns: each one's largest magnitude in each band of rows, padded as `high` is.
    pub largest: Global<u32>,
    /// Where lines are columns: the rows in a band.
    pub band: u32,
}

/// Loads of 16 bytes that a thread has in flight.
const BATCH: usize = 4;

/// As integers, magnitudes keep their order, and infinities and NaNs come out on top.
fn magnitude(value: f32) -> u32 {
    value.abs().to_bits()
}

impl Cut {
    /// Groups of four neighbours, with zeros from row `end` on and beyond the last column.
    #[track_caller]
    fn load(&self, end: u32, place: impl Fn(u32) -> [u32; 2]) -> [[f32; 4]; BATCH] {
        let from = Matrix { rows: end, ..self.from };
        let mut quads = [[0.0; 4]; BATCH];
        for i in 0..BATCH {
            let [row, col] = place(i as u32);
            if from.has_aligned_rows(16) && from.contains(row, col + 3) {
                quads[i] = from.at(row, col).cast().read(0);
            } else if from.contains(row, col) {
                quads[i] = core::array::from_fn(|j| from.get_or_zero(row, col + j as u32));
            }
        }
        quads
    }

    #[track_caller]
    fn store(&self, [row, col]: [u32; 2], scaled: [f32; 4]) {
        let high = [0, 2].map(|i| float::pack::<F16>(scaled[i], scaled[i + 1]));
        let low = [0, 1].map(|i| {
            let [first, second] = float::unpack::<F16>(high[i]);
            float::pack::<F16>(scaled[2 * i] - first, scaled[2 * i + 1] - second)
        });
        let index = u64::from(row) * self.high.row_stride + u64::from(col);
        self.high.data.at(index).cast().write(0, high);
        self.low.at(index).cast().write(0, low);
    }
}

/// Combines values over the threads that share a y. Each value needs a slot of its own, of 32 words, from `slot` on.
#[track_caller]
pub(super) fn along_x<const N: usize>(
    values: [u32; N],
    slot: u32,
    combine: impl Fn(u32, u32) -> u32 + Copy,
) -> [u32; N] {
    let (values, warps, lane) = (warp::reduce_each(values, combine), thread::block_dim_x() / 32, warp::lane_id());
    if warps == 1 {
        return values;
    }
    let results = |i: usize| Shared::<u32>::base().at((slot + i as u32) * 32 + thread::thread_idx_y() * warps);
    if lane == 0 {
        (0..N).for_each(|i| results(i).write(thread::thread_idx_x() / 32, values[i]));
    }
    thread::sync_threads();
    warp::reduce_each(core::array::from_fn(|i| if lane < warps { results(i).read(lane) } else { 0 }), combine)
}

/// Lines are rows: each y of a block takes one. It is read forwards for its largest element and cut backwards, so that
/// its end is still in registers and the rest in cache.
fn cut_rows(p: &Cut) {
    thread::follow_previous_kernel();
    let (row, span) =
        (thread::block_idx_x() * thread::block_dim_y() + thread::thread_idx_y(), thread::block_dim_x() * 4);
    let place = |start: u32| move |i: u32| [row, start + i * span + thread::thread_idx_x() * 4];
    let (mut start, mut largest, mut quads) = (0, 0, [[0.0; 4]; BATCH]);
    while start < p.from.cols {
        quads = p.load(p.from.rows, place(start));
        largest = quads.as_flattened().iter().fold(largest, |largest, &value| largest.max(magnitude(value)));
        start += span * BATCH as u32;
    }

    let (mut line, scale) = Line::with_largest(along_x([largest], 0, u32::max)[0]);
    loop {
        start -= span * BATCH as u32;
        for i in 0..BATCH {
            let [row, col] = place(start)(i as u32);
            if p.from.contains(row, col) {
                p.store([row, col], quads[i].map(|value| line.admit(value, scale)));
            }
        }
        if start == 0 {
            break;
        }
        quads = p.load(p.from.rows, place(start - span * BATCH as u32));
    }
    [line.big, line.lossy] = along_x([line.big, line.lossy], 1, u32::wrapping_add);
    if thread::thread_idx_x() == 0 && row < p.from.rows {
        p.lines.write(row.into(), line);
    }
}

/// Where lines are columns, a block of 32 × `DEPTH` threads takes `WIDTH` columns of one band.
pub const DEPTH: u32 = 8;

/// See [`DEPTH`].
pub const WIDTH: u32 = 128;

/// Combines four values over the threads that share an x. Each use needs a `slot` of its own.
#[track_caller]
fn along_y(values: [u32; 4], slot: u32, combine: impl Fn(u32, u32) -> u32) -> [u32; 4] {
    let results = Shared::<[u32; 4]>::base().at(slot * DEPTH * 32 + thread::thread_idx_x());
    results.write(thread::thread_idx_y() * 32, values);
    thread::sync_threads();
    (0..DEPTH).map(|y| results.read(y * 32)).fold([0; 4], |a, b| core::array::from_fn(|j| combine(a[j], b[j])))
}

/// This thread's first column, and its band's first row and end.
fn patch(p: &Cut) -> (u32, u32, u32) {
    let top = thread::block_idx_y() * p.band;
    (thread::block_idx_x() * WIDTH + thread::thread_idx_x() * 4, top, p.from.rows.min(top + p.band))
}

/// Lines are columns, which no block sees whole. So this first pass finds each band's largest elements.
fn scan_columns(p: &Cut) {
    thread::follow_previous_kernel();
    let (col, top, end) = patch(p);
    let (mut row, mut largest) = (top + thread::thread_idx_y(), [0; 4]);
    while row < end {
        for quad in &p.load(end, |i| [row + i * DEPTH, col]) {
            largest = core::array::from_fn(|j| largest[j].max(magnitude(quad[j])));
        }
        row += DEPTH * BATCH as u32;
    }
    let largest = along_y(largest, 0, u32::max);
    if thread::thread_idx_y() == 0 && col < p.high.cols {
        p.largest
            .at(u64::from(thread::block_idx_y()) * u64::from(p.high.cols) + u64::from(col))
            .cast()
            .write(0, largest);
    }
    // The second pass counts by adding.
    let line = col + thread::thread_idx_y();
    if thread::block_idx_y() == 0 && thread::thread_idx_y() < 4 && line < p.from.cols {
        p.lines.write(line.into(), Line::default());
    }
}

/// The second pass. It goes up its band, whose end is the likeliest to be in L2 still.
fn cut_columns(p: &Cut) {
    thread::follow_previous_kernel();
    let ((col, top, end), y) = (patch(p), thread::thread_idx_y());
    let (mut band, mut largest) = (y, [0; 4]);
    while band < thread::grid_dim_y() && col < p.high.cols {
        let found: [u32; 4] = p.largest.at(u64::from(band) * u64::from(p.high.cols) + u64::from(col)).cast().read(0);
        largest = core::array::from_fn(|j| largest[j].max(found[j]));
        band += DEPTH;
    }
    let mut lines = along_y(largest, 0, u32::max).map(Line::with_largest);

    for batch in (0..(end - top).div_ceil(DEPTH * BATCH as u32)).rev() {
        let place = |i: u32| [top + (batch * BATCH as u32 + i) * DEPTH + y, col];
        let quads = p.load(end, place);
        for i in 0..BATCH {
            if place(i as u32)[0] < end && col < p.high.cols {
                p.store(place(i as u32), core::array::from_fn(|j| lines[j].0.admit(quads[i][j], lines[j].1)));
            }
        }
    }

    let big = along_y(lines.map(|(line, _)| line.big), 1, u32::wrapping_add);
    let lossy = along_y(lines.map(|(line, _)| line.lossy), 2, u32::wrapping_add);
    for j in 0..4 {
        if y == j as u32 && col + y < p.from.cols {
            let words = p.lines.at((col + y).into()).cast::<u32>();
            if thread::block_idx_y() == 0 {
                words.write(0, lines[j].0.factor.to_bits());
            }
            words.atomic_add(1, big[j]);
            if lossy[j] > 0 {
                words.atomic_add(2, lossy[j]);
            }
        }
    }
}

kernel! {
    /// A block is any multiple of 32 wide.
    pub static CUT_ROWS: Kernel<Cut> = cut_rows, "split_cut_rows",
        Needs { arch: 90, threads: 1024, min_blocks: 1, shared_bytes: 3 * 32 * 4 }
}

const COLUMNS: Needs = Needs { arch: 90, threads: 32 * DEPTH, min_blocks: 3, shared_bytes: 3 * DEPTH * WIDTH * 4 };

kernel! {
    /// The grid's y counts bands.
    pub static SCAN_COLUMNS: Kernel<Cut> = scan_columns, "split_scan_columns", COLUMNS
}

kernel! {
    /// Launched as [`SCAN_COLUMNS`] is.
    pub static CUT_COLUMNS: Kernel<Cut> = cut_columns, "split_cut_columns", COLUMNS
}
