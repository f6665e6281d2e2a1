//! PTX that is damaged, unknown or too large.

use emulator::Use;
use emulator::ptx::{Error, ErrorKind, Module};

use crate::{HEADER, launch, marked_line, run_with, text};

#[track_caller]
fn refusal(text: &str, kind: ErrorKind, words: &str) -> Error {
    let error = Module::parse("k.ptx", text).and_then(|module| module.kernel("k")).expect_err(words);
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    error
}

#[track_caller]
fn assert_refused(text: &str, kind: ErrorKind, words: &str) {
    let error = refusal(text, kind, words);
    assert!(error.to_string().starts_with(&format!("k.ptx:{}: ", marked_line(text))), "{error}");
}

#[test]
fn damage_gets_its_line_and_what_was_expected() {
    for (body, words) in [
        ("add.u32 %r0, %r1, %r2", "expected `,` or `;`, found `ret`"),
        ("add.u32 %r0, %r1;", "in `add.u32`: expected 3 operands, found 2"),
        ("add.u32 %r0, %r1, %r16;", "expected a declared register or variable, found `%r16`"),
        ("add.u32 %r0, %r1, , %r2;", "expected a name or a number, found `,`"),
        ("add.u32 1, %r1, %r2;", "expected a register of 32 bits, found a constant"),
        ("add.u64 %d0, %d1, %r2;", "expected a register of 64 bits, found a register of 32 bits"),
        ("add.u32 %r0, %d1, %r2;", "expected a register of 32 bits, found a register of 64 bits"),
        ("mov.u32 %d0, 1;", "expected a register of 32 bits, found a register of 64 bits"),
        ("vadd4.u32.u32.u32 %r0, %r1.h10, %r2, %r3;", "expected selectors that fit"),
        ("discard.global.L2 [%x], 64;", "expected a size of 128"),
        ("@%r0 ret;", "expected a predicate"),
        ("ld.global.u32 %r0, %x;", "expected an address in square brackets"),
        ("ld.global.u32 %r0, [%x;", "expected `]`, found `;`"),
        ("ld.global.v2.u32 %r0, [%x];", "expected a vector of 2"),
        ("ld.shared.u32 %r0, [x];", "expected a variable in its state space"),
        ("mov.u32 %r0, 0x1ffffffffffffffff;", "expected a number of at most 64 bits"),
        ("mov.u32 %r0, 1 / 0;", "expected operands for which `/` has a value"),
        ("mov.u32 %r0, %tid;", "expected a component"),
        ("bra nowhere;", "expected a label of this function, found `nowhere`"),
        ("twice: twice:", "expected a new label"),
        ("call missing;", "expected a function declared above"),
        (".reg .b33 odd;", "expected a type, found `.b33`"),
        (".shared .align 3 .b8 odd[4];", "expected an alignment"),
        ("/* open", "found `/*`"),
        ("mov.u32 %r0, −1;", "found the character \\u{2212}"),
    ] {
        assert_refused(&text("", &format!("{body} // here\nret;")), ErrorKind::Damaged, words);
    }
    assert_refused(&text(".global .u32 a[1] = {1, 2}; // here", ""), ErrorKind::Damaged, "after 1 values");
    assert_refused(
        &format!("{HEADER}.entry k() {{\nret; // here\n\n"),
        ErrorKind::Damaged,
        "found the end of the file",
    );
    for not_ptx in ["", "\x7fELF", "__global__ void k() {}"] {
        refusal(not_ptx, ErrorKind::Damaged, "k.ptx:1: expected `.version`");
    }
}

#[test]
fn a_module_is_held_to_its_version_and_its_target() {
    let built = |header: &str, body| text("", body).replace("8.3\n.target sm_90a", header);
    for (header, body, words) in [
        ("7.0 .target sm_90", "", "expected `.version` 7.8 or later for sm_90, found 7.0"),
        ("8.0 .target sm_90", "wgmma.fence.sync.aligned;", "expected `.target sm_90a` for `wgmma.fence"),
        ("8.0 .target sm_80", "barrier.cluster.arrive;", "expected `.target sm_90`"),
        ("8.0 .target sm_75", "cp.async.commit_group;", "expected `.target sm_80`"),
    ] {
        refusal(&built(header, body), ErrorKind::Damaged, words);
    }
    refusal(&built("12.0 .target sm_90", ""), ErrorKind::Unsupported, "up to 9");
    for (target, cards) in
        [("sm_80", [true, true, true]), ("sm_90a", [false, true, false]), ("sm_100", [false, false, true])]
    {
        let module = Module::parse("k.ptx", &built(&format!("8.7 .target {target}"), "")).unwrap();
        assert_eq!([80, 90, 100].map(|arch| module.check_card(arch).is_ok()), cards, "{target}");
    }
}

#[test]
fn a_file_as_editors_and_libraries_save_it_is_read() {
    let saved = format!("\u{feff}{}\0", text("/* naïve\n*/", "ret; // done").replace('\n', "\r\n"));
    let module = Module::parse("k.ptx", &saved).unwrap();
    assert_eq!((module.entries().collect::<Vec<_>>(), module.target()), (vec!["k"], "sm_90a"));
    let error = module.kernel("other").unwrap_err();
    assert_eq!(error.to_string(), "k.ptx: there is no kernel `other`; the module has k");
}

#[test]
fn what_is_unknown_is_refused_by_name_even_where_no_thread_would_reach_it() {
    let items = ".global .texref image; .extern .func outside(); .extern .global .u32 elsewhere;";
    for (body, words) in [
        ("frobnicate.b32 %r0, %r1;", "`frobnicate.b32`"),
        ("add.sideways.u32 %r0, %r1, %r2;", "`add.sideways.u32`"),
        ("ld.global.nearby.u32 %r0, [%x];", "`ld.global.nearby.u32`"),
        ("shfl.idx.b32 %r0, %r1, 0, 31;", "`shfl.idx.b32`"),
        ("@%p0 tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [image, {%t}];", "`tex.1d.v4.f32.s32`"),
        ("call outside;", "`outside` is called, but is not in the module"),
        ("ld.global.u32 %r0, [elsewhere];", "`elsewhere` is defined in another module"),
        ("vadd.u32.u32.u32.sat %r0.b0, %r1, %r2, %r3;", "`vadd.u32.u32.u32.sat`"),
        ("mov.u32 %r0, %pm0;", "`%pm0`"),
    ] {
        assert_refused(&text(items, &format!("ret;\n{body} // here\n")), ErrorKind::Unsupported, words);
    }
    let odd = ".func odd() { frobnicate; // here\n} .entry other() { call odd; }";
    assert_refused(&text(odd, "call odd;"), ErrorKind::Unsupported, "`frobnicate`");
    assert!(Module::parse("k.ptx", &text(odd, "")).unwrap().kernel("k").is_ok());
}

#[test]
fn limits() {
    let deep = |open: &str| open.repeat(100_000);
    for (items, body, words) in [
        (String::new(), deep("{"), "nested more than 64 deep"),
        (String::new(), format!("mov.u32 %r0, {};", deep("(")), "nested"),
        (String::new(), format!("mov.u32 %r0, {}1;", deep("-")), "nested"),
        (String::new(), format!("mov.u32 %r0, {}1;", deep("1 ? 1 : ")), "nested"),
        (format!(".global .u8 a{} = {}", deep("[1]"), deep("{")), String::new(), "nested"),
        (".global .u64 a[4294967296][4294967296];".into(), String::new(), "1 GiB"),
        (".global .u8 a[1000000000], b[1000000000];".into(), String::new(), "1 GiB"),
        (".entry wide(.param .b8 a[40000]) {}".into(), String::new(), "32764 bytes"),
        (String::new(), ".local .b8 a[600000];".into(), "512 KiB"),
        (".shared .b8 a[300000];".into(), "st.shared.u8 [a], 0;".into(), "227 KiB"),
        ((0..40_000).map(|n| format!(".global .u8 a{n};")).collect(), String::new(), "32768 variables"),
        (String::new(), "ret;".repeat(5 << 20), "4194304 instructions"),
        (" ".repeat(64 << 20), String::new(), "64 MiB"),
    ] {
        refusal(&text(&items, &body), ErrorKind::TooLarge, words);
    }
    let large = text(".shared .b8 a[49153];", "st.shared.u8 [a], 0;");
    refusal(&large.replace("sm_90a", "sm_90"), ErrorKind::TooLarge, "sm_90 allows 48 KiB");
    assert!(Module::parse("k.ptx", &large).unwrap().kernel("k").is_ok());
    // Registers cost nothing until they are used.
    assert!(Module::parse("k.ptx", &text("", ".reg .b64 %many<4000000000>; mov.u64 %many3999999999, 0;")).is_ok());
}

const SEED_ITEMS: &str = r#".file 1 "a.cu" .global .align 8 .u32 table[2][2] = {{1, 2}, {3}}; .const .u64 at = generic(table)+4;
    .shared .align 16 .b8 tile[512]; .extern .shared .b8 rest[]; .global .b8 format[] = {37, 100, 37, 115, 0};
    .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b); .extern .func (.param .b64 r) malloc(.param .b64 n);
    .func (.param .b32 r) twice(.param .b32 a, .reg .b32 b) { .reg .b32 v; ld.param.b32 v, [a]; add.u32 v, v, b; st.param.b32 [r], v; }"#;

const SEED_BODY: &str = ".local .align 16 .b8 list[16]; .reg .v2 .f32 pair; .reg .b128 wide; .loc 1 2 3
    mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 8, %r1; st.shared.v2.u32 [%r1], {%t, 0f3F800000}; bar.sync 0;
    ld.volatile.shared.v2.f32 pair, [%r1+0]; cvt.rzi.s32.f32 %r2, pair.y; setp.lt.and.u32 %p0|%p1, %t, (3 << 1), !%p2;
    shfl.sync.bfly.b32 %r3|%p3, %t, 1, 31, -1; vote.sync.ballot.b32 %r4, %p0, -1; activemask.b32 %r5; bar.red.popc.u32 %r6, 1, %p1;
    mov.b64 %d1, {%r3, %r4}; mov.b128 wide, {%d1, %d1}; st.local.b128 [list], wide; mov.b64 {%h0, %h1, _, %h2}, %d1;
    ld.const.u64 %d2, [at]; atom.acq_rel.gpu.cas.b32 %r7, [%d2], 2, %t; fence.sc.gpu; alloca.u64 %d3, 8, 8;
    { .param .b32 a, r; st.param.b32 [a], %t; mov.u64 %d4, twice; shape: .callprototype (.param .b32 _) _ (.param .b32 _, .reg .b32 _);
      call (r), %d4, (a, %t), shape; ld.param.b32 %r0, [r]; }
    { .param .b64 a, b, r; st.param.b64 [a], 24; call.uni (r), malloc, (a); st.local.u64 [list+8], 0; cvta.local.u64 %d5, list;
      cvta.global.u64 %d6, format; st.param.b64 [a], %d6; st.param.b64 [b], %d5; call (r), vprintf, (a, b); }
    .shared .align 128 .b8 stage[512]; .shared .b64 full; mov.u32 %r9, stage; mad.lo.u32 %r9, %t, 16, %r9;
    cp.async.cg.shared.global [%r9], [%x+512], 16, 8; cp.async.wait_all; setp.eq.u32 %p5, %t, 0;
    @%p5 mbarrier.init.shared.b64 [full], 32; bar.warp.sync -1; mbarrier.arrive.shared.b64 %d7, [full];
    wait: mbarrier.try_wait.parity.shared.b64 %p6, [full], 0; @!%p6 bra wait; mapa.shared::cluster.u32 %r9, %r9, 0;
    mov.u32 %r9, stage; ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r10, %r11}, [%r9];
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r12, %r13}, {%r10, %r11}, {%r10}, {%r12, %r13};
    @%p7 wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r12, %r13}, %d1, %d1, 1, 1, 1, 0, 0;
    @%p7 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r9], [%x, {0, %t}], [full];
    ways: .branchtargets again, done; again: add.u32 %r8, %r8, 1; setp.lt.u32 %p4, %r8, 3; @%p4 bra again;
    brx.idx 1, ways; done: st.global.u32 [%mine], %r0; exit;";

/// Damages a module a few tokens at a time. Whatever still loads is run. `OXGEMM_FUZZ=N` sets the number of rounds.
#[test]
fn no_damage_makes_the_parser_or_the_interpreter_panic() {
    let whole = text(SEED_ITEMS, SEED_BODY);
    let tokens: Vec<_> = whole.split_inclusive(|c: char| !c.is_alphanumeric() && c != '%' && c != '_').collect();
    let odd = ["0", "-1", "4294967295", "18446744073709551615", "b128", "pred", "v4", "_", "é", "\"", "/*", "\0"];
    let rounds = std::env::var("OXGEMM_FUZZ").map_or(2000, |rounds| rounds.parse().unwrap());
    let (mut random, mut launch, mut ran) = (fastrand::Rng::with_seed(13), launch(1, 32), 0);
    launch.patience = 50_000;
    for round in 0..rounds {
        let mut damaged: Vec<String> = tokens.iter().map(|&token| token.to_owned()).collect();
        for _ in 0..round.min(random.usize(1..3)) {
            let (at, other) = (random.usize(..damaged.len()), tokens[random.usize(..tokens.len())]);
            let end = damaged[at].pop().unwrap_or(' ');
            damaged[at] = match random.u8(..5) {
                0 => String::new(),
                1 => format!("{}{end}{other}", damaged[at]),
                2 => format!("{}{end}", odd[random.usize(..odd.len())]),
                _ => format!("{}{end}", &other[..other.len() - 1]),
            };
        }
        let damaged = damaged.concat();
        let attempt = || Module::parse("k.ptx", &damaged)?.kernel("k").map(|k| run_with(&k, &launch, Use::InOut).0);
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).unwrap_or_else(|_| panic!("{damaged}")) {
            Ok(report) if round == 0 => assert_eq!(report.result.unwrap().blocks, 1),
            Ok(_) => ran += 1,
            Err(error) => assert!(round > 0 && error.line() as usize <= damaged.lines().count(), "{error}"),
        }
    }
    assert!(ran > rounds / 50, "only {ran} loaded");
}
