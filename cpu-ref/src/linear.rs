//! The reference for a product with an epilogue.
//!
//! Each sum may be off by the plain product's tolerance times its scale. An element may be off by as much as that moves
//! the epilogue's value, by the tolerance times that value and a hundredth of its terms, and by one rounding.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rayon::prelude::*;

use crate::blocks::Block;
use crate::product::Expected;
use crate::sums::Weight;
use crate::tensor::Tensor;
use crate::{Coverage, Element, Layout, Product, Verdict, View, tolerance};

// SAFETY: the C library, which `std` links, has it with this signature, for any argument.
unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

/// The activation of this name. Any other name leaves `x` as it is.
pub fn activate(name: &str, x: f64) -> f64 {
    match name {
        "relu" if x < 0.0 => 0.0,
        "gelu" => x * erfc(-x * FRAC_1_SQRT_2) / 2.0,
        "gelu_tanh" => x * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3))).tanh()) / 2.0,
        "silu" => x / (1.0 + (-x).exp()),
        _ => x,
    }
}

/// From the two sums at a row and column, to the value there and the size of the terms that it was made of.
pub type Epilogue<'a> = &'a (dyn Fn([f64; 2], [usize; 2]) -> [f64; 2] + Sync);

/// x·weightᵀ, and for a gated pair x·upᵀ.
#[derive(Clone, Copy)]
pub struct Sums<'a> {
    /// The type of all three.
    pub element: Element,
    /// m × k.
    pub x: &'a Tensor,
    /// n × k.
    pub weight: &'a Tensor,
    /// Without it, the second sum is one.
    pub up: Option<&'a Tensor>,
    /// Whether the data allows no error but the output's rounding.
    pub is_exact: bool,
}

/// A tensor's last two axes.
fn view(tensor: &Tensor, element: Element) -> View<'_> {
    let [.., rows, cols] = tensor.extents();
    // SAFETY: an f32 has no padding, and bytes need no alignment.
    let bytes = unsafe { tensor.values().align_to::<u8>().1 };
    View::new(element, Layout::row_major(rows, cols), bytes).expect("a tensor is dense")
}

impl Sums<'_> {
    /// Judges `got`, which was stored as `output`.
    pub fn check(&self, epilogue: Epilogue, got: &Tensor, output: Element, coverage: Coverage) -> Verdict {
        let ([.., m, k], [.., n, _]) = (self.x.extents(), self.weight.extents());
        let (tolerance, coverage) = (tolerance(self.element, k), coverage.resolve([m, n, k]));
        let blank = Verdict { coverage, max_error: 0.0, tolerance, compared: 0, failed: 0, worst: None };
        let mut blocks = coverage.blocks([m, n, k]);
        if coverage == Coverage::Sample {
            let strange = got.values().iter().enumerate().filter(|(_, value)| !value.is_finite());
            blocks.extend(strange.take(1000).map(|(at, _)| Block { rows: vec![at / n], cols: vec![at % n] }));
        }
        let got = view(got, Element::F32).convert(output).expect("it is no larger than what it is made from");
        let judge = |block: &Block| blank.judge(block, &self.expect(block, epilogue, tolerance), got.view());
        blocks.par_iter().with_max_len(1).map(judge).reduce(|| blank, Verdict::merge)
    }

    fn expect(&self, block: &Block, epilogue: Epilogue, tolerance: f64) -> Vec<Expected> {
        let read_as = if self.element == Element::Tf32 { Element::Tf32 } else { Element::F32 };
        let with = |weight| Product::new(view(self.x, read_as), view(weight, read_as).transposed());
        let [sums, ups] =
            [Some(self.weight), self.up].map(|weight| weight.map(|it| with(it).expect(block, Weight::Squares)));
        let expected = block.places().enumerate().map(|(i, (row, col))| {
            let [sum, up] =
                [&sums, &ups].map(|all| all.as_ref().map_or(Expected { value: 1.0, scale: 0.0 }, |all| all[i]));
            let [value, terms] = epilogue([sum.value, up.value], [row, col]);
            let moved = |[a, b]: [f64; 2]| {
                let sums = [sum.value + a * tolerance * sum.scale, up.value + b * tolerance * up.scale];
                (epilogue(sums, [row, col])[0] - value).abs() / tolerance
            };
            let corners = &[[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]][..if ups.is_some() { 4 } else { 2 }];
            let scale = corners.iter().copied().map(moved).fold(value.abs(), f64::max) + terms / 100.0;
            Expected { value, scale: if self.is_exact { 0.0 } else { scale } }
        });
        expected.collect()
    }
}

/// activation(sum + bias)·up + residual, as an [`Epilogue`].
pub fn layer<'a>(
    bias: Option<&'a Tensor>,
    activation: &'a str,
    residual: Option<&'a Tensor>,
) -> impl Fn([f64; 2], [usize; 2]) -> [f64; 2] + Sync + 'a {
    move |[sum, up], [row, col]| {
        let [bias, residual] = [bias, residual].map(|of| of.map_or(0.0, |of| f64::from(of.get([0, 0, row, col]))));
        [activate(activation, sum + bias) * up + residual, (sum.abs() + bias.abs()) * up.abs() + residual.abs()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activations_have_their_known_values() {
        let known = [("relu", 0.0), ("gelu", -0.158_655_254), ("gelu_tanh", -0.158_808_009), ("silu", -0.268_941_421)];
        for (name, value) in known {
            assert!((activate(name, -1.0) - value).abs() < 1e-9 && activate(name, f64::NAN).is_nan(), "{name}");
        }
    }

    #[test]
    fn the_check_catches_what_a_kernel_might_get_wrong() {
        let (m, n, k) = (9, 24, 512);
        for element in [Element::Bf16, Element::F16, Element::F32] {
            let random = |rows, cols, seed| Tensor::random([1, 1, rows, cols], element, seed);
            let (x, bias, residual) = (random(m, k, 1).times(1.0 / 16.0), random(1, n, 2), random(m, n, 3));
            let (weight, up) = (random(n, k, 4), random(n, k, 5));
            // A kernel that adds `terms` terms, and treats the sums, the bias and the residual so.
            let passes = |terms: usize, kernel: &dyn Fn([f64; 4]) -> f64| {
                let got = residual.map(|[.., row, col], kept| {
                    let products = |weight: &Tensor| {
                        let pairs = x.row(0, 0, row).iter().zip(weight.row(0, 0, col));
                        f64::from(pairs.take(terms).map(|(a, b)| a * b).sum::<f32>())
                    };
                    element.round(kernel([
                        products(&weight),
                        products(&up),
                        bias.get([0, 0, 0, col]).into(),
                        kept.into(),
                    ]))
                });
                let sums = Sums { element, x: &x, weight: &weight, up: Some(&up), is_exact: false };
                sums.check(&layer(Some(&bias), "gelu", Some(&residual)), &got, element, Coverage::Full).passed()
            };
            let right = |[sum, up, bias, residual]: [f64; 4]| activate("gelu", sum + bias) * up + residual;
            assert!(passes(k, &right));
            assert!(!passes(k - 1, &right), "a dropped term");
            assert!(!passes(k, &|[sum, up, bias, residual]| right([up, sum, bias, residual])), "swapped weights");
            assert!(!passes(k, &|[sum, up, _, residual]| right([sum, up, 0.0, residual])), "no bias");
            assert!(!passes(k, &|[sum, up, bias, _]| right([sum, up, bias, 0.0])), "no residual");
            assert!(
                !passes(k, &|[sum, up, bias, kept]| activate("gelu_tanh", sum + bias) * up + kept),
                "the other GELU"
            );
            let rounded_twice =
                |[sum, up, bias, residual]: [f64; 4]| right([element.round(sum).into(), up, bias, residual]);
            assert_eq!(passes(k, &rounded_twice), element == Element::F32);
        }
    }
}
