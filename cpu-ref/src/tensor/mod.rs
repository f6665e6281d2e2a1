//! Dense arrays of up to four axes, for the references of operations other than a plain product.

mod format;

use rayon::prelude::*;

pub use self::format::Format;
use crate::Element;
use crate::fill::mix;

/// Values in order, with the last axis running fastest. Fewer than four axes are led by extents of one.
#[derive(Clone, Debug)]
pub struct Tensor {
    extents: [usize; 4],
    values: Vec<f32>,
}

impl Tensor {
    /// The tensor with `value(place)` at each place.
    pub fn from_fn(extents: [usize; 4], value: impl FnMut([usize; 4]) -> f32) -> Self {
        Self { extents, values: places(extents).map(value).collect() }
    }

    /// Seeded values, uniform with a variance of one, and rounded to `element`.
    pub fn random(extents: [usize; 4], element: Element, seed: u64) -> Self {
        Self::seeded(extents, seed, &|bits| element.round(bits as i64 as f64 / i64::MAX as f64 * 3f64.sqrt()))
    }

    /// Seeded integers from −`most` to `most`, whose sums are exact.
    pub fn integers(extents: [usize; 4], most: u16, seed: u64) -> Self {
        Self::seeded(extents, seed, &|bits| (bits % (2 * u64::from(most) + 1)) as f32 - f32::from(most))
    }

    fn seeded(extents: [usize; 4], seed: u64, value: &(dyn Fn(u64) -> f32 + Sync)) -> Self {
        let (first, mut values) = (mix(seed).wrapping_add(1), vec![0.0; extents.iter().product()]);
        in_chunks(&mut values, &|start, chunk| {
            chunk.iter_mut().zip(start as u64..).for_each(|(x, i)| *x = value(mix(first.wrapping_add(i))));
        });
        Self { extents, values }
    }

    /// These values, in order. Panics if there are too few or too many.
    pub fn new(extents: [usize; 4], values: Vec<f32>) -> Self {
        assert_eq!(values.len(), extents.iter().product(), "the values of a tensor of {extents:?}");
        Self { extents, values }
    }

    /// With every value multiplied by `factor`.
    pub fn times(mut self, factor: f32) -> Self {
        self.values.iter_mut().for_each(|value| *value *= factor);
        self
    }

    /// All values, in order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The same, to change.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// The tensor with `change(place, value)` in place of each value.
    pub fn map(&self, change: impl Fn([usize; 4], f32) -> f32) -> Self {
        Self::from_fn(self.extents, |place| change(place, self.get(place)))
    }

    /// Of each axis.
    pub fn extents(&self) -> [usize; 4] {
        self.extents
    }

    /// One value. An extent of one serves any index.
    pub fn get(&self, place: [usize; 4]) -> f32 {
        let axes = self.extents.into_iter().zip(place);
        self.values[axes.fold(0, |at, (extent, index)| at * extent + if extent == 1 { 0 } else { index })]
    }

    /// All places, in the order of the values.
    pub fn places(&self) -> impl Iterator<Item = [usize; 4]> + use<> {
        places(self.extents)
    }

    /// The values along the last axis.
    pub fn row(&self, batch: usize, head: usize, row: usize) -> &[f32] {
        let [_, heads, rows, cols] = self.extents;
        &self.values[((batch * heads + head) * rows + row) * cols..][..cols]
    }
}

/// Calls `work` on all cores, with each chunk of `values` and the index of its first.
fn in_chunks(values: &mut [f32], work: &(dyn Fn(usize, &mut [f32]) + Sync)) {
    const CHUNK: usize = 1 << 16;
    values.par_chunks_mut(CHUNK).enumerate().for_each(|(index, chunk)| work(index * CHUNK, chunk));
}

pub(crate) fn places([batch, heads, rows, cols]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    (0..batch * heads * rows * cols)
        .map(move |i| [i / cols / rows / heads, i / cols / rows % heads, i / cols % rows, i % cols])
}
