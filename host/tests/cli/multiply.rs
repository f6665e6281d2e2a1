//! `oxgemm multiply`. The readers have their own tests, in `lab/src/files`.

use half::f16;
use npyz::WriterBuilder;

use crate::support::Sandbox;

fn save<T: npyz::AutoSerialize + Copy>(sandbox: &Sandbox, name: &str, shape: &[u64], values: &[T]) {
    let mut file = Vec::new();
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(&mut file).begin_nd().unwrap();
    writer.extend(values.iter().copied()).unwrap();
    writer.finish().unwrap();
    sandbox.write(name, file);
}

fn load<T: npyz::Deserialize>(sandbox: &Sandbox, name: &str) -> (Vec<u64>, Vec<T>) {
    let array = npyz::NpyFile::new(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap();
    (array.shape().to_vec(), array.into_vec().unwrap())
}

/// `a` is 2×3 and `b` is 3×2, as f16 `.npy` and as text; `v.npy` is an f64 vector of 3.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    save(&sandbox, "a.npy", &[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f16::from_f32));
    save(&sandbox, "b.npy", &[3, 2], &[7.0, 8.0, 9.0, 10.0, 11.0, 12.0].map(f16::from_f32));
    save(&sandbox, "v.npy", &[3], &[1.0, 0.0, -1.0f64]);
    sandbox.write("a.csv", "1,2,3\n4,5,6\n");
    sandbox.write("b.tsv", "7\t8\n9\t10\n11\t12\n");
    sandbox
}

const PRODUCT: [f32; 4] = [58.0, 64.0, 139.0, 154.0];

#[test]
fn the_type_comes_from_the_files() {
    let sandbox = sandbox();
    let report = sandbox.run("multiply --check a.npy b.npy -o c.npy --variant hopper --json").json();
    assert_eq!((&report["dtype"], &report["check"]["passed"]), (&"f16".into(), &true.into()));
    assert_eq!(load(&sandbox, "c.npy"), (vec![2, 2], PRODUCT.map(f16::from_f32).to_vec()));

    sandbox.run("multiply a.npy b.npy -o c.npy --out-dtype f32").ok();
    assert_eq!(load(&sandbox, "c.npy").1.as_slice() as &[f32], PRODUCT);
    assert!(sandbox.run("multiply a.npy b.tsv -o d.npy --dtype bf16").ok().stderr.contains("no bf16"));
    assert_eq!(load(&sandbox, "d.npy").1.as_slice() as &[f32], PRODUCT);
}

#[test]
fn transposes_factors_and_tensors() {
    let sandbox = sandbox();
    sandbox.run("multiply b.tsv a.csv --transpose-a --transpose-b -o c.csv").ok();
    assert_eq!(sandbox.read("c.csv"), "58.0,139.0\n64.0,154.0\n");
    sandbox.run("multiply a.csv b.tsv --alpha -1 --beta 2 --add c.csv -o c.csv --check full").ok();
    assert_eq!(sandbox.read("c.csv"), "58.0,214.0\n-11.0,154.0\n");

    sandbox.run("multiply a.csv b.tsv -o c.safetensors:w --dtype bf16").ok();
    sandbox.run("multiply c.safetensors c.safetensors:w -o d.txt --out-dtype f32").ok();
    assert_eq!(sandbox.read("d.txt"), "12260.0 13568.0\n29468.0 32612.0\n");
    sandbox.run("multiply a.csv b.tsv -o c.safetensors").fails(2, "other tensors, which would be lost");
}

#[test]
fn vectors_and_empty_matrices_behave_as_in_numpy() {
    let sandbox = sandbox();
    save::<f32>(&sandbox, "2x0.npy", &[2, 0], &[]);
    for (operands, shape, values) in [
        ("a.csv v.npy", vec![2], vec![-2.0f32, -2.0]),
        ("v.npy b.tsv", vec![2], vec![-4.0, -4.0]),
        ("v.npy v.npy", vec![], vec![2.0]),
        ("2x0.npy 2x0.npy --transpose-b", vec![2, 2], vec![0.0; 4]),
        ("2x0.npy a.csv --transpose-a", vec![0, 3], vec![]),
    ] {
        let notes = sandbox.run(&format!("multiply {operands} -o c.npy --check")).ok().stderr;
        assert_eq!(notes.contains("holds f64, which becomes f32"), operands.contains("v.npy"));
        assert_eq!(load(&sandbox, "c.npy"), (shape, values), "{operands}");
    }
}

#[test]
fn a_tall_matrix_with_no_columns_takes_no_memory() {
    let sandbox = Sandbox::new();
    save::<f32>(&sandbox, "tall.npy", &[i32::MAX as u64, 0], &[]);
    save::<f32>(&sandbox, "empty.npy", &[0, 0], &[]);
    sandbox.run("multiply tall.npy empty.npy -o c.npy --check").ok();
    assert_eq!(load::<f32>(&sandbox, "c.npy"), (vec![i32::MAX as u64, 0], vec![]));
    sandbox.run("multiply tall.npy empty.npy -o c.csv --check --dtype f16").ok();
}

#[cfg(target_os = "linux")]
#[test]
fn text_may_come_through_a_pipe() {
    let sandbox = sandbox();
    std::os::unix::fs::symlink("/dev/stdin", sandbox.path("in.csv")).unwrap();
    let line = format!("cat a.csv | '{}' multiply in.csv b.tsv -o c.csv", env!("CARGO_BIN_EXE_oxgemm"));
    crate::support::Outcome::of(sandbox.program("sh").args(["-c", &line])).ok();
    assert_eq!(sandbox.read("c.csv"), "58.0,64.0\n139.0,154.0\n");
}

#[test]
fn overflow_in_the_result_is_noted() {
    assert!(
        sandbox().run("multiply a.npy b.npy -o c.npy --alpha 1000").ok().stderr.contains("2 elements of the result")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_wrong_result_is_not_written() {
    // No kernel runs on the mock card.
    let sandbox = Sandbox::with_mock_driver("");
    sandbox.write("a.csv", "1,2\n3,4\n");
    let mut command = sandbox.command("multiply a.csv a.csv -o c.csv --check --backend gpu --variant tiled");
    crate::support::Outcome::of(command.env("LD_LIBRARY_PATH", sandbox.path(""))).fails(1, "c.csv was not written");
    assert!(!sandbox.path("c.csv").exists());
}

#[test]
fn bad_input_leaves_the_older_file() {
    let sandbox = sandbox();
    sandbox.write("c.npy", "older");
    let whole = std::fs::read(sandbox.path("a.npy")).unwrap();
    sandbox.write("cut.npy", &whole[..whole.len() - 1]);
    save::<f32>(&sandbox, "tall.npy", &[1 << 28, 0], &[]);
    for (line, status, message) in [
        ("a.npy a.npy", 2, "inner sizes 3 and 2 don't match; they would if you add --transpose-b"),
        ("a.npy nothing.npy", 2, "cannot read nothing.npy"),
        ("cut.npy b.npy", 2, "cut short"),
        ("a.npy b.xlsx", 2, "extension"),
        ("a.npy b.tsv", 2, "--dtype"),
        ("a.csv b.tsv --variant hopper", 2, "--dtype f16"),
        ("a.npy b.npy --beta 1", 2, "--add"),
        ("a.npy b.npy --beta 1 --add a.npy", 2, "the product is 2x2"),
        ("a.npy b.npy --variant hopper --target sm_80", 3, "wmma, mma, auto"),
        ("tall.npy tall.npy --transpose-b", 3, "bytes"),
    ] {
        sandbox.run(&format!("multiply {line} -o c.npy")).fails(status, message);
        assert_eq!(sandbox.read("c.npy"), "older");
    }
    sandbox.run("multiply a.npy b.npy -o nowhere/c.npy").fails(2, "does not exist");
}

#[test]
fn values_too_small_for_their_type_get_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.csv", "1e-9\n");
    sandbox.write("zero.csv", "0\n");
    let notes = |options: &str| sandbox.run(&format!("multiply tiny.csv zero.csv -o c.csv {options}")).ok().stderr;
    let narrowed = notes("--dtype f16");
    assert!(narrowed.contains("tiny.csv: every value is too small for f16") && !narrowed.contains("zero.csv"));
    assert!(!notes("").contains("too small"));
}

#[test]
fn leading_axes_broadcast_as_in_numpy() {
    let sandbox = sandbox();
    let ramp = |count: usize| (0..count).map(|i| i as f32).collect::<Vec<_>>();
    save(&sandbox, "x.npy", &[2, 1, 2, 1, 2], &ramp(8));
    save(&sandbox, "y.npy", &[3, 1, 2, 1], &ramp(6));
    let report = sandbox.run("multiply x.npy y.npy -o z.npy --check --json").json();
    assert_eq!((&report["batch"], &report["check"]["passed"]), (&[2, 3, 2].into(), &true.into()));
    let dot = |i: usize| [0, 1].map(|k| ((i / 6 * 4 + i % 2 * 2 + k) * (i / 2 % 3 * 2 + k)) as f32).iter().sum::<f32>();
    assert_eq!(load(&sandbox, "z.npy"), (vec![2, 3, 2, 1, 1], (0..12).map(dot).collect()));

    save(&sandbox, "w.npy", &[2, 2, 3], &ramp(12));
    sandbox.run("multiply w.npy v.npy -o z.npy").ok();
    assert_eq!(load(&sandbox, "z.npy"), (vec![2, 2], vec![-2.0f32; 4]));
    sandbox.run("multiply w.npy v.npy --alpha 3 --beta 1 --add z.npy -o z.npy --check").ok();
    sandbox.run("multiply v.npy w.npy --transpose-b --beta 1 --add z.npy -o z.npy --check").ok();
    assert_eq!(load(&sandbox, "z.npy"), (vec![2, 2], vec![-10.0f32; 4]));
    sandbox.run("multiply w.npy v.npy -o z.csv").ok();
    sandbox.run("multiply w.npy v.npy --beta 1 --add z.csv -o z.csv").ok();
    assert_eq!(sandbox.read("z.csv"), "-4.0,-4.0\n-4.0,-4.0\n");
    sandbox.run("multiply w.npy v.npy --beta 1 --add a.csv -o z.csv").fails(2, "is 2x3, but the product is 2x2\n");
    save(&sandbox, "none.npy", &[0, 3, 2], &ramp(0));
    sandbox.run("multiply a.csv none.npy -o z.npy --check").ok();
    assert_eq!(load::<f32>(&sandbox, "z.npy").0, [0, 2, 2]);

    save(&sandbox, "three.npy", &[3, 3, 2], &ramp(18));
    sandbox.run("multiply w.npy three.npy -o z.npy").fails(2, "2x2x3 and three.npy is 3x3x2");
    sandbox.run("multiply w.npy b.tsv -o z.csv").fails(2, "can hold one matrix");
}

#[test]
fn a_batch_in_fortran_order_reads_like_any_other() {
    let (sandbox, mut file) = (sandbox(), Vec::new());
    let options = npyz::WriteOptions::new().default_dtype().shape(&[2, 2, 3]).order(npyz::Order::Fortran);
    let mut writer = options.writer(&mut file).begin_nd().unwrap();
    writer.extend([1.0f32, 4.0, 2.0, 5.0, 3.0, 6.0].into_iter().flat_map(|value| [value, -value])).unwrap();
    writer.finish().unwrap();
    sandbox.write("f.npy", file);
    sandbox.run("multiply f.npy b.tsv -o c.npy").ok();
    assert_eq!(load(&sandbox, "c.npy"), (vec![2, 2, 2], [PRODUCT, PRODUCT.map(|value| -value)].concat()));
}

#[test]
fn a_row_is_added_to_every_row() {
    let sandbox = sandbox();
    save(&sandbox, "row.npy", &[2], &[1000.0f32, 2000.0]);
    sandbox.run("multiply a.csv b.tsv --beta 1 --add row.npy -o c.csv --check").ok();
    assert_eq!(sandbox.read("c.csv"), "1058.0,2064.0\n1139.0,2154.0\n");
    save(&sandbox, "x.npy", &[2, 1, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    sandbox.run("multiply x.npy b.tsv --beta 1 --add row.npy -o c.npy --check").ok();
    assert_eq!(load(&sandbox, "c.npy"), (vec![2, 1, 2], vec![1058.0f32, 2064.0, 1139.0, 2154.0]));
    sandbox.run("multiply x.npy b.tsv --beta 1 --add v.npy -o c.npy").fails(2, "is 1x3, but the product is 2x1x2");
    for damaged in [",2000", "about 1000,2000", "1000,"] {
        sandbox.write("row.csv", damaged);
        sandbox.run("multiply a.csv b.tsv --beta 1 --add row.csv -o c.csv").fails(2, "is 1x1, but the product is 2x2");
    }
}

#[test]
fn fp8_tensors_are_multiplied_with_their_scales() {
    let sandbox = sandbox();
    // x is 1, 2, 3 in e5m2; w is 1, 1, 1 and 2, 0, -1 in e4m3; its rows' scales are 0.5 and 4.
    let header = r#"{"x":{"dtype":"F8_E5M2","shape":[1,3],"data_offsets":[0,3]},
        "w":{"dtype":"F8_E4M3","shape":[2,3],"data_offsets":[3,9]},
        "s":{"dtype":"F32","shape":[2,1],"data_offsets":[9,17]},
        "one":{"dtype":"F32","shape":[],"data_offsets":[17,21]}}"#;
    let (values, scales) =
        ([0x3c, 0x40, 0x42, 0x38, 0x38, 0x38, 0x40, 0x00, 0xb8], [0.5f32, 4.0, 10.0].map(f32::to_le_bytes));
    let length = (header.len() as u64).to_le_bytes();
    sandbox.write("m.safetensors", [&length[..], header.as_bytes(), &values, scales.as_flattened()].concat());
    let run = |rest: &str| {
        sandbox.run(&format!("multiply {} --transpose-b --check -o c.csv", rest.replace('@', "m.safetensors:")))
    };

    assert!(run("@x @w").ok().stderr.contains("--scale-b"));
    assert_eq!(sandbox.read("c.csv"), "6.0,-1.0\n");
    for (widening, dtype) in [("", "e5m2×e4m3"), ("--dtype f32", "f32")] {
        assert_eq!(run(&format!("@x @w --scale-a @one --scale-b @s --json {widening}")).json()["dtype"], dtype);
        assert_eq!(sandbox.read("c.csv"), "30.0,-40.0\n");
    }
    assert_eq!(run("a.npy @w --scale-b @s --json").json()["dtype"], "f16");
    assert_eq!(sandbox.read("c.csv"), "3.0,-4.0\n7.5,8.0\n");
    run("@x @w --scale-a @s").fails(2, "is 2x1, but m.safetensors:x is 1x3");
    run("a.npy @w --scale-a @one").fails(2, "holds f16");
    run("@x @w --alpha 2").fails(2, "--dtype f32");
}
