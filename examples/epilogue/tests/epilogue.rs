//! The example through the command line and the library, and an epilogue that uses all that one is given.

use std::process::Command;

use kernels_gpu::epilogue::{Element, Epilogue, Span};
use oxgemm::ops::{Activation, Linear, Tensor, TensorMut, TensorRef};
use oxgemm::own::OwnEpilogue;
use oxgemm::{Handle, Options, Result, bf16};

#[test]
fn every_kernel_passes_from_its_source_and_from_its_ptx() {
    for form in ["source", "ptx"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_epilogue"));
        command.args(["selftest", "--op", "linear", "--backend", "emulator", "--emulate", form]);
        let (run, list) = (command.output().unwrap(), command.arg("--list").output().unwrap());
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
        let list = String::from_utf8_lossy(&list.stdout);
        assert!(list.lines().filter(|case| case.contains("own,") && case.contains("fused")).count() > 10, "{list}");
    }
}

#[test]
fn its_kernels_call_nothing_and_use_no_local_memory() {
    let ptx: oxgemm::own::Embedded = oxgemm::include_ptx!();
    let kernels = std::hint::black_box(ptx).unwrap();
    assert!(kernels.len() > 2);
    for (name, text) in kernels {
        assert!(!text.contains(".func") && !text.contains(".local"), "{name}");
    }
}

#[test]
fn the_library_runs_it_and_refuses_what_does_not_go_with_it() -> Result<()> {
    // SAFETY: the function touches no memory, and the PTX is this crate's.
    let own = unsafe { OwnEpilogue::new(&epilogue::QUICK_GELU, oxgemm::include_ptx!()) };
    let (gpu, mut out) = (Handle::new()?, [7.0f32; 2]);
    let (x, weight) = (TensorRef::dense(&[2.0f32], &[1, 1])?, TensorRef::dense(&[1.0f32, -1.0], &[2, 1])?);
    let (bias, residual) = (TensorRef::dense(&[-1.0f32, 1.0], &[2])?, TensorRef::dense(&[10.0f32, 20.0], &[1, 2])?);
    let layer = |operands: &[_]| Linear::new(x, weight).epilogue(own, operands, [0.0; 4]);
    let refused = [
        (layer(&[bias]), "takes 2 operands"),
        (layer(&[residual, bias]), "operand 0 is [1, 2] of f32"),
        (layer(&[bias, residual]).bias(bias), "takes the place of"),
        (layer(&[bias, residual]).activation(Activation::Relu), "takes the place of"),
    ];
    for (layer, why) in refused {
        let error = gpu.run_host(layer.to(TensorMut::dense(&mut out, &[1, 2])?)).unwrap_err().to_string();
        assert!(error.contains(why) && out == [7.0; 2], "{error}");
    }
    gpu.run_host(layer(&[bias, residual]).to(TensorMut::dense(&mut out, &[1, 2])?))?;
    assert!((out[0] - 10.845_796).abs() < 1e-5 && (out[1] - 19.845_796).abs() < 1e-5, "{out:?}");
    Ok(())
}

struct Everything;

impl Epilogue for Everything {
    const OPERANDS: &[Span] = &[Span::Elements, Span::Rows, Span::Columns, Span::Elements];

    fn apply(Element { sum, up, row, col, operands: [a, b, c, d], scalars, .. }: Element) -> f32 {
        sum - up + a + 2.0 * b + 3.0 * c - d + scalars[3] * (row % 7) as f32 - (col % 5) as f32
    }
}

kernels_gpu::epilogue!(static EVERYTHING = Everything, "everything", single: [bf16], gated: [bf16]);

#[test]
fn an_epilogue_sees_its_place_as_the_caller_does() -> Result<()> {
    let gpu = Handle::emulator("sm_90")?;
    // SAFETY: there is no PTX, so only the emulator can run it.
    let own = unsafe { OwnEpilogue::new(&EVERYTHING, Err("it was not compiled")) };
    let values = |count: usize, seed: usize| {
        (0..count).map(|i| bf16::from_f32(((i * i + seed) % 7 % 3) as f32 - 1.0)).collect::<Vec<_>>()
    };
    // Without scratch memory only a fused kernel will do, whatever the estimates are.
    let shapes = [(140, 72, 0, "_128x"), (5, 70, 0, "swapped"), (70, 9, 1 << 16, "+ epilogue")];
    for ((m, n, scratch, plan), is_gated) in shapes.into_iter().flat_map(|shape| [(shape, false), (shape, true)]) {
        let k = 16;
        let shapes: [&[usize]; 7] = [&[m, k], &[n, k], &[n, k], &[m, n], &[m], &[n], &[m, n]];
        let data: Vec<_> =
            shapes.iter().enumerate().map(|(seed, shape)| values(shape.iter().product(), seed)).collect();
        let upload = |(data, shape): (&Vec<bf16>, _)| Tensor::upload(&gpu, data, shape);
        let tensors = data.iter().zip(shapes).map(upload).collect::<Result<Vec<_>>>()?;
        let views: Vec<_> = tensors.iter().map(Tensor::view).collect();
        let layer = Linear::new(views[0], views[1]).epilogue(own, &views[3..], [0.0, 0.0, 0.0, 4.0]);
        let layer = if is_gated { layer.gated(views[2]) } else { layer };
        let (mut out, mut scratch) = (Tensor::upload(&gpu, &vec![bf16::NAN; m * n], &[m, n])?, gpu.workspace(scratch)?);
        let outcome = gpu.stream().run_with(&mut Options::new().workspace(&mut scratch), layer.to(out.view_mut()))?;
        assert!(outcome.label().contains(plan), "{}", outcome.label());
        for (at, got) in out.to_vec()?.iter().enumerate() {
            let (row, col, get) = (at / n, at % n, |which: usize, at: usize| data[which][at].to_f32());
            let sum = |weight: usize| (0..k).map(|i| get(0, row * k + i) * get(weight, col * k + i)).sum::<f32>();
            let operands = get(3, at) + 2.0 * get(4, row) + 3.0 * get(5, col) - get(6, at);
            let expected =
                sum(1) - if is_gated { sum(2) } else { 1.0 } + operands + (4 * (row % 7)) as f32 - (col % 5) as f32;
            assert_eq!(got.to_f32(), expected, "[{row}, {col}] of {m}x{n} in {}", outcome.label());
        }
    }
    Ok(())
}
