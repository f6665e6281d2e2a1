//! An arbitrary mask on a fragment of scores.

use core::array::from_fn;

use crate::attention::fragment::{col, half, lane_col, lane_row, widen};
use crate::attention::problem::Sequence;
use crate::attention::{MaskKind, Problem, Side};
use crate::device::float::{DType, fma};

/// Scales and masks the products of 16 rows of one `side` with 2·`N` of the other, from `corner` on.
///
/// Beyond the sequence's end it reads the last row or column again, so that no load needs a test.
pub fn apply<const N: usize>(
    dtype: DType,
    p: &Problem,
    sequence: &Sequence,
    head: u32,
    side: Side,
    corner: [u32; 2],
    scores: &mut [f32; N],
) {
    let (mask, [.., by_query, by_key]) = (&p.mask.values, p.mask.values.strides);
    let start = sequence.rows(Side::Queries, mask, head).at(0, sequence.first[1]);
    let [by_row, by_col] = if side == Side::Queries { [by_query, by_key] } else { [by_key, by_query] };
    let at = |i: usize| {
        let row = (corner[0] + lane_row(half(i))).min(side.of(sequence.count) - 1);
        let col = (corner[1] + lane_col() + col(i)).min(side.other().of(sequence.count) - 1);
        start.at(u64::from(row) * by_row + u64::from(col) * by_col)
    };
    let added: [f32; N] = match p.mask.kind {
        MaskKind::None => [0.0; N],
        MaskKind::Boolean => from_fn(|i| if at(i).read(0) == 0 { f32::NEG_INFINITY } else { 0.0 }),
        MaskKind::Added if dtype.size() == 4 || mask.dtype.size() == 4 => from_fn(|i| at(i).cast().read(0)),
        MaskKind::Added => from_fn(|i| widen(dtype, at(i).cast::<u16>().read(0).into())[0]),
    };
    for i in 0..N {
        scores[i] = if added[i] == f32::NEG_INFINITY { added[i] } else { fma(scores[i], p.scale, added[i]) };
    }
}
