//! CLIP's activation, between a bias and a residual.
#![no_std]

use kernels_gpu::epilogue::{Element, Epilogue, Span, sigmoid};

struct QuickGelu;

impl Epilogue for QuickGelu {
    const OPERANDS: &[Span] = &[Span::Columns, Span::Elements];

    fn apply(Element { sum, operands: [bias, residual, ..], .. }: Element) -> f32 {
        (sum + bias) * sigmoid(1.702 * (sum + bias)) + residual
    }
}

kernels_gpu::epilogue!(pub static QUICK_GELU = QuickGelu, "quick_gelu", single: [bf16]);
