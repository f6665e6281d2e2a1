//! FP8 operands, whose values times their scales are the numbers.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cpu_ref::fp8::tolerance;
use cpu_ref::tensor::Format;
use cpu_ref::{Element, Layout, Matrix, Product};
use lab::files::{Dialect, Location, Source, Stored};
use lab::mirror::element_of;
use runtime::op::{Kind, Op, Tensor};
use runtime::ops::scaled::Call;

use super::{Args, Computed};
use crate::{DType, Variant};

/// The side of a block that has one scale.
const BLOCK: usize = 128;

/// A or B, as it stands in the product.
pub struct Operand {
    pub source: Source,
    scales: Option<Scales>,
}

struct Scales {
    values: Matrix,
    /// The rows and the columns of the operand that each covers.
    cover: [usize; 2],
}

impl Operand {
    pub fn left(source: Source, args: &Args) -> Result<Self> {
        let covers = [[1, usize::MAX], [1, BLOCK]];
        // A vector of scales is a column, unless A is itself a vector.
        let is_matrix = !source.is_vector();
        let is_transposed = |scales: &Source| is_matrix && (args.transpose_a || scales.is_vector());
        Self::new(source, ("--scale-a", &args.scale_a), is_transposed, covers)
    }

    pub fn right(source: Source, args: &Args) -> Result<Self> {
        let covers = [[usize::MAX, 1], [BLOCK, BLOCK]];
        let is_vector = source.is_vector();
        let is_transposed = |scales: &Source| if scales.is_vector() { is_vector } else { args.transpose_b };
        Self::new(source, ("--scale-b", &args.scale_b), is_transposed, covers)
    }

    fn new(
        source: Source,
        (option, path): (&str, &Option<PathBuf>),
        is_transposed: impl Fn(&Source) -> bool,
        [by_line, by_block]: [[usize; 2]; 2],
    ) -> Result<Self> {
        let Source { name, stored, layout, .. } = &source;
        let is_fp8 = matches!(stored, Stored::Fp8(_));
        let Some(path) = path else {
            if is_fp8 {
                note!("{name} is taken with a scale of 1; if it was saved with scales, name them with {option}");
            }
            return Ok(Self { source, scales: None });
        };
        ensure!(is_fp8, "{option} is for FP8 values, but {name} holds {stored}");
        ensure!(source.leading.is_empty(), "{option} is for one matrix, but {name} is {}", source.sides());
        let scales = Location::new(path)?.open_array(Dialect::default())?;
        let scales = if is_transposed(&scales) { scales.transposed() } else { scales };
        let counts = |[rows, cols]: [usize; 2]| [layout.rows.div_ceil(rows).max(1), layout.cols.div_ceil(cols).max(1)];
        let fits = |&cover: &[usize; 2]| {
            scales.leading.is_empty() && counts(cover) == [scales.layout.rows, scales.layout.cols]
        };
        let cover = [[usize::MAX; 2], by_line, by_block].into_iter().find(fits).with_context(|| {
            let (has, [lines, blocks]) =
                (scales.sides(), [by_line, by_block].map(counts).map(|[r, c]| format!("{r}x{c}")));
            format!(
                "{} is {has}, but {name} is {}, and needs 1x1, {lines} or {blocks} scales",
                scales.name,
                source.sides()
            )
        })?;
        Ok(Self { scales: Some(Scales { values: scales.load(Element::F32)?, cover }), source })
    }

    fn format(&self) -> Option<Format> {
        if let Stored::Fp8(format) = self.source.stored { Some(format) } else { None }
    }

    /// Its numbers, rounded once to `element`.
    pub fn load(self, element: Element) -> Result<Matrix> {
        let Some(format) = self.format().filter(|_| self.scales.is_some()) else { return self.source.load(element) };
        let (name, layout) = (self.source.name.clone(), self.source.layout);
        let (bytes, scales) = (self.source.into_bytes()?, self.scales.as_ref());
        let rounded_to = |element| numbers(&bytes, format, layout, scales, element);
        let numbers = rounded_to(element)?;
        let beyond = numbers.view().count_non_finite();
        ensure!(
            beyond == 0 || beyond == rounded_to(Element::F32)?.view().count_non_finite(),
            "{name}, once scaled, is beyond the range of f16; use bf16 or f32"
        );
        Ok(numbers)
    }
}

fn numbers(bytes: &[u8], format: Format, layout: Layout, scales: Option<&Scales>, element: Element) -> Result<Matrix> {
    let mut matrix = Matrix::zeros(element, layout)?;
    matrix.fill_with(&|row, col| {
        let scale = scales.map_or(1.0, |Scales { values, cover }| values.get(row / cover[0], col / cover[1]));
        f64::from(format.value(&bytes[row * layout.row_stride + col * layout.col_stride..])) * f64::from(scale)
    });
    Ok(matrix)
}

/// Whether the product is made in FP8, and not of widened values.
pub fn is_product(a: &Operand, b: &Operand, args: &Args) -> bool {
    a.format().is_some() && b.format().is_some() && args.dtype.is_none()
}

pub fn multiply(a: Operand, b: Operand, args: &Args) -> Result<Computed> {
    let is_plain = args.factors.alpha == 1.0 && args.add.is_none() && args.variant == Variant::Auto;
    ensure!(
        is_plain && a.source.leading.is_empty() && b.source.leading.is_empty(),
        "a product in FP8 is of two matrices, with no --alpha, --add or --variant; give --dtype f32 to widen them"
    );
    let ([m, k], n) = ([a.source.layout.rows, a.source.layout.cols], b.source.layout.cols);
    let out_dtype = args.out_dtype.unwrap_or(DType::Bf16);
    let (formats, layouts) =
        ([&a, &b].map(|it| it.format().unwrap_or(Format::E4m3)), [&a, &b].map(|it| it.source.layout));
    let kinds = formats.map(|format| if format == Format::E4m3 { Kind::E4m3 } else { Kind::E5m2 });

    // Scales that cover more are repeated until they are of the other operand's kind.
    let is_any = |side: usize| [&a, &b].iter().flat_map(|it| &it.scales).any(|scales| scales.cover.contains(&side));
    let shapes = match (is_any(BLOCK), is_any(1)) {
        (true, _) => [[m, k.div_ceil(BLOCK)], [k.div_ceil(BLOCK), n.div_ceil(BLOCK)]],
        (false, true) => [[m, 1], [1, n]],
        (false, false) => [[1, 1]; 2],
    };
    let by_columns = b.scales.as_ref().is_some_and(|scales| scales.cover[1] == 1);
    ensure!(
        !(by_columns && is_any(BLOCK)),
        "A's scales are by block and B's by column; give --dtype f32 to widen them"
    );
    let one = [1.0f32];
    let scales = [(&a.scales, shapes[0]), (&b.scales, shapes[1])].map(|(scales, shape)| {
        let Some(Scales { values, .. }) = scales else {
            return tensor(
                one.as_ptr().cast(),
                Kind::F32,
                Layout { row_stride: 0, col_stride: 0, ..Layout::row_major(shape[0], shape[1]) },
            );
        };
        let Layout { rows, cols, row_stride, col_stride, .. } = values.layout();
        let [row_stride, col_stride] =
            [(rows, row_stride), (cols, col_stride)].map(|(count, step)| if count > 1 { step } else { 0 });
        tensor(
            values.bytes().as_ptr(),
            Kind::F32,
            Layout { rows: shape[0], cols: shape[1], row_stride, col_stride, offset: 0 },
        )
    });
    let call = |[a, b, c]: [*const u8; 3]| {
        let (a, b) = (tensor(a, kinds[0], layouts[0]), tensor(b, kinds[1], layouts[1]));
        Call::new(a, b, scales[0], scales[1], tensor(c, Kind::Float(out_dtype), Layout::row_major(m, n)))
    };
    let (problem, backend) = (call([std::ptr::null(); 3]).problem_anywhere()?, args.backend.open()?);
    backend.admit(&problem, &*backend.plan(&problem, ())?)?;

    let bytes = [a.source.into_bytes()?, b.source.into_bytes()?];
    let mut c = Matrix::zeros(element_of(out_dtype), Layout::row_major(m, n))?;
    c.fill_constant(f32::NAN);
    let call = call([bytes[0].as_ptr(), bytes[1].as_ptr(), c.bytes_mut().as_mut_ptr()]);
    // SAFETY: each tensor lies within an array that outlives the call, and C is ours alone.
    let outcome = Some(unsafe { backend.call_on_host(&call, (), !args.no_replan) }?);

    let widen = |side: usize| {
        numbers(&bytes[side], formats[side], layouts[side], [&a.scales, &b.scales][side].as_ref(), Element::F32)
    };
    let wide = (args.check.is_some() || c.view().count_non_finite() > 0)
        .then(|| anyhow::Ok([widen(0)?, widen(1)?]))
        .transpose()?;
    let verdict = args.check.zip(wide.as_ref()).map(|(coverage, [a, b])| {
        Product::new(a.view(), b.view()).tolerating(tolerance(k, false)).check(c.view(), coverage)
    });
    let has_finite_inputs = wide.iter().flatten().all(|input| input.view().count_non_finite() == 0);
    let dtype = if kinds[0] == kinds[1] { kinds[0].to_string() } else { format!("{}×{}", kinds[0], kinds[1]) };
    Ok(Computed { c, dtype, backend, outcome, verdict, has_finite_inputs })
}

fn tensor(first: *const u8, kind: Kind, layout: Layout) -> Tensor {
    let [shape, strides] = [[layout.rows, layout.cols], [layout.row_stride, layout.col_stride]];
    Tensor::new(first as u64, kind, shape.map(|side| side as u64), strides.map(|stride| stride as u64))
}
