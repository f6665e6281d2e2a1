//! The reference against a plain triple loop, and the check against results that must fail.

use crate::*;

const ELEMENTS: [Element; 4] = [Element::F32, Element::Tf32, Element::F16, Element::Bf16];

fn filled(element: Element, layout: Layout, distribution: Distribution, role: Role) -> Matrix {
    let mut matrix = Matrix::zeros(element, layout).unwrap();
    matrix.bytes_mut().fill(0xff); // NaN in every type, which padding keeps
    matrix.fill(distribution, role, 7);
    matrix
}

fn operands(element: Element, [m, n, k]: [usize; 3], distribution: Distribution) -> (Matrix, Matrix) {
    let a = filled(element, Layout::row_major(m, k), distribution, Role::A);
    (a, filled(element, Layout::col_major(k, n), distribution, Role::B))
}

/// What a plain kernel computes from the first `k` steps.
fn f32_kernel(a: &Matrix, b: &Matrix, k: usize, output: Element) -> Matrix {
    let input = |x| if a.element() == Element::Tf32 { element::round_tf32(x) } else { x };
    let mut c = Matrix::zeros(output, Layout::row_major(a.layout().rows, b.layout().cols)).unwrap();
    c.fill_with(&|i, j| (0..k).map(|l| input(a.get(i, l)) * input(b.get(l, j))).sum::<f32>().into());
    c
}

fn passes(product: Product, c: &Matrix) -> bool {
    let verdict = product.check(c.view(), Coverage::Full);
    assert_eq!(verdict.failed, product.reference(Coverage::Full).check(c.view()).failed);
    verdict.passed()
}

#[test]
fn the_reference_is_the_triple_loop_for_any_strides() {
    let (m, n, k) = (131, 37, 70);
    let padded = Layout { row_stride: 3 * k, col_stride: 2, offset: 5, ..Layout::row_major(m, k) };
    let repeated = Layout { row_stride: 0, ..Layout::row_major(m, k) };
    for layout in [Layout::row_major(m, k), Layout::col_major(m, k), padded, repeated] {
        for element in [Element::F32, Element::F16, Element::Bf16] {
            let a = filled(element, layout, Distribution::Uniform, Role::A);
            let b = filled(element, Layout::row_major(k, n), Distribution::Uniform, Role::B);
            let before = filled(element, Layout::col_major(m, n), Distribution::Uniform, Role::C);
            let product = Product::new(a.view(), b.view()).alpha(0.5).beta(-2.0, before.view());
            let r = product.evaluate(Element::F32).unwrap();
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let sum: f64 = (0..k).map(|l| f64::from(a.get(i, l)) * f64::from(b.get(l, j))).sum();
                assert_eq!(r.get(i, j), (0.5 * sum - 2.0 * f64::from(before.get(i, j))) as f32);
            }
        }
    }
}

#[test]
fn a_right_kernel_passes_on_all_data() {
    for distribution in Distribution::ALL {
        for element in ELEMENTS {
            let (a, b) = operands(element, [9, 21, 700], distribution);
            let c = f32_kernel(&a, &b, 700, element);
            assert_eq!(c.view().count_non_finite(), 0, "{distribution:?} {element:?}");
            assert!(passes(Product::new(a.view(), b.view()), &c), "{distribution:?} {element:?}");
        }
    }
}

#[test]
fn skipping_the_last_k_writing_nan_or_writing_zeros_fails() {
    for element in ELEMENTS {
        let (a, b) = operands(element, [20, 20, 300], Distribution::Uniform);
        let product = Product::new(a.view(), b.view());
        let mut c = f32_kernel(&a, &b, 299, element);
        assert!(!passes(product, &c));
        for value in [f32::NAN, f32::INFINITY, 0.0] {
            c.fill_constant(value);
            assert!(!passes(product, &c));
        }
    }
}

#[test]
fn tf32_arithmetic_fails_as_f32() {
    let (a, b) = operands(Element::Tf32, [20, 20, 300], Distribution::Uniform);
    let c = f32_kernel(&a, &b, 300, Element::F32);
    let (a, b) = (a.view().convert(Element::F32).unwrap(), b.view().convert(Element::F32).unwrap());
    assert!(!passes(Product::new(a.view(), b.view()), &c));
}

#[test]
fn a_large_row_does_not_hide_a_wrong_small_one() {
    let (mut a, mut b) = operands(Element::F32, [2, 1, 4], Distribution::Uniform);
    a.fill_with(&|row, _| [1e10, 1e-10][row]);
    b.fill_constant(1.0);
    let product = Product::new(a.view(), b.view());
    let mut c = product.evaluate(Element::F32).unwrap();
    c.set(1, 0, 4e-10 * 1.00009);
    assert!(passes(product, &c));
    c.set(1, 0, 4e-10 * 1.00011);
    let worst = product.check(c.view(), Coverage::Full).worst.unwrap();
    assert_eq!((worst.row, worst.col), (1, 0));
}

#[test]
fn a_sum_that_cancels_is_judged_by_its_peak() {
    let (mut a, mut b) = operands(Element::F32, [1, 1, 2048], Distribution::Uniform);
    a.fill_with(&|_, l| if l < 1024 { 1.0 } else { -1.0 });
    b.fill_constant(1.0);
    let product = Product::new(a.view(), b.view());
    let mut c = product.evaluate(Element::F32).unwrap();
    c.set(0, 0, 0.102);
    assert!(passes(product, &c));
    c.set(0, 0, 0.103);
    assert!(!passes(product, &c));
}

#[test]
fn an_infinity_belongs_in_its_own_row_with_its_own_sign() {
    let (mut a, b) = operands(Element::F32, [3, 3, 5], Distribution::Positive);
    a.set(1, 2, f64::INFINITY);
    let product = Product::new(a.view(), b.view());
    let right = f32_kernel(&a, &b, 5, Element::F32);
    assert!(passes(product, &right));
    for (row, value) in [(0, f64::INFINITY), (1, f64::NEG_INFINITY), (1, 3e38)] {
        let mut c = right.clone();
        c.set(row, 1, value);
        assert!(!passes(product, &c), "{row} {value}");
    }
}

#[test]
fn zero_factors_keep_nan_out() {
    let (mut a, b) = operands(Element::F32, [3, 3, 3], Distribution::Uniform);
    let mut nan = a.clone();
    nan.fill_constant(f32::NAN);
    let plain = f32_kernel(&a, &b, 3, Element::F32);
    assert!(passes(Product::new(a.view(), b.view()).beta(0.0, nan.view()), &plain));
    a.fill_constant(f32::NAN);
    assert!(passes(Product::new(a.view(), b.view()).alpha(0.0).beta(1.0, plain.view()), &plain));
    assert!(!passes(Product::new(a.view(), b.view()).alpha(0.0), &nan));
}

#[test]
fn empty_products_pass() {
    for shape in [[0, 3, 3], [3, 0, 3], [3, 3, 0]] {
        let (a, b) = operands(Element::F16, shape, Distribution::Cancelling);
        assert!(passes(Product::new(a.view(), b.view()), &f32_kernel(&a, &b, shape[2], Element::F16)));
    }
}

#[test]
fn a_sample_finds_a_wrong_tile_and_any_nan() {
    let (a, b) = operands(Element::F32, [1100, 1100, 4], Distribution::Uniform);
    let product = Product::new(a.view(), b.view());
    let (right, reference) = (product.evaluate(Element::F32).unwrap(), product.reference(Coverage::Sample));
    let verdict = reference.check(right.view());
    assert!(verdict.passed() && verdict.compared < 1100 * 1100 / 3);

    let mut c = right.clone();
    (0..256).for_each(|i| c.set(512 + i / 16, 48 + i % 16, 9.0));
    assert!(!reference.check(c.view()).passed());
    // At most one of these four is in the sample.
    for (row, col) in [(600, 600), (600, 601), (601, 600), (601, 601)] {
        let mut c = right.clone();
        c.set(row, col, f64::NAN);
        assert!(!reference.check(c.view()).passed() && !product.check(c.view(), Coverage::Sample).passed());
    }
}

#[test]
fn the_tolerance_grows_with_a_long_k() {
    assert_eq!(tolerance(Element::F16, 8192), 1e-4);
    assert_eq!(tolerance(Element::Tf32, 16_384), 2e-4);
    assert_eq!(tolerance(Element::F32, 65_536), 1e-4);
    assert_eq!(tolerance(Element::Bf16, 1 << 30), 1e-2);
}

#[test]
fn a_wider_tolerance_forgives_a_second_rounding_but_not_a_missing_product() {
    let (a, b) = operands(Element::F32, [20, 20, 64], Distribution::Uniform);
    let product = Product::new(a.view(), b.view());
    let rounded_early = f32_kernel(&a, &b, 64, Element::F16).view().convert(Element::F32).unwrap();
    assert!(!passes(product, &rounded_early) && passes(product.tolerating(4e-3), &rounded_early));
    assert!(!passes(product.tolerating(4e-3), &f32_kernel(&a, &b, 63, Element::F32)));
}

#[test]
fn errors_are_relative_to_the_sum_of_magnitudes() {
    let (mut a, mut b) = operands(Element::F32, [2, 2, 2], Distribution::Uniform);
    a.fill_with(&|_, l| [2.0, -2.0][l]);
    b.fill_constant(1.0);
    let product = Product::new(a.view(), b.view());
    let (mut c, yardstick) = (product.evaluate(Element::F32).unwrap(), product.yardstick(Coverage::Full));
    c.set(0, 1, 1.0);
    assert_eq!(yardstick.measure(c.view()), Errors { rms: 0.125, worst: 0.25, elements: 4 });
    c.set(0, 1, f64::NAN);
    assert_eq!(yardstick.measure(c.view()).worst, f64::INFINITY);
}

#[test]
fn fills_depend_on_seed_and_role_but_not_on_layout() {
    let fill = |layout, role| filled(Element::F32, layout, Distribution::Uniform, role);
    let a = fill(Layout::row_major(200, 600), Role::A);
    assert_eq!(a.bytes(), fill(Layout::col_major(200, 600), Role::A).view().convert(Element::F32).unwrap().bytes());
    let mut other = fill(a.layout(), Role::B);
    assert_ne!(a.bytes(), other.bytes());
    other.fill(Distribution::Uniform, Role::A, 8);
    assert_ne!(a.bytes(), other.bytes());
}

#[test]
fn fills_have_the_moments_of_their_distributions() {
    let third = 1.0 / 3.0;
    for (distribution, mean, square) in
        [(Distribution::Uniform, 0.0, third), (Distribution::Positive, 0.5, third), (Distribution::Normal, 0.0, 1.0)]
    {
        let a = filled(Element::F32, Layout::row_major(400, 400), distribution, Role::A);
        let moment = |p| (0..160_000).map(|i| f64::from(a.get(i / 400, i % 400)).powi(p)).sum::<f64>() / 160_000.0;
        assert!((moment(1) - mean).abs() < 0.01 && (moment(2) - square).abs() < 0.01, "{distribution:?}");
    }
}

#[test]
fn impossible_matrices_are_errors() {
    assert!(Matrix::zeros(Element::F32, Layout::row_major(1 << 31, 1 << 31)).is_err());
    assert!(Matrix::from_bytes(Element::F32, Layout::row_major(2, 2), vec![0; 15]).is_err());
}
