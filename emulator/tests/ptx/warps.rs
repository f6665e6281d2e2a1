//! Barriers, shuffles and votes.

use crate::{by_thread, each};

#[test]
fn shuffles_keep_to_their_segments() {
    let shuffled = |how: &str| each(32, "", &format!("shfl.sync.{how}, -1; @!%p0 add.u32 %r0, %r0, 100;"));
    let or_own = |t: u32, source: u32| if source / 8 == t / 8 { source } else { t + 100 };
    assert_eq!(shuffled("up.b32 %r0|%p0, %t, 3, 0x1800"), by_thread(32, |t| or_own(t, t.wrapping_sub(3))));
    assert_eq!(shuffled("down.b32 %r0|%p0, %t, 3, 0x181f"), by_thread(32, |t| or_own(t, t + 3)));
    assert_eq!(shuffled("idx.b32 %r0|%p0, %t, 10, 0x181f"), by_thread(32, |t| t / 8 * 8 + 2));
    // A butterfly may reach an earlier segment, but not a later one.
    assert_eq!(
        shuffled("bfly.b32 %r0|%p0, %t, 8, 0x181f"),
        by_thread(32, |t| if t & 8 == 0 { t + 100 } else { t ^ 8 })
    );
}

#[test]
fn lanes_meet_under_their_masks() {
    let halves = "and.b32 %r1, %t, 16; shl.b32 %r2, 0xffff, %r1; rem.u32 %r3, %t, 3; setp.eq.u32 %p1, %r3, 0;";
    let result = |body: &str| each(32, "", &format!("{halves} {body}"));
    let mask = |t: u32, rest: u32| (t & 16..(t & 16) + 16).filter(|lane| lane % 3 == rest).map(|lane| 1 << lane).sum();
    assert_eq!(result("vote.sync.ballot.b32 %r0, %p1, %r2;"), by_thread(32, |t| mask(t, 0)));
    assert_eq!(result("vote.sync.ballot.b32 %r0, !%p1, %r2;"), by_thread(32, |t| mask(t, 1) | mask(t, 2)));
    assert_eq!(result("match.any.sync.b32 %r0, %r3, %r2;"), by_thread(32, |t| mask(t, t % 3)));
    assert_eq!(result("match.all.sync.b32 %r0|%p0, %r1, %r2;"), by_thread(32, |t| 0xffff << (t & 16)));
    assert_eq!(result("match.all.sync.b32 %r0|%p0, %r1, -1;"), [0; 32]);
    assert_eq!(result("redux.sync.add.u32 %r0, %t, %r2;"), by_thread(32, |t| 120 + 16 * (t & 16)));
    assert_eq!(result("sub.s32 %r4, 20, %t; redux.sync.min.s32 %r0, %r4, -1;"), [-11i32 as u32; 32]);
    assert_eq!(result("elect.sync _|%p0, %r2; selp.u32 %r0, 1, 0, %p0;"), by_thread(32, |t| (t % 16 == 0).into()));
    for (vote, expected) in [("all", [1, 0]), ("any", [1, 1]), ("uni", [1, 0])] {
        let body = format!("setp.lt.u32 %p1, %t, 20; vote.sync.{vote}.pred %p0, %p1, %r2; selp.u32 %r0, 1, 0, %p0;");
        assert_eq!(result(&body), by_thread(32, |t| expected[t as usize / 16]), "{vote}");
    }
}

#[test]
fn lanes_that_have_exited_are_not_waited_for() {
    let body = "setp.ge.u32 %p0, %t, 5; @%p0 exit; vote.sync.ballot.b32 %r0, !%p0, -1;";
    assert_eq!(each(32, "", body), by_thread(32, |t| if t < 5 { 31 } else { 0 }));
}

#[test]
fn the_active_mask_is_that_of_a_warp_which_reconverges() {
    let body = "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; mov.u32 %r2, 0; @%p0 bra joined; activemask.b32 %r2;
        joined: activemask.b32 %r3; sub.u32 %r0, %r3, %r2;";
    let all = |t| if t < 32 { u32::MAX } else { 0xff };
    let wanted = by_thread(40, |t| all(t) & if t % 2 == 1 { 0x5555_5555 } else { !0 });
    assert_eq!(each(40, "", body), wanted);
    let called =
        body.replace("activemask.b32 %r2", "call (%r2), mask").replace("activemask.b32 %r3", "call (%r3), mask");
    assert_eq!(each(40, ".func (.reg .b32 %m) mask() { activemask.b32 %m; }", &called), wanted);
}

#[test]
fn volatile_code_with_no_barrier_runs_in_step() {
    let step = |by: u32| {
        format!(
            "setp.ge.u32 %p0, %t, {by}; @%p0 bra skip{by};
            ld.volatile.shared.u32 %r2, [%r1+4*{by}]; add.u32 %r0, %r0, %r2; st.volatile.shared.u32 [%r1], %r0; skip{by}:"
        )
    };
    let fill = "mov.u32 %r0, %t; mov.u32 %r1, sums; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %r0; bar.sync 0;";
    let body = fill.to_owned() + &[32, 16, 8, 4, 2, 1].map(step).concat();
    assert_eq!(each(64, ".shared .u32 sums[64];", &body)[0], 63 * 64 / 2);
}

#[test]
fn barriers_reduce_and_take_some_warps_only() {
    let reduced = |body: &str| each(96, "", &format!("setp.lt.u32 %p1, %t, 70; {body}"));
    assert_eq!(reduced("bar.red.popc.u32 %r0, 0, !%p1;"), [26; 96]);
    assert_eq!(reduced("barrier.red.and.pred %p0, 1, %p1; selp.u32 %r0, 1, 2, %p0;"), [2; 96]);
    assert_eq!(reduced("bar.red.or.pred %p0, 1, 96, %p1; selp.u32 %r0, 1, 2, %p0;"), [1; 96]);

    let hand_over = "mov.u32 %r0, 0; shr.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p1, %r1, 2;
        setp.eq.u32 %p2, %t, 70; @%p2 st.shared.u32 [word], 9; @%p1 bar.arrive 3, 64;
        @%p0 bar.sync 3, 64; @%p0 ld.shared.u32 %r0, [word];";
    assert_eq!(each(96, ".shared .u32 word;", hand_over), by_thread(96, |t| if t < 32 { 9 } else { 0 }));
}
