//! Wrong kernels, and the lines that they are blamed on.

use emulator::{Kind, Use};

use crate::{assert_caught, launch, load, run_with, text, words_of};

const ITEMS: &str = ".shared .u32 tile[64]; .global .u32 table[4]; .const .u32 constant = 1;";

#[test]
fn each_bug_is_found_on_its_line() {
    for (body, kind, words) in [
        ("st.global.u32 [%mine+772], 0;", Kind::OutOfBounds, "byte 1024 of X"),
        ("ld.global.u32 %r0, [table+16];", Kind::OutOfBounds, "byte 16 of the variable `table`"),
        ("cvta.const.u64 %d0, constant; st.u32 [%d0], 0;", Kind::OutOfBounds, "read-only"),
        ("ld.shared.u32 %r0, [tile+256];", Kind::OutOfBounds, "the block has 256 bytes"),
        (".local .u32 word; st.local.u32 [word+4], 0;", Kind::OutOfBounds, "the thread's stack has 4 bytes"),
        ("ld.param.u64 %d0, [x+8];", Kind::OutOfBounds, "byte 8 of the parameters"),
        ("mov.u64 %d0, x; cvta.param.u64 %d0, %d0; st.u32 [%d0], 0;", Kind::OutOfBounds, "parameters"),
        ("ld.global.v2.u32 {%r0, %r1}, [%mine];", Kind::Misaligned, "multiple of 8"),
        ("ld.shared.u32 %r0, [tile];", Kind::Unwritten, "nothing has written"),
        ("st.shared.u32 [tile], %t;", Kind::SharedRace, "no barrier"),
        ("st.u32 [%x], %t;", Kind::GlobalRace, "no barrier"),
        ("ld.u32 %r0, [%mine+4]; ld.u32 %r1, [%mine]; st.u32 [%mine], %r0;", Kind::GlobalRace, "the read by thread 0"),
        ("setp.lt.u32 %p0, %t, 7; @%p0 bar.sync 0; @!%p0 bar.sync 0;", Kind::Divergence, "bar.sync"),
        ("setp.lt.u32 %p0, %t, 7; @%p0 bar.warp.sync -1; bar.sync 0;", Kind::Divergence, "bar.warp.sync"),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;", Kind::Illegal, "leaves it out"),
        (".local .u32 word; cvta.local.u64 %d0, word; atom.add.u32 %r0, [%d0], 1;", Kind::Illegal, "local memory"),
    ] {
        assert_caught(&launch(1, 64), &text(ITEMS, &format!("{body} // here\n")), kind, words);
    }
}

#[test]
fn an_overrun_of_one_shared_variable_does_not_land_in_the_next() {
    let text = |address: &str| {
        let body = format!("st.shared.u32 [a+12], 0; st.shared.u32 [b], 0;\nld.shared.u32 %r0, [{address}]; // here\n");
        text(".shared .u32 a[4], b[4];", &body)
    };
    assert_eq!(load(&text("b")).static_shared_bytes(), 32);
    assert!(run_with(&load(&text("b")), &launch(1, 1), Use::InOut).0.result.is_ok());
    assert_caught(&launch(1, 1), &text("a+16"), Kind::OutOfBounds, "byte 16 of `a`, which ends at byte 16");
    assert_caught(&launch(1, 1), &text("b-4"), Kind::OutOfBounds, "byte -4 of `b`");
}

#[test]
fn shared_memory_that_is_left_undefined_holds_nans_and_still_has_races() {
    let mut launch = launch(1, 2);
    launch.shared_is_undefined = true;
    let read = "ld.shared.u32 %r0, [tile]; st.u32 [%mine], %r0;";
    assert!(f32::from_bits(run_with(&load(&text(ITEMS, read)), &launch, Use::InOut).1[1]).is_nan());
    let write = format!("{read} setp.eq.u32 %p0, %t, 1; @%p0 st.shared.u32 [tile], 0; // here\n");
    assert_caught(&launch, &text(ITEMS, &write), Kind::SharedRace, "the read by thread 0");
}

#[test]
fn no_wild_address_reaches_the_host() {
    let secret = Box::new([7u64; 4]);
    let windows = (0..8).flat_map(|window| [0, 0xffff_fff8].map(|low| (0x7e00_0000 + window) << 32 | low));
    for address in [0, 8, 1 << 63, u64::MAX - 7, secret.as_ptr() as u64].into_iter().chain(windows) {
        for space in ["", ".global", ".shared", ".local", ".const", ".param"] {
            for access in ["ld$.u64 %d1, [%d0]", "st$.u64 [%d0], 0", "atom$.exch.b64 %d1, [%d0], 0"] {
                let body = format!("mov.u64 %d0, {address}; {};", access.replace('$', space));
                let report = run_with(&load(&text("", &body)), &launch(1, 1), Use::InOut).0;
                assert!(report.result.is_err(), "{body}");
            }
        }
    }
    assert_eq!(*secret, [7; 4]);
}

#[test]
fn a_kernel_that_never_ends_is_stopped() {
    let mut launch = launch(2, 64);
    launch.patience = 100_000;
    for body in [
        "again: bra again;",
        "again: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, 1; @%p0 bra again;",
        "again: bar.sync 0; bra again;",
        "again: activemask.b32 %r0; bra again;",
        "again: ld.volatile.global.u32 %r0, [%x]; bra again;",
        "table: .branchtargets again; again: brx.idx 0, table;",
    ] {
        assert_caught(&launch, &text("", &format!("{body} // here\n")), Kind::Deadlock, "still running");
    }
}

#[test]
fn a_long_loop_of_atomics_that_change_nothing_is_no_deadlock() {
    let mut launch = launch(1, 1);
    launch.patience = 1 << 23;
    for atomic in ["red.global.max.u32 [%x], 7;", "atom.global.max.u32 %r1, [%x], 7;"] {
        let body = format!("again: {atomic} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1100000; @%p0 bra again;");
        assert_eq!(words_of(&load(&text("", &body)), &launch)[0], 7);
    }
}

#[test]
fn a_loop_that_reads_an_unchanged_flag_is_a_deadlock_only_if_nothing_else_changes() {
    let read = "again: ld.volatile.global.u32 %r1, [%x]; // here\n";
    assert_caught(&launch(1, 1), &text("", &format!("{read} bra again;")), Kind::Deadlock, "waits for a change");
    // The second block only waits, until the first has counted to its end.
    let body = format!(
        "mov.u32 %r2, %ctaid.x; xor.b32 %r2, %r2, 1; mov.u32 %r0, 0;
        {read} add.u32 %r0, %r0, %r2; setp.eq.u32 %p0, %r1, 0; setp.lt.and.u32 %p0, %r0, 1200000, %p0; @%p0 bra again;
        st.volatile.global.u32 [%x], 1;"
    );
    assert_eq!(words_of(&load(&text("", &body)), &launch(2, 1))[0], 1);
}

#[test]
fn a_release_uses_up_patience_by_what_it_costs() {
    let mut launch = launch(1, 256);
    launch.patience = 100_000;
    let text = |order: &str| {
        let repeat = "add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 50; @%p0 bra again;";
        text("", &format!("bar.sync 0; again: red.{order}.gpu.global.add.u32 [%x], 1; {repeat} // here\n"))
    };
    assert_eq!(words_of(&load(&text("relaxed")), &launch)[0], 256 * 50);
    assert_caught(&launch, &text("release"), Kind::Deadlock, "still running");
}

#[test]
fn recursion_that_never_ends_overflows_the_stack() {
    for (locals, words) in [("", "1024 calls deep"), (".local .b8 big[4096];", "512 KiB")] {
        let items = format!(".func again() {{ {locals}\ncall again; // here\n}}");
        assert_caught(&launch(1, 32), &text(&items, "call again;"), Kind::OutOfBounds, words);
    }
}

#[test]
fn a_read_of_unwritten_memory_is_a_warning_unless_the_launch_is_strict() {
    let (kernel, mut launch) = (load(&text("", "ld.global.u32 %r0, [%mine];")), launch(4, 64));
    assert_eq!(run_with(&kernel, &launch, Use::Output).0.result.unwrap_err().kind, Kind::Unwritten);
    launch.strict = false;
    let report = run_with(&kernel, &launch, Use::Output).0;
    assert!(report.result.is_ok());
    assert_eq!(report.warnings.iter().map(|warning| warning.kind).collect::<Vec<_>>(), [Kind::Unwritten]);
}

#[test]
fn the_users_line_is_blamed_and_not_a_librarys() {
    let files = r#".file 1 "src/lib.rs" .file 2 "/rustc/0123/library/core/src/ptr/mod.rs" .file 3 "src" "other.rs"
        .section .debug_str { $L__name: .b8 102, 0 }"#;
    let library = ".func write() { .loc 2 50 1\n st.global.u32 [0], 0; }";
    for (body, line) in [
        (".loc 1 10 5\n st.global.u32 [0], 0;", "src/lib.rs:10"),
        (".loc 3 10 5\n .loc 3 0 0\n st.global.u32 [0], 0;", "src/other.rs:10"),
        (".loc 1 10 5\n mov.u32 %r0, 0; .loc 2 99 1\n st.global.u32 [0], 0; .loc 1 11 5\n ret;", "src/lib.rs:10"),
        (".loc 1 10 5\n .loc 1 12 5\n .loc 2 99 1, function_name $L__name, inlined_at 1 10 5\n trap;", "src/lib.rs:10"),
        (".loc 1 10 5\n// begin inline asm\n.loc 1 11 5\n trap;\n// end inline asm\n", "src/lib.rs:10"),
        ("// begin inline asm\n// end inline asm\n.loc 1 11 5\n trap;", "src/lib.rs:11"),
        (".loc 1 14 5\n call write;", "src/lib.rs:14"),
    ] {
        let fault = run_with(&load(&(text(library, body) + files)), &launch(1, 1), Use::InOut).0.result.unwrap_err();
        assert_eq!(fault.culprit.as_ref().unwrap().line.to_string(), line, "{body}");
        assert!(fault.detail.contains("the instruction is at k.ptx:"), "{fault}");
    }
}

#[test]
fn a_thread_s_own_atomic_does_not_hide_its_plain_access_from_the_next() {
    for (space, place, kind) in [("shared", "[count]", Kind::SharedRace), ("global", "[%x]", Kind::GlobalRace)] {
        let zero = format!("st.{space}.u32 {place}, 0;");
        let peek = format!("ld.{space}.u32 %r0, {place};");
        for (start, plain, words) in
            [("", &zero, "the write by"), (&*format!("@%p0 {zero} bar.sync 0;"), &peek, "the read by")]
        {
            for first in [0, 63] {
                let counting = |barrier| {
                    let add = format!("red.{space}.add.u32 {place}, 1; // here\n");
                    text(
                        ".shared .u32 count;",
                        &format!("setp.eq.u32 %p0, %t, {first}; {start} @%p0 {plain} {barrier}\n{add}"),
                    )
                };
                words_of(&load(&counting("bar.sync 0;")), &launch(1, 64));
                let fault = run_with(&load(&counting("")), &launch(1, 64), Use::InOut).0.result.unwrap_err();
                let is_named =
                    fault.kind == kind && [words, "the atomic by"].iter().any(|who| fault.detail.contains(who));
                assert!(is_named || start.is_empty() && first == 63 && fault.kind == Kind::Unwritten, "{fault}");
            }
        }
    }
}
