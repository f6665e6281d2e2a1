//! A function for each operation. `oxgemm/_core/_native.pyi` has their signatures for Python.

#![allow(clippy::too_many_arguments, reason = "Python gives them by position, which is the quickest")]

use pyo3::prelude::*;
use runtime::op::Kind;
use runtime::{DType, ops};

use crate::batches::{each_product, rows};
use crate::failure::Result;
use crate::operands::{Array, Operands};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// With `tf32`, an array of f32 is read as tf32.
fn factor(array: Array, tf32: bool) -> Array {
    if tf32 && array.kind == Kind::F32 { Array { kind: Kind::Float(DType::Tf32), ..array } } else { array }
}

#[pyfunction]
pub fn matmul<'py>(
    a: Object<'_, 'py>,
    b: Object<'_, 'py>,
    out: Object<'_, 'py>,
    tf32: bool,
    variant: &str,
) -> Result<()> {
    let (mut all, variant) = (Operands::new(a.py()), variant.parse()?);
    let arrays = [factor(all.array("a", a)?, tf32), factor(all.array("b", b)?, tf32), all.array("out", out)?];
    each_product(arrays, |[a, b, out]| all.run(&ops::batched::Call::new(a, b, out), variant))
}

#[pyfunction]
pub fn linear<'py>(
    x: Object<'_, 'py>,
    weight: Object<'_, 'py>,
    out: Object<'_, 'py>,
    bias: Option<Object<'_, 'py>>,
    residual: Option<Object<'_, 'py>>,
    up_weight: Option<Object<'_, 'py>>,
    kept: Option<Object<'_, 'py>>,
    kept_up: Option<Object<'_, 'py>>,
    activation: Option<&str>,
    tf32: bool,
) -> Result<()> {
    let mut all = Operands::new(x.py());
    let (x, weight) = (rows(factor(all.array("x", x)?, tf32))?, factor(all.array("weight", weight)?, tf32).tensor()?);
    let mut call = ops::linear::Call::new(x, weight, rows(all.array("out", out)?)?);
    call = call.activation(activation.map(str::parse::<ops::linear::Activation>).transpose()?);
    if let Some(bias) = bias {
        call = call.bias(all.tensor("bias", bias)?);
    }
    if let Some(residual) = residual {
        call = call.residual(rows(all.array("residual", residual)?)?);
    }
    if let Some(up_weight) = up_weight {
        call = call.gated(factor(all.array("up_weight", up_weight)?, tf32).tensor()?);
    }
    if let Some(kept) = kept {
        call = call.keep(rows(all.array("kept", kept)?)?);
    }
    if let Some(kept_up) = kept_up {
        call = call.keep_up(rows(all.array("kept_up", kept_up)?)?);
    }
    all.run(&call, ops::linear::Variant::Auto)
}

#[pyfunction]
pub fn grouped_matmul<'py>(
    a: Object<'_, 'py>,
    b: Object<'_, 'py>,
    offsets: Object<'_, 'py>,
    out: Object<'_, 'py>,
) -> Result<()> {
    let mut all = Operands::new(a.py());
    let (a, b, offsets) = (all.tensor("a", a)?, all.tensor("b", b)?, all.tensor("offsets", offsets)?);
    let call = ops::grouped::Call::new(a, b, offsets, all.tensor("out", out)?);
    all.run(&call, "auto".parse()?)
}

#[pyfunction]
pub fn quantize<'py>(
    x: Object<'_, 'py>,
    values: Object<'_, 'py>,
    scales: Object<'_, 'py>,
    block: [u64; 2],
) -> Result<()> {
    let mut all = Operands::new(x.py());
    let (x, values, scales) = (all.tensor("x", x)?, all.tensor("values", values)?, all.tensor("scales", scales)?);
    all.run(&ops::quantize::Call::new(x, values, scales, block), ())
}

#[pyfunction]
pub fn scaled_matmul<'py>(
    a: Object<'_, 'py>,
    b: Object<'_, 'py>,
    a_scale: Object<'_, 'py>,
    b_scale: Object<'_, 'py>,
    out: Object<'_, 'py>,
    bias: Option<Object<'_, 'py>>,
    offsets: Option<Object<'_, 'py>>,
    fast_accumulation: bool,
) -> Result<()> {
    let mut all = Operands::new(a.py());
    let (a, b, out) = (all.tensor("a", a)?, all.tensor("b", b)?, all.tensor("out", out)?);
    let plain = ops::scaled::Call::new(a, b, all.tensor("a_scale", a_scale)?, all.tensor("b_scale", b_scale)?, out);
    let (bias, offsets) = (all.optional("bias", bias)?, all.optional("offsets", offsets)?);
    all.run(&ops::scaled::Call { bias, offsets, fast_accumulation, ..plain }, ())
}

/// With `d_out` and the three gradients, it is the backward pass.
#[pyfunction]
pub fn attention<'py>(
    q: Object<'_, 'py>,
    k: Object<'_, 'py>,
    v: Object<'_, 'py>,
    out: Object<'_, 'py>,
    lse: Option<Object<'_, 'py>>,
    mask: Option<Object<'_, 'py>>,
    key_lengths: Option<Object<'_, 'py>>,
    query_offsets: Option<Object<'_, 'py>>,
    key_offsets: Option<Object<'_, 'py>>,
    causal: bool,
    scale: Option<f32>,
    left: Option<u32>,
    right: Option<u32>,
    variant: &str,
    backward: Option<([Bound<'py, PyAny>; 4], bool)>,
) -> Result<()> {
    let mut all = Operands::new(q.py());
    let (q, k, v) = (all.tensor("q", q)?, all.tensor("k", k)?, all.tensor("v", v)?);
    let mut call = ops::attention::Call::new(q, k, v, all.tensor("out", out)?).causal(causal).window(left, right);
    call = scale.map_or(call, |scale| call.scale(scale));
    call = all.optional("lse", lse)?.map_or(call, |lse| call.lse(lse));
    call = all.optional("mask", mask)?.map_or(call, |mask| call.mask(mask));
    call = all.optional("key_lengths", key_lengths)?.map_or(call, |lengths| call.key_lengths(lengths));
    let offsets = all.optional("query_offsets", query_offsets)?.zip(all.optional("key_offsets", key_offsets)?);
    call = offsets.map_or(call, |(queries, keys)| call.packed(queries, keys));
    if let Some(([d_out, d_q, d_k, d_v], repeatable)) = &backward {
        let gradients = [all.tensor("d_q", d_q)?, all.tensor("d_k", d_k)?, all.tensor("d_v", d_v)?];
        call = call.backward(all.tensor("d_out", d_out)?, gradients).repeatable(*repeatable);
    }
    all.run(&call, variant.parse()?)
}
