//! Options that several commands share, so that each is spelt and checked in one place.

use std::str::FromStr;

use anyhow::Result;
use clap::builder::{FalseyValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use cpu_ref::Coverage;
use lab::named::Named;
use lab::ops::{Job, Operation};
use lab::spec::{Layout, Shape, Spec, factor, output_of, side};
use runtime::Card;
use runtime::backend::{Backend, Choice, Form, Selection};

use crate::{DType, Variant};

/// A parser of one of `names`, which help, completions and "did you mean" then know too.
fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// A parser of one of an enum's values, whose explanations help shows.
pub fn named<T: Named>() -> impl TypedValueParser<Value = T> {
    let value = |&(_, name, help): &(T, &'static str, &'static str)| match help {
        "" => PossibleValue::new(name),
        _ => PossibleValue::new(name).help(help),
    };
    PossibleValuesParser::new(T::NAMED.iter().map(value)).try_map(|name| T::named(&name).ok_or("no such value"))
}

/// Parses `--variant`.
pub fn variant() -> impl TypedValueParser<Value = Variant> {
    one_of(Variant::all().iter().map(|variant| variant.name()))
}

/// Parses `--dtype`.
pub fn dtype() -> impl TypedValueParser<Value = DType> {
    one_of(DType::ALL.iter().map(|dtype| dtype.name()))
}

/// Parses `--op`.
pub fn job(text: &str) -> Result<Job, String> {
    text.parse().map_err(|error| format!("{error:#}"))
}

/// Describes `--op`. `bare` says what an operation's name alone stands for.
pub fn job_help(bare: &str) -> String {
    let form = "NAME:KEY=VALUE,FLAG,…, as in attention:length=1024,causal";
    format!("Another operation than a plain product: {form}. A name alone is {bare}.\n\n{}", Operation::help())
}

/// The options of a plain product, which `--op` takes the place of.
pub const OF_A_PRODUCT: [&str; 8] = ["variant", "size", "shape", "dtype", "out_dtype", "layout", "alpha", "beta"];

/// Parses `--backend`. An empty variable counts as unset.
fn choice() -> impl TypedValueParser<Value = Choice> {
    let names = [PossibleValue::new("auto").alias(""), "gpu".into(), "emulator".into()];
    PossibleValuesParser::new(names).try_map(|name| if name.is_empty() { Ok(Choice::Auto) } else { name.parse() })
}

/// Parses `--emulate`. An empty variable counts as unset.
fn form() -> impl TypedValueParser<Value = Form> {
    PossibleValuesParser::new([PossibleValue::new("source").alias(""), "ptx".into()]).try_map(|name| name.parse())
}

/// Parses `--check`.
pub fn coverage() -> impl TypedValueParser<Value = Coverage> {
    let named = |name: String| Coverage::ALL.into_iter().find(|coverage| coverage.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Coverage::ALL.map(Coverage::name)).map(named)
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
    /// Which form of a kernel the emulator runs, where it has both
    #[arg(long, env = "OXGEMM_EMULATE", value_name = "FORM", default_value = "source", value_parser = form())]
    pub emulate: Form,
    /// Let the emulator take on a job of minutes or more
    #[arg(long, env = "OXGEMM_NO_LIMIT", value_parser = FalseyValueParser::new())]
    pub no_limit: bool,
}

impl BackendOptions {
    pub fn selection(&self) -> Selection {
        let target = self.target.clone().filter(|target| !target.is_empty());
        Selection {
            choice: self.backend,
            device: self.device,
            target,
            no_limit: self.no_limit,
            emulate: Some(self.emulate),
        }
    }

    /// The card to plan for: the target if there is one, whatever this machine has.
    pub fn card(&self) -> Result<Card> {
        match self.selection().target {
            Some(target) => {
                self.check_device()?;
                self.device.inspect(|device| note!("--device {device} has no effect, since --target names the card"));
                Ok(Card::named(&target)?)
            }
            None => Ok(self.open()?.card().clone()),
        }
    }

    /// The emulator is one device.
    pub fn check_device(&self) -> Result<()> {
        match self.device {
            Some(device @ 1..) if self.backend == Choice::Emulator => anyhow::bail!(
                "--device {device} names a GPU, but --backend or OXGEMM_BACKEND asks for the emulator; leave one out"
            ),
            _ => Ok(()),
        }
    }

    /// Opens the back end, and says so if that is the emulator for want of a GPU.
    pub fn open(&self) -> Result<Backend> {
        self.check_device()?;
        if self.backend == Choice::Emulator && self.device.is_some() {
            note!("--device 0 names no GPU here, since the back end is the emulator");
        }
        let backend = Backend::open(&self.selection())?;
        if let Some(reason) = backend.fallback() {
            note!("using the emulator, because {reason}");
        }
        Ok(backend)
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
    #[arg(long, value_parser = named::<Layout>())]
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
