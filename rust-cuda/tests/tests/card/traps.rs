//! Each kind of miscompilation, with both builders.

use cust::memory::DeviceCopy;

use crate::{Card, PTX, arguments, upload};

static SPLIT: Result<&[(&str, &str)], &str> = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

fn split(name: &str) -> &'static str {
    SPLIT.unwrap().iter().find(|(entry, _)| *entry == name).unwrap().1
}

/// What the kernel writes for `x`, as each builder compiled it.
fn outputs<T: DeviceCopy + Default>(name: &str, x: [T; 64]) -> [Vec<T>; 2] {
    [PTX, split(name)].map(|ptx| {
        let card = Card::new(ptx);
        let (x, y) = (upload(&x), upload(&[T::default(); 64]));
        // The first argument of a split kernel, or of `aligned`, holds both.
        let both = [x.as_device_ptr().as_raw(), y.as_device_ptr().as_raw(), 0, 0];
        let block = if name == "lanes" { (8, 8) } else { (64, 1) };
        card.run(name, 1, block, arguments![both, both[1]]).unwrap();
        y.as_host_vec().unwrap()
    })
}

#[track_caller]
fn assert_gives<T: DeviceCopy + Default + std::fmt::Debug>(name: &str, x: [T; 64], expected: impl Fn(usize) -> T) {
    // As text, so that NaNs are equal and the zeros differ.
    let expected = format!("{:?}", std::array::from_fn::<_, 64, _>(expected));
    assert_eq!(outputs(name, x).map(|found| format!("{found:?}")), [expected.clone(), expected]);
}

fn words() -> [u32; 64] {
    std::array::from_fn(|i| 100 + 3 * i as u32)
}

fn entry<'a>(ptx: &'a str, name: &str) -> &'a str {
    ptx.split(".entry ").find(|text| text.starts_with(&format!("{name}("))).unwrap()
}

#[test]
fn a_barrier_after_one_threads_loop_stays_one() {
    for ptx in [PTX, split("one_thread_fills")] {
        assert_eq!(entry(ptx, "one_thread_fills").matches("bar.sync").count(), 1);
    }
    assert_gives("one_thread_fills", words(), |t| words()[t]);
}

#[test]
fn a_floats_remainder_is_exact() {
    let edges = [1e10, 3.0, 1.0, 0.1, -6.0, 2.0, f32::MAX, 1e-44, 5.0, 0.0, f32::INFINITY, 7.0];
    let x = std::array::from_fn(|i| edges.get(i).copied().unwrap_or((-1.7f32).powi(i as i32 * 37 % 100)));
    assert_gives("remainder", x, |t| x[t] % x[t ^ 1]);
}

#[test]
fn an_atomic_keeps_its_ordering_and_counts() {
    for ptx in [PTX, split("count")] {
        let order = entry(ptx, "count").lines().filter(|line| line.starts_with("fence") || line.starts_with("atom"));
        let order: Vec<_> = order.filter_map(|line| line.split([' ', ';']).next()).collect();
        assert_eq!(order, ["fence.sc.sys", "atom.sys.global.add.u32", "fence.acq_rel.sys"]);
    }
    for mut tickets in outputs("count", words()) {
        tickets.sort_unstable();
        assert!(tickets.into_iter().eq(0..64));
    }
}

#[test]
fn kernels_of_one_module_share_a_static() {
    let card = Card::new(PTX);
    let y = upload(&[0u32; 64]);
    card.run("count", 1, 64, arguments![0u64, y.as_device_ptr()]).unwrap();
    card.run("read_count", 1, 1, arguments![0u64, y.as_device_ptr()]).unwrap();
    assert_eq!(y.as_host_vec().unwrap()[0], 64);
}

#[test]
fn atomics_work_on_the_stack() {
    assert_gives("atomic_on_the_stack", words(), |_| 5 + 100 + 1000);
}

#[test]
fn atomics_on_bytes_leave_their_neighbours_alone() {
    assert_gives("narrow_atomics", words(), |t| [2200, 2100, 2101][t % 3] % 256);
}

#[test]
fn a_signed_index_wraps_before_it_is_widened() {
    assert_gives("wrapped_index", words(), |t| ((words()[t] + 128) % 256) << 8 | ((words()[t] + 228) % 256));
}

#[test]
fn casts_between_floats_and_128_bits_give_what_the_cpu_does() {
    let x = std::array::from_fn(|i| if i == 0 { f64::NAN } else { (-4.3f64).powi(i as i32) });
    assert_gives("wide_casts", x, |t| (x[t] as i128 >> 3) as f64 + f64::from((x[t] as f32 as u128 / 3) as f32));
}

#[test]
fn a_parameter_may_be_aligned_beyond_16_bytes() {
    assert_gives("aligned", words(), |_| 100);
}

#[test]
fn bytes_lanes_and_shared_statics() {
    assert_gives("bytes", words().map(|word| word as u8), |t| words()[63 - t] as u8);
    assert_gives("lanes", words(), |t| t as u32 % 32);
    assert_gives("on_chip", words(), |t| words()[63 - t]);
    assert!(entry(PTX, "on_chip").contains("ld.shared"));
}
