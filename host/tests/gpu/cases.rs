//! Inputs that have broken GEMM libraries, and the edge rules of BLAS, through every way to call.

use cpu_ref::{Coverage, Distribution, Element, Layout, Matrix, Product, Role};

use crate::callers::{Caller, Gemm};
use crate::{Tests, named};

pub const ALL: Tests<Caller> = named![
    partial_tiles,
    transposed_views,
    a_column_block,
    misaligned_operands,
    odd_strides,
    beta_zero_ignores_c,
    alpha_zero_ignores_a_and_b,
    empty_sums_and_results,
    infinity_stays_in_its_row,
    c_overlapping_itself_is_refused,
    wrong_shapes_and_variants_are_refused,
];

/// Inputs and outputs.
const TYPES: [(Element, Element); 5] = [
    (Element::F32, Element::F32),
    (Element::Tf32, Element::F32),
    (Element::F16, Element::F16),
    (Element::Bf16, Element::Bf16),
    (Element::F16, Element::F32),
];

/// Random elements, with NaN before, between and after them.
pub fn guarded(element: Element, layout: Layout, role: Role) -> Matrix {
    let mut matrix = Matrix::from_bytes(element, layout, vec![0xFF; layout.span(element) as usize + 64]).unwrap();
    matrix.fill(Distribution::Uniform, role, 1);
    matrix
}

fn dense(m: usize, n: usize, k: usize) -> [Layout; 3] {
    [Layout::row_major(m, k), Layout::row_major(k, n), Layout::row_major(m, n)]
}

fn padded(layout: Layout, padding: usize) -> Layout {
    Layout { row_stride: layout.cols + padding, offset: 64, ..layout }
}

impl Gemm {
    pub fn new((input, output): (Element, Element), [a, b, c]: [Layout; 3]) -> Self {
        let (a, b, c) = (guarded(input, a, Role::A), guarded(input, b, Role::B), guarded(output, c, Role::C));
        Self { variant: "auto", alpha: 1.0, a, b, beta: 0.0, c }
    }

    fn scaled(self) -> Self {
        Self { alpha: 0.7, beta: 1.3, ..self }
    }

    /// Asserts that C is right, and that nothing around it differs from `before`.
    #[track_caller]
    pub fn assert_right(&self, before: &Matrix) {
        let product = Product::new(self.a.view(), self.b.view()).alpha(self.alpha).beta(self.beta, before.view());
        let verdict = product.check(self.c.view(), Coverage::Auto);
        assert!(verdict.passed(), "{:?} × {:?} → {:?}: {verdict}", self.a, self.b, self.c);
        let [mut before, mut after] = [before.clone(), self.c.clone()];
        before.fill_constant(0.0);
        after.fill_constant(0.0);
        assert!(before.bytes() == after.bytes(), "memory around {:?} changed", self.c);
    }

    #[track_caller]
    fn passes(mut self, caller: Caller) -> Matrix {
        let before = self.c.clone();
        caller.run(&mut self).unwrap();
        self.assert_right(&before);
        self.c
    }

    #[track_caller]
    fn fails(mut self, caller: Caller, status: i32, words: &str) {
        let before = self.c.clone();
        let (got, message) = caller.run(&mut self).unwrap_err();
        assert!(got == status && message.contains(words), "status {got}: {message}");
        assert!(self.c.bytes() == before.bytes(), "a refusal changed C");
    }
}

#[track_caller]
fn passes_in_all_types(caller: Caller, layouts: [Layout; 3]) {
    for types in TYPES {
        Gemm::new(types, layouts).scaled().passes(caller);
    }
}

/// The padding holds NaN, so this also shows that it isn't read.
fn partial_tiles(caller: Caller) {
    passes_in_all_types(caller, dense(35, 79, 19).map(|layout| padded(layout, 5)));
    if !caller.is_emulated() {
        Gemm::new(TYPES[2], dense(1752, 4720, 584).map(|layout| padded(layout, 8))).passes(caller);
    }
}

fn transposed_views(caller: Caller) {
    passes_in_all_types(caller, [Layout::col_major(3, 2), Layout::row_major(2, 2), Layout::row_major(3, 2)]);
    passes_in_all_types(caller, [Layout::row_major(24, 16), Layout::col_major(16, 40), Layout::col_major(24, 40)]);
}

fn a_column_block(caller: Caller) {
    let [a, b, c] = dense(64, 256, 256);
    Gemm::new(TYPES[2], [Layout { row_stride: 1792, offset: 256, ..a }, b, c]).passes(caller);
}

fn misaligned_operands(caller: Caller) {
    for (types, shifted) in [TYPES[0], TYPES[2]].into_iter().flat_map(|types| [0, 1, 2].map(|i| (types, i))) {
        let mut layouts = dense(32, 48, 64);
        layouts[shifted].offset = 1;
        Gemm::new(types, layouts).scaled().passes(caller);
    }
}

fn odd_strides(caller: Caller) {
    let [a, b, c] = dense(17, 9, 24);
    passes_in_all_types(caller, [Layout { row_stride: 0, ..a }, Layout { col_stride: 0, ..b }, c]);
    let spread = |layout: Layout| Layout { row_stride: 3 * layout.cols + 1, col_stride: 3, ..layout };
    passes_in_all_types(caller, [a, b, c].map(spread));
}

fn beta_zero_ignores_c(caller: Caller) {
    for types in [TYPES[0], TYPES[2]] {
        let mut gemm = Gemm::new(types, dense(129, 129, 8));
        gemm.c.fill_constant(f32::NAN);
        assert_eq!(gemm.passes(caller).view().count_non_finite(), 0);
    }
}

fn alpha_zero_ignores_a_and_b(caller: Caller) {
    for types in TYPES {
        let mut gemm = Gemm { alpha: 0.0, beta: 2.0, ..Gemm::new(types, dense(9, 5, 16)) };
        gemm.a.fill_constant(f32::NAN);
        gemm.b.fill_constant(f32::NAN);
        let corner = gemm.c.get(8, 4);
        assert_eq!(gemm.passes(caller).get(8, 4), 2.0 * corner);
    }
}

fn empty_sums_and_results(caller: Caller) {
    for (m, n, k) in [(5, 3, 0), (0, 3, 4), (5, 0, 4), (0, 0, 0)] {
        passes_in_all_types(caller, dense(m, n, k));
    }
    let mut gemm = Gemm::new(TYPES[0], dense(5, 3, 0));
    gemm.c.fill_constant(f32::NAN);
    assert_eq!(gemm.passes(caller).get(4, 2), 0.0);
}

fn infinity_stays_in_its_row(caller: Caller) {
    for types in TYPES {
        let mut gemm = Gemm::new(types, dense(20, 24, 40));
        gemm.a.set(7, 33, f64::INFINITY);
        let c = gemm.passes(caller);
        assert!(c.view().count_non_finite() == 24 && c.get(7, 23).is_infinite());
    }
}

fn c_overlapping_itself_is_refused(caller: Caller) {
    let [a, b, c] = dense(4, 4, 4);
    for row_stride in [0, 3] {
        Gemm::new(TYPES[0], [a, b, Layout { row_stride, ..c }]).fails(caller, 2, "overlaps itself");
    }
}

fn wrong_shapes_and_variants_are_refused(caller: Caller) {
    let [a, b, c] = dense(4, 5, 6);
    Gemm::new(TYPES[0], [a, Layout::row_major(7, 5), c]).fails(caller, 2, "4×6");
    Gemm::new(TYPES[0], [a, b, Layout::row_major(5, 4)]).fails(caller, 2, "4×5");
    Gemm { variant: "fastest", ..Gemm::new(TYPES[0], [a, b, c]) }.fails(caller, 2, "fastest");
    Gemm { variant: "tiled", ..Gemm::new(TYPES[2], [a, b, c]) }.fails(caller, 2, "f16");
}
