//! What batches and groups have in common: how their matrices are typed, laid out and filled.

use anyhow::{Result, ensure};
use cpu_ref::Coverage;
use cpu_ref::batches::{Finding, Products};
use runtime::DType;
use runtime::op::{Kind, Tensor};

use super::{Settings, Spacing, Values};
use crate::mirror::element_of;
use crate::results::CheckRecord;

pub(super) struct Stacks {
    dtype: DType,
    out_dtype: DType,
    /// Whether A, B and C are stored by columns.
    transposed: [bool; 3],
    spacing: Spacing,
}

impl Stacks {
    pub fn read(settings: &mut Settings, layout: &str) -> Result<Self> {
        let dtype = settings.value("dtype")?.unwrap_or(DType::Bf16);
        let out_dtype = settings.value("out")?.unwrap_or(if dtype == DType::Tf32 { DType::F32 } else { dtype });
        let layout = settings.text("layout")?.unwrap_or(layout);
        let is_valid = matches!(layout.len(), 2 | 3) && layout.bytes().all(|letter| b"nt".contains(&letter));
        ensure!(is_valid, "layout={layout}: write n (by rows) or t (by columns) for A, for B and perhaps for C");
        let transposed = [0, 1, 2].map(|place| layout.as_bytes().get(place) == Some(&b't'));
        Ok(Self { dtype, out_dtype, transposed, spacing: settings.named("spacing")?.unwrap_or(Spacing::Dense) })
    }

    /// A, B or C, by its place.
    pub fn tensor<const RANK: usize>(&self, place: usize, mut shape: [u64; RANK]) -> Tensor {
        let kind = Kind::Float(if place == 2 { self.out_dtype } else { self.dtype });
        if !self.transposed[place] {
            return self.spacing.tensor(kind, shape);
        }
        shape.swap(RANK - 2, RANK - 1);
        self.spacing.tensor(kind, shape).t()
    }

    /// Judges C, which is the third operand.
    pub fn check(
        &self,
        [inputs, outputs]: [&Values; 2],
        coverage: Coverage,
        judge: impl Fn(Products) -> Finding,
    ) -> CheckRecord {
        let [a, b, c] = [&inputs[0], &inputs[1], &outputs[2]].map(Option::as_ref);
        let c = c.expect("an output is always there");
        // Inputs that are not read may as well be any others.
        let inputs = [a.unwrap_or(c), b.unwrap_or(c)];
        let (element, out_element) = (element_of(self.dtype), element_of(self.out_dtype));
        let finding = judge(Products { inputs, element, c, out_element, coverage });
        CheckRecord { text: finding.to_string(), ..finding.0.into() }
    }
}

/// Seeded values for a tensor.
pub(super) fn random(tensor: &Tensor, seed: u64) -> cpu_ref::tensor::Tensor {
    cpu_ref::tensor::Tensor::random(tensor.extents().map(|extent| extent as usize), cpu_ref::Element::F32, seed)
}
