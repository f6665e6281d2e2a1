//! mbarriers, TMA, clusters and overlapping launches.

use emulator::Kind::{self, *};
use emulator::isa::*;
use emulator::{Launch, MapElement, TensorMap, Use};

use crate::*;

/// The address of an mbarrier, after the tiles.
const FULL: u32 = SHARED + 16384;
const TILE_BYTES: u32 = 8 * 128;

/// Runs a kernel on a map of the words, each 1 + its index: 40 rows of `cols`, 64 apart, in boxes of 32 × 8.
fn run_mapped(launch: &Launch, cols: u64, kernel: impl Fn(u64) + Sync) -> (Outcome, Box<Words>) {
    let mut words = Words::new(|index| 1 + index as u32);
    let (address, element) = (words.address(), MapElement::Bits32);
    let map = TensorMap { address, element, size: [cols, 40], stride: 256, tile: [32, 8], swizzle: 128 };
    let params = map.encode().unwrap().map(u64::to_ne_bytes);
    (run_on(launch, &mut words, Use::InOut, params.as_flattened(), |_| kernel(params_address())), words)
}

fn kinds(launch: &Launch, kernel: impl Fn(u64) + Sync + Copy) -> Vec<Option<Kind>> {
    without_each_sync(launch, |launch| run_mapped(launch, 64, kernel).0).into_iter().map(|(_, kind)| kind).collect()
}

fn cluster_of_two() -> Launch {
    let mut launch = launch(2, 32);
    launch.cluster = [2, 1, 1];
    launch
}

fn sync_cluster() {
    cluster_arrive();
    cluster_wait();
}

fn init(arrivals: u32) {
    mbarrier_init(FULL, arrivals);
    fence_mbarrier_init();
}

#[test]
fn a_load_is_swizzled_and_gives_zeros_outside_the_tensor() {
    let kernel = |map| {
        init(1);
        mbarrier_arrive_expect(FULL, TILE_BYTES);
        tma_load(SHARED, map, 32, 34, FULL, 0);
        mbarrier_wait(FULL, 0);
        for (row, col) in (0..8).flat_map(|row| (0..32).map(move |col| (row, col))) {
            let expected = if row < 6 && col < 19 { 1 + 64 * (34 + row) + 32 + col } else { 0 };
            assert_eq!(get(32 * row + (col ^ (4 * row))), expected);
        }
    };
    run_mapped(&launch(1, 1), 51, kernel).0.unwrap();
}

#[test]
fn each_step_of_a_ring_of_one_stage_is_missed() {
    const EMPTY: u32 = FULL + 8;
    let kernel = |map| {
        if thread() == 0 {
            mbarrier_init(FULL, 1);
            mbarrier_init(EMPTY, 1);
            fence_mbarrier_init();
        }
        sync_threads();
        for round in 0..3 {
            if thread() == 0 {
                mbarrier_wait(EMPTY, (round + 1) % 2);
                mbarrier_arrive_expect(FULL, TILE_BYTES);
                tma_load(SHARED, map, 0, round, FULL, 0);
            } else {
                mbarrier_wait(FULL, round % 2);
                assert_eq!(get(0), 1 + 64 * round);
                mbarrier_arrive(EMPTY);
            }
        }
    };
    assert_eq!(
        kinds(&launch(1, 2), kernel),
        [MissingFence, SharedRace, Illegal, Deadlock, Unwritten, Deadlock].map(Some)
    );
}

#[test]
fn expecting_the_wrong_number_of_bytes() {
    let expecting = |bytes| {
        let kernel = |map| {
            init(1);
            mbarrier_arrive_expect(FULL, bytes);
            (0..2).for_each(|tile| tma_load(SHARED + tile * TILE_BYTES, map, 0, 0, FULL, 0));
            mbarrier_wait(FULL, 0);
            get(TILE_BYTES / 4);
        };
        run_mapped(&launch(1, 1), 64, kernel).0
    };
    expecting(2 * TILE_BYTES).unwrap();
    assert_caught(expecting(TILE_BYTES), MissingWait, "the TMA load");
    assert_caught(expecting(3 * TILE_BYTES), Deadlock, "lacks 0 of 1 arrivals and 1024 bytes");
}

fn fill_and_store(map: u64) {
    (0..8).for_each(|row| put(32 * row + thread(), 0));
    fence_proxy_async();
    sync_threads();
    if thread() == 0 {
        tma_store(map, 0, 0, SHARED, 0);
        tma_commit();
        tma_wait_read::<0>();
    }
}

#[test]
fn each_step_of_a_store_is_missed() {
    assert_eq!(kinds(&launch(1, 32), fill_and_store), [MissingFence, Unwritten, EarlyExit, EarlyExit].map(Some));
}

#[test]
fn a_store_is_clipped_to_whole_chunks() {
    let (outcome, words) = run_mapped(&launch(1, 32), 5, fill_and_store);
    outcome.unwrap();
    assert_eq!(words.0[64..74], [0, 0, 0, 0, 0, 0, 0, 0, 73, 74]);
}

#[test]
fn a_multicast_reaches_both_blocks_once_both_are_ready() {
    let kernel = |map| {
        if thread() == 0 {
            init(1);
        }
        sync_cluster();
        if thread() == 0 {
            mbarrier_arrive_expect(FULL, 2 * TILE_BYTES);
            tma_multicast(SHARED + block() * TILE_BYTES, map, 0, 8 * block(), FULL, 0b11, 0);
        }
        mbarrier_wait(FULL, 0);
        assert_eq!([get(0), get(TILE_BYTES / 4)], [1, 1 + 8 * 64]);
    };
    // The cluster barrier and the fence come first: their lines do.
    let kinds = kinds(&cluster_of_two(), kernel);
    assert_eq!(kinds, [Deadlock, Unwritten, MissingFence, Deadlock, Unwritten].map(Some));
}

#[test]
fn each_step_of_a_copy_to_another_block_is_missed() {
    let kernel = |_| {
        (thread() == 0).then(|| init(1));
        sync_cluster();
        if block() == 0 {
            put(thread(), 7 + thread());
            fence_proxy_async();
            sync_warp();
            (thread() == 0).then(|| copy_to_block(SHARED + 128, SHARED, 128, FULL, 1));
        } else {
            (thread() == 0).then(|| mbarrier_arrive_expect(FULL, 128));
            mbarrier_wait(FULL, 0);
            assert_eq!(get(32 + thread()), 7 + thread());
        }
        // Only the receiver can tell the sender that the source has been read.
        cluster_arrive();
        cluster_wait();
    };
    // The first three are the lines of `sync_cluster` and `init`.
    let kinds = kinds(&cluster_of_two(), kernel);
    assert_eq!(kinds[3..], [MissingFence, Unwritten, Deadlock, Unwritten, Deadlock, EarlyExit].map(Some));
}

#[test]
fn what_is_left_undefined_reads_as_nan_and_is_ordered_like_a_write() {
    let reading = |meet: fn()| {
        run(&launch(1, 2), move |_| {
            (thread() == 0).then(|| leave_undefined(SHARED, 16));
            meet();
            assert!(f32::from_bits(get(3)).is_nan());
        })
    };
    reading(sync_threads).unwrap();
    assert_caught(reading(|| ()), SharedRace, "leave_undefined");
}

#[test]
fn a_block_must_outlive_arrivals_from_its_cluster() {
    for (sender, waits) in [(0, false), (1, false), (0, true)] {
        let kernel = |_| {
            (thread() == 0).then(|| init(32));
            sync_cluster();
            (block() == sender).then(|| mbarrier_arrive_at(FULL, 1 - sender));
            waits.then(sync_cluster);
        };
        let outcome = run(&cluster_of_two(), kernel);
        assert_eq!(outcome.err().map(|fault| fault.kind), (!waits).then_some(EarlyExit));
    }
}

#[test]
fn a_relaxed_arrival_publishes_fenced_mbarriers_and_not_later_writes() {
    let then = |afterwards: fn()| {
        run(&cluster_of_two(), move |_| {
            if thread() == 0 {
                init(32);
                put(0, 1);
            }
            cluster_arrive_relaxed();
            cluster_wait();
            afterwards();
        })
    };
    then(|| mbarrier_arrive(FULL)).unwrap();
    assert_caught(then(|| _ = get(0)), SharedRace, "the write by thread 0");
}

#[test]
fn an_overlapping_launch_waits_before_it_touches_global_memory() {
    let mut launch = launch(1, 32);
    launch.overlaps = true;
    run(&launch, |x| _ = (grid_dependency_wait(), load(x))).unwrap();
    assert_caught(run(&launch, |x| _ = load(x)), MissingWait, "griddepcontrol.wait");
}

#[test]
fn copies_that_the_hardware_refuses() {
    let refused = |kernel: fn(u64)| run_mapped(&launch(1, 1), 64, |map| (init(1), kernel(map)).0).0;
    assert_caught(refused(|map| tma_load(SHARED + 64, map, 0, 0, FULL, 0)), Misaligned, "a multiple of 128");
    assert_caught(refused(|map| tma_load(SHARED, map, 1, 0, FULL, 0)), Misaligned, "element 1 of a row");
    assert_caught(refused(|map| tma_load(SHARED, map + 64, 0, 0, FULL, 0)), Illegal, "no tensor map");
    assert_caught(refused(|map| tma_multicast(SHARED, map, 0, 0, FULL, 0b11, 0)), Illegal, "a cluster of 1");
    assert_caught(refused(|_| copy_to_block(SHARED, SHARED, 16, FULL, 0)), Illegal, "to itself");
    assert_caught(refused(|_| copy_to_block(SHARED, SHARED, 16, FULL, 1)), OutOfBounds, "a cluster of 1");
    assert_caught(refused(|map| tma_load(SHARED, map, 0, 0, FULL + 8, 0)), Unwritten, "no mbarrier");
}
