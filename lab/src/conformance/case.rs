//! One case. Its text says everything about it, so that `selftest --case TEXT` repeats it.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use runtime::op::Plannable;
use runtime::ops::gemm::{Problem, Variant};
use runtime::plan::Plan;
use runtime::{Card, DType};

use super::data::{Data, INTEGERS};
use crate::spec;
use crate::spec::{Layout, Shape};

/// Where a matrix's elements lie after a 256-byte boundary, counted in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub row_stride: usize,
    pub col_stride: usize,
    pub offset: usize,
}

/// What lies between one line of a matrix (a row, or a column if it is transposed) and the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    None,
    /// At least one element, and lines start on 16-byte boundaries.
    Aligned,
    /// The same, but the matrix starts one element past a boundary.
    Shifted,
    /// At least one element, and lines start on 128-byte boundaries.
    CacheLines,
    /// Lines are an odd number of elements apart.
    Odd,
}

impl Placement {
    pub fn new(rows: u64, cols: u64, transposed: bool, padding: Padding) -> Self {
        let line = if transposed { rows } else { cols } as usize;
        let stride = match padding {
            Padding::None => line.max(1),
            Padding::Aligned | Padding::Shifted => (line + 1).next_multiple_of(8),
            Padding::CacheLines => (line + 1).next_multiple_of(64),
            Padding::Odd => (line + 1) | 1,
        };
        let (row_stride, col_stride) = if transposed { (1, stride) } else { (stride, 1) };
        Self { row_stride, col_stride, offset: usize::from(padding == Padding::Shifted) }
    }
}

/// A variant, and the types of its input and output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub variant: Variant,
    pub dtype: DType,
    pub out_dtype: DType,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub subject: Subject,
    pub shape: Shape,
    /// Of A, B and C.
    pub placements: [Placement; 3],
    pub alpha: f32,
    pub beta: f32,
    pub data: Data,
    pub seed: u64,
    /// How many runs must give the same bits.
    pub runs: u32,
    /// Whether the allocations end where the matrices do, so that a sanitizer sees the first byte beyond.
    pub tight: bool,
    /// Whether the emulator must give the same bits as the GPU.
    pub twin: bool,
    /// The card to plan for, if not the back end's own.
    pub target: Option<String>,
    /// Plans as if the card had so few SMs, so that each block of a persistent kernel takes several tiles.
    pub sms: Option<u32>,
    /// The label of one of the planner's candidates, if not its first choice.
    pub plan: Option<String>,
}

impl Case {
    /// C ← A·B, on integers.
    pub fn new(subject: Subject, [m, n, k]: [u64; 3], layout: Layout, padding: Padding) -> Self {
        let [a, b] = layout.transposes();
        let placements = [(m, k, a), (k, n, b), (m, n, false)];
        Self {
            subject,
            shape: Shape { m, n, k },
            placements: placements.map(|(rows, cols, transposed)| Placement::new(rows, cols, transposed, padding)),
            alpha: 1.0,
            beta: 0.0,
            data: INTEGERS,
            seed: 0,
            runs: 1,
            tight: false,
            twin: false,
            target: None,
            sms: None,
            plan: None,
        }
    }

    pub fn scaled(self, alpha: f32, beta: f32) -> Self {
        Self { alpha, beta, ..self }
    }

    pub fn on(self, data: Data) -> Self {
        Self { data, ..self }
    }

    /// Moves A (0), B (1) or C (2).
    pub fn placing(mut self, matrix: usize, [row_stride, col_stride, offset]: [usize; 3]) -> Self {
        self.placements[matrix] = Placement { row_stride, col_stride, offset };
        self
    }

    pub fn layouts(&self) -> [cpu_ref::Layout; 3] {
        let Shape { m, n, k } = self.shape;
        std::array::from_fn(|matrix| {
            let (rows, cols) = [(m, k), (k, n), (m, n)][matrix];
            let Placement { row_stride, col_stride, offset } = self.placements[matrix];
            cpu_ref::Layout { rows: rows as usize, cols: cols as usize, row_stride, col_stride, offset }
        })
    }

    pub fn problem(&self) -> runtime::Result<Problem> {
        spec::problem_of(self.layouts(), self.subject.dtype, self.subject.out_dtype, self.alpha, self.beta)
    }

    /// Every plan for it on a card, the planner's choice first.
    pub fn candidates(&self, card: &Card) -> runtime::Result<Vec<Plan>> {
        let card = Card { sms: self.sms.map_or(card.sms, |sms| sms.min(card.sms)), ..card.clone() };
        self.problem()?.candidates(self.subject.variant, &card)
    }

    /// The plan that it names.
    pub fn plan(&self, card: &Card) -> Result<Plan> {
        let mut plans = self.candidates(card)?.into_iter();
        let named = plans.find(|plan| self.plan.as_ref().is_none_or(|label| *label == plan.label));
        named.context("no plan has the case's label on this card; `plan --all` lists the labels")
    }

    /// Whether the result has one right value, whatever the order of the sums.
    pub fn is_exact(&self) -> bool {
        let simple = |factor: f32| factor.abs() <= 4.0 && (2.0 * factor).fract() == 0.0;
        self.data.is_exact() && simple(self.alpha) && simple(self.beta) && self.shape.k <= 1 << 17
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Subject { variant, dtype, out_dtype } = self.subject;
        write!(f, "{} {} {} {}", variant.name(), dtype.name(), out_dtype.name(), self.shape)?;
        for (name, Placement { row_stride, col_stride, offset }) in ["a", "b", "c"].into_iter().zip(self.placements) {
            write!(f, " {name}={row_stride},{col_stride},{offset}")?;
        }
        let words = [
            (self.alpha != 1.0).then(|| format!("alpha={}", self.alpha)),
            (self.beta != 0.0).then(|| format!("beta={}", self.beta)),
            (self.data != INTEGERS).then(|| format!("data={}", self.data.name())),
            (self.seed != 0).then(|| format!("seed={}", self.seed)),
            (self.runs != 1).then(|| format!("runs={}", self.runs)),
            self.tight.then(|| "tight".into()),
            self.twin.then(|| "twin".into()),
            self.target.as_ref().map(|target| format!("target={target}")),
            self.sms.map(|sms| format!("sms={sms}")),
            self.plan.as_ref().map(|label| format!("plan={label}")),
        ];
        words.into_iter().flatten().try_for_each(|word| write!(f, " {word}"))
    }
}

impl std::str::FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // A label may hold spaces, so it comes last.
        let (text, plan) = text.split_once(" plan=").map_or((text, None), |(text, label)| (text, Some(label.into())));
        let words: Vec<&str> = text.split_whitespace().collect();
        let [variant, dtype, out_dtype, shape, settings @ ..] = &words[..] else {
            bail!("a case starts with its variant, types and shape, as in 'tiled f32 f32 35x79x19'");
        };
        let subject = Subject { variant: variant.parse()?, dtype: dtype.parse()?, out_dtype: out_dtype.parse()? };
        let Shape { m, n, k } = shape.parse().map_err(anyhow::Error::msg)?;
        let plain = Self { plan, ..Self::new(subject, [m, n, k], Layout::Nn, Padding::None) };
        settings.iter().try_fold(plain, |case, word| case.with(word).map_err(|why| anyhow::anyhow!("{word}: {why}")))
    }
}

impl Case {
    fn with(mut self, word: &str) -> Result<Self> {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "a" | "b" | "c" => {
                let numbers = value.split(',').map(|number| number.parse::<u32>().map(|number| number as usize));
                let numbers = numbers.collect::<Result<Vec<_>, _>>()?.try_into().ok();
                let numbers = numbers.context("give the row stride, the column stride and the offset")?;
                self = self.placing(usize::from(key.as_bytes()[0] - b'a'), numbers);
            }
            "alpha" => self.alpha = spec::factor(value).map_err(anyhow::Error::msg)?,
            "beta" => self.beta = spec::factor(value).map_err(anyhow::Error::msg)?,
            "data" => {
                let names = || Data::all().map(|(_, name)| name).collect::<Vec<_>>().join(", ");
                let found = Data::all().find(|(_, name)| *name == value);
                self.data = found.with_context(|| format!("the kinds of data are {}", names()))?.0;
            }
            "seed" => self.seed = value.parse()?,
            "runs" => self.runs = value.parse()?,
            "tight" => self.tight = true,
            "twin" => self.twin = true,
            "target" => self.target = Some(value.into()),
            "sms" => self.sms = Some(value.parse()?),
            _ => bail!("the settings are a, b, c, alpha, beta, data, seed, runs, tight, twin, target, sms and plan"),
        }
        ensure!(self.runs > 0 && self.sms != Some(0), "the least is 1");
        Ok(self)
    }
}
