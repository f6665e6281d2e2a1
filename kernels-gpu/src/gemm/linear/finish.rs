//! An epilogue's operands and outputs in global memory, with any strides and types.

use core::array::from_fn;

use super::{Element, Epilogue, MOST_OPERANDS};
use crate::device::float::{Bf16, DType, Element as _, F16};
use crate::device::{Global, Plain};

/// A value for each element of the output. A vector has a stride of zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Array {
    /// Null if the call has none.
    pub data: Global<u8>,
    /// Elements from one row to the next, and from one column to the next.
    pub strides: [u64; 2],
    /// Never `Tf32`.
    pub dtype: DType,
    /// Whether rows are contiguous, and start at multiples of four elements' size.
    pub has_quads: bool,
}

impl Array {
    /// Reads as zeros.
    pub const ABSENT: Self = Self { data: Global::new(0), strides: [0; 2], dtype: DType::F32, has_quads: false };

    /// Whether the call has it.
    #[inline]
    pub fn is_there(&self) -> bool {
        self.data.address() != 0
    }

    #[inline]
    pub(super) fn at<T: Plain>(&self, [row, col]: [u32; 2]) -> Global<T> {
        self.data.cast().at(u64::from(row) * self.strides[0] + u64::from(col) * self.strides[1])
    }

    /// Visits those of some places that lie within `size`. They count from `corner`.
    #[inline]
    fn visit<T: Plain, const N: usize>(
        &self,
        corner: [u32; 2],
        places: [[u32; 2]; N],
        size: [u32; 2],
        mut visit: impl FnMut(usize, Global<T>),
    ) {
        let (first, room) = (self.at::<T>(corner), [0, 1].map(|axis| size[axis].saturating_sub(corner[axis])));
        for i in 0..N {
            let [down, across] = places[i];
            if (down < room[0]) & (across < room[1]) {
                visit(i, first.at(u64::from(down) * self.strides[0] + u64::from(across) * self.strides[1]));
            }
        }
    }

    /// The bits at those places, and zeros beyond the edges.
    #[inline]
    pub(super) fn gather<const N: usize>(&self, corner: [u32; 2], places: [[u32; 2]; N], size: [u32; 2]) -> [u32; N] {
        let mut bits = [0; N];
        if self.is_there() && self.dtype == DType::F32 {
            self.visit(corner, places, size, |i, at: Global<u32>| bits[i] = at.read(0));
        } else if self.is_there() {
            self.visit(corner, places, size, |i, at: Global<u16>| bits[i] = at.read(0).into());
        }
        bits
    }

    /// The reverse of [`gather`](Self::gather).
    #[inline]
    pub(super) fn scatter<const N: usize>(
        &self,
        corner: [u32; 2],
        places: [[u32; 2]; N],
        size: [u32; 2],
        values: [f32; N],
    ) {
        if self.dtype == DType::F32 {
            self.visit(corner, places, size, |i, at: Global<f32>| at.write(0, values[i]));
        } else {
            let bits = self.narrow(values);
            self.visit(corner, places, size, |i, at: Global<u16>| at.write(0, bits[i]));
        }
    }

    /// The bits of up to four neighbours in a row, from a multiple of four on. Nothing waits for them until they are
    /// [widened](Self::widen).
    #[inline]
    pub(super) fn read_quad(&self, at: [u32; 2], count: u32) -> [u32; 4] {
        if !self.is_there() {
            [0; 4]
        } else if self.dtype == DType::F32 {
            self.quad::<u32>(at, count)
        } else {
            self.quad::<u16>(at, count).map(u32::from)
        }
    }

    #[inline]
    fn quad<T: Plain + Default>(&self, at: [u32; 2], count: u32) -> [T; 4] {
        let first = self.at::<T>(at);
        if self.has_quads && count >= 4 {
            return first.cast().read(0);
        }
        from_fn(|i| if (i as u32) < count { first.read(i as u64 * self.strides[1]) } else { T::default() })
    }

    #[inline]
    fn widen<const N: usize>(&self, bits: [u32; N]) -> [f32; N] {
        if self.dtype == DType::F16 {
            return from_fn(|i| F16(bits[i] as u16).to_f32());
        }
        let shift = if self.dtype == DType::Bf16 { 16 } else { 0 };
        from_fn(|i| f32::from_bits(bits[i] << shift))
    }

    /// Rounds to a 16-bit type.
    #[inline]
    fn narrow<const N: usize>(&self, values: [f32; N]) -> [u16; N] {
        match self.dtype == DType::F16 {
            true => from_fn(|i| F16::from_f32(values[i]).0),
            false => from_fn(|i| Bf16::from_f32(values[i]).0),
        }
    }

    /// The reverse of [`read_quad`](Self::read_quad).
    #[inline]
    pub(super) fn write_quad(&self, at: [u32; 2], count: u32, values: [f32; 4]) {
        if self.dtype == DType::F32 { self.put(at, count, values) } else { self.put(at, count, self.narrow(values)) }
    }

    #[inline]
    fn put<T: Plain>(&self, at: [u32; 2], count: u32, values: [T; 4]) {
        let first = self.at::<T>(at);
        if self.has_quads && count >= 4 {
            return first.cast().write(0, values);
        }
        for i in 0..4 {
            if (i as u32) < count {
                first.write(i as u64 * self.strides[1], values[i]);
            }
        }
    }
}

/// All that an epilogue reads and writes. Rows and columns are the kernel's.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Finish {
    /// The output.
    pub out: Array,
    /// The value before the activation, and the second sum of a gated pair.
    pub kept: [Array; 2],
    /// An operand may be the output itself.
    pub operands: [Array; MOST_OPERANDS],
    /// The output's rows and columns.
    pub size: [u32; 2],
    /// See [`Element::scalars`].
    pub scalars: [f32; 4],
    /// See [`Epilogue::prepare`].
    pub setting: u32,
    /// Whether the kernel's rows are the caller's columns.
    pub is_transposed: bool,
}

impl Finish {
    /// Of an empty output.
    pub const NOTHING: Self = Self {
        out: Array::ABSENT,
        kept: [Array::ABSENT; 2],
        operands: [Array::ABSENT; MOST_OPERANDS],
        size: [0; 2],
        scalars: [0.0; 4],
        setting: 0,
        is_transposed: false,
    };

    /// The output's values.
    #[inline]
    pub(super) fn apply<E: Epilogue, const N: usize>(&self, elements: &[Element; N]) -> [f32; N] {
        let sums = E::prepare(self.setting, elements);
        from_fn(|i| E::apply(Element { sum: sums[i], ..elements[i] }))
    }

    /// The values that each operand's bits stand for.
    #[inline]
    pub(super) fn widen<E: Epilogue, const N: usize>(
        &self,
        bits: &[[u32; N]; MOST_OPERANDS],
    ) -> [[f32; N]; MOST_OPERANDS] {
        from_fn(|i| if i < E::OPERANDS.len() { self.operands[i].widen(bits[i]) } else { [0.0; N] })
    }

    #[inline]
    pub(super) fn element(&self, [sum, up]: [f32; 2], at: [u32; 2], operands: [f32; MOST_OPERANDS]) -> Element {
        let [row, col] = if self.is_transposed { [at[1], at[0]] } else { at };
        Element { sum, up, row, col, operands, scalars: self.scalars }
    }
}

/// What goes into [`Finish::kept`].
#[inline]
pub(super) fn kept(element: &Element, which: usize) -> f32 {
    if which == 0 { element.sum + element.operands[0] } else { element.up }
}
