//! `oxgemm launch`.

use std::fs;

use serde_json::json;

use crate::support::{Outcome, Sandbox};

const SAXPY: &str = include_str!("../../../docs/samples/saxpy.ptx");
const LAUNCH: &str = "launch k.ptx --grid 2 --block 32";

/// A file as NumPy writes it, but for the padding.
fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let dictionary = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(dictionary.len() as u16).to_le_bytes()[..], dictionary.as_bytes(), data].concat()
}

/// 0, `step`, 2 `step` and so on.
fn forty(step: f32) -> Vec<u8> {
    (0..40).flat_map(|i| (i as f32 * step).to_le_bytes()).collect()
}

fn fill(sandbox: Sandbox, ptx: &str) -> Sandbox {
    sandbox.write("k.ptx", ptx);
    sandbox.write("x.npy", npy("'<f4'", "40,", &forty(1.0)));
    sandbox.write("y.npy", npy("'<f4'", "5, 8", &forty(10.0)));
    sandbox
}

fn with(ptx: &str) -> Sandbox {
    fill(Sandbox::new(), ptx)
}

fn bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    fs::read(sandbox.path(name)).unwrap()
}

#[test]
fn an_array_of_any_type_is_written_back_with_its_header() {
    let sandbox = with(SAXPY);
    let structured = "[('re', '<f4'), ('im', '<f4')]";
    for (descr, shape) in [("'<f4'", "5, 8"), ("'<c8'", "20,"), ("'<V2'", "2, 4, 10"), (structured, "20,")] {
        sandbox.write("y.npy", npy(descr, shape, &forty(10.0)));
        sandbox.run(&format!("{LAUNCH} -- 40 -2 in=x.npy inout=y.npy")).ok();
        assert_eq!(bytes(&sandbox, "y.npy"), npy(descr, shape, &forty(8.0)));
    }
}

#[test]
fn an_output_that_is_read_first_is_a_warning_unless_strict() {
    let sandbox = with(SAXPY);
    let arguments = "-- 40 3 in=x.npy out=z.npy:f32:4x10";
    sandbox.run(&format!("{LAUNCH} --strict {arguments}")).fails(1, "read of unwritten memory at k.ptx:27");
    assert!(!sandbox.path("z.npy").exists());
    sandbox.run(&format!("{LAUNCH} {arguments}")).fails(0, "warning: read of unwritten memory");
    let file = bytes(&sandbox, "z.npy");
    let array = npyz::NpyFile::new(&file[..]).unwrap();
    assert_eq!(array.shape(), [4, 10]);
    assert_eq!(array.into_vec::<f32>().unwrap(), (0..40).map(|i| 3.0 * i as f32).collect::<Vec<_>>());
}

#[test]
fn explain_counts_by_line() {
    let sandbox = with(SAXPY);
    let found = sandbox.run(&format!("{LAUNCH} --explain --json -- 40 2 in=x.npy inout=y.npy")).json();
    assert_eq!((&found["backend"], &found["written"]), (&json!("emulator"), &json!(["y.npy"])));
    assert_eq!((&found["global_requests"], &found["global_sectors"]), (&json!(6), &json!(15)));
    assert_eq!(found["lines"][2]["line"], 29);
    let text = sandbox.run(&format!("{LAUNCH} --explain -- 40 2 in=x.npy inout=y.npy")).ok().stdout;
    assert!(text.contains("no fault found") && text.contains("k.ptx:29  st.global"), "{text}");
}

#[test]
fn after_a_fault_no_file_changes() {
    let sandbox = with(SAXPY);
    let before = bytes(&sandbox, "y.npy");
    for (arguments, words) in [
        ("41 2 in=x.npy inout=y.npy", "byte 160 of x.npy"),
        ("40 2 0 inout=y.npy", "out-of-bounds access at k.ptx:26"),
        ("40 2 inout=y.npy in=x.npy", "out-of-bounds access at k.ptx:29"),
    ] {
        sandbox.run(&format!("{LAUNCH} -- {arguments}")).fails(1, words);
        assert_eq!(bytes(&sandbox, "y.npy"), before);
    }
}

#[test]
fn wrong_arguments_are_refused_before_anything_runs() {
    let sandbox = with(SAXPY);
    sandbox.write("short.npy", npy("'<f4'", "41,", &forty(1.0)));
    sandbox.write("objects.npy", npy("'|O'", "1,", b"pickle"));
    sandbox.write("big.npy", npy("'>f4'", "40,", &forty(1.0)));
    sandbox.write("fields.npy", npy("[('x', '>f4')]", "40,", &forty(1.0)));
    for (rest, words) in [
        ("-- 40 2 in=x.npy", "takes 4 arguments (u32, f32, u64, u64), and 3 were given"),
        ("-- 4.5 2 0 0", "argument 1 of `saxpy` (u32) can't be `4.5`"),
        ("-- 4294967296 2 0 0", "doesn't fit in 32 bits"),
        ("-- 40 two 0 0", "it is no number"),
        ("-- in=x.npy 2 0 0", "an array needs a pointer"),
        ("-- 40 2 x.npy 0", "no in=, inout= or out="),
        ("-- 40 2 u32:0 0", "only 4 of the parameter's 8 bytes"),
        ("-- 40 2 in=none.npy 0", "cannot read none.npy"),
        ("-- 40 2 in=k.ptx 0", "does not start as a .npy file"),
        ("-- 40 2 in=short.npy 0", "promises 164 bytes of data, and 160 are there"),
        ("-- 40 2 in=objects.npy 0", "pickled"),
        ("-- 40 2 in=big.npy 0", "big-endian"),
        ("-- 40 2 in=fields.npy 0", "big-endian"),
        ("-- 40 2 in=both.npz 0", "a .npy file of its own"),
        ("-- 40 2 0 out=z.npy", "needs a type and a shape"),
        ("-- 40 2 0 out=z.npy:f33:4", "no type `f33`"),
        ("-- 40 2 0 out=z.npy:f32:-4", "a shape is like"),
        ("-- 40 2 0 out=z.npy:f32:9999999999x9999999999", "no machine can hold"),
        ("-- 40 2 0 out=none/z.npy:f32:40", "the folder none does not exist"),
        ("-- 40 2 out=./z.npy:f32:40 out=z.npy:f32:40", "two arguments would write z.npy"),
        ("--entry other", "no kernel `other`, only: saxpy"),
        ("--shared 999999 -- 0 0 0 0", "bytes of shared memory"),
        ("--cluster 3 -- 0 0 0 0", "divide the grid"),
        ("--cluster 2 --target sm_80 -- 0 0 0 0", "--cluster needs sm_90"),
    ] {
        sandbox.run(&format!("{LAUNCH} {rest}")).fails(2, words);
    }
    for (geometry, words) in [
        ("--grid 0 --block 1", "above zero"),
        ("--grid 1x1x1x1 --block 1", "one to three"),
        ("--grid 1 --block 64x64", "1 to 1024 threads"),
        ("--grid 2000000000 --block 1024", "--no-limit"),
    ] {
        sandbox.run(&format!("launch k.ptx {geometry} -- 0 0 0 out=z.npy:f32:1")).fails(2, words);
    }
    sandbox.run(&format!("{LAUNCH} --target sm_70 -- 0 0 0 out=z.npy:f32:1")).fails(3, "it is for sm_75");
    sandbox.run(&format!("{LAUNCH} --profile -- 0 0 0 out=z.npy:f32:1")).fails(3, "needs a GPU");
    assert!(!sandbox.path("z.npy").exists());
}

#[test]
fn damaged_ptx_and_an_unknown_instruction_get_their_lines() {
    with(&SAXPY.replace("%from_x, [%x]", "%from_x [%x]")).run(&format!("{LAUNCH} -- 0 0 0 0")).fails(2, "k.ptx:26");
    with(&SAXPY.replace("fma.rn", "frob.rn")).run(&format!("{LAUNCH} -- 0 0 0 0")).fails(3, "k.ptx:28");
}

#[test]
fn a_struct_takes_its_fields_and_an_untyped_parameter_the_type_of_its_use() {
    let by_value = SAXPY.replace(".param .u32 n, .param .f32 a, .param .u64 x", ".param .align 8 .b8 p[16]");
    let by_value = by_value.replace("[n]", "[p]").replace("[a]", "[p+4]").replace("[x]", "[p+8]");
    let untyped = SAXPY.replace(".f32 a,", ".b32 a,").replace("ld.param.f32", "ld.param.b32");
    for (ptx, arguments) in [(&by_value, "u32:40,f32:2,in=x.npy"), (&untyped, "40 2 in=x.npy")] {
        let sandbox = with(ptx);
        sandbox.run(&format!("{LAUNCH} -- {arguments} inout=y.npy")).ok();
        assert_eq!(bytes(&sandbox, "y.npy"), npy("'<f4'", "5, 8", &forty(12.0)));
    }
    with(&by_value).run(&format!("{LAUNCH} -- 40 0")).fails(2, "give each field of a struct its type");
}

/// Its kernel adds 1 to `y[0]` in 0.25 ms and prints; with n = 13 it uses a bad address.
#[cfg(target_os = "linux")]
const MOCK_KERNEL: &str = r#"
int puts(const char *);
int cuLaunchKernel(void *kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, void **list) {
    float *y = *(float **)list[3];
    if (*(int *)list[0] == 13) fault = 700;
    return puts("hello"), now += 0.25 * ++y[0], 0;
}
"#;

#[cfg(target_os = "linux")]
#[test]
fn on_a_card_each_timed_launch_starts_from_the_same_arrays() {
    let mock = [include_str!("mock_cublas.c"), MOCK_KERNEL].concat();
    // A card runs what the emulator doesn't know.
    let sandbox = fill(Sandbox::with_mock_driver(&mock), &SAXPY.replace("fma.rn", "frob.rn"));
    let run = |n: u32| {
        let mut command = sandbox.command(&format!("{LAUNCH} --json -- {n} 2 in=x.npy inout=y.npy"));
        Outcome::of(command.env("OXGEMM_BACKEND", "gpu").env("LD_LIBRARY_PATH", sandbox.path("")))
    };
    run(13).fails(1, "failed on the card");
    let found = run(40).json();
    assert_eq!((&found["time_ms"]["q3"], &found["printed"]), (&json!(0.25), &json!("hello\n")));
    let expected = [&1f32.to_le_bytes(), &forty(10.0)[4..]].concat();
    assert_eq!(bytes(&sandbox, "y.npy"), npy("'<f4'", "5, 8", &expected));
}
