//! The product of two FP8 matrices, each with scales: one in all, one for each row or column, or one for each block.

mod call;
mod grouped;
mod hopper;
mod operands;
mod pack;
mod planner;

pub use self::call::{Call, Problem};
