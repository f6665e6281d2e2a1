//! The operations on tensors, through the Rust API and the C ABI. Their kernels have conformance cases of their own.

use std::{mem, ptr};

use oxgemm::capi::call::{PLAN_ONLY, Tensor as CTensor};
use oxgemm::capi::operations::{AttentionArgs, LinearArgs, oxgemm_attention, oxgemm_linear};
use oxgemm::ops::*;
use oxgemm::{Handle, Options, bf16, capi};

use crate::callers::checked;
use crate::{Tests, emulator, named};

pub const ANYWHERE: Tests<&Handle> = named![
    a_gated_layer_keeps_what_training_needs,
    batches_broadcast_and_take_matrices,
    groups_divide_rows_or_k,
    fp8_comes_from_quantize,
    attention_has_gradients,
    huge_equal_scores_weigh_divided_keys_alike,
    a_refused_call_names_both_shapes_and_writes_nothing,
    tensor_views_are_checked,
];

pub const ON_GPU: Tests<&Handle> = named![c_takes_device_tensors_and_a_workspace, another_devices_tensor];

fn upload<T: Scalar>(handle: &Handle, data: &[T], shape: &[usize]) -> Tensor<T> {
    Tensor::upload(handle, data, shape).unwrap()
}

fn zeros(handle: &Handle, shape: &[usize]) -> Tensor<f32> {
    Tensor::zeros(handle, shape).unwrap()
}

fn a_gated_layer_keeps_what_training_needs(handle: &Handle) {
    let (x, bias) = (upload(handle, &[1.0f32, 2.0], &[1, 2]), upload(handle, &[1.0f32, 1.0], &[2]));
    let [gate, up] = [[3.0f32, 4.0, -5.0, -6.0], [1.0, 1.0, 0.0, 1.0]].map(|weight| upload(handle, &weight, &[2, 2]));
    let mut out = upload(handle, &[100.0f32, 200.0], &[1, 2]);
    let [mut kept, mut kept_up] = [(); 2].map(|()| zeros(handle, &[1, 2]));
    let layer = Linear::new(x.view(), gate.view()).bias(bias.view()).activation(Activation::Relu).gated(up.view());
    // Another stream than the handle's, so that reading must wait for it.
    let stream = handle.new_stream().unwrap();
    stream.run(layer.keep(kept.view_mut()).keep_up(kept_up.view_mut()).add_to(out.view_mut())).unwrap();
    assert_eq!([out, kept, kept_up].map(|it| it.to_vec().unwrap()), [[136.0, 200.0], [12.0, -16.0], [3.0, 2.0]]);
}

fn batches_broadcast_and_take_matrices(handle: &Handle) {
    let a = handle.upload(&[1.0, 2.0].map(bf16::from_f32), 1, 2).unwrap();
    let b = upload(handle, &[1.0, 1.0, 10.0, 0.0, 0.0, 100.0].map(bf16::from_f32), &[3, 1, 2]);
    let mut c = upload(handle, &[1.0f32; 3], &[3, 1, 1]);
    handle.run(Batched::new(a.view(), b.view().t()).factors(2.0, -1.0).to(c.view_mut())).unwrap();
    assert_eq!(c.to_vec().unwrap(), [5.0, 19.0, 399.0]);
}

fn groups_divide_rows_or_k(handle: &Handle) {
    let (x, ends) = (upload(handle, &[1.0f32, 2.0, 3.0, 4.0], &[4, 1]), upload(handle, &[1, 1, 3], &[3]));
    let weights = upload(handle, &[10.0f32, 20.0, 30.0], &[3, 1, 1]);
    let (mut y, mut gradient) = (upload(handle, &[f32::NAN; 4], &[4, 1]), zeros(handle, &[3, 1, 1]));
    handle.run(Grouped::new(x.view(), weights.view(), ends.view()).to(y.view_mut())).unwrap();
    handle.run(Grouped::new(x.view().t(), y.view(), ends.view()).to(gradient.view_mut())).unwrap();
    assert_eq!(y.to_vec().unwrap(), [10.0, 60.0, 90.0, 0.0]);
    assert_eq!(gradient.to_vec().unwrap(), [10.0, 0.0, 390.0]);
}

fn fp8_comes_from_quantize(handle: &Handle) {
    let x = upload(handle, &[448.0f32, 1.0, 896.0, -4.0], &[2, 2]);
    let quantize = Quantize::new(x.view(), [1, usize::MAX]);
    let mut scales = zeros(handle, &quantize.scales_shape().unwrap());
    let (mut values, mut out) = (Tensor::<E4m3>::zeros(handle, &[2, 2]).unwrap(), zeros(handle, &[2, 2]));
    handle.run(quantize.to(values.view_mut(), scales.view_mut())).unwrap();
    assert_eq!(values.to_vec().unwrap(), [0x7e, 0x38, 0x7e, 0xc0].map(E4m3::from_bits));
    let product = Scaled::new(values.view(), values.view().t(), scales.view(), scales.view().t());
    handle.run(product.to(out.view_mut())).unwrap();
    for (got, right) in out.to_vec().unwrap().into_iter().zip([200_705.0, 401_404.0, 401_404.0, 802_832.0]) {
        assert!((got / right - 1.0).abs() < 2e-3, "{got} for {right}");
    }
}

fn attention_has_gradients(handle: &Handle) {
    let shape = [1, 1, 2, 8];
    let (q, v) = (zeros(handle, &shape), upload(handle, &[[2.0f32; 8], [4.0; 8]].concat(), &shape));
    let (mask, ones) = (upload(handle, &[true, false, true, true], &[2, 2]), upload(handle, &[1.0f32; 16], &shape));
    let [mut out, mut d_q, mut d_k, mut d_v] = [(); 4].map(|()| zeros(handle, &shape));
    let mut lse = zeros(handle, &shape[..3]);
    let attention = || Attention::new(q.view(), q.view(), v.view()).mask(mask.view());
    handle.run(attention().to_with_lse(out.view_mut(), lse.view_mut())).unwrap();
    let gradients = [d_q.view_mut(), d_k.view_mut(), d_v.view_mut()];
    handle.run(attention().backward(out.view(), lse.view(), ones.view(), gradients)).unwrap();
    for (tensor, rows) in [(out, [2.0, 3.0]), (d_v, [1.5, 0.5])] {
        let values = tensor.to_vec().unwrap();
        assert!((0..16).all(|i| (values[i] - rows[i / 8]).abs() < 1e-5), "{values:?}");
    }
}

/// The conformance check can't see this: its tolerance grows with the scores.
fn huge_equal_scores_weigh_divided_keys_alike(handle: &Handle) {
    fn mean<T: Scalar>(handle: &Handle, of: fn(f32) -> T, q: f32, added: f32) -> T {
        let (q, mask) = (upload(handle, &[of(q); 8], &[1, 1, 1, 8]), upload(handle, &[added], &[1]));
        let v = upload(handle, &[vec![of(0.0); 1099 * 8], vec![of(1104.0); 8]].concat(), &[1, 1, 1100, 8]);
        let mut out = Tensor::zeros(handle, &[1, 1, 1, 8]).unwrap();
        let attention = Attention::new(q.view(), q.strided(0, &[1, 1, 1100, 8], &[0, 0, 0, 1]).unwrap(), v.view());
        let attention = if added == 0.0 { attention } else { attention.mask(mask.view()) };
        assert!(handle.run(attention.to(out.view_mut())).unwrap().label().contains("parts"));
        out.to_vec().unwrap()[0]
    }
    for (q, added) in [(0.0, -1e9), (0.0, f32::MIN), (3000.0, 0.0), (300.0, 0.0)] {
        let means = [mean(handle, |x| x, q, added), mean(handle, bf16::from_f32, q, added).to_f32()];
        assert!(means.iter().all(|mean| (mean - 1.0).abs() < 0.02), "{means:?} for {q} and {added}");
    }
}

fn a_refused_call_names_both_shapes_and_writes_nothing(handle: &Handle) {
    let (x, bias, mut out) = (zeros(handle, &[2, 2]), zeros(handle, &[3]), upload(handle, &[7.0f32; 4], &[2, 2]));
    let layer = || Linear::new(x.view(), x.view());
    let message = handle.run(layer().bias(bias.view()).to(out.view_mut())).unwrap_err().to_string();
    assert!(message.contains("[3]") && message.contains("[2]"), "{message}");
    let message = handle.stream().run_with(&mut Options::new().tf32(true), layer().to(out.view_mut())).unwrap_err();
    assert!(message.to_string().contains("not to the options"), "{message}");
    let message = handle.run(layer().to(out.strided_mut(0, &[2, 2], &[0, 1]).unwrap())).unwrap_err();
    assert!(message.to_string().contains("overlaps itself"), "{message}");
    assert_eq!(out.to_vec().unwrap(), [7.0; 4]);
    // It would then hold bytes that are no `bool`.
    let mut flags = upload(handle, &[false; 4], &[2, 2]);
    assert!(handle.run(layer().to(flags.view_mut())).is_err());
}

fn tensor_views_are_checked(handle: &Handle) {
    let tensor = zeros(handle, &[2, 3]);
    for (refusal, words) in [
        (tensor.strided(1, &[2, 3], &[3, 1]).unwrap_err(), "only 5"),
        (tensor.strided(7, &[0], &[1]).unwrap_err(), "past"),
        (tensor.view().narrow(1, 2..4).unwrap_err(), "not a part"),
        (tensor.view().swap_axes(0, 2).unwrap_err(), "no axis 2"),
        (Tensor::upload(handle, &[0; 5], &[2, 3]).unwrap_err(), "there are 5"),
        (Tensor::<f32>::zeros(handle, &[1; 5]).unwrap_err(), "at most 4 axes"),
        (Tensor::<f32>::zeros(handle, &[1 << 40; 2]).unwrap_err(), "overflows"),
    ] {
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
    assert_eq!(tensor.reshape(&[3, 1, 2]).unwrap().view().strides(), [2, 0, 1]);
}

fn another_devices_tensor(handle: &Handle) {
    let (x, mut out) = (zeros(emulator(), &[2, 2]), zeros(handle, &[2, 2]));
    let refusal = handle.run(Linear::new(x.view(), x.view()).to(out.view_mut())).unwrap_err();
    assert!(refusal.to_string().contains("another device"), "{refusal}");
}

fn square(address: u64, side: i64) -> CTensor {
    CTensor { data: address as _, dtype: 0, rank: 2, shape: [side, side, 0, 0], strides: [side, 1, 0, 0] }
}

fn blank_layer() -> LinearArgs {
    // SAFETY: null pointers and zeros are the defaults.
    LinearArgs { size: size_of::<LinearArgs>(), ..unsafe { mem::zeroed() } }
}

fn c_takes_device_tensors_and_a_workspace(handle: &Handle) {
    let (ones, out) =
        (handle.upload(&vec![1.0f32; 1 << 20], 1024, 1024).unwrap(), handle.zeros::<f32>(1024, 1024).unwrap());
    let (x, y) = (square(ones.address(), 1024), square(out.address(), 1024));
    let args = LinearArgs { x: &x, weight: &x, residual: &x, out: &y, ..blank_layer() };
    let mut options = capi::Options {
        size: size_of::<capi::Options>(),
        flags: PLAN_ONLY,
        workspace: ptr::null_mut(),
        workspace_bytes: 0,
    };
    // SAFETY: the descriptions are of live matrices, and the stream is waited for.
    let run = |options: &capi::Options| checked(unsafe { oxgemm_linear(&args, handle.stream().as_raw(), options) });
    run(&options).unwrap();
    let bytes = capi::oxgemm_last_workspace_size();
    assert!(bytes > 0 && out.to_vec().unwrap()[0] == 0.0);
    let workspace = handle.zeros::<f32>(1, bytes.div_ceil(4)).unwrap();
    (options.flags, options.workspace, options.workspace_bytes) = (capi::NO_REPLAN, workspace.address() as _, bytes);
    run(&options).and_then(|()| handle.stream().synchronize().map_err(|error| (3, error.to_string()))).unwrap();
    assert!(out.to_vec().unwrap().iter().all(|&value| value == 1025.0));
}

pub fn c_refuses_bad_tensors() {
    let (good, out) = (square(256, 2), square(512, 2));
    let refusal = |args: *const LinearArgs| {
        // SAFETY: each call is refused before its data is used.
        checked(unsafe { oxgemm_linear(args, ptr::null_mut(), ptr::null()) }).unwrap_err()
    };
    let with = |x: CTensor| refusal(&LinearArgs { x: &x, weight: &good, out: &out, ..blank_layer() });
    let misspelt = LinearArgs { x: &good, weight: &good, out: &out, activation: c"rleu".as_ptr(), ..blank_layer() };
    // SAFETY: null pointers and zeros are the defaults, and the call is refused before its data is used.
    let lone_gradient = checked(unsafe {
        let (size, q) = (size_of::<AttentionArgs>(), &raw const good);
        let args = AttentionArgs { size, q, k: q, v: q, out: &out, d_q: &out, ..mem::zeroed() };
        oxgemm_attention(&args, ptr::null_mut(), ptr::null())
    });
    for ((status, message), words) in [
        (refusal(ptr::null()), "arguments are NULL"),
        (refusal(&LinearArgs { size: 0, ..blank_layer() }), "sizeof"),
        (refusal(&blank_layer()), "of x is NULL"),
        (refusal(&misspelt), "gelu_tanh"),
        (with(CTensor { rank: 5, ..good }), "rank 5"),
        (with(CTensor { dtype: 8, ..good }), "dtype 8"),
        (with(CTensor { strides: [-2, 1, 0, 0], ..good }), "negative"),
        (with(square(256, 3)), "[3, 3]"),
        (lone_gradient.unwrap_err(), "of d_k is NULL"),
    ] {
        assert!(status == 2 && message.contains(words), "{status} {message}");
    }
}
