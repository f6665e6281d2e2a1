//! Brings arrays of any number of axes down to the few that the operations take.

use runtime::Error;
use runtime::op::Tensor;

use crate::failure::Result;
use crate::operands::Array;

/// An axis that `N` arrays share: its extent, and each one's stride.
type Axis<const N: usize> = (u64, [u64; N]);

/// The same elements in the same order, along as few axes as can be.
fn folded<const N: usize>(axes: impl Iterator<Item = Axis<N>>) -> Vec<Axis<N>> {
    let mut kept: Vec<Axis<N>> = Vec::new();
    for (extent, strides) in axes.filter(|&(extent, _)| extent != 1) {
        match kept.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride.saturating_mul(extent)) => {
                *outer = (outer.0.saturating_mul(extent), strides);
            }
            _ => kept.push((extent, strides)),
        }
    }
    kept
}

/// A matrix with a row for each index of the array's leading axes, which must lie evenly in memory.
pub fn rows(array: Array) -> Result<Tensor> {
    let Some(last) = array.shape.len().checked_sub(1).filter(|&last| last != 1) else { return array.tensor() };
    let (count, stride) = match folded((0..last).map(|axis| (array.shape[axis], [array.strides[axis]])))[..] {
        _ if array.shape.contains(&0) => (array.shape[..last].iter().product(), 0),
        [] => (1, 0),
        [(count, [stride])] => (count, stride),
        _ => return Err(Error::input(format!("the rows of {} don't lie evenly in memory", array.name)).into()),
    };
    Ok(Tensor::new(array.address, array.kind, [count, array.shape[last]], [stride, array.strides[last]]))
}

/// Calls `multiply` with A, B and C of at most two batch axes, as often as it takes. The shapes must be those of a
/// `numpy.matmul`.
pub fn each_product(mut arrays: [Array; 3], multiply: impl Fn([Tensor; 3]) -> Result<()>) -> Result<()> {
    let insert = |array: &mut Array, after: usize| {
        let axis = array.shape.len() - after;
        array.shape.insert(axis, 1);
        array.strides.insert(axis, 0);
    };
    // A vector is a column on the right, and a row on the left.
    for (side, after) in [(1, 0), (0, 1)] {
        if arrays[side].shape.len() == 1 {
            [side, 2].into_iter().for_each(|which| insert(&mut arrays[which], after));
        }
    }
    let ([a, b, c], rank) = (&arrays, arrays[2].shape.len());
    if rank <= 4 {
        return multiply([a.tensor()?, b.tensor()?, c.tensor()?]);
    }
    let stride = |array: &Array, axis: usize| {
        let own = (axis + array.shape.len()).checked_sub(rank);
        own.filter(|&own| array.shape[own] > 1).map_or(0, |own| array.strides[own])
    };
    let mut batch = folded((0..rank - 2).map(|axis| (c.shape[axis], [a, b, c].map(|array| stride(array, axis)))));
    // The two longest axes go to the kernels.
    batch.extend([(1, [0; 3]); 2]);
    batch.sort_by_key(|&(extent, _)| if extent == 0 { u64::MAX } else { extent });
    let inner = batch.split_off(batch.len() - 2);
    let calls = if c.shape.contains(&0) { 1 } else { batch.iter().map(|axis| axis.0).product() };
    if calls > 1 {
        require_apart(c, [a, b])?;
    }
    (0..calls).try_for_each(|call| {
        multiply([0, 1, 2].map(|which| {
            let (array, last) = (&arrays[which], arrays[which].shape.len() - 1);
            let step = |(rest, at): (u64, u64), &(extent, strides): &Axis<3>| {
                (rest / extent.max(1), at + rest % extent.max(1) * strides[which])
            };
            Tensor::new(
                array.address + batch.iter().fold((call, 0), step).1 * array.kind.size() as u64,
                array.kind,
                [inner[0].0, inner[1].0, array.shape[last - 1], array.shape[last]],
                [inner[0].1[which], inner[1].1[which], array.strides[last - 1], array.strides[last]],
            )
        }))
    })
}

/// Each call checks only its own part. This is stricter than that check: it refuses arrays that interleave.
fn require_apart(out: &Array, inputs: [&Array; 2]) -> Result<()> {
    let axes = |array: &Array| {
        let mut axes: Vec<_> = array.strides.iter().copied().zip(array.shape.iter().copied()).collect();
        axes.retain(|&(_, extent)| extent > 1);
        axes.sort_unstable();
        axes.into_iter()
    };
    let end = |array: &Array| {
        let last: u64 = axes(array).map(|(stride, extent)| stride * (extent - 1)).sum();
        array.address + (last + 1) * array.kind.size() as u64
    };
    let steps_over = |reach, (stride, extent)| (stride > reach).then_some(reach + stride * (extent - 1));
    let meets = |input: &&Array| !input.shape.contains(&0) && input.address < end(out) && out.address < end(input);
    let other = match axes(out).try_fold(0, steps_over) {
        Some(_) => inputs.into_iter().find(meets).map(|input| input.name),
        None => Some("itself"),
    };
    other.map_or(Ok(()), |it| Err(Error::input(format!("out overlaps {it}; give the result memory of its own")).into()))
}
