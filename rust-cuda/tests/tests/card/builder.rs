//! `CudaBuilder`'s options, and what it refuses.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuda_builder::{CudaBuilder, CudaBuilderError, NvvmArch};

use crate::{Card, arguments, upload};

/// A crate under `target`, so that its dependency is compiled once.
fn crate_of(name: &str, source: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let library = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("cuda_std");
    let manifest = format!(
        "[workspace]\n[package]\nname = '{name}'\nedition = '2021'\n\
         [dependencies]\ncuda_std = {{ path = {library:?}, default-features = false }}"
    );
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    fs::copy(library.join("../../Cargo.lock"), root.join("Cargo.lock")).unwrap();
    fs::write(root.join("src/lib.rs"), format!("{source}\nuse cuda_std::*;")).unwrap();
    root
}

fn builder(name: &str, source: &str) -> CudaBuilder {
    CudaBuilder::new(crate_of(name, source))
}

#[test]
fn options_reach_the_ptx() {
    let source = "static TABLE: [f32; 4] = [1.0, 2.0, 4.0, 9.0];
        #[kernel] pub unsafe fn k(x: &[f32], y: *mut f32) { *y = (x[0] * x[1] + x[2]) / TABLE[x.len() % 4] }
        #[externally_visible] #[no_mangle] pub fn kept() {}
        #[no_mangle] pub fn dropped() {}";
    let plain = fs::read_to_string(builder("options", source).build().unwrap()).unwrap();
    for text in
        [".version 8.0\n.target sm_75", "fma.rn.f32", "div.rn.f32", "ld.global.nc", ".loc 1 2 ", ".visible .func kept("]
    {
        assert!(plain.contains(text), "{text} is not in {plain}");
    }
    assert!(!plain.contains("dropped") && !plain.contains("ld.const") && plain.len() < 10_000, "{plain}");

    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    let other = builder("options", source).arch(NvvmArch::Compute90a).fast_math().fma_contraction(false);
    let other = other.generate_line_info(false).use_constant_memory_space(true).emit_llvm_bitcode(true);
    let other = other.final_module_path(file("final.ll")).copy_to(file("new/k.ptx")).build().unwrap();
    let other = fs::read_to_string(other).unwrap();
    for text in [".target sm_90a", "mul.rn.ftz.f32", "div.full.ftz.f32", "ld.const"] {
        assert!(other.contains(text), "{text} is not in {other}");
    }
    assert!(!other.contains(".loc ") && fs::read(file("new/k.bc")).unwrap().starts_with(b"BC"));
    assert!(fs::read_to_string(file("final.ll")).unwrap().contains("ptx_kernel"));
    assert!(matches!(CudaBuilder::new(file("nothing")).build(), Err(CudaBuilderError::CratePathDoesntExist(_))));
}

/// What the kernel `k` of a crate writes, in a block of 64 threads.
fn output(builder: CudaBuilder) -> Vec<u32> {
    let card = Card::new(&fs::read_to_string(builder.build().unwrap()).unwrap());
    let out = upload(&[0u32; 64]);
    card.run("k", 1, 64, arguments![out.as_device_ptr()]).unwrap();
    out.as_host_vec().unwrap()
}

#[test]
fn a_barrier_orders_a_slice_that_a_helper_takes() {
    let source = "fn scan(sums: &mut [u32], t: usize, value: u32) -> u32 {
            sums[t] = value;
            for distance in [1, 2, 4, 8, 16, 32] {
                thread::sync_threads();
                let earlier = if t >= distance { sums[t - distance] } else { 0 };
                thread::sync_threads();
                sums[t] += earlier;
            }
            sums[t]
        }
        #[address_space(shared)] static mut FIRST: [u32; 64] = [0; 64];
        #[address_space(shared)] static mut SECOND: [u32; 64] = [0; 64];
        #[kernel] pub unsafe fn k(out: *mut u32) {
            let t = thread::thread_idx_x() as usize;
            let first = scan(&mut *&raw mut FIRST, t, *out.add(t) + 1);
            *out.add(t) = scan(&mut *&raw mut SECOND, t, first);
        }";
    let by_pointer = source.replace("thread::sync_threads()", "core::hint::black_box(thread::sync_threads as fn())()");
    for source in [source, &by_pointer] {
        assert_eq!(output(builder("helper", source)), Vec::from_iter((1..=64).map(|n| n * (n + 1) / 2)));
    }
}

#[test]
fn undoing_a_change_of_features_brings_the_old_kernel_back() {
    let source = r#"#[kernel] pub unsafe fn k(out: *mut u32) {
            *out.add(thread::thread_idx_x() as usize) = if cfg!(feature = "big") { 100 } else { 1 };
        }"#;
    let root = crate_of("features", source);
    let plain = fs::read_to_string(root.join("Cargo.toml")).unwrap();
    let found = ["", "'big'", ""].map(|default| {
        fs::write(root.join("Cargo.toml"), format!("{plain}\n[features]\nbig = []\ndefault = [{default}]")).unwrap();
        output(CudaBuilder::new(&root))[0]
    });
    assert_eq!(found, [1, 100, 1]);
}

/// The cause goes to standard error, so each case is a process of its own.
#[test]
fn each_refusal_is_told_once_with_its_cause() {
    if let Ok(source) = env::var("SOURCE_TO_REFUSE") {
        return assert!(builder("refused", &source).optix(source.is_empty()).build().is_err());
    }
    let cases = [
        ("", "OptiX is not supported"),
        ("#[kernel] pub unsafe fn k(y: &mut [f32]) {}", "must be `Copy`"),
        ("#[kernel] pub unsafe fn k() -> u32 { 1 }", "a kernel returns nothing"),
        ("#[kernel] pub unsafe fn k<T>() {}", "a kernel can't be generic"),
        ("extern \"C\" { fn puts(); } #[kernel] pub unsafe fn k() { puts() }", "kernel `k` calls `puts`"),
        ("#[kernel] pub fn größe() {}", "has a name that PTX can't spell"),
        ("#![feature(f16)] #[kernel] pub unsafe fn k(y: *mut f16) { *y %= *y.add(1) }", "kernel `k` takes `%` of an"),
        ("#[kernel] pub fn k() { wgmma::fence() }", "kernel `k` uses `wgmma.fence.sync.aligned`, which needs sm_90a"),
        (
            "#[address_space(shared)] static mut T: [u8; 50_000] = [0; 50_000];
             #[kernel] pub unsafe fn k(i: usize) { T[i] = 1; thread::sync_threads(); assert!(T[0] == 1) }",
            "kernel `k` has 50000 bytes of statics in `.shared`",
        ),
    ];
    for (source, cause) in cases {
        let mut this = Command::new(env::current_exe().unwrap());
        let output = this.args(["each_refusal", "--nocapture"]).env("SOURCE_TO_REFUSE", source).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && printed.matches(cause).count() == 1, "{printed}");
    }
}
