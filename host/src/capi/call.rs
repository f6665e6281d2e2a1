//! What the functions on tensors share: reading their arguments, and running a call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::str::FromStr;

use driver::Stream;
use runtime::backend::{AnyCall, Backend};
use runtime::op::{self, Kind};

use super::{NO_REPLAN, Options, WORKSPACE_SIZE, context_for, note_of, on_host_note, policy, sized, status};
use crate::{Error, Result};

pub const ON_HOST: u64 = 2;
pub const PLAN_ONLY: u64 = 4;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    pub data: *mut c_void,
    pub dtype: i32,
    pub rank: i32,
    pub shape: [i64; 4],
    pub strides: [i64; 4],
}

/// A field that points at a tensor, or is null.
pub type Field = *const Tensor;

/// The pointer must be null or valid.
pub(super) unsafe fn optional(field: Field, name: &str) -> Result<Option<op::Tensor>> {
    // SAFETY: the caller's promise.
    let Some(&Tensor { data, dtype, rank, shape, strides }) = (unsafe { field.as_ref() }) else { return Ok(None) };
    let bad = |what: String| Error::input(format!("{name} has {what}"));
    let kind = usize::try_from(dtype).ok().and_then(|number| Kind::ALL.get(number));
    let kind = kind.ok_or_else(|| bad(format!("dtype {dtype}; use OXGEMM_F32 or another of the header's types")))?;
    let axes = usize::try_from(rank).ok().filter(|&axes| axes <= shape.len());
    let axes = axes.ok_or_else(|| bad(format!("rank {rank}, but a tensor has from 0 to 4 axes")))?;
    if let Some(negative) = shape[..axes].iter().chain(&strides[..axes]).find(|&&number| number < 0) {
        return Err(bad(format!("a negative extent or stride, {negative}")));
    }
    let [shape, strides] = [shape, strides].map(|numbers| numbers.map(|number| number as u64));
    op::Tensor::of(data as u64, *kind, &shape[..axes], &strides[..axes]).map(Some)
}

/// The pointer must be null or valid.
pub(super) unsafe fn required(field: Field, name: &str) -> Result<op::Tensor> {
    // SAFETY: the caller's promise.
    unsafe { optional(field, name) }?.ok_or_else(|| Error::input(format!("the oxgemm_tensor of {name} is NULL")))
}

/// The pointer must be null or a C string.
pub(super) unsafe fn named<T: FromStr<Err = Error>>(name: *const c_char) -> Result<Option<T>> {
    // SAFETY: the caller's promise.
    let name = unsafe { name.as_ref().map(|_| CStr::from_ptr(name)) };
    name.map(|name| name.to_string_lossy().parse()).transpose()
}

/// Runs the call that `make` reads from `args`. The pointers must be as the header asks.
pub(super) unsafe fn run<A>(
    args: *const A,
    stream: *mut c_void,
    options: *const Options,
    make: impl FnOnce(&A) -> Result<Box<dyn AnyCall>>,
) -> c_int {
    // SAFETY: the caller's promise.
    status(|| unsafe {
        let args = sized(args, "arguments", "set it to their sizeof")?;
        start(&*make(args.ok_or_else(|| Error::input("the arguments are NULL"))?)?, stream, options)
    })
}

unsafe fn start(call: &dyn AnyCall, stream: *mut c_void, options: *const Options) -> Result<Option<String>> {
    // SAFETY: the header asks for valid pointers, a live stream, and memory that outlasts the work.
    unsafe {
        let (policy, flags) = policy(options, NO_REPLAN | ON_HOST | PLAN_ONLY)?;
        let only_plan =
            |backend: &Backend| call.plan(backend).map(|plan| WORKSPACE_SIZE.set(plan.scratch_bytes as usize));
        if flags & ON_HOST != 0 {
            let backend = Backend::shared()?;
            if flags & PLAN_ONLY != 0 {
                return only_plan(backend).map(|()| None);
            }
            return Ok(on_host_note(backend, &call.on_host(backend, policy.replan)?));
        }
        let output = call.operands().iter().find(|operand| operand.is_written()).map_or(0, |operand| operand.address);
        // Bad input is named as such even where there is no card.
        let cause = |error| if flags & PLAN_ONLY == 0 { call.check().err().unwrap_or(error) } else { error };
        let (context, _visit) = context_for(output).map_err(cause)?;
        let backend = Backend::of_context(context)?;
        if flags & PLAN_ONLY != 0 {
            return only_plan(backend).map(|()| None);
        }
        Ok(note_of(&call.on_stream(backend, &policy, Stream::borrowed(context, stream).get())?))
    }
}
