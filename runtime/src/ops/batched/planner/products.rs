//! A batch or a set of groups, as its planners see it.

use kernels_gpu::device::Global;
use kernels_gpu::gemm::batch::{Cut, Scheduler, Stacks};
use kernels_gpu::gemm::{Gemm, Matrix, Output};

use crate::Card;
use crate::ops::gemm::{self, Place, Product, View};
use crate::plan::{Arguments, Setting};

/// The place of the groups' ends among a call's operands. A, B and C come first.
const ENDS: usize = 3;

/// The longest sum for tensor cores, which truncate as they add. These kernels never cut k into parts.
pub(super) const MOST_TERMS: u32 = 1 << 20;

/// Many products of one type and layout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Products {
    pub cut: Cut,
    /// The first of them, with the alignments that all have. Where groups divide a side, it is whole here.
    pub first: Product,
    /// The same, as the caller has it.
    pub plain: gemm::Problem,
    /// The products along each batch axis. Groups lie along the second.
    pub counts: [u32; 2],
    /// The bytes from one A, B and C to the next along those.
    pub steps: [[u64; 2]; 3],
    ends_stride: u64,
}

impl Products {
    /// Here `steps` count elements.
    pub fn new(cut: Cut, mut plain: gemm::Problem, counts: [u32; 2], steps: [[u64; 2]; 3], ends_stride: u64) -> Self {
        let sizes = [plain.dtype, plain.dtype, plain.out_dtype].map(|dtype| dtype.size() as u64);
        // Only an empty tensor's steps can overflow.
        let steps = [0, 1, 2].map(|place| steps[place].map(|step| step.wrapping_mul(sizes[place])));
        for (storage, [outer, inner]) in [&mut plain.a, &mut plain.b, &mut plain.c].into_iter().zip(steps) {
            storage.alignment = 1 << (u64::from(storage.alignment) | outer | inner).trailing_zeros();
        }
        let first = Product::of(&gemm::Problem { k: if plain.alpha_is_zero { 0 } else { plain.k }, ..plain });
        Self { cut, first, plain, counts, steps, ends_stride }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        u64::from(self.counts[0]) * u64::from(self.counts[1])
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.plain.m == 0 || self.plain.n == 0 || (self.count() == 0 && self.cut != Cut::Rows)
    }

    /// Whether all sums have no terms.
    pub fn has_no_terms(&self) -> bool {
        self.first.a.cols == 0 || self.count() == 0
    }

    /// Whether tensor cores may add up all of k.
    pub fn is_short_enough(&self) -> bool {
        self.plain.k <= MOST_TERMS
    }

    /// Cᵀ = Bᵀ·Aᵀ, if that has C by rows. Groups of rows can't be turned.
    pub fn with_c_by_rows(self) -> Self {
        let [a, b, c] = self.steps;
        match self.first.c.is_by_rows() || self.cut == Cut::Rows {
            true => self,
            false => Self { first: self.first.transposed(), steps: [b, a, c], ..self },
        }
    }

    /// m, n and k of an average product, and how many products there are. Groups without rows don't count.
    pub fn typical(&self) -> ([f64; 3], f64) {
        let ([m, n, k], count) = (self.first.shape().map(f64::from), self.count().max(1) as f64);
        match self.cut {
            Cut::Batch => ([m, n, k], count),
            Cut::Rows => ([(m / count).max(1.0), n, k], count.min(m)),
            Cut::Depth => ([m, n, k / count], count),
        }
    }

    /// How many tiles and steps of this size a product has along m, n and k. A group's last is half full on average.
    pub fn pieces(&self, size: [u32; 3]) -> [f64; 3] {
        let (shape, _) = self.typical();
        [0, 1, 2].map(|side| match (self.cut, side, shape[side] / f64::from(size[side])) {
            (Cut::Rows, 0, pieces) | (Cut::Depth, 2, pieces) => (pieces + 0.5).max(1.0),
            (.., pieces) => pieces.ceil(),
        })
    }

    /// The microseconds in which each matrix crosses the memory bus once.
    pub fn memory_us(&self, card: &Card) -> f64 {
        let Product { a, b, c, reads_c, .. } = self.first;
        let bytes = |view: View, steps: [u64; 2]| {
            let distinct = |axis: usize| if steps[axis] == 0 { 1.0 } else { f64::from(self.counts[axis]) };
            view.bytes() * (distinct(0) * distinct(1)).min(self.typical().1)
        };
        let passes = if reads_c { 2.0 } else { 1.0 };
        card.transfer_us(bytes(a, self.steps[0]) + bytes(b, self.steps[1]) + passes * bytes(c, self.steps[2]))
    }

    /// How a launch for these differs from one for a batch.
    pub fn setting(&self) -> Setting {
        Setting::On(["batch", "groups-of-rows", "groups-along-k"][self.cut as usize])
    }

    /// The list of tiles of this size, unless it is too long. [`bind`](Self::bind) gives it the groups' ends.
    pub fn scheduler(&self, tile: [u32; 2], band: u32) -> Option<Scheduler> {
        Scheduler::new(self.cut, self.counts, self.first.shape(), tile, band, self.ends_stride)
    }

    /// As a kernel takes them.
    pub fn bind(&self, mut scheduler: Scheduler, arguments: &Arguments) -> Stacks {
        let (Product { a, b, c, .. }, [alpha, beta, ..]) = (self.first, arguments.scalars);
        // An empty sum times an infinite α must not be a NaN.
        let alpha = if a.cols == 0 { 0.0 } else { alpha };
        let c = Output { matrix: matrix(c, arguments), dtype: c.dtype, alpha, beta };
        scheduler.ends = Global::new(arguments.address(ENDS));
        Stacks { first: Gemm { a: matrix(a, arguments), b: matrix(b, arguments), c }, steps: self.steps, scheduler }
    }
}

/// A view in one call.
pub(super) fn matrix(view: View, arguments: &Arguments) -> Matrix<u8> {
    let View { rows, cols, row_stride, col_stride, .. } = view;
    let address = match view.place {
        Place::A => arguments.address(0),
        Place::B => arguments.address(1),
        Place::C => arguments.address(2),
        Place::Scratch(offset) => arguments.scratch + offset,
    };
    Matrix { data: Global::new(address), rows, cols, row_stride, col_stride }
}
