//! Faults in tensor-core, TMA and cluster instructions. Their results are held to a card's in `rust-cuda/cust`.

use emulator::Kind::*;
use emulator::ptx::ErrorKind;

use crate::*;

const SHARED: &str = ".shared .align 128 .b8 tile[256]; .shared .align 8 .b64 full;";
const PRODUCT: &str =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, %d0, 1, 1, 1, 0;";
const WAIT: &str = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";

/// With A and B all ones, in a way that needs `fence`.
fn multiplying(fence: &str, body: &str) -> String {
    let start = format!(
        "mov.b32 %r4, 0x3c003c00; mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;
        mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0; st.global.b32 [%mine], %r4;
        mov.u32 %r8, tile; mad.lo.u32 %r9, %t, 4, %r8; setp.lt.u32 %p0, %t, 64;
        @%p0 cp.async.ca.shared.global [%r9], [%mine], 4; cp.async.wait_all; {fence} bar.sync 0;
        shr.u32 %r8, %r8, 4; cvt.u64.u32 %d0, %r8; or.b64 %d0, %d0, 0x80000; wgmma.fence.sync.aligned;"
    );
    text(SHARED, &format!("{start}\n{body}"))
}

#[test]
fn sums_follow_a_mov_and_need_no_second_fence() {
    let body = format!("{PRODUCT} {WAIT} {PRODUCT} mov.b32 %r10, %r2; {WAIT} st.global.b32 [%mine], %r10;");
    assert_eq!(
        words_of(&load(&multiplying("fence.proxy.async;", &body)), &launch(1, 128))[..128],
        [32f32.to_bits(); 128]
    );
}

#[test]
fn a_wgmma_s_registers_are_left_alone_until_its_wait() {
    let caught = |body: String, kind, words| {
        assert_caught(&launch(1, 128), &multiplying("fence.proxy.async;", &body), kind, words)
    };
    caught(format!("{PRODUCT} mov.b32 %r5, 0x3c003c00;\n{WAIT} // here\n"), MissingWait, "a register of A was changed");
    caught(format!("{PRODUCT} add.u32 %r5, %r5, 0;\n{PRODUCT} // here\n"), MissingWait, "a register of A was changed");
    caught(format!("{PRODUCT}\nsetp.gt.f32 %p1, %r1, 0.0; // here\n{WAIT}"), MissingWait, "before it was waited for");
    caught(format!("{PRODUCT} mov.b32 %r1, 0;\n{PRODUCT} // here\n"), MissingWait, "the accumulator was changed");
    caught(format!("{PRODUCT} {WAIT} mov.b32 %r1, 0;\n{PRODUCT} // here\n"), MissingFence, "wgmma.fence");
}

#[test]
fn no_fence_after_cp_async_is_a_warning_unless_strict() {
    let (text, mut launch) = (multiplying("", &format!("{PRODUCT} // here\n{WAIT}")), launch(1, 128));
    assert_caught(&launch, &text, MissingFence, "fence.proxy.async");
    launch.strict = false;
    let report = run_with(&load(&text), &launch, Use::InOut).0;
    assert!(report.result.is_ok() && report.warnings.len() == 1, "{report:?}");
}

#[test]
fn a_remote_arrival_publishes_writes_only_if_it_names_the_cluster() {
    let passing = |scope: &str| {
        let body = format!(
            "mbarrier.init.shared.b64 [full], 1; barrier.cluster.arrive; barrier.cluster.wait;
            mov.u32 %r0, %cluster_ctarank; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;
            mov.u32 %r1, tile; mapa.shared::cluster.u32 %r1, %r1, 0; st.shared::cluster.u32 [%r1], 7;
            mov.u32 %r1, full; mapa.shared::cluster.u32 %r1, %r1, 0; mbarrier.arrive{scope}.shared::cluster.b64 _, [%r1]; ret;
        wait:
            mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p0, [full], 0; @!%p0 bra wait;
            ld.shared.u32 %r0, [tile]; // here
            st.global.u32 [%x], %r0;"
        );
        text(SHARED, &body)
    };
    let mut launch = launch(2, 1);
    launch.cluster = [2, 1, 1];
    assert_eq!(words_of(&load(&passing(".release.cluster")), &launch)[0], 7);
    assert_caught(&launch, &passing(""), SharedRace, ".release.cluster");
}

#[test]
fn a_glance_at_an_mbarrier_does_not_wait_but_a_loop_does() {
    let start = "mbarrier.init.shared.b64 [full], 2; mbarrier.arrive.shared.b64 %d0, [full];";
    let glance =
        "mbarrier.test_wait.shared.b64 %p0, [full], %d0; selp.u32 %r1, 1, 0, %p0; mad.lo.u32 %r0, %r0, 2, %r1;";
    assert_eq!(
        each(1, SHARED, &format!("{start} mov.u32 %r0, 1; {glance} mbarrier.arrive.shared.b64 _, [full]; {glance}")),
        [0b101]
    );
    let spin = format!("{start}\nagain: {glance} // here\n@!%p0 bra again;");
    assert_caught(&launch(1, 1), &text(SHARED, &spin), Deadlock, "lacks 1 of 2 arrivals");
}

#[test]
fn unknown_forms_are_told_from_damaged_ones() {
    let refusal =
        |body: &str| Module::parse("k.ptx", &text(SHARED, body)).and_then(|module| module.kernel("k")).unwrap_err();
    for unknown in [
        "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 %r0;",
        "mma.sync.aligned.m16n8k12.row.col.f32.f16.f16.f32 %r0;",
        "wgmma.mma_async.sync.aligned.m64n264k16.f32.f16.f16 %r0;",
        "cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes %r0;",
        "wgmma.fence.sync.aligned.twice;",
    ] {
        assert_eq!(refusal(unknown).kind(), ErrorKind::Unsupported, "{unknown}");
    }
    for (damaged, words) in [
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0}, [tile];", "as operand 1"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {7}, [tile];", "a register of 32 bits"),
        ("cp.async.ca.shared.global [tile], [%x], 12;", "among [4, 8, 16]"),
        ("cp.async.commit_group 1;", "expected 0 operands"),
    ] {
        let error = refusal(damaged);
        assert!(error.kind() == ErrorKind::Damaged && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn f16_sums_may_be_taken_apart_before_their_wait() {
    let product =
        "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0, %r1}, {%r4, %r5, %r6, %r7}, %d0, 1, 1, 1, 0;";
    let apart = format!("mov.b32 %r1, 0x40003c00; {product} mov.b32 {{%h0, %h1}}, %r1;");
    let body = format!(
        "{apart} mov.b32 %r1, {{%h0, %h1}}; {product} {WAIT} mov.b32 %r2, {{%h1, %h0}}; st.global.b32 [%mine], %r2;"
    );
    // 33 and 34, changed over.
    assert_eq!(words_of(&load(&multiplying("fence.proxy.async;", &body)), &launch(1, 128))[..128], [0x5020_5040; 128]);
    for early in ["add.f16 %h2, %h1, %h1;", "mov.b32 %r1, {%h1, %h0};"] {
        let text = multiplying("fence.proxy.async;", &format!("{apart}\n{early} // here\n{WAIT}"));
        assert_caught(&launch(1, 128), &text, MissingWait, "before it was waited for");
    }
}

#[test]
fn a_warp_publishes_the_map_that_one_of_its_lanes_built() {
    for builder in [0, 31] {
        let body = format!(
            "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], 0; bar.warp.sync -1;
            setp.eq.u32 %p0, %t, {builder}; @%p0 st.shared.u32 [tile+64], 7;
            tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%x], [tile], 128;"
        );
        assert_eq!(words(32, SHARED, &body)[15..18], [0, 7, 0]);
    }
}
