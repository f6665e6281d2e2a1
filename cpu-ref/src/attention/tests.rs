use super::{Attention, Expected, Visibility};
use crate::Element;
use crate::tensor::Tensor;

const TYPES: [Element; 3] = [Element::F32, Element::F16, Element::Bf16];
/// The verdicts on O, lse, dQ, dK and dV.
const ALL_FAIL: [bool; 5] = [false; 5];

/// Q, K, V and dO, with two query heads over one of keys.
fn random(element: Element, queries: usize, keys: usize, size: usize) -> [Tensor; 4] {
    let [q, d_output] = [0, 1].map(|seed| Tensor::random([1, 2, queries, size], element, seed));
    let [k, v] = [2, 3].map(|seed| Tensor::random([1, 1, keys, size], element, seed));
    [q, k, v, d_output]
}

fn attention<'a>(element: Element, [q, k, v, d_output]: &'a [Tensor; 4], visibility: &'a Visibility) -> Attention<'a> {
    let scale = (q.extents()[3] as f32).sqrt().recip();
    Attention { element, q, k, v, scale, mask: None, visibility, d_output: Some(d_output) }
}

fn window(left: Option<u32>, right: Option<u32>) -> Visibility {
    Visibility { window: [left, right], ..Visibility::default() }
}

fn results(attention: &Attention) -> Vec<Tensor> {
    attention.expected().iter().map(Expected::rounded).collect()
}

fn passes(right: &[Expected], results: &[Tensor]) -> Vec<bool> {
    right.iter().zip(results).map(|(right, result)| right.check(result).passed()).collect()
}

#[test]
fn a_small_case_has_the_values_worked_out_on_paper() {
    let column = |values: &[f32]| Tensor::new([1, 1, values.len(), 1], values.to_vec());
    let inputs = [&[1.0, 1.0, 1.0][..], &[0.0, 3f32.ln()], &[4.0, 8.0], &[0.0; 3]].map(column);
    let expected = attention(Element::F32, &inputs, &window(None, Some(0))).expected();
    assert!(expected[0].check(&column(&[0.0, 4.0, 7.0])).passed());
    assert!(expected[1].check(&column(&[f32::NEG_INFINITY, 0.0, 4f32.ln()])).passed());
    for wrong in [[1e-30, 4.0, 7.0], [0.0, f32::NAN, 7.0], [0.0, 4.0, 7.002]] {
        assert!(!expected[0].check(&column(&wrong)).passed());
    }
    assert!(!expected[1].check(&column(&[f32::MIN, 0.0, 4f32.ln()])).passed());
}

#[test]
fn gradients_agree_with_differences() {
    let (inputs, band) = (random(Element::F32, 3, 5, 4), window(Some(2), Some(1)));
    let loss = |inputs: &[Tensor; 4]| -> f32 {
        let output = &results(&attention(Element::F32, inputs, &band))[0];
        output.values().iter().zip(inputs[3].values()).map(|(o, d)| o * d).sum()
    };
    for (which, gradient) in results(&attention(Element::F32, &inputs, &band))[2..].iter().enumerate() {
        for (at, gradient) in gradient.values().iter().enumerate() {
            let [above, below] = [0.01, -0.01].map(|step| {
                let mut moved = inputs.clone();
                moved[which].values_mut()[at] += step;
                loss(&moved)
            });
            assert!(((above - below) / 0.02 - gradient).abs() < 1e-3, "input {which} at {at}");
        }
    }
}

#[test]
fn the_check_catches_a_dropped_term() {
    let mask = Tensor::from_fn([1, 1, 1, 1000], |[.., key]| if key == 617 { f32::NEG_INFINITY } else { 0.0 });
    for element in TYPES {
        let (inputs, all) = (random(element, 8, 1000, 64), Visibility::default());
        let right = attention(element, &inputs, &all);
        assert_eq!(passes(&right.expected(), &results(&right)), [true; 5]);
        assert_eq!(passes(&right.expected(), &results(&Attention { mask: Some(&mask), ..right })), ALL_FAIL);
    }
}

#[test]
fn the_check_catches_a_mask_that_is_off_by_one_and_a_wrong_scale() {
    for element in TYPES {
        let (inputs, band) = (random(element, 8, 600, 64), window(Some(500), Some(0)));
        let right = attention(element, &inputs, &band);
        for [left, right_reach] in [[501, 0], [499, 0], [500, 1]] {
            let other = Attention { visibility: &window(Some(left), Some(right_reach)), ..right };
            assert_eq!(passes(&right.expected(), &results(&other)), ALL_FAIL, "{element:?} {left} {right_reach}");
        }
        assert_eq!(passes(&right.expected(), &results(&Attention { scale: right.scale * 1.03, ..right })), ALL_FAIL);
    }
}

#[test]
fn a_sample_catches_a_mask_that_is_off_by_one_and_any_element_left_unwritten() {
    for element in TYPES {
        let (inputs, causal) = (random(element, 200, 200, 8), window(None, Some(0)));
        let right = attention(element, &inputs, &causal);
        let mut good = results(&right);
        let sample = right.sampled(Some([&good[0], &good[1]]));
        assert_eq!(passes(&sample, &good), [true; 5]);
        assert_eq!(passes(&sample, &results(&Attention { visibility: &window(None, Some(1)), ..right })), ALL_FAIL);
        // Of each two rows, one is outside the sample.
        for row in [100, 101] {
            let was = std::mem::replace(&mut good[3].values_mut()[8 * row], f32::NAN);
            assert_eq!(passes(&sample, &good), [true, true, true, false, true]);
            good[3].values_mut()[8 * row] = was;
        }
    }
}

#[test]
fn offsets_and_lengths_say_what_a_query_sees() {
    let packed = Visibility {
        offsets: Some([vec![1, 3, 2, 8], vec![-5, 4, 6, 99]]),
        key_lengths: Some(vec![3, 2, 100]),
        window: [Some(2), Some(0)],
    };
    let keys = packed.keys(0, [10, 12]);
    assert_eq!([0, 1, 2, 3, 7, 8].map(|query| keys[query].clone()), [0..0, 0..2, 0..3, 6..8, 9..12, 0..0]);
    for visibility in [packed, window(None, None), window(None, Some(0)), window(Some(1), Some(30))] {
        for rows in [[10, 12], [40, 7], [3, 0]] {
            let counted: usize = visibility.keys(0, rows).iter().map(|keys| keys.len()).sum();
            assert_eq!(visibility.pairs(0, rows), counted as f64);
        }
    }
}
