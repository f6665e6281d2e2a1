//! What every kernel for FP8 is told, besides its matrices.

use crate::device::Global;
use crate::device::float::{Bf16, DType, Element, F16};
use crate::gemm::Matrix;

/// The terms that tensor cores add up before the sum moves to f32. It is also the side of a block that has one scale.
pub const STEP: u32 = 128;

/// A kind of FP8. Its number is its bits of exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Format {
    /// It has one NaN of each sign, and no infinity.
    E4m3 = 4,
    /// The upper half of an f16.
    E5m2 = 5,
}

/// The scales of A, whose *lines* are its rows, or of B, whose lines are its columns. A stride of zero repeats one.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Scales {
    /// The first.
    pub data: Global<f32>,
    /// From the scale of some lines to that of the next ones.
    pub line_stride: u64,
    /// From one [`STEP`] of k to the next.
    pub step_stride: u64,
    /// From one group to the next.
    pub group_stride: u64,
    /// 2 to the power of this many lines share a scale.
    pub line_bits: u32,
}

impl Scales {
    /// Where one is.
    #[inline]
    pub fn at(&self, group: u32, line: u32, step: u32) -> Global<f32> {
        let within = u64::from(line >> self.line_bits) * self.line_stride + u64::from(step) * self.step_stride;
        self.data.at(u64::from(group) * self.group_stride + within)
    }

    /// The same for A's, which have no groups and serve one line each.
    #[inline]
    pub fn of_line(&self, line: u32, step: u32) -> Global<f32> {
        self.data.at(u64::from(line) * self.line_stride + u64::from(step) * self.step_stride)
    }
}

/// A number to add to each column.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Bias {
    /// The first, or null.
    pub data: Global<u8>,
    /// Bytes from one to the next.
    pub stride: u64,
    /// Their type.
    pub dtype: DType,
}

impl Bias {
    /// Whether there is any.
    #[inline]
    pub fn is_some(&self) -> bool {
        self.data.address() != 0
    }

    /// Starts to read a column's. Converting it waits for memory, so that is left to [`widen`].
    #[inline]
    pub fn bits(&self, col: u32) -> u32 {
        read_bits(self.data.at(u64::from(col) * self.stride), self.dtype)
    }
}

/// All that turns the products of bytes into numbers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Factors {
    /// Of A and B.
    pub scales: [Scales; 2],
    /// Added last.
    pub bias: Bias,
    /// Of A and B.
    pub formats: [Format; 2],
}

impl Factors {
    /// Holds their place in a parameter until the addresses are known.
    pub const UNSET: Self = Self {
        scales: [Scales { data: Global::new(0), line_stride: 0, step_stride: 0, group_stride: 0, line_bits: 0 }; 2],
        bias: Bias { data: Global::new(0), stride: 0, dtype: DType::F32 },
        formats: [Format::E4m3; 2],
    };
}

/// A division of A's rows among several Bs.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Groups {
    /// Each group's end.
    pub ends: Global<i32>,
    /// From one end to the next.
    pub stride: u64,
    /// Groups. The rows after the last form one more, which is all zeros.
    pub count: u32,
    /// If not, there is one group with all the rows.
    pub has_ends: bool,
}

impl Groups {
    /// The group, first row and end of the `nth` tile, if each group starts a new one. Ends that fall or overshoot are clamped.
    #[inline]
    pub fn find(&self, mut nth: u32, tile_rows: u32, rows: u32) -> Option<[u32; 3]> {
        let (mut group, mut start) = (0, 0);
        while group <= self.count {
            let is_given = self.has_ends && group < self.count;
            let end = if is_given { self.ends.read(u64::from(group) * self.stride).max(0) as u32 } else { rows };
            let end = end.max(start).min(rows);
            let tiles = (end - start).div_ceil(tile_rows);
            if nth < tiles {
                return Some([group, start + nth * tile_rows, end]);
            }
            (group, start, nth) = (group + 1, end, nth - tiles);
        }
        None
    }
}

/// An element of a type that is known only now.
#[inline]
fn read_bits(place: Global<u8>, dtype: DType) -> u32 {
    if dtype.size() == 4 { place.cast().read(0) } else { place.cast::<u16>().read(0).into() }
}

/// Its value.
#[inline]
pub(in crate::gemm) fn widen(bits: u32, dtype: DType) -> f32 {
    match dtype {
        DType::F16 => F16(bits as u16).to_f32(),
        DType::Bf16 => Bf16(bits as u16).to_f32(),
        _ => f32::from_bits(bits),
    }
}

/// Sixteen bytes of a row, from a column that is a multiple of 16. Beyond the edges they are zero.
#[inline]
pub(super) fn sixteen(from: &Matrix<u8>, row: u32, col: u32) -> [u32; 4] {
    let (first, inside) = (from.at(row, col), if row < from.rows { from.cols.saturating_sub(col) } else { 0 });
    if inside >= 16 && from.has_aligned_rows(16) {
        return first.cast().read(0);
    }
    let mut bytes = [0; 16];
    for i in 0..16 {
        if (i as u32) < inside {
            bytes[i] = u32::from(first.read(i as u64 * from.col_stride));
        }
    }
    core::array::from_fn(|i| bytes[4 * i] | bytes[4 * i + 1] << 8 | bytes[4 * i + 2] << 16 | bytes[4 * i + 3] << 24)
}
