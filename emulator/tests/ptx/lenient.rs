//! What working code does, and only a strict launch stops at.

use emulator::{Kind, Launch, Use};

use crate::{assert_caught, launch, load, run_with, text, words, words_of};

const ITEMS: &str = ".shared .u32 tile[128];";

fn lenient() -> Launch {
    let mut launch = launch(1, 96);
    launch.strict = false;
    launch
}

/// Asserts a fault if the launch is strict and else only warnings, all of this kind, and gives the words.
#[track_caller]
fn warned(body: &str, kind: Kind) -> Vec<u32> {
    let kernel = load(&text(ITEMS, body));
    assert_eq!(run_with(&kernel, &launch(1, 96), Use::InOut).0.result.unwrap_err().kind, kind);
    let (report, words) = run_with(&kernel, &lenient(), Use::InOut);
    report.result.unwrap_or_else(|fault| panic!("{fault}"));
    assert!(!report.warnings.is_empty() && report.warnings.iter().all(|warning| warning.kind == kind));
    words
}

#[test]
fn a_barrier_does_not_wait_for_threads_that_have_returned() {
    for staying in [1, 32, 40, 95] {
        let body = format!(
            "mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %t;
            setp.ge.u32 %p0, %t, {staying}; @%p0 ret;
            bar.sync 0; ld.shared.u32 %r0, [tile+380]; bar.red.popc.u32 %r2, 0, !%p0;
            add.u32 %r0, %r0, %r2; st.global.u32 [%mine], %r0;"
        );
        assert_eq!(warned(&body, Kind::Divergence)[staying - 1..=staying], [95 + staying as u32, 0]);
    }
}

#[test]
fn a_branch_around_a_barrier_is_still_a_fault() {
    for inside in [16, 32] {
        let body = format!("setp.lt.u32 %p0, %t, {inside}; @%p0 bar.sync 0; // here\nst.global.u32 [%mine], 1;");
        assert_caught(&lenient(), &text("", &body), Kind::Divergence, "only some threads");
    }
}

#[test]
fn a_flag_may_be_raised_from_several_lines() {
    for (flag, kind) in [("global.u32 [%x]", Kind::GlobalRace), ("shared.u32 [tile]", Kind::SharedRace)] {
        let body = |value| format!("setp.eq.u32 %p0, %t, 0; @%p0 st.{flag}, 1;\n@!%p0 st.{flag}, {value}; // here\n");
        warned(&body(1), kind);
        assert_caught(&lenient(), &text(ITEMS, &body(2)), kind, "the write by thread 0");
    }
}

#[test]
fn unwritten_shared_memory_may_be_read_but_not_raced_for() {
    let read = "ld.shared.u32 %r0, [tile];";
    warned(read, Kind::Unwritten);
    let write = format!("{read} setp.eq.u32 %p0, %t, 95; @%p0 st.shared.u32 [tile], 0; // here\n");
    assert_caught(&lenient(), &text(ITEMS, &write), Kind::SharedRace, "the read by");
}

#[test]
fn an_atomic_may_update_a_word_that_is_written_in_part() {
    let body = |first| {
        format!(
            "setp.eq.u32 %p0, %t, 0; {first} bar.sync 0; atom.shared.or.b32 %r0, [tile], 2; // here
            bar.sync 0; ld.shared.u8 %r0, [tile]; st.global.u32 [%mine], %r0;"
        )
    };
    let in_part = text(ITEMS, &body("@%p0 st.shared.u8 [tile], 1;"));
    assert_eq!(words_of(&load(&in_part), &lenient())[0], 3);
    assert_caught(&launch(1, 96), &in_part, Kind::Unwritten, "byte 1");
    assert_caught(&lenient(), &text(ITEMS, &body("")), Kind::Unwritten, "byte 0");
}

#[test]
fn reserved_shared_memory_is_there_for_a_kernel_that_asks() {
    let counting = |start, offset| {
        format!(
            "mov.u32 %r1, {start}; red.shared.and.b32 [%r1+{offset}], 0; // here
            bar.sync 0; red.shared.add.u32 [%r1+{offset}], 1; bar.sync 0;
            ld.shared.u32 %r0, [%r1+{offset}]; st.global.u32 [%mine], %r0;"
        )
    };
    assert_eq!(words(64, "", &counting("%reserved_smem_offset_1", 284))[..64], [64; 64]);
    for (start, offset) in [("%reserved_smem_offset_1", 288), ("0", 0)] {
        assert_caught(&lenient(), &text("", &counting(start, offset)), Kind::OutOfBounds, "at shared address");
    }
}

#[test]
fn a_compare_and_swap_loop_may_begin_with_a_plain_read() {
    for (space, place, alias, kind) in
        [("global", "[%x]", "[%x]", Kind::GlobalRace), ("shared", "[tile]", "[%r3]", Kind::SharedRace)]
    {
        let adding = |barrier| {
            let body = format!(
                "setp.eq.u32 %p1, %t, 0; @%p1 st.{space}.u32 {place}, 0; bar.sync 0;
                mov.u32 %r3, tile; ld.{space}.u32 %r2, {alias}; mov.u32 %r0, %r2;
                again: add.u32 %r1, %r0, 2; atom.{space}.cas.b32 %r2, {place}, %r0, %r1;
                setp.ne.u32 %p0, %r0, %r2; mov.u32 %r0, %r2; @%p0 bra again; {barrier}
                ld.{space}.u32 %r0, {place}; @%p1 st.global.u32 [%x+4], %r0;"
            );
            load(&text(ITEMS, &body))
        };
        assert_eq!(words_of(&adding("bar.sync 0;"), &lenient())[1], 192);
        for (kernel, launch) in [(adding("bar.sync 0;"), launch(1, 96)), (adding(""), lenient())] {
            assert_eq!(run_with(&kernel, &launch, Use::InOut).0.result.unwrap_err().kind, kind);
        }
    }
}

#[test]
fn only_the_lowest_bit_of_a_parity_counts() {
    let body = ".shared .align 8 .b64 full; setp.ne.u32 %p0, %t, 0; @%p0 ret; mbarrier.init.shared.b64 [full], 1;
        mov.u32 %r1, -1; mbarrier.test_wait.parity.shared.b64 %p1, [full], %r1; @%p1 st.global.u32 [%x], 1;
        mov.u32 %r1, 2; mbarrier.test_wait.parity.shared.b64 %p1, [full], %r1; @%p1 st.global.u32 [%x+4], 1;";
    assert_eq!(warned(body, Kind::Illegal)[..2], [1, 0]);
}

#[test]
fn every_lane_may_start_the_same_tma_store() {
    let storing = |from| {
        format!(
            ".shared .align 16 .u32 rows[96]; mov.u32 %r1, rows; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t;
            fence.proxy.async; bar.sync 0; and.b32 %r2, %t, 1; mad.lo.u32 %r1, %r2, {from}, %r1;
            cp.async.bulk.global.shared::cta.bulk_group [%x], [%r1], 16; // here
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        )
    };
    assert_eq!(warned(&storing(0), Kind::MissingWait)[..5], [0, 1, 2, 3, 0]);
    assert_caught(&lenient(), &text("", &storing(16)), Kind::MissingWait, "may still be running");
}

#[test]
fn a_maximum_may_be_looked_at_before_it_is_raised() {
    let body = "ld.global.u32 %r0, [%x]; setp.gt.u32 %p0, %t, %r0; @%p0 red.global.max.u32 [%x], %t;";
    assert_eq!(words_of(&load(&text("", body)), &lenient())[0], 95);
}
