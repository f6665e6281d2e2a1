//! Operands as Hopper's tensor cores read them: in pairs along k, in lines that start at multiples of 16 bytes.

use kernels_gpu::device::Global;
use kernels_gpu::gemm::fp8::pack::{KERNEL, PIECE, Pack};
use kernels_gpu::layout::Divisor;

use super::Problem;
use super::operands::matrix;
use crate::ops::gemm::{Place, View};
use crate::plan::{Launch, Plan, Role};
use crate::{Card, DType};

impl Problem {
    /// The pairs of A (side 0) or Bᵀ, where they are or in a copy that `plan` makes. And the bytes from one group's to the
    /// next. `None` if there are too many to copy.
    pub(super) fn readable(&self, side: usize, plan: &mut Plan, card: &Card) -> Option<(View, u64)> {
        let tensor = self.along_k()[side];
        let ([_, groups, lines, k], [_, group_stride, line_stride, k_stride]) = (tensor.extents(), tensor.steps());
        let pairs = |place, stride: u64| View {
            place,
            dtype: DType::Bf16,
            rows: lines as u32,
            cols: k.div_ceil(2) as u32,
            row_stride: stride / 2,
            col_stride: 1,
            alignment: 16,
        };
        let stride = if lines > 1 { line_stride } else { k.next_multiple_of(16) };
        let in_place = pairs([Place::A, Place::B][side], stride);
        let is_aligned =
            k_stride == 1 && k.is_multiple_of(2) && (tensor.address | stride | group_stride).is_multiple_of(16);
        if is_aligned && in_place.has_aligned_rows() && group_stride < 1 << 40 {
            return Some((in_place, group_stride));
        }

        // Lines that start on a cache line spare TMA a second one for each step.
        let (pieces, stride) = (k.div_ceil(PIECE.into()) as u32, k.next_multiple_of(if k < 128 { 32 } else { 128 }));
        let rows = u32::try_from(groups * lines).ok()?;
        let threads = rows.checked_mul(pieces).filter(|&threads| threads < 1 << 31)?;
        let (offset, along_k) = (plan.reserve(u64::from(rows) * stride), k_stride == 1);
        let [fast, slow] = if along_k { [pieces, lines as u32] } else { [lines as u32, pieces] }.map(Divisor::new);
        let launch = Launch::of(&KERNEL, [threads.div_ceil(KERNEL.info.needs.threads), 1, 1], move |arguments| {
            let (from, to) = (matrix(&tensor, arguments.address(side)), Global::new(arguments.scratch + offset));
            Ok(Pack { from, group_stride, to, stride, fast, slow, threads, along_k })
        });
        plan.push(
            launch.overlapping().in_role(Role::Prepare),
            2.0 + card.transfer_us(2.5 * f64::from(rows) * k as f64),
        );
        Some((pairs(Place::Scratch(offset), stride), lines * stride))
    }
}
