//! A problem's tensors as plain products and the epilogue's kernels take them.

use kernels_gpu::device::Global;
use kernels_gpu::gemm::linear::{Array, Finish, Span};

use super::call::{FIRST_OPERAND, KEPT, OUT, UP, WEIGHT, X};
use super::{Activation, Problem};
use crate::DType;
use crate::ops::gemm::{self, Storage};
use crate::plan::Arguments;

/// A value for each element of the output, at an address that isn't known yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot {
    /// The operand that holds it, or else the scratch memory.
    pub place: Option<usize>,
    /// Bytes into the scratch memory, or an operand's address past a multiple of 16.
    pub offset: u64,
    /// Never `Tf32`.
    pub dtype: DType,
    pub strides: [u64; 2],
}

impl Slot {
    pub fn transposed_if(self, applies: bool) -> Self {
        Self { strides: if applies { [self.strides[1], self.strides[0]] } else { self.strides }, ..self }
    }

    /// Whether rows are contiguous, and start at multiples of so many elements.
    pub fn is_aligned(&self, elements: u64) -> bool {
        let bytes = elements * self.dtype.size() as u64;
        self.strides[1] == 1 && self.strides[0].is_multiple_of(elements) && self.offset.is_multiple_of(bytes)
    }

    pub fn storage(&self) -> Storage {
        Storage::new(self.offset, self.strides[0], self.strides[1])
    }

    pub fn address(&self, arguments: &Arguments) -> u64 {
        self.place.map_or(arguments.scratch + self.offset, |place| arguments.address(place))
    }

    pub fn bind(slot: Option<Self>, arguments: &Arguments) -> Array {
        slot.map_or(Array::ABSENT, |slot| {
            let Self { dtype, strides, .. } = slot;
            Array { data: Global::new(slot.address(arguments)), strides, dtype, has_quads: slot.is_aligned(4) }
        })
    }
}

impl Problem {
    /// The tensor at a place as a matrix, as the caller sees it.
    pub(super) fn slot(&self, place: usize) -> Option<Slot> {
        let operand = place.checked_sub(FIRST_OPERAND);
        if operand.is_some_and(|index| self.call.in_place[index]) {
            return self.slot(OUT);
        }
        let tensor = self.call.tensors[place]?;
        let dtype = if tensor.kind.size() == 2 { self.dtype } else { DType::F32 };
        let [.., down, across] = tensor.steps();
        let is_by_row = operand.is_some_and(|index| self.call.epilogue.0.operands[index] == Span::Rows);
        Some(
            Slot { place: Some(place), offset: tensor.address, dtype, strides: [down, across] }
                .transposed_if(is_by_row),
        )
    }

    pub(super) fn out(&self) -> Slot {
        self.slot(OUT).expect("every call has an output")
    }

    /// Whether the output's columns are more nearly contiguous than its rows.
    pub(super) fn is_by_columns(&self) -> bool {
        let ([m, n, _], [down, across]) = (self.shape, self.out().strides);
        m > 1 && (n == 1 || down < across)
    }

    /// The places of the one or two weights.
    pub(super) fn weights(&self) -> &'static [usize] {
        if self.call.tensors[UP].is_some() { &[WEIGHT, UP] } else { &[WEIGHT] }
    }

    /// The plain product of x and the weight at a place.
    pub(super) fn product(&self, weight: usize, into: Slot) -> gemm::Problem {
        let [a, b] = [self.call.given(X), self.call.given(weight).t()]
            .map(|tensor| Storage::new(tensor.address, tensor.strides()[0], tensor.strides()[1]));
        let ([m, n, k], dtype, out_dtype, c) = (self.shape, self.dtype, into.dtype, into.storage());
        gemm::Problem { m, n, k, dtype, out_dtype, a, b, c, alpha_is_zero: false, beta_is_zero: true }
    }

    /// The bytes that the epilogue reads and writes, besides the sums.
    pub(super) fn epilogue_bytes(&self) -> f64 {
        let matrices = (0..self.call.tensors.len()).filter(|place| ![X, WEIGHT, UP].contains(place));
        let matrices = matrices.filter_map(|place| self.slot(place));
        let side = |slot: &Slot, axis: usize| if slot.strides[axis] == 0 { 1.0 } else { f64::from(self.shape[axis]) };
        matrices.map(|slot| side(&slot, 0) * side(&slot, 1) * slot.dtype.size() as f64).sum()
    }

    /// Makes the epilogue's parameter, for a kernel that may have the output on its side.
    pub(super) fn finish(&self, is_transposed: bool) -> impl Fn(&Arguments) -> Finish + Send + Sync + use<> {
        let slot = |place: usize| self.slot(place).map(|slot| slot.transposed_if(is_transposed));
        let (out, kept, operands) = (slot(OUT), KEPT.map(slot), std::array::from_fn(|i| slot(FIRST_OPERAND + i)));
        let ([m, n, _], setting) = (self.shape, self.call.activation.map_or(0, Activation::setting));
        move |arguments| Finish {
            out: Slot::bind(out, arguments),
            kept: kept.map(|slot| Slot::bind(slot, arguments)),
            operands: operands.map(|slot| Slot::bind(slot, arguments)),
            size: if is_transposed { [n, m] } else { [m, n] },
            scalars: arguments.scalars,
            setting,
            is_transposed,
        }
    }
}
