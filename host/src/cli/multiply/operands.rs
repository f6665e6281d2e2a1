//! How the files' shapes and types go together.

use anyhow::{Context, Result, bail, ensure};
use cpu_ref::Layout;
use lab::files::{Source, Stored};
use lab::mirror::dtype_of;

use super::Args;
use super::batch::{Batch, Places};
use crate::DType;

/// Applies the transposes, and fails unless A's columns are as many as B's rows.
pub fn orient(a: Source, b: Source, args: &Args) -> Result<(Source, Source)> {
    for source in [&a, &b] {
        ensure!(source.rank > 0, "{} is one number, but an operand has at least one axis; use --alpha", source.name);
    }
    // A vector is a row on the left and a column on the right, transposed or not.
    let a = if args.transpose_a && !a.is_vector() { a.transposed() } else { a };
    let b = if args.transpose_b || b.is_vector() { b.transposed() } else { b };
    let (left, right) = (a.layout, b.layout);
    if left.cols == right.rows {
        return Ok((a, b));
    }
    let verb = |given| if given { "leave out" } else { "add" };
    let hint = if !b.is_vector() && left.cols == right.cols {
        format!("; they would if you {} --transpose-b", verb(args.transpose_b))
    } else if !a.is_vector() && left.rows == right.rows {
        format!("; they would if you {} --transpose-a", verb(args.transpose_a))
    } else {
        String::new()
    };
    let describe = |source: &Source, transposed| {
        let how = if transposed { ", transposed," } else { "" };
        format!("{}{how} is {}", source.name, source.sides())
    };
    let (a, b) = (describe(&a, args.transpose_a), describe(&b, args.transpose_b));
    bail!("{a} and {b}, so the inner sizes {} and {} don't match{hint}", left.cols, right.rows)
}

/// What is added has the result's axes, so it gets back any that a vector operand left out.
fn align_addend(added: Source, [a, b]: [&Source; 2], batch: &Batch) -> Source {
    match (a.is_vector(), b.is_vector()) {
        _ if batch.0.is_empty() && added.is_vector() && b.layout.cols == 1 => added.transposed(),
        _ if batch.0.is_empty() => added,
        (true, _) => added.with_rows_apart(),
        (_, true) => added.with_rows_apart().transposed(),
        _ => added,
    }
}

/// Where the matrices that are added to a result of these `sides` lie. An axis of one, or a missing one, repeats.
pub fn fit_addend(added: Source, [a, b]: [&Source; 2], batch: &Batch, sides: &[usize]) -> Result<(Places, Source)> {
    let (as_saved, m, n) = (added.sides(), a.layout.rows, b.layout.cols);
    let added = align_addend(added, [a, b], batch);
    let own = added.layout;
    let stride = |extent, stride, wanted| if extent == wanted { Some(stride) } else { (extent == 1).then_some(0) };
    let strides = stride(own.rows, own.row_stride, m).zip(stride(own.cols, own.col_stride, n));
    // A text's only column may be what was left of two, once a damaged one was taken for labels.
    let strides = strides.filter(|_| own.cols == n || !matches!(added.stored, Stored::Text));
    let layout = strides.map(|(row_stride, col_stride)| Layout { rows: m, cols: n, row_stride, col_stride, ..own });
    let sides = if batch.0.is_empty() { &[m, n] } else { sides };
    let product: Vec<_> = sides.iter().map(usize::to_string).collect();
    let misfit = || format!("{} is {as_saved}, but the product is {}", added.name, product.join("x"));
    Ok((layout.and_then(|layout| batch.places(&added, layout)).with_context(misfit)?, added))
}

/// The files' type. Whatever loses more than f32 does, or picks between two types, is the user's decision.
pub fn choose_dtype(a: &Source, b: &Source, args: &Args) -> Result<DType> {
    if let Some(dtype) = args.dtype {
        return Ok(dtype);
    }
    // Every FP8 value is one of any other type, so it takes the other file's.
    let own = |source: &Source, other: &Source| match (source.stored, other.stored) {
        (Stored::Float(element), _) | (Stored::Fp8(_), Stored::Float(element)) => dtype_of(element),
        _ => DType::F32,
    };
    let (dtype, takes) = (own(a, b), args.variant.dtypes());
    if dtype != own(b, a) {
        let (a, b) = (format!("{} holds {}", a.name, a.stored), format!("{} holds {}", b.name, b.stored));
        bail!("{a} and {b}; choose the type to multiply in, as in --dtype {}", takes[0]);
    }
    if !takes.contains(&dtype) {
        let (variant, first) = (args.variant, takes[0]);
        bail!("the files hold {}, which `{variant}` doesn't take; give --dtype {first}, or --variant auto", a.stored);
    }
    for source in [a, b].into_iter().filter(|source| !matches!(source.stored, Stored::Float(_) | Stored::Text)) {
        note!("{} holds {}, which becomes {dtype}", source.name, source.stored);
    }
    Ok(dtype)
}
