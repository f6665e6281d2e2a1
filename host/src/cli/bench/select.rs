//! From the options to the list of cases.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use lab::bench::shapes::{self, Suite, Workload};
use lab::measure::cublas::{Library, remedy};
use lab::measure::{Data, data, default_size};
use lab::named::Named;
use lab::results::{CUBLAS, Case};
use lab::spec::{Layout, Shape, Spec, output_of};
use lab::status::Failure;
use runtime::backend::Backend;

use super::Kind;
use crate::cli::options;
use crate::cli::options::Factors;
use crate::{DType, Variant};

const ALL: &str = "all";

/// Each list takes commas or repeats, and every combination is measured.
#[derive(clap::Args)]
pub struct Selection {
    /// Built-in shapes; alone, it means `shapes` [default: ladder for `bench`, unless shapes are given]
    #[arg(long, value_delimiter = ',', num_args = 0..=1, default_missing_value = "shapes", value_parser = suite())]
    suite: Vec<Suite>,
    /// A CSV file with the columns m, n, k, and if wanted layout, name and group
    #[arg(long, value_name = "FILE")]
    shapes: Option<PathBuf>,
    /// Square matrices of these sizes
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = lab::spec::side, allow_negative_numbers = true)]
    size: Vec<u64>,
    /// A is M×K and B is K×N
    #[arg(long, value_name = "MxNxK", value_delimiter = ',')]
    shape: Vec<Shape>,
    /// Keep only the shapes with one of these groups or names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,
    /// What to measure; cublas puts cuBLAS on both sides [default: every rung for the ladder, and otherwise auto]
    #[arg(long, value_delimiter = ',', value_parser = variant_names())]
    variant: Vec<String>,
    /// The types of A and B [default: each variant's first]
    #[arg(long, value_delimiter = ',', value_parser = options::dtype())]
    dtype: Vec<DType>,
    /// The type of C: that of A and B, or f32 [default: that of A and B]
    #[arg(long, value_name = "DTYPE", value_parser = options::dtype())]
    out_dtype: Option<DType>,
    /// How A and B are stored: n by rows, t transposed [default: the suite's or file's, or nn]
    #[arg(long, value_delimiter = ',', value_parser = options::named::<Layout>())]
    layout: Vec<Layout>,
    #[arg(long, value_delimiter = ',', help = data_help())]
    data: Vec<String>,
    #[command(flatten)]
    pub factors: Factors,
}

/// `sweep` is another name for `sizes`.
fn suite() -> impl TypedValueParser<Value = Suite> {
    let value = |&(suite, name, help): &(Suite, &'static str, &'static str)| {
        PossibleValue::new(name).help(help).aliases((suite == Suite::Sizes).then_some("sweep"))
    };
    PossibleValuesParser::new(Suite::NAMED.iter().map(value)).map(|name| Suite::named(&name).unwrap_or(Suite::Sizes))
}

fn variant_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Variant::all().iter().map(|variant| variant.name()).chain([ALL, CUBLAS]))
}

fn data_help() -> String {
    let names: Vec<_> = data::distributions().map(|distribution| distribution.name()).collect();
    let default = "uniform for `bench`, and all for `accuracy`";
    format!(
        "What the matrices hold: {}, all of those, or a matrix file of weights [default: {default}]",
        names.join(", ")
    )
}

/// A case, with the types that running it needs.
#[derive(Clone)]
pub struct Job<'a> {
    pub case: Case,
    /// `None` is cuBLAS.
    pub variant: Option<Variant>,
    pub spec: Spec,
    pub data: &'a Data,
}

impl Job<'_> {
    /// Whether the two can share their operands and reference.
    pub fn same_problem(&self, other: &Self) -> bool {
        self.spec == other.spec && self.case.data == other.case.data
    }
}

/// A variant, or cuBLAS, in one type.
type Contender = (Option<Variant>, DType);

impl Selection {
    /// The arguments that may name files to read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.shapes.as_deref().into_iter().chain(self.data.iter().map(Path::new))
    }

    pub fn open_data(&self, kind: Kind) -> Result<Vec<Data>> {
        let default = [if kind == Kind::Accuracy { ALL } else { "uniform" }.to_owned()];
        let mut opened = Vec::new();
        for name in if self.data.is_empty() { &default } else { &self.data[..] } {
            if name == ALL {
                opened.extend(data::distributions().map(Data::Seeded))
            } else {
                opened.push(Data::open(name)?)
            }
        }
        Ok(opened)
    }

    /// Every case, those of one problem side by side.
    pub fn jobs<'a>(&self, kind: Kind, backend: &Backend, data: &'a [Data]) -> Result<Vec<Job<'a>>> {
        ensure!(self.factors.alpha != 0.0, "with --alpha 0 nothing is multiplied, so there is nothing to measure");
        let mut jobs = Vec::new();
        for (workloads, is_ladder) in self.workloads(kind, default_size(backend))? {
            let contenders = self.contenders(kind, is_ladder, backend)?;
            for (workload, data) in workloads.iter().flat_map(|workload| data.iter().map(move |data| (workload, data)))
            {
                for of_type in contenders.chunk_by(|x, y| x.1 == y.1) {
                    if self.is_measured(kind, of_type[0].1, data) {
                        self.add_jobs(workload, data, of_type, &mut jobs)?;
                    }
                }
            }
        }
        ensure!(!jobs.is_empty(), "that data goes beyond f16's range; choose another --data, or --dtype bf16");
        let mut seen = HashSet::new();
        jobs.retain(|job| seen.insert(job.case.clone()));
        Ok(jobs)
    }

    fn is_measured(&self, kind: Kind, dtype: DType, data: &Data) -> bool {
        // The narrow types are in `accuracy` for comparison, and one kind of data is enough for that.
        let unasked = self.dtype.is_empty() && self.variant.is_empty() && self.data.is_empty();
        if unasked && dtype != DType::F32 {
            return data.name() == "uniform";
        }
        // Every error would be infinite, and a right sum that lands just past the largest number would fail the check.
        let overflows = kind == Kind::Accuracy && dtype == DType::F16 && data.overflows_f16();
        if overflows {
            note!("left out: f16 on {} data, which goes beyond its range", data.name());
        }
        !overflows
    }

    fn add_jobs<'a>(
        &self,
        workload: &Workload,
        data: &'a Data,
        of_type: &[Contender],
        jobs: &mut Vec<Job<'a>>,
    ) -> Result<()> {
        let dtype = of_type[0].1;
        // Each type's tensor cores, or lack of them, suit one layout best.
        let usual = [workload.layout.unwrap_or(if dtype == DType::F32 { Layout::Nn } else { Layout::Nt })];
        for &layout in if self.layout.is_empty() { &usual } else { &self.layout[..] } {
            let (out_dtype, Factors { alpha, beta }) =
                (self.out_dtype.unwrap_or(output_of(dtype)), self.factors.clone());
            let spec = Spec { shape: workload.shape, dtype, out_dtype, layout, alpha, beta };
            spec.problem()?;
            jobs.extend(of_type.iter().map(|&(variant, _)| {
                let unnamed = Case::new(variant.map_or(CUBLAS, Variant::name), &spec, data.name());
                Job {
                    case: Case { group: workload.group.clone(), name: workload.name.clone(), ..unnamed },
                    variant,
                    spec,
                    data,
                }
            }));
        }
        Ok(())
    }

    /// Lists of shapes, each with whether it is the ladder's.
    fn workloads(&self, kind: Kind, size: u64) -> Result<Vec<(Vec<Workload>, bool)>> {
        let given = self.size.iter().copied().map(Shape::cube).chain(self.shape.iter().copied());
        let given = given.map(shapes::require_work).collect::<Result<Vec<_>>>()?;
        let of_suite = |suite: Suite| (suite.workloads(size, &given), suite == Suite::Ladder);
        let mut lists: Vec<_> = self.suite.iter().copied().map(of_suite).collect();
        lists.extend(self.shapes.as_deref().map(shapes::read).transpose()?.map(|workloads| (workloads, false)));
        if !given.is_empty() && self.suite.iter().all(|&suite| suite == Suite::Shapes) {
            lists.push((given.iter().copied().map(Workload::given).collect(), false));
        }
        match kind {
            _ if !lists.is_empty() => {}
            Kind::Bench => lists.push(of_suite(Suite::Ladder)),
            Kind::Accuracy => {
                lists.push((vec![Workload { layout: None, ..Workload::given(Shape::cube(size)) }], false))
            }
        }

        let is = |workload: &Workload, name: &String| [&workload.group, &workload.name].contains(&name);
        for name in &self.only {
            let known = lists.iter().flat_map(|(workloads, _)| workloads).any(|workload| is(workload, name));
            ensure!(known, "--only {name}: none of the chosen shapes has that group or name");
        }
        for (workloads, _) in &mut lists {
            workloads.retain(|workload| self.only.is_empty() || self.only.iter().any(|name| is(workload, name)));
        }
        Ok(lists)
    }

    /// Those of one type side by side. A variant that was asked for by name must be able to run.
    fn contenders(&self, kind: Kind, is_ladder: bool, backend: &Backend) -> Result<Vec<Contender>> {
        let all = || Variant::all().iter().copied().map(Some);
        let among = |wanted: &[Variant]| all().flatten().filter(|variant| wanted.contains(variant)).map(Some).collect();
        let mut variants: Vec<Option<Variant>> = match kind {
            _ if !self.variant.is_empty() => Vec::new(),
            _ if is_ladder => all().filter(|&variant| variant != Some(Variant::Auto)).collect(),
            Kind::Bench => among(&[Variant::Auto, Variant::Own]),
            Kind::Accuracy => among(&[Variant::DoubleBuffered, Variant::Split, Variant::Auto, Variant::Own]),
        };
        for name in &self.variant {
            match name.as_str() {
                ALL => variants.extend(all()),
                CUBLAS => variants.push(require_cublas(backend).map(|()| None)?),
                _ => variants.push(Some(name.parse()?)),
            }
        }

        let every_type = kind == Kind::Accuracy && self.variant.is_empty();
        let mut contenders = Vec::new();
        for variant in variants {
            let own = variant.map_or(DType::ALL, |variant| variant.dtypes());
            let wanted = if !self.dtype.is_empty() {
                &self.dtype
            } else if every_type {
                own
            } else {
                &own[..1]
            };
            let is_named = variant.is_some_and(|variant| self.variant.iter().any(|name| name == variant.name()));
            let has_a_type = wanted.iter().any(|dtype| own.contains(dtype));
            for &dtype in wanted.iter().filter(|dtype| own.contains(dtype) || (is_named && !has_a_type)) {
                match variant.map_or(Ok(()), |variant| variant.check(dtype, backend.card())) {
                    Ok(()) => contenders.push((variant, dtype)),
                    Err(error) if is_named => return Err(error.into()),
                    Err(error) => note!("left out: {error}"),
                }
            }
        }
        ensure!(!contenders.is_empty(), Failure::Lacking("this card runs none of the variants in those types".into()));
        contenders.sort_by_key(|&(_, dtype)| DType::ALL.iter().position(|&known| known == dtype));
        Ok(contenders)
    }
}

fn require_cublas(backend: &Backend) -> Result<()> {
    let arch = backend.require_gpu()?.card().arch;
    if Library::get(arch).is_none() {
        bail!(Failure::Lacking(format!("cuBLAS was not found: {}", remedy(arch))));
    }
    Ok(())
}
