//! From f32, f16 or bf16 to FP8, with a scale for each block. A value times its scale is about the number.

mod call;
mod planner;

pub use self::call::{Call, Problem, scales_shape};
