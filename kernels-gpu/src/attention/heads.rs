//! The operands in global memory: arrays of batch × head × row × column, with any strides.

use core::array::from_fn;
use core::f32::consts::LN_2;

use crate::device::float::{Bf16, DType, Element, F16, fma, log2};
use crate::device::{Global, thread};

/// Q, K, V, a result or a gradient.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Heads {
    /// Of the first element. Zero for a result that nobody wants.
    pub address: u64,
    /// Bytes from one batch, head, row and column to the next.
    pub strides: [u64; 4],
    /// f32, f16 or bf16.
    pub dtype: DType,
}

impl Heads {
    /// No operand.
    pub const NONE: Self = Self { address: 0, strides: [0; 4], dtype: DType::F32 };

    /// `count` rows of one head, from row `first` on.
    #[inline]
    pub(super) fn rows(&self, [batch, head, first]: [u32; 3], count: u32) -> Rows {
        let [by_batch, by_head, by_row, by_col] = self.strides;
        let offset = u64::from(batch) * by_batch + u64::from(head) * by_head + u64::from(first) * by_row;
        Rows { address: self.address + offset, strides: [by_row, by_col], count, dtype: self.dtype }
    }
}

/// The rows that one sequence has in one head.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rows {
    address: u64,
    strides: [u64; 2],
    pub count: u32,
    pub dtype: DType,
}

impl Rows {
    /// The rows from `first` on.
    #[inline]
    pub fn skip(self, first: u32) -> Self {
        Self { address: self.at(first, 0).address(), count: self.count.saturating_sub(first), ..self }
    }

    #[inline]
    pub fn at(self, row: u32, col: u32) -> Global<u8> {
        Global::new(self.address + u64::from(row) * self.strides[0] + u64::from(col) * self.strides[1])
    }

    /// One element, or zero beyond the last row.
    #[track_caller]
    pub fn get(self, row: u32, col: u32) -> f32 {
        self.get_every::<1>(row, 0, col)[0]
    }

    /// The same for `N` rows that lie `apart`. All the loads start before any is waited for.
    #[track_caller]
    pub fn get_every<const N: usize>(self, first: u32, apart: u32, col: u32) -> [f32; N] {
        let present = |i: usize| first + i as u32 * apart < self.count;
        // Otherwise the compiler would work out every multiple of the step ahead of any loop, and keep them all.
        let step = u64::from(if N > 1 { thread::opaque(apart) } else { 0 }) * self.strides[0];
        let at = |i: usize| self.at(first, col).at(i as u64 * step);
        if self.dtype.size() == 4 {
            return from_fn(|i| if present(i) { at(i).cast().read(0) } else { 0.0 });
        }
        let bits: [u16; N] = from_fn(|i| if present(i) { at(i).cast().read(0) } else { 0 });
        bits.map(|bits| if self.dtype == DType::F16 { F16(bits).to_f32() } else { Bf16(bits).to_f32() })
    }

    /// Rounds and writes one element, unless it is beyond the last row.
    #[track_caller]
    pub fn set(self, row: u32, col: u32, value: f32) {
        if row >= self.count {
        } else if self.dtype.size() == 4 {
            self.at(row, col).cast().write(0, value);
        } else {
            let bits = if self.dtype == DType::F16 { F16::from_f32(value).0 } else { Bf16::from_f32(value).0 };
            self.at(row, col).cast().write(0, bits);
        }
    }

    /// Writes a row's log-sum-exp, given the score whose weight is one and the sum of the weights. Where rows have a
    /// second column the two stay apart, since beside a huge score the sum's logarithm would be rounded away.
    #[inline]
    #[track_caller]
    pub fn set_total(self, row: u32, top: f32, sum: f32) {
        let has_two = self.strides[1] != 0;
        self.at(row, 0).cast().write(0, if has_two { top } else { fma(log2(sum), LN_2, top) });
        if has_two {
            self.at(row, 1).cast().write(0, sum);
        }
    }
}

/// Offsets or lengths, as the caller gave them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Integers {
    /// Of the first i32, or zero if there are none.
    pub address: u64,
    /// Bytes from one to the next.
    pub stride: u64,
}

impl Integers {
    /// One of them, brought into `0..=most`.
    #[inline]
    #[track_caller]
    pub(super) fn get(self, index: u32, most: u32) -> u32 {
        (Global::<i32>::new(self.address + u64::from(index) * self.stride).read(0).max(0) as u32).min(most)
    }
}

/// What a mask's elements mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum MaskKind {
    /// There is no mask.
    None,
    /// Bytes: a query attends to a key unless theirs is zero.
    Boolean,
    /// Numbers that are added to the scores.
    Added,
}

/// A row for each query and a column for each key. A stride of zero broadcasts.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Mask {
    /// Where it is.
    pub values: Heads,
    /// What it holds.
    pub kind: MaskKind,
}

impl Mask {
    /// A score under the mask's element in `rows`. A hidden key's score is −∞ even if the key holds NaN.
    #[track_caller]
    pub(super) fn apply(&self, rows: Rows, [row, col]: [u32; 2], score: f32) -> f32 {
        let added = match self.kind {
            MaskKind::None => return score,
            MaskKind::Boolean if rows.at(row, col).read(0) == 0 => f32::NEG_INFINITY,
            MaskKind::Boolean => 0.0,
            MaskKind::Added => rows.get(row, col),
        };
        if added == f32::NEG_INFINITY { added } else { score + added }
    }
}
