//! Memory, barriers, shuffles and `cp.async`.

use emulator::isa::*;
use emulator::{Kind, Launch, Memory, Region, Use};

use crate::*;

#[test]
fn a_report_gives_the_line_the_block_the_thread_and_the_address() {
    let mut words = Words::new(|_| 0);
    let end = words.address() + 16384;
    let line = line!() + 1;
    let kernel = |x| store(x + 4 * u64::from(block() * 1000 + thread()), 0);
    let fault = run_on(&launch(5, 128), &mut words, Use::Output, &[], kernel).unwrap_err();
    let place = format!("{}:{line}, block 4, thread 96", file!());
    let detail = format!("write of 4 bytes at global address {end:#x}: byte 16384 of X, which ends at byte 16384");
    assert_eq!(fault.to_string(), format!("out-of-bounds access at {place}: {detail}"));
}

#[test]
fn accesses_out_of_bounds() {
    assert_caught(run(&launch(1, 1), |x| _ = load(x - 4)), Kind::OutOfBounds, "4 bytes before the start of X");
    assert_caught(run(&launch(1, 1), |_| put(8192, 0)), Kind::OutOfBounds, "the block has 32768 bytes");
    let write_input = run_on(&launch(1, 1), &mut Words::new(|_| 0), Use::Input, &[], |x| store(x, 0));
    assert_caught(write_input, Kind::OutOfBounds, "X is read-only");
    let mut padded = Memory::phantom(vec![Region::matrix("A", 4096, 4, [(4, 8), (5, 1)], Use::Input)]);
    assert_caught(launch(1, 1).run(&mut padded, &[], &|| _ = load(4096 + 20)), Kind::OutOfBounds, "padding");
}

#[test]
fn misaligned_accesses() {
    assert_caught(run(&launch(1, 1), |x| _ = load(x + 2)), Kind::Misaligned, "a multiple of 4");
    // SAFETY: an array of u32 has no padding.
    let vector = |_| unsafe { store_shared(SHARED + 8, [0u32; 4]) };
    assert_caught(run(&launch(1, 1), vector), Kind::Misaligned, "a multiple of 16");
    assert_caught(run(&launch(1, 1), |x| cp_async::<16>(SHARED, x + 4, 16)), Kind::Misaligned, "cp.async");
}

#[test]
fn reads_of_what_nothing_wrote() {
    assert_caught(run(&launch(1, 1), |_| _ = get(3)), Kind::Unwritten, "byte 12");
    let read_output = run_on(&launch(1, 1), &mut Words::new(|_| 0), Use::Output, &[], |x| _ = load(x));
    assert_caught(read_output, Kind::Unwritten, "byte 0 of X");
}

#[test]
fn a_later_launch_may_read_just_what_an_earlier_one_wrote() {
    let mut words = Words::new(|_| 0);
    let x = words.address();
    // SAFETY: the words outlive the memory, and nothing else touches them.
    let mut memory = unsafe { Memory::new(vec![Region::bytes("X", x, 64, Use::Output)]) };
    launch(4, 1).run(&mut memory, &[], &|| store(x + 4 * u64::from(block()), block())).unwrap();
    launch(4, 4).run(&mut memory, &[], &|| assert_eq!(load(x + 4 * u64::from(thread())), thread())).unwrap();
    assert_caught(launch(1, 1).run(&mut memory, &[], &|| _ = load(x + 16)), Kind::Unwritten, "byte 16");
}

#[test]
fn each_barrier_of_an_exchange_is_missed() {
    let exchange = |_| {
        for round in 0..2 {
            put(thread(), round + thread());
            sync_threads();
            assert_eq!(get(thread() / 2), round + thread() / 2);
            sync_threads();
        }
    };
    let outcomes = without_each_sync(&launch(1, 64), |launch| run(launch, exchange));
    assert_eq!(outcomes, [("bar.sync", Some(Kind::SharedRace)); 2]);
}

#[test]
fn a_warp_barrier_orders_its_own_warp_and_a_shuffle_orders_nothing() {
    let read_across = |distance: u32, meet: fn()| {
        run(&launch(1, 64), move |_| {
            put(thread(), 1);
            meet();
            get(thread() & !distance);
        })
    };
    read_across(16, || sync_warp()).unwrap();
    assert_caught(read_across(32, || sync_warp()), Kind::SharedRace, "no barrier lies between");
    assert_caught(read_across(16, || _ = shuffle_xor(0, 1)), Kind::SharedRace, "the write by thread 15");
}

#[test]
fn races_in_global_memory() {
    assert_caught(run(&launch(2, 1), |x| store(x, 1)), Kind::GlobalRace, "the write by block");
    assert_caught(run(&launch(1, 2), |x| store(x, 1)), Kind::GlobalRace, "the write by thread 0");
    let one_reads = |x| if block() == 0 { store(x, 1) } else { _ = load(x) };
    assert_caught(run(&launch(2, 1), one_reads), Kind::GlobalRace, "blocks run in any order");
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let mut words = Words::new(|_| 0);
    run_on(&launch(40, 50), &mut words, Use::InOut, &[], |x| _ = atomic_add(x, 3)).unwrap();
    assert_eq!(words.0[0], 6000);
    let mixed = |x| if block() == 0 { store(x, 1) } else { _ = atomic_add(x, 1) };
    assert_caught(run(&launch(2, 1), mixed), Kind::GlobalRace, "atomic");
}

#[test]
fn barriers_that_only_some_threads_reach() {
    let early_return = |_| _ = (thread() < 40).then(|| sync_threads());
    assert_caught(run(&launch(1, 64), early_return), Kind::Divergence, "24 exited");
    let two_branches = |_| match thread() < 32 {
        true => sync_threads(),
        false => (sync_threads(), get(0)).0,
    };
    assert_caught(run(&launch(1, 64), two_branches), Kind::Divergence, "doesn't match");
    let half_a_shuffle = |_| _ = (thread() < 16).then(|| shuffle_down(0, 1));
    assert_caught(run(&launch(1, 32), half_a_shuffle), Kind::Divergence, "of the warp");
}

#[test]
fn a_spin_that_never_ends_is_reported() {
    let mut launch = launch(1, 2);
    launch.patience = 100_000;
    assert_caught(run(&launch, |x| while atomic_add(x, 0) == 0 {}), Kind::Deadlock, "never ends");
}

#[test]
fn a_panic_is_reported_with_its_thread_and_line() {
    let line = line!() + 3;
    let kernel = |_| {
        sync_threads();
        assert!(block() < 2 || thread() != 7, "thread {} is unlucky", thread());
    };
    let fault = assert_caught(run(&launch(3, 32), kernel), Kind::Panic, "thread 7 is unlucky");
    let culprit = fault.culprit.unwrap();
    assert_eq!((culprit.line.line, culprit.block, culprit.thread), (line, [2, 0, 0], [7, 0, 0]));
}

#[test]
fn each_step_of_a_cp_async_is_missed() {
    let kernel = |x| {
        cp_async::<16>(SHARED + 16 * thread(), x + 16 * u64::from(thread()), 12);
        cp_async_commit();
        cp_async_wait::<0>();
        sync_threads();
        assert_eq!([get(2), get(3)], [102, 0]);
    };
    let run = |launch: &Launch| run_on(launch, &mut Words::new(|i| 100 + i as u32), Use::Input, &[], kernel);
    let kinds: Vec<_> = without_each_sync(&launch(1, 32), run).into_iter().map(|(_, kind)| kind).collect();
    assert_eq!(kinds, [Kind::MissingWait, Kind::MissingWait, Kind::SharedRace].map(Some));
}

#[test]
fn a_wait_leaves_the_newest_groups_in_flight() {
    let read = |word| {
        run(&launch(1, 1), move |x| {
            for group in 0..2 {
                cp_async::<4>(SHARED + 4 * group, x, 4);
                cp_async_commit();
            }
            cp_async_wait::<1>();
            get(word);
        })
    };
    read(0).unwrap();
    assert_caught(read(1), Kind::MissingWait, "the cp.async by thread 0");
}

#[test]
fn shuffles_move_values_between_lanes() {
    let kernel = |_| {
        let (me, lane) = (thread(), thread() % 32);
        assert_eq!(shuffle_idx(me, 3), me - lane + 3);
        assert_eq!(shuffle_xor(me, 5), me ^ 5);
        assert_eq!(shuffle_down(me, 4), if lane < 28 { me + 4 } else { me });
        assert_eq!(elect_one(), lane == 0);
    };
    run(&launch(1, 64), kernel).unwrap();
}

#[test]
fn requests_are_counted_by_warp() {
    let mut launch = launch(3, 64);
    launch.count = true;
    let kernel = |x| (0..2).for_each(|round| put(2 * thread(), load(x + 4 * u64::from(thread() + round))));
    let total = run(&launch, kernel).unwrap().total();
    assert_eq!((total.global_requests, total.global_sectors, total.global_bytes), (12, 6 * (4 + 5), 12 * 128));
    assert_eq!((total.shared_requests, total.shared_wavefronts, total.shared_bank_conflicts), (12, 24, 12));
}

#[test]
fn a_cp_async_takes_a_pass_for_each_line_that_it_reads() {
    let mut launch = launch(1, 32);
    launch.count = true;
    let gather = |x: u64| {
        let from = x.next_multiple_of(128) + u64::from(thread() / 8 * 256 + thread() % 8 * 4);
        cp_async::<4>(SHARED + 4 * thread(), from, 4);
    };
    let total = run(&launch, gather).unwrap().total();
    assert_eq!((total.global_sectors, total.shared_wavefronts, total.shared_bank_conflicts), (4, 4, 3));
}

#[test]
fn launches_that_no_card_allows() {
    let changes: [fn(&mut Launch); 4] =
        [|l| l.block = [1025, 1, 1], |l| l.grid = [0, 1, 1], |l| l.cluster = [2, 1, 1], |l| l.shared_bytes = 1 << 20];
    for change in changes {
        let mut launch = launch(3, 32);
        change(&mut launch);
        assert_eq!(run(&launch, |_| ()).unwrap_err().kind, Kind::Illegal);
    }
}
