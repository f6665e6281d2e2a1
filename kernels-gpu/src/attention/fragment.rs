//! A warp's 16 rows of sums, as `mma` and `wgmma` leave them in registers.
//!
//! Four neighbouring lanes, a *quad*, share two rows that lie eight apart. Of every eight columns a lane has two in
//! each row. So its value `i` is in its row `i / 2 % 2`, and [`col`]`(i)` columns after its first.

use core::array::from_fn;

use super::heads::Rows;
use super::problem::{Band, Problem, Sequence, Side};
use crate::device::float::{self, Bf16, DType, F16};
use crate::device::warp;

/// Which of the lane's two rows has value `i`.
#[inline]
pub const fn half(i: usize) -> usize {
    i / 2 % 2
}

#[inline]
pub const fn col(i: usize) -> u32 {
    (i / 4 * 8 + i % 2) as u32
}

/// One of the lane's rows, among the warp's 16.
#[inline]
pub fn lane_row(half: usize) -> u32 {
    warp::lane_id() / 4 + 8 * half as u32
}

/// The lane's first column.
#[inline]
pub fn lane_col() -> u32 {
    warp::lane_id() % 4 * 2
}

/// Combines the values of the quad.
#[inline]
#[track_caller]
pub fn along_row(value: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let pair = combine(value, warp::shuffle_xor(value, 1));
    combine(pair, warp::shuffle_xor(pair, 2))
}

/// Rounds two values to a 16-bit type.
#[inline]
#[track_caller]
fn pack(dtype: DType, low: f32, high: f32) -> u32 {
    if dtype == DType::F16 { float::pack::<F16>(low, high) } else { float::pack::<Bf16>(low, high) }
}

/// The two numbers in a word, or one f32 and a zero.
#[inline]
pub fn widen(dtype: DType, word: u32) -> [f32; 2] {
    match dtype {
        DType::F16 => float::unpack::<F16>(word),
        DType::Bf16 => float::unpack::<Bf16>(word),
        _ => [f32::from_bits(word), 0.0],
    }
}

/// Sums as the left operand of the next product: four words for each 16 columns. Only half of the `N` words are in
/// use, because an array's length can't be computed from a parameter; the others take no register.
#[derive(Clone, Copy)]
pub struct Packed<const N: usize>([u32; N]);

impl<const N: usize> Packed<N> {
    /// How many pieces of 16 columns there are.
    pub const PIECES: usize = N / 8;
    pub const ZERO: Self = Self([0; N]);

    /// Rounds sums to a 16-bit type. An operand is laid out as sums are, so no value changes lane.
    #[inline]
    #[track_caller]
    pub fn round(dtype: DType, values: &[f32; N]) -> Self {
        let mut words = [0; N];
        for i in 0..N / 2 {
            words[i] = pack(dtype, values[2 * i], values[2 * i + 1]);
        }
        Self(words)
    }

    #[inline]
    pub fn from_pieces(piece: impl Fn(usize) -> [u32; 4]) -> Self {
        let mut words = [0; N];
        for i in 0..Self::PIECES {
            words.as_chunks_mut().0[i] = piece(i);
        }
        Self(words)
    }

    #[inline]
    pub fn piece(&self, index: usize) -> [u32; 4] {
        self.0.as_chunks().0[index]
    }
}

#[inline]
pub fn scale_rows<const N: usize>(values: &mut [f32; N], factors: [f32; 2]) {
    for i in 0..N {
        values[i] *= factors[half(i)];
    }
}

/// The columns that each of the lane's rows sees, counted from the lane's first.
#[derive(Clone, Copy, Default)]
pub struct Sight {
    starts: [i32; 2],
    ends: [i32; 2],
}

impl Sight {
    /// For a warp whose queries start at `first`. Rows beyond the last are never stored, so they see what the last
    /// does, and need no hiding at every step.
    #[inline]
    pub fn of_queries(p: &Problem, sequence: &Sequence, first: u32) -> Self {
        let last = sequence.count[0].saturating_sub(1);
        Self::new(p.band(sequence, Side::Queries), from_fn(|half| (first + lane_row(half)).min(last)))
    }

    /// The same for keys. Rows beyond the last would add to dQ, so they see nothing.
    #[inline]
    pub fn of_keys(p: &Problem, sequence: &Sequence, first: u32) -> Self {
        Self::new(p.band(sequence, Side::Keys), from_fn(|half| first + lane_row(half)))
    }

    /// With nothing in sight of one of the rows.
    #[inline]
    pub fn blind(&mut self, half: usize) {
        self.ends[half] = -8;
    }

    #[inline]
    fn new(band: Band, rows: [u32; 2]) -> Self {
        let (reach, own) = (rows.map(|row| band.reach(row, 1)), |col: u32| col as i32 - lane_col() as i32);
        Self { starts: from_fn(|half| own(reach[half].start)), ends: from_fn(|half| own(reach[half].end)) }
    }

    /// Puts `hidden` wherever a row doesn't see a column, in a step that starts at column `first`. Most steps lie
    /// within the band, and pay for two comparisons only.
    #[inline]
    pub fn hide<const N: usize>(&self, values: &mut [f32; N], first: u32, hidden: f32) {
        let [starts, ends] = [self.starts, self.ends].map(|edges| edges.map(|edge| edge - first as i32));
        if ends[0].min(ends[1]) <= col(N - 1) as i32 {
            for i in 0..N {
                values[i] = if (col(i) as i32) < ends[half(i)] { values[i] } else { hidden };
            }
        }
        if starts[0].max(starts[1]) > 0 {
            for i in 0..N {
                values[i] = if col(i) as i32 >= starts[half(i)] { values[i] } else { hidden };
            }
        }
    }
}

/// Writes the warp's rows to the first 16 of `to`, which must be contiguous and aligned to 16 bytes. The values are
/// those of the columns from `first` on, and are left off from `size` on.
#[track_caller]
pub fn store<const N: usize>(dtype: DType, to: Rows, values: &[f32; N], first: u32, size: u32) {
    if dtype.size() == 4 {
        return store_f32(to, values, first, size);
    }
    for half in 0..2 {
        let (row, present) = (to.at(lane_row(half), 0).cast::<u16>(), lane_row(half) < to.count);
        for turn in 0..N / 16 {
            let pair = |group: usize| pack(dtype, values[4 * group + 2 * half], values[4 * group + 2 * half + 1]);
            let words = transpose(from_fn(|group| pair(4 * turn + group)));
            let col = first + 32 * turn as u32 + 4 * lane_col();
            if present && col < size {
                row.at(col.into()).cast().write(0, words);
            }
        }
    }
}

#[track_caller]
fn store_f32<const N: usize>(to: Rows, values: &[f32; N], first: u32, size: u32) {
    for half in 0..2 {
        let row = to.at(lane_row(half), 0).cast::<f32>().at((first + lane_col()).into());
        let size = if lane_row(half) < to.count { size - first } else { 0 };
        for i in (0..N / 4).map(|group| 4 * group + 2 * half) {
            if col(i) < size {
                row.at(col(i).into()).cast().write(0, [values[i], values[i + 1]]);
            }
        }
    }
}

/// Lane `q` of a quad gets word `q` of each of the four, which makes 16 neighbouring bytes of its pairs.
#[inline]
#[track_caller]
fn transpose([a, b, c, d]: [u32; 4]) -> [u32; 4] {
    let ([a, b], [c, d]) = (trade(a, b, 1), trade(c, d, 1));
    let ([a, c], [b, d]) = (trade(a, c, 2), trade(b, d, 2));
    [a, b, c, d]
}

/// Of two lanes that differ in `bit`, the lower gets both low words, and the upper both high ones.
#[inline]
#[track_caller]
fn trade(low: u32, high: u32, bit: u32) -> [u32; 2] {
    let upper = warp::lane_id() & bit != 0;
    let theirs = warp::shuffle_xor(if upper { low } else { high }, bit);
    [if upper { theirs } else { low }, if upper { high } else { theirs }]
}
