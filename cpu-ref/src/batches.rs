//! The check of a plain product, applied to each product of a batch or of a set of groups.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

use crate::tensor::Tensor;
use crate::{Coverage, Element, Layout, Product, Verdict, View};

/// The operands of many products. Their last two axes are the matrices', and an extent of one serves any index.
#[derive(Clone, Copy)]
pub struct Products<'a> {
    /// A and B.
    pub inputs: [&'a Tensor; 2],
    /// Their type.
    pub element: Element,
    /// The result.
    pub c: &'a Tensor,
    /// Its type.
    pub out_element: Element,
    /// How much of it to compare.
    pub coverage: Coverage,
}

/// The verdict on all products, and the number of the one that is worst.
pub struct Finding(pub Verdict, usize);

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.passed() { self.0.fmt(f) } else { write!(f, "{}, in product {}", self.0, self.1) }
    }
}

/// Some rows and columns of one of a tensor's matrices, as bytes.
struct Part(Element, Layout, Vec<u8>);

impl Part {
    fn of(tensor: &Tensor, element: Element, batch: [usize; 2], rows: Range<usize>, cols: Range<usize>) -> Self {
        let layout = Layout::row_major(rows.len(), cols.len());
        let mut bytes = vec![0; rows.len() * cols.len() * element.size()];
        let [outer, inner] = [0, 1].map(|axis| if tensor.extents()[axis] == 1 { 0 } else { batch[axis] });
        for (row, to) in rows.zip(bytes.chunks_mut(cols.len().max(1) * element.size())) {
            element.store(to, 1, &tensor.row(outer, inner, row)[cols.clone()]);
        }
        Self(element, layout, bytes)
    }

    fn view(&self) -> View<'_> {
        View::new(self.0, self.1, &self.2).expect("the bytes were made for this layout")
    }
}

/// The groups that these ends make of `0..whole`. None starts before the last one's end, or ends after `whole`.
pub fn groups(ends: &[i32], whole: usize) -> Vec<Range<usize>> {
    let mut start = 0;
    let group = |&end: &i32| {
        let group = start..(end.max(0) as usize).clamp(start, whole);
        start = group.end;
        group
    };
    ends.iter().map(group).collect()
}

impl Products<'_> {
    /// C = α·A·B + β·(what C held `before`), for each matrix of C.
    pub fn check_batch(&self, alpha: f32, beta: f32, before: Option<&Tensor>) -> Finding {
        let ([outer, inner, m, _], k) = (self.c.extents(), self.inputs[0].extents()[3]);
        let before = before.map(|before| (beta, before));
        self.each(outer * inner, &|index| {
            let batch = [index / inner.max(1), index % inner.max(1)];
            self.check(outer * inner, batch, [0..m, 0..if alpha == 0.0 { 0 } else { k }], alpha, before)
        })
    }

    /// Each group of the rows has its own B, and those after the last are zero.
    pub fn check_rows(&self, ends: &[i32]) -> Finding {
        let [_, _, rows, k] = self.inputs[0].extents();
        let groups = groups(ends, rows);
        let rest = groups.last().map_or(0, |last| last.end)..rows;
        self.each(groups.len() + 1, &|index| {
            let spans = groups.get(index).map_or([rest.clone(), 0..0], |group| [group.clone(), 0..k]);
            self.check(groups.len().max(1), [0, index], spans, 1.0, None)
        })
    }

    /// Each group along k has its own C.
    pub fn check_depths(&self, ends: &[i32]) -> Finding {
        let [_, _, m, k] = self.inputs[0].extents();
        let groups = groups(ends, k);
        self.each(groups.len(), &|index| self.check(groups.len(), [0, index], [0..m, groups[index].clone()], 1.0, None))
    }

    fn each(&self, count: usize, check: &(dyn Fn(usize) -> Verdict + Sync)) -> Finding {
        let worse =
            |a: Finding, b: Finding| Finding(a.0.merge(b.0), if b.0.max_error > a.0.max_error { b.1 } else { a.1 });
        let worst = (0..count).into_par_iter().map(|index| Finding(check(index), index)).reduce_with(worse);
        worst.unwrap_or_else(|| Finding(self.check(1, [0; 2], [0..0, 0..0], 1.0, None), 0))
    }

    /// One of `count` products.
    fn check(
        &self,
        count: usize,
        batch: [usize; 2],
        [rows, depths]: [Range<usize>; 2],
        alpha: f32,
        before: Option<(f32, &Tensor)>,
    ) -> Verdict {
        let cols = 0..self.c.extents()[3];
        let a = Part::of(self.inputs[0], self.element, batch, rows.clone(), depths.clone());
        let b = Part::of(self.inputs[1], self.element, batch, depths, cols.clone());
        let output = |c: &Tensor| Part::of(c, self.out_element, batch, rows.clone(), cols.clone());
        let before = before.map(|(beta, c)| (beta, output(c)));
        let product = Product::new(a.view(), b.view()).alpha(alpha);
        let product = before.as_ref().map_or(product, |(beta, c)| product.beta(*beta, c.view()));
        product.check_among(count, output(self.c).view(), self.coverage)
    }
}

#[test]
fn catches_a_row_in_the_wrong_group_and_a_rest_that_is_not_zero() {
    let (a, b) =
        (Tensor::new([1, 1, 4, 1], vec![1.0, 2.0, 3.0, f32::NAN]), Tensor::new([1, 2, 1, 1], vec![10.0, 100.0]));
    let passes = |c: [f32; 4], ends: &[i32]| {
        let (c, element) = (&Tensor::new([1, 1, 4, 1], c.into()), Element::F32);
        Products { inputs: [&a, &b], element, c, out_element: element, coverage: Coverage::Full }
            .check_rows(ends)
            .0
            .passed()
    };
    assert!(passes([10.0, 200.0, 300.0, 0.0], &[1, 3]) && passes([10.0, 20.0, 0.0, 0.0], &[2, 1]));
    assert!(!passes([10.0, 20.0, 300.0, 0.0], &[1, 3]) && !passes([10.0, 200.0, 300.0, 1e-30], &[1, 3]));
    assert_eq!(groups(&[-3, 2, 1, 9, 4], 5), [0..0, 0..2, 2..2, 2..5, 5..5]);
}
