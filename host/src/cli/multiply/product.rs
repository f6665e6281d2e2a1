//! The product in f32, tf32, f16 or bf16, of matrices or of batches.

use anyhow::Result;
use cpu_ref::{Layout, Matrix, Product, Verdict};
use lab::files::Source;
use lab::mirror::{HostCall, element_of};
use lab::spec::{output_of, problem_of};
use runtime::backend::Policy;
use runtime::op::Op;
use runtime::ops::batched::Call;

use super::batch::{Batch, Places};
use super::fp8::Operand;
use super::operands::choose_dtype;
use super::{Args, Computed};
use crate::cli::options::Factors;

pub fn multiply([a, b]: [Operand; 2], added: Option<(Places, Source)>, batch: &Batch, args: &Args) -> Result<Computed> {
    let (Factors { alpha, beta }, [m, n]) = (args.factors.clone(), [a.source.layout.rows, b.source.layout.cols]);
    let dtype = choose_dtype(&a.source, &b.source, args)?;
    let out_dtype = args.out_dtype.unwrap_or(output_of(dtype));
    let [input, output] = [dtype, out_dtype].map(element_of);
    let places = [&a, &b].map(|it| batch.places(&it.source, it.source.layout).expect("the batch was made from these"));
    let c_places = batch.dense(m, n);
    let call = |[a, b, c]: [u64; 3], first| -> Result<_> {
        let (a, b) = (batch.tensor(&places[0], input, a, first)?, batch.tensor(&places[1], input, b, first)?);
        Ok(Call::new(a, b, batch.tensor(&c_places, output, c, first)?).alpha(alpha).beta(beta))
    };

    let c_layout = Layout::row_major(batch.count().saturating_mul(m), n);
    let backend = args.backend.open()?;
    if batch.0.is_empty() {
        let problem = problem_of([a.source.layout, b.source.layout, c_layout], dtype, out_dtype, alpha, beta)?;
        backend.admit(&problem, &*backend.plan(&problem, args.variant)?)?;
    } else {
        let problem = call([0; 3], 0)?.problem_anywhere()?;
        let plan = backend.plan(&problem, args.variant)?;
        backend.admit(&problem, &plan)?;
        let calls = batch.calls().count() as f64;
        backend.emulator().map_or(Ok(()), |it| it.admit_seconds(&problem, calls * it.seconds(&problem, &plan)))?;
    }

    let (a, b) = (a.load(input)?, b.load(input)?);
    let before = added.map(|(places, added)| added.load(output).map(|values| (places, values))).transpose()?;
    let mut c = Matrix::zeros(output, c_layout)?;
    match &before {
        Some((places, values)) if batch.0.is_empty() => c.copy_from(batch.view(places, values, 0)?),
        Some((places, values)) => {
            let mut one = Matrix::zeros(output, Layout::row_major(m, n))?;
            for (index, bytes) in c.bytes_mut().chunks_mut(one.bytes().len().max(1)).enumerate() {
                one.copy_from(batch.view(places, values, index)?);
                bytes.copy_from_slice(one.bytes());
            }
        }
        // So that the check sees an element that was never written.
        None if args.check.is_some() => c.fill_constant(f32::NAN),
        None => {}
    }
    let (policy, mut outcome) = (Policy { replan: !args.no_replan, ..Policy::default() }, None);
    if batch.0.is_empty() {
        outcome = Some(HostCall { a: &a, b: &b, c: &mut c, alpha, beta }.run(&backend, args.variant, &policy)?);
    } else if !c.bytes().is_empty() {
        let addresses = [a.bytes().as_ptr() as u64, b.bytes().as_ptr() as u64, c.bytes_mut().as_mut_ptr() as u64];
        for first in batch.calls() {
            // SAFETY: the places lie within the three arrays, and C is ours alone.
            outcome = Some(unsafe { backend.call_on_host(&call(addresses, first)?, args.variant, policy.replan) }?);
        }
    }

    let mut verdict: Option<Verdict> = None;
    let checked = if c.bytes().is_empty() { batch.count().min(1) } else { batch.count() };
    for (index, coverage) in args.check.iter().flat_map(|&coverage| (0..checked).map(move |index| (index, coverage))) {
        let product = Product::new(batch.view(&places[0], &a, index)?, batch.view(&places[1], &b, index)?).alpha(alpha);
        let before = before.as_ref().map(|(places, values)| batch.view(places, values, index)).transpose()?;
        let product = before.map_or(product, |before| product.beta(beta, before));
        let own = product.check(batch.view(&c_places, &c, index)?, coverage);
        verdict = verdict.filter(|worst| worst.max_error >= own.max_error).or(Some(own));
    }
    let mut inputs = [&a, &b].into_iter().chain(before.as_ref().map(|(_, values)| values));
    let has_finite_inputs = inputs.all(|input| input.view().count_non_finite() == 0);
    Ok(Computed { c, dtype: dtype.to_string(), backend, outcome, verdict, has_finite_inputs })
}
