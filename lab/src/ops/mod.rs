//! Operations other than a plain product, as the lab sees them.
//!
//! Each implements [`Workload`]. A [`Job`] is one problem of any of them, written as `NAME:KEY=VALUE,FLAG,…`, and is all
//! that the commands know.

mod attention;
mod batched;
mod cases;
mod data;
mod grouped;
mod job;
mod linear;
mod quantize;
mod scaled;
mod settings;
mod spacing;
mod stacks;
mod task;

use anyhow::Result;
use cpu_ref::Coverage;
use cpu_ref::tensor::Tensor;
use runtime::op::{Op, VariantOf};

pub use self::data::Data;
pub use self::job::Job;
pub use self::linear::adopt as adopt_epilogue;
pub use self::settings::Settings;
pub use self::spacing::Spacing;
pub use self::task::Operation;
use crate::results::CheckRecord;

/// Every operation.
pub static OPERATIONS: &[Operation] = &[
    Operation::of::<attention::Attention>(),
    Operation::of::<scaled::Scaled>(),
    Operation::of::<quantize::Quantize>(),
    Operation::of::<linear::Linear>(),
    Operation::of::<batched::Batched>(),
    Operation::of::<grouped::Grouped>(),
];

/// The values of a call's operands, by their places. Each has its operand's extents, led by ones.
pub type Values = Vec<Option<Tensor>>;

/// Runs another problem of the same operation on these inputs, and gives what it wrote.
pub type Run<'a, W> = &'a dyn Fn(&W, Values) -> Result<Values>;

/// One problem of an operation, with its data and its check.
pub trait Workload: Sized + Send + Sync + 'static {
    type Op: Op;

    /// As `--op` takes it.
    const NAME: &str;
    /// Its settings with their defaults, for help and for errors.
    const SETTINGS: &str;

    /// Takes the settings that it knows. With none it is a small problem, which the emulator answers in a second.
    fn read(settings: &mut Settings) -> Result<Self>;

    /// The variant of this name. There is always `auto`.
    fn variant(name: &str) -> Result<VariantOf<Self::Op>>;

    /// The call. Each address says how far the operand lies past a multiple of 256 bytes.
    fn call(&self) -> Self::Op;

    /// The arithmetic that its speed is measured by. A multiply-add counts as two.
    fn flops(&self) -> f64;

    /// What each operand that is read holds. The lab rounds the values to the operand's type.
    fn inputs(&self, seed: u64, run: Run<Self>) -> Result<Values>;

    /// Judges what was written, given what was read.
    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord;

    /// The settings of the problems that `bench` measures on a GPU, each after the name of its group.
    fn suite() -> Vec<(&'static str, String)>;

    /// The settings of its conformance cases. Between them, their candidate plans must reach every kernel.
    fn cases(on_gpu: bool) -> Vec<String>;
}
