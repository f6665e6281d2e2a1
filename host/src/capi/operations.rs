//! The functions on tensors, each with the struct of its arguments.

use std::ffi::{c_char, c_int, c_void};

use runtime::ops::{attention, batched, grouped, linear, quantize, scaled};

use super::Options;
use super::call::{Field, named, optional, required, run};
use crate::{Error, Variant};

/// Declares `int NAME(const ARGS *args, void *stream, const oxgemm_options *options)`. Its body gives a call and a variant.
macro_rules! function {
    ($name:ident($args:ident: $type:ident { $($field:ident: $field_type:ty),* $(,)? }) $body:block) => {
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $type {
            pub size: usize,
            $(pub $field: $field_type,)*
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(args: *const $type, stream: *mut c_void, options: *const Options) -> c_int {
            // SAFETY: the header asks for pointers that are null or valid, in the arguments too.
            unsafe { run(args, stream, options, |$args| Ok(Box::new($body))) }
        }
    };
}

function!(oxgemm_batched(args: BatchedArgs {
    a: Field, b: Field, c: Field, alpha: f32, beta: f32, variant: *const c_char,
}) {
    let call = batched::Call::new(required(args.a, "a")?, required(args.b, "b")?, required(args.c, "c")?);
    (call.alpha(args.alpha).beta(args.beta), named(args.variant)?.unwrap_or(Variant::Auto))
});

function!(oxgemm_grouped(args: GroupedArgs { a: Field, b: Field, offsets: Field, out: Field }) {
    let (a, b) = (required(args.a, "a")?, required(args.b, "b")?);
    (grouped::Call::new(a, b, required(args.offsets, "offsets")?, required(args.out, "out")?), Variant::Auto)
});

function!(oxgemm_linear(args: LinearArgs {
    x: Field, weight: Field, out: Field, bias: Field, activation: *const c_char, residual: Field,
    up_weight: Field, kept: Field, kept_up: Field,
}) {
    use linear::Call;
    let call = Call::new(required(args.x, "x")?, required(args.weight, "weight")?, required(args.out, "out")?);
    let call = optional(args.bias, "bias")?.into_iter().fold(call, Call::bias);
    let call = named::<linear::Activation>(args.activation)?.into_iter().fold(call, Call::activation);
    let call = optional(args.residual, "residual")?.into_iter().fold(call, Call::residual);
    let call = optional(args.up_weight, "up_weight")?.into_iter().fold(call, Call::gated);
    let call = optional(args.kept, "kept")?.into_iter().fold(call, Call::keep);
    (optional(args.kept_up, "kept_up")?.into_iter().fold(call, Call::keep_up), linear::Variant::Auto)
});

function!(oxgemm_quantize(args: QuantizeArgs { x: Field, values: Field, scales: Field, block: [i64; 2] }) {
    let side = |side: i64| match side {
        -1 => Ok(u64::MAX),
        _ => u64::try_from(side).map_err(|_| Error::input(format!("a block's side is {side}; give a size, or OXGEMM_ALL"))),
    };
    let (x, block) = (required(args.x, "x")?, [side(args.block[0])?, side(args.block[1])?]);
    (quantize::Call::new(x, required(args.values, "values")?, required(args.scales, "scales")?, block), ())
});

function!(oxgemm_scaled(args: ScaledArgs {
    a: Field, b: Field, a_scale: Field, b_scale: Field, out: Field, bias: Field, offsets: Field, fast_accumulation: i64,
}) {
    let (a, b, out) = (required(args.a, "a")?, required(args.b, "b")?, required(args.out, "out")?);
    let plain = scaled::Call::new(a, b, required(args.a_scale, "a_scale")?, required(args.b_scale, "b_scale")?, out);
    let (bias, offsets) = (optional(args.bias, "bias")?, optional(args.offsets, "offsets")?);
    (scaled::Call { bias, offsets, fast_accumulation: args.fast_accumulation != 0, ..plain }, ())
});

function!(oxgemm_attention(args: AttentionArgs {
    q: Field, k: Field, v: Field, out: Field, lse: Field, mask: Field, key_lengths: Field,
    query_offsets: Field, key_offsets: Field, d_out: Field, d_q: Field, d_k: Field, d_v: Field,
    scale: *const f32, window: *const [i64; 2], causal: i32, repeatable: i32, variant: *const c_char,
}) {
    use attention::Call;
    let (q, k, v) = (required(args.q, "q")?, required(args.k, "k")?, required(args.v, "v")?);
    let mut call = Call::new(q, k, v, required(args.out, "out")?).causal(args.causal != 0);
    call = args.scale.as_ref().copied().into_iter().fold(call, Call::scale).repeatable(args.repeatable != 0);
    call = optional(args.lse, "lse")?.into_iter().fold(call, Call::lse);
    call = optional(args.mask, "mask")?.into_iter().fold(call, Call::mask);
    call = optional(args.key_lengths, "key_lengths")?.into_iter().fold(call, Call::key_lengths);
    if let Some(&[left, right]) = args.window.as_ref() {
        let reach = |keys: i64| match keys {
            -1 => Ok(None),
            0.. => Ok(u32::try_from(keys).ok()),
            _ => Err(Error::input(format!("the window reaches {keys} keys; give a count, or OXGEMM_ALL"))),
        };
        call = call.window(reach(left)?, reach(right)?);
    }
    if !(args.query_offsets.is_null() && args.key_offsets.is_null()) {
        call = call.packed(required(args.query_offsets, "query_offsets")?, required(args.key_offsets, "key_offsets")?);
    }
    if [args.d_out, args.d_q, args.d_k, args.d_v].iter().any(|field| !field.is_null()) {
        let gradients = [required(args.d_q, "d_q")?, required(args.d_k, "d_k")?, required(args.d_v, "d_v")?];
        call = call.backward(required(args.d_out, "d_out")?, gradients);
    }
    (call, named(args.variant)?.unwrap_or(attention::Variant::Auto))
});
