//! Leaves out each barrier, wait and fence of the real kernels in turn, and expects the emulator to notice.

use std::collections::{BTreeMap, HashSet};

use emulator::Line;
use runtime::backend::emulator::Emulator;
use runtime::op::{Op, Plannable};
use runtime::ops::gemm::{Call, Matrix, Variant};
use runtime::plan::Plan;
use runtime::{Card, DType, Error};

/// Zeros, aligned for anything. Races are found from the order of accesses, whatever the values.
#[derive(Clone, Copy)]
#[repr(align(256))]
struct Zeros(#[expect(dead_code, reason = "kernels reach it by address")] [u8; 256]);

/// Each line that synchronises, with its instruction and whether its absence has shown.
type Lines = BTreeMap<Line, (&'static str, bool)>;

/// The consumers touch global memory only after loads that a producer began after its own wait. Warps with no work wait
/// for the cluster only so that none leaves between arriving and waiting.
const SPARE_ON_HOPPER: [&str; 2] = ["griddepcontrol.wait in mod.rs", "barrier.cluster.wait in mod.rs"];

/// Runs each kernel of a variant, or of one family, and each way to launch those, on a card with two SMs, so that tiles
/// queue up. A tf32 A is stored by columns, which takes the most steps to read.
fn try_without(lines: &mut Lines, variant: Variant, family: Option<&str>, dtype: DType, [m, n, k]: [u64; 3]) {
    let card = Card { sms: 2, ..Card::default() };
    let emulator = Emulator::new(&card, false);
    let mut keep = Vec::new();
    let mut allocate = |bytes: u64| {
        let mut memory = vec![Zeros([0; 256]); bytes.div_ceil(256) as usize];
        let address = memory.as_mut_ptr() as u64;
        keep.push(memory);
        address
    };
    let [a, b, c] = [(m, k), (k, n), (m, n)].map(|(rows, cols)| Matrix {
        address: allocate(rows * cols * 4),
        rows,
        cols,
        row_stride: cols,
        col_stride: 1,
        dtype,
    });
    let a = if dtype == DType::Tf32 { Matrix { row_stride: 1, col_stride: m, ..a } } else { a };
    let call = Call { a, b, c, alpha: 1.0, beta: 0.0 };
    let mut plans = call.problem().unwrap().candidates(variant, &card).unwrap();
    plans.retain(|plan| family.is_none_or(|family| plan.main_launch().unwrap().family() == family));
    let (mut kernels, mut ways) = (HashSet::new(), HashSet::new());
    plans.retain(|plan| {
        let main = plan.main_launch().unwrap();
        kernels.insert(main.kernel.name) | ways.insert((main.family(), main.settings().to_vec()))
    });
    let scratch = allocate(plans.iter().map(|plan| plan.scratch_bytes).max().unwrap());
    // SAFETY: `keep` holds the matrices and the scratch, which nothing else touches.
    let run = |plan: &Plan, watch: &dyn Fn(&mut emulator::Launch)| unsafe {
        emulator.run_watched(plan, &call, scratch, watch)
    };
    for plan in &plans {
        let counts = run(plan, &|launch| launch.count = true).unwrap();
        let syncs = counts.into_iter().flat_map(|counts| counts.lines).filter(|(_, cost)| cost.syncs > 0);
        for ((line, instruction), _) in syncs {
            let (_, noticed) = lines.entry(line.clone()).or_insert((instruction, false));
            if !*noticed && let Err(Error::Kernel(report)) = run(plan, &|launch| launch.skip = Some(line.clone())) {
                println!("without {instruction} at {line}: {report}");
                *noticed = true;
            }
        }
    }
}

#[track_caller]
fn assert_all_missed(variant: Variant, dtype: DType, shape: [u64; 3], redundant: &[&str]) {
    assert_all_missed_by_some(variant, &[(dtype, shape)], redundant);
}

#[track_caller]
fn assert_all_missed_by_some(variant: Variant, problems: &[(DType, [u64; 3])], redundant: &[&str]) {
    assert_all_missed_by_family(variant, None, problems, redundant);
}

#[track_caller]
fn assert_all_missed_by_family(
    variant: Variant,
    family: Option<&str>,
    problems: &[(DType, [u64; 3])],
    redundant: &[&str],
) {
    let mut lines = Lines::new();
    problems.iter().for_each(|&(dtype, shape)| try_without(&mut lines, variant, family, dtype, shape));
    let describe = |(line, (instruction, _)): (&Line, &(&str, bool))| {
        println!("not missed: {instruction} at {line}");
        format!("{instruction} in {}", line.file.rsplit(['/', '\\']).next().unwrap())
    };
    let (unnoticed, tried): (Vec<_>, _) =
        (lines.iter().filter(|(_, (_, noticed))| !noticed).map(describe).collect(), lines.len());
    assert!(tried >= 2, "{variant} has only {tried} lines that synchronise");
    let excused = unnoticed.len() <= redundant.len() && unnoticed.iter().all(|line| redundant.contains(&line.as_str()));
    assert!(
        excused,
        "{variant} passes without {unnoticed:?}: is that redundant, or is the shape too small to need it?"
    );
}

#[test]
fn tiled() {
    assert_all_missed(Variant::Tiled, DType::F32, [32, 32, 96], &[]);
}

#[test]
fn double_buffered() {
    assert_all_missed(Variant::DoubleBuffered, DType::F32, [64, 64, 96], &[]);
}

#[test]
fn mma() {
    // Six turns end on the ring's first buffer, which is the one that the epilogue overwrites.
    assert_all_missed(Variant::Mma, DType::F16, [128, 128, 384], &[]);
}

#[test]
fn hopper() {
    // The second has one tile, whose k two blocks can divide, and operands that go through registers. The third
    // has one wave, and rows of C that TMA can't store.
    let problems = [(DType::F16, [264, 264, 640]), (DType::Tf32, [64, 64, 1280]), (DType::F16, [128, 60, 192])];
    let spare = [
        // It guards A's registers, which only the PTX front end can watch.
        "wgmma.wait_group in mainloop.rs",
        // Before a consumer borrows a stage its warps meet, which the emulator has them do in `wgmma.wait_group` already.
        "mbarrier.try_wait in epilogue.rs",
        // It follows lanes' reads of a borrowed stage, whose refill only the PTX front end holds against them.
        "fence.proxy.async in epilogue.rs",
        // In the lean loop nothing but products of one shape uses the sums, and the ISA orders those with no fence.
        "wgmma.fence in mainloop.rs",
    ];
    let redundant = [&SPARE_ON_HOPPER[..], &spare].concat();
    assert_all_missed_by_some(Variant::Hopper, &problems, &redundant);
}

#[test]
fn split() {
    // B is cut by columns and A by rows. The second has one tile, whose k several blocks divide.
    let problems = [(DType::F32, [136, 136, 320]), (DType::F32, [64, 64, 1280])];
    // The turn after the last is taken only so that no warp leaves a barrier half reached.
    let redundant = [&SPARE_ON_HOPPER[..], &["bar.sync in mod.rs"]].concat();
    assert_all_missed_by_some(Variant::Split, &problems, &redundant);
}

#[test]
fn gemv() {
    // Along B's rows and down its one column, each with k whole and in parts.
    let problems = [[1, 136, 4100], [4, 136, 520], [136, 1, 4100], [136, 4, 520]].map(|shape| (DType::F16, shape));
    assert_all_missed_by_family(Variant::Auto, Some("gemv"), &problems, &[]);
}

#[test]
fn short() {
    // The third turn refills the first one's buffer, and only tf32 is rounded.
    let problems = [(DType::F32, [64, 128, 48]), (DType::Tf32, [64, 128, 24])];
    assert_all_missed_by_family(Variant::Auto, Some("short"), &problems, &[]);
}

#[test]
fn the_other_rungs() {
    assert_all_missed(Variant::RegisterTiled, DType::F32, [64, 64, 48], &[]);
    assert_all_missed(Variant::Vectorized, DType::F32, [128, 128, 64], &[]);
    assert_all_missed(Variant::Wmma, DType::F16, [128, 128, 256], &[]);
    assert_all_missed(Variant::Wgmma, DType::F16, [128, 128, 320], &[]);
}
