//! Products of arrays with any number of leading axes, which broadcast as in `numpy.matmul`.

use anyhow::{Result, bail};
use cpu_ref::{Element, Layout, Matrix, View};
use lab::files::Source;
use lab::mirror::dtype_of;
use runtime::op::{Kind, Tensor};

/// The leading axes of a product's result.
pub struct Batch(pub Vec<usize>);

/// Where an operand's matrices lie among its values.
pub struct Places {
    /// Of the first.
    layout: Layout,
    /// One for each of the batch's axes.
    strides: Vec<usize>,
}

/// A call takes so many of the axes. Those before them are looped over.
const AXES_OF_A_CALL: usize = 2;

impl Batch {
    pub fn of(a: &Source, b: &Source) -> Result<Self> {
        let rank = a.leading.len().max(b.leading.len());
        let extent = |axis| match [a, b].map(|source| aligned(source, rank, axis).0) {
            [1, extent] | [extent, 1] => Ok(extent),
            [left, right] if left == right => Ok(left),
            _ => bail!(
                "{} is {} and {} is {}, so the axes before their last two don't broadcast",
                a.name,
                a.sides(),
                b.name,
                b.sides()
            ),
        };
        let batch = Self((0..rank).map(extent).collect::<Result<_>>()?);
        if batch.0.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent)).is_none_or(|n| n >> 31 > 0) {
            bail!("a batch of {:?} has more than 2³¹ − 1 matrices", batch.0);
        }
        Ok(batch)
    }

    pub fn count(&self) -> usize {
        self.0.iter().product()
    }

    /// `None` unless the source's leading axes broadcast to these.
    pub fn places(&self, source: &Source, layout: Layout) -> Option<Places> {
        let stride = |(axis, &wanted): (usize, &usize)| match aligned(source, self.0.len(), axis) {
            (1, _) => Some(0),
            (extent, stride) => (extent == wanted).then_some(stride),
        };
        let strides = self.0.iter().enumerate().map(stride).collect::<Option<_>>()?;
        (source.leading.len() <= self.0.len()).then_some(Places { layout, strides })
    }

    /// Row-major matrices, one after another.
    pub fn dense(&self, rows: usize, cols: usize) -> Places {
        let stride =
            |axis: usize| self.0[axis + 1..].iter().fold(rows * cols, |all, &extent| all.saturating_mul(extent));
        Places { layout: Layout::row_major(rows, cols), strides: (0..self.0.len()).map(stride).collect() }
    }

    fn offset(&self, places: &Places, index: usize) -> usize {
        let step = |(rest, offset): (usize, usize), (extent, stride): (&usize, &usize)| {
            (rest / extent.max(&1), offset + rest % extent.max(&1) * stride)
        };
        self.0.iter().zip(&places.strides).rev().fold((index, 0), step).1
    }

    /// The matrix with this number.
    pub fn view<'a>(&self, places: &Places, values: &'a Matrix, index: usize) -> Result<View<'a>> {
        Ok(View::new(values.element(), Layout { offset: self.offset(places, index), ..places.layout }, values.bytes())?)
    }

    /// The number of the first matrix of each call.
    pub fn calls(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).step_by(self.0.iter().rev().take(AXES_OF_A_CALL).product::<usize>().max(1))
    }

    /// An operand of the call that starts with that matrix.
    pub fn tensor(&self, places: &Places, element: Element, address: u64, first: usize) -> Result<Tensor> {
        let (outer, Layout { rows, cols, row_stride, col_stride, .. }) =
            (self.0.len().saturating_sub(AXES_OF_A_CALL), places.layout);
        let axes = |leading: &[usize], last: [usize; 2]| -> Vec<u64> {
            leading[outer..].iter().chain(&last).map(|&number| number as u64).collect()
        };
        let address = address + (self.offset(places, first) * element.size()) as u64;
        let (shape, strides) = (axes(&self.0, [rows, cols]), axes(&places.strides, [row_stride, col_stride]));
        Ok(Tensor::of(address, Kind::Float(dtype_of(element)), &shape, &strides)?)
    }
}

/// The extent and stride of one of `rank` axes, of which the source has the last.
fn aligned(source: &Source, rank: usize, axis: usize) -> (usize, usize) {
    (axis + source.leading.len()).checked_sub(rank).map_or((1, 0), |own| source.leading[own])
}
