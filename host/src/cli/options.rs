//! Options that several commands share, so that each is spelt and checked in one place.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use clap::builder::{FalseyValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use cpu_ref::Coverage;
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, Call, Choice, Operand, Selection, element_of};
use crate::{Card, DType, Problem, Variant};

/// A parser of one of `names`, which help, completions and "did you mean" then know too.
fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// Parses `--variant`.
pub fn variant() -> impl TypedValueParser<Value = Variant> {
    one_of(Variant::all().iter().map(|variant| variant.name()))
}

/// Parses `--dtype`.
pub fn dtype() -> impl TypedValueParser<Value = DType> {
    one_of(DType::ALL.iter().map(|dtype| dtype.name()))
}

/// Parses `--backend`. An empty variable counts as unset.
fn choice() -> impl TypedValueParser<Value = Choice> {
    let names = [PossibleValue::new("auto").alias(""), "gpu".into(), "emulator".into()];
    PossibleValuesParser::new(names).try_map(|name| if name.is_empty() { Ok(Choice::Auto) } else { name.parse() })
}

/// Parses `--check`.
pub fn coverage() -> impl TypedValueParser<Value = Coverage> {
    let named = |name: String| Coverage::ALL.into_iter().find(|coverage| coverage.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Coverage::ALL.map(Coverage::name)).map(named)
}

/// Parses `--alpha` and `--beta`.
pub fn factor(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value: &f32| value.is_finite()).ok_or("give a finite number that f32 can hold")
}

/// Where kernels run.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Back end")]
pub struct BackendOptions {
    /// Where kernels run; auto takes the GPU if there is one
    #[arg(long, env = "OXGEMM_BACKEND", default_value = "auto", value_parser = choice())]
    pub backend: Choice,
    /// Which GPU, among those visible [default: 0]
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// The card that the emulator plays, or that a GPU plans for [default: sm_90, or the GPU itself]
    #[arg(long, env = "OXGEMM_TARGET", value_name = "sm_NN")]
    pub target: Option<String>,
    /// Let the emulator take on a job of minutes or more
    #[arg(long, env = "OXGEMM_NO_LIMIT", value_parser = FalseyValueParser::new())]
    pub no_limit: bool,
}

impl BackendOptions {
    pub fn selection(&self) -> Selection {
        let target = self.target.clone().filter(|target| !target.is_empty());
        Selection { choice: self.backend, device: self.device, target, no_limit: self.no_limit }
    }

    /// The card to plan for: the target if there is one, whatever this machine has.
    pub fn card(&self) -> Result<Card> {
        match self.selection().target {
            Some(target) => Ok(Card::named(&target)?),
            None => Ok(self.open()?.card().clone()),
        }
    }

    /// Opens the back end, and says so if that is the emulator for want of a GPU.
    pub fn open(&self) -> Result<Backend> {
        let backend = Backend::open(&self.selection())?;
        if let Some(reason) = backend.fallback() {
            note!("using the emulator, because {reason}");
        }
        Ok(backend)
    }
}

/// The sizes of a product: A is m×k and B is k×n.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

impl Shape {
    pub const fn cube(size: u64) -> Self {
        Self { m: size, n: size, k: size }
    }

    /// A multiply-add counts as two.
    pub fn flops(self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64
    }
}

/// Parses one of m, n and k.
pub fn side(text: &str) -> Result<u64, String> {
    let side = text.trim().parse().ok().filter(|&side| side <= i32::MAX as u64);
    side.ok_or_else(|| format!("a size is a whole number from 0 to {}", i32::MAX))
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split(['x', 'X', '×']).collect::<Vec<_>>()[..] {
            [m, n, k] => Ok(Self { m: side(m)?, n: side(n)?, k: side(k)? }),
            _ => Err("a shape is MxNxK, as in 1024x512x256".into()),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}x{}x{}", self.m, self.n, self.k))
    }
}

/// How A and B are stored: `n` by rows, `t` transposed. C is stored by rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Layout {
    #[default]
    Nn,
    Nt,
    Tn,
    Tt,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Nn, Self::Nt, Self::Tn, Self::Tt];

    pub fn name(self) -> &'static str {
        ["nn", "nt", "tn", "tt"][self as usize]
    }

    /// Whether A and B are stored transposed.
    pub fn transposes(self) -> [bool; 2] {
        [matches!(self, Self::Tn | Self::Tt), matches!(self, Self::Nt | Self::Tt)]
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// C ← α·A·B + β·C: the options that don't depend on where the matrices come from.
#[derive(Clone, clap::Args)]
pub struct Factors {
    /// The factor on A·B
    #[arg(long, default_value_t = 1.0, value_parser = factor, allow_hyphen_values = true)]
    pub alpha: f32,
    /// The factor on what C held before
    #[arg(long, default_value_t = 0.0, value_parser = factor, allow_hyphen_values = true)]
    pub beta: f32,
}

/// A product of matrices that the command makes up itself.
#[derive(Clone, clap::Args)]
pub struct ProblemOptions {
    /// Square matrices of this size [default: 4096 on a GPU, and less on the emulator]
    #[arg(long, value_name = "N", value_parser = side, allow_negative_numbers = true, conflicts_with = "shape")]
    pub size: Option<u64>,
    /// A is M×K and B is K×N
    #[arg(long, value_name = "MxNxK")]
    pub shape: Option<Shape>,
    /// The type of A and B [default: the variant's first]
    #[arg(long, value_parser = dtype())]
    pub dtype: Option<DType>,
    /// The type of C: that of A and B, or f32 [default: that of A and B]
    #[arg(long, value_name = "DTYPE", value_parser = dtype())]
    pub out_dtype: Option<DType>,
    /// How A and B are stored: n by rows, t transposed [default: nn]
    #[arg(long)]
    pub layout: Option<Layout>,
    #[command(flatten)]
    pub factors: Factors,
}

impl ProblemOptions {
    /// The shape that the user gave, in either way.
    pub fn given_shape(&self) -> Option<Shape> {
        self.shape.or(self.size.map(Shape::cube))
    }

    /// Fills in the defaults. Fails if the types don't go together or the sizes overflow.
    pub fn resolve(&self, default_dtype: DType, default_size: u64) -> Result<Spec> {
        let dtype = self.dtype.unwrap_or(default_dtype);
        let spec = Spec {
            shape: self.given_shape().unwrap_or(Shape::cube(default_size)),
            dtype,
            out_dtype: self.out_dtype.unwrap_or(output_of(dtype)),
            layout: self.layout.unwrap_or_default(),
            alpha: self.factors.alpha,
            beta: self.factors.beta,
        };
        spec.problem()?;
        Ok(spec)
    }
}

/// The output type that goes with an input type by default.
pub fn output_of(dtype: DType) -> DType {
    if dtype == DType::Tf32 { DType::F32 } else { dtype }
}

/// A product of dense, aligned matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec {
    pub shape: Shape,
    pub dtype: DType,
    pub out_dtype: DType,
    pub layout: Layout,
    pub alpha: f32,
    pub beta: f32,
}

impl Spec {
    /// Where the elements of A, B and C lie.
    pub fn layouts(&self) -> [cpu_ref::Layout; 3] {
        let Shape { m, n, k } = self.shape;
        let [a, b] = self.layout.transposes();
        [(m, k, a), (k, n, b), (m, n, false)].map(|(rows, cols, transposed)| match transposed {
            true => cpu_ref::Layout::col_major(rows as usize, cols as usize),
            false => cpu_ref::Layout::row_major(rows as usize, cols as usize),
        })
    }

    /// What the planner needs to know.
    pub fn problem(&self) -> crate::Result<Problem> {
        problem_of(self.layouts(), self.dtype, self.out_dtype, self.alpha, self.beta)
    }
}

/// The problem that A, B and C would pose in allocations of their own, found before any is made.
pub fn problem_of(
    [a, b, c]: [cpu_ref::Layout; 3],
    dtype: DType,
    out_dtype: DType,
    alpha: f32,
    beta: f32,
) -> crate::Result<Problem> {
    let at_zero = |layout, dtype: DType| Operand::of(0, layout, element_of(dtype));
    Call { a: at_zero(a, dtype), b: at_zero(b, dtype), c: at_zero(c, out_dtype), alpha, beta }.problem_anywhere()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes() {
        assert_eq!("35x79×0".parse(), Ok(Shape { m: 35, n: 79, k: 0 }));
        for text in ["", "4x4", "4x4x4x4", "4x-4x4", "4x4x2147483648", "4x4x1.5"] {
            assert!(text.parse::<Shape>().is_err(), "{text}");
        }
    }
}
