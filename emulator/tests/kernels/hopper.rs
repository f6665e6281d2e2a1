//! mbarriers, TMA, clusters and overlapping launches.

use emulator::Kind::{self, *};
use emulator::isa::*;
use emulator::{Launch, MapElement, Scope, TensorMap, TiledMap, Use};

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
fn a_map_may_not_start_before_its_tensor_even_if_the_box_lies_inside() {
    let mut words = Words::new(|_| 0);
    let (address, element) = (words.address() - 256, MapElement::Bits32);
    let map = TensorMap { address, element, size: [64, 40], stride: 256, tile: [32, 8], swizzle: 128 };
    let params = map.encode().unwrap().map(u64::to_ne_bytes);
    let kernel = |_| {
        init(1);
        mbarrier_arrive_expect(FULL, TILE_BYTES);
        tma_load(SHARED, params_address(), 0, 1, FULL, 0);
        mbarrier_wait(FULL, 0);
    };
    let outcome = run_on(&launch(1, 1), &mut words, Use::InOut, params.as_flattened(), kernel);
    assert_caught(outcome, OutOfBounds, "256 bytes before the start");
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

#[test]
fn a_remote_arrival_ends_reads_but_publishes_no_write() {
    let running = |before: fn(u64), after: fn(u64)| {
        run(&cluster_of_two(), move |x| {
            (thread() == 0).then(|| init(1));
            sync_cluster();
            match (block(), thread()) {
                (0, 0) => (before(x), mbarrier_arrive_at(FULL, 1)).0,
                (1, 0) => (mbarrier_wait(FULL, 0), after(x)).0,
                _ => {}
            }
            sync_cluster();
        })
    };
    running(|x| _ = load(x), |x| store(x, 1)).unwrap();
    assert_caught(running(|x| store(x, 1), |x| _ = load(x)), GlobalRace, ".release.cluster");
    assert_caught(running(|x| (store(x, 1), fence(Scope::Block)).0, |x| _ = load(x)), GlobalRace, ".release.cluster");
    running(|x| (store(x, 1), fence(Scope::Cluster)).0, |x| assert_eq!(load(x), 1)).unwrap();
}

#[test]
fn a_box_of_five_dimensions_is_loaded_with_every_swizzle_and_added_back() {
    for width in [0, 32, 64, 128] {
        let (mut words, cols) = (Words::new(|index| (index as f32).to_bits()), width.max(16) / 4);
        let (size, strides, tile) = ([32, 4, 2, 3, 2], [128, 512, 1024, 4096], [cols, 4, 1, 2, 2]);
        let map = TiledMap::new(words.address(), MapElement::Bits32, &size, &strides, &tile, width).unwrap();
        let index = |row: u32, col: u32| (row % 8 < 4).then_some(row / 8 * 1024 + 512 + 128 + row % 4 * 32 + col);
        let places = || (0..16).flat_map(|row| (0..cols).map(move |col| (row, col)));
        let kernel = |_| {
            init(1);
            mbarrier_arrive_expect(FULL, 16 * cols * 4);
            tma_load_nd(SHARED, params_address(), [0, 0, 1, 2, 0], FULL, 0);
            mbarrier_wait(FULL, 0);
            for (row, col) in places() {
                let word = row * cols + col;
                let value = get(word ^ (word / 32 % (cols / 4) * 4));
                assert_eq!(f32::from_bits(value), index(row, col).unwrap_or(0) as f32);
            }
            tma_reduce_add_nd(params_address(), [0, 0, 1, 2, 0], SHARED, 0);
            tma_commit();
            tma_wait_read::<0>();
        };
        let params = map.encode().map(u64::to_ne_bytes);
        run_on(&launch(1, 1), &mut words, Use::InOut, params.as_flattened(), kernel).unwrap();
        let doubled = (0..4096).filter(|&at| words.0[at as usize] != (at as f32).to_bits()).collect::<Vec<u32>>();
        assert_eq!(doubled, places().filter_map(|(row, col)| index(row, col)).collect::<Vec<_>>());
        assert_eq!(f32::from_bits(words.0[640]), 1280.0);
    }
}

#[test]
fn bulk_reductions_of_many_blocks_add_up_and_race_with_a_plain_copy() {
    let sending = |send: fn(u64)| {
        let mut words = Words::new(|index| (index as f32).to_bits());
        let kernel = |x| {
            init(1);
            mbarrier_arrive_expect(FULL, 64);
            bulk_load(SHARED, x + 64, 64, FULL);
            mbarrier_wait(FULL, 0);
            send(x);
            tma_commit();
            tma_wait_read::<0>();
        };
        (run_on(&launch(9, 1), &mut words, Use::InOut, &[], kernel), f32::from_bits(words.0[3]))
    };
    let (outcome, sum) = sending(|x| bulk_reduce_add_f32(x, SHARED, 64));
    assert_eq!((outcome.is_ok(), sum), (true, 3.0 + 9.0 * 19.0));
    assert_caught(sending(|x| bulk_store(x, SHARED, 64)).0, GlobalRace, "the TMA store by block");
}

#[test]
fn only_the_full_wait_shows_what_a_store_wrote() {
    let waiting = |wait: fn()| {
        run(&launch(1, 1), move |x| {
            (0..4).for_each(|word| put(word, 7));
            fence_proxy_async();
            bulk_store(x, SHARED, 16);
            tma_commit();
            wait();
            assert_eq!(load(x), 7);
        })
    };
    waiting(tma_wait::<0>).unwrap();
    assert_caught(waiting(tma_wait_read::<0>), MissingWait, "the TMA store");
}
