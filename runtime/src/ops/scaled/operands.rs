//! A problem's operands as the kernels take them.

use kernels_gpu::device::Global;
use kernels_gpu::gemm::fp8::{Bias, Factors, Format, Groups, STEP, Scales};
use kernels_gpu::gemm::{Matrix, Output};

use super::Problem;
use super::call::Cover;
use crate::DType;
use crate::op::{Kind, Tensor};
use crate::plan::Arguments;

/// A tensor's last two axes.
pub(super) fn matrix(tensor: &Tensor, address: u64) -> Matrix<u8> {
    let ([.., rows, cols], [.., row_stride, col_stride]) = (tensor.extents(), tensor.steps());
    Matrix { data: Global::new(address), rows: rows as u32, cols: cols as u32, row_stride, col_stride }
}

pub(super) fn dtype(tensor: &Tensor) -> DType {
    if let Kind::Float(dtype) = tensor.kind { dtype } else { DType::F32 }
}

impl Problem {
    /// m, n and k.
    pub(super) fn shape(&self) -> [u32; 3] {
        let ([.., m, k], [.., n]) = (self.call.a.extents(), self.call.b.extents());
        [m, n, k].map(|size| size as u32)
    }

    /// A and Bᵀ: k is the last axis of both.
    pub(super) fn along_k(&self) -> [Tensor; 2] {
        [self.call.a, self.call.b.t()]
    }

    pub(super) fn group_count(&self) -> u32 {
        self.call.b.extents()[1] as u32
    }

    pub(super) fn output(&self, arguments: &Arguments) -> Output {
        let out = &self.call.out;
        Output { matrix: matrix(out, arguments.address(2)), dtype: dtype(out), alpha: 1.0, beta: 0.0 }
    }

    pub(super) fn factors(&self, arguments: &Arguments) -> Factors {
        let (call, [of_a, of_b]) = (&self.call, [3, 4].map(|place| Global::new(arguments.address(place))));
        // An axis of one has a stride of zero, which is all that tells most kinds of scale apart.
        let [.., line_stride, step_stride] = call.a_scale.steps();
        let of_a = Scales { data: of_a, line_stride, step_stride, group_stride: 0, line_bits: 0 };
        let [_, group_stride, step_stride, line_stride] = match call.b_scale.strides() {
            &[of_groups] => [0, of_groups, 0, 0],
            _ => call.b_scale.steps(),
        };
        let line_bits = if self.covers[1] == Cover::Block { STEP.ilog2() } else { 0 };
        let of_b = Scales { data: of_b, line_stride, step_stride, group_stride, line_bits };
        let (stride, dtype) = call.bias.map_or((0, DType::F32), |bias| (bias.steps()[3], dtype(&bias)));
        let data = Global::new(call.bias.map_or(0, |_| arguments.address(5)));
        let bias = Bias { data, stride: stride * dtype.size() as u64, dtype };
        let formats = [call.a, call.b].map(|it| if it.kind == Kind::E4m3 { Format::E4m3 } else { Format::E5m2 });
        Factors { scales: [of_a, of_b], bias, formats }
    }

    pub(super) fn groups(&self, arguments: &Arguments) -> Groups {
        let (ends, offsets) = (Global::new(arguments.address(6)), self.call.offsets);
        let stride = offsets.map_or(0, |offsets| offsets.steps()[3]);
        Groups { ends, stride, count: self.group_count(), has_ends: offsets.is_some() }
    }
}
