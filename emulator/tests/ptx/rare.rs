//! Instructions that compilers seldom write.

use emulator::Kind;

use crate::{assert_caught, each, launch, text, words};

/// What an H100 gave.
#[test]
fn selectors_choose_the_parts_of_a_video_instruction() {
    for (instruction, expected) in [
        ("vadd.s32.s32.s32 %r0, %r1.b3, %r2.h0", 0xffff_fe05),
        ("vsub.s32.u32.s32.sat %r0, %r1.h1, %r2.b1", 0x0000_8101),
        ("vabsdiff.u32.u32.u32.add %r0, %r1.b2, %r2.b0, %r3", 0xaabb_cd57),
        ("vshr.u32.u32.u32.wrap %r0, %r1.h1, %r2.b2", 0x0000_101f),
        ("vadd2.s32.s32.s32.sat %r0, %r1.h21, %r2.h03, %r3", 0xfff7_0002),
        ("vsub2.u32.u32.u32 %r0.h1, %r1.h01, %r2, %r3", 0x826f_ccdd),
        ("vmin4.s32.s32.u32 %r0.b20, %r1.b7140, %r2.b0356, %r3", 0xaa01_cc03),
        ("vabsdiff4.u32.u32.u32.add %r0, %r1.b0000, %r2.b4567, %r3", 0xaabb_cdf8),
        ("vset4.u32.u32.lt %r0.b310, %r1, %r2.b3333, %r3", 0x00bb_0101),
    ] {
        let body = format!("mov.b32 %r1, 0x80ff0172; mov.b32 %r2, 0x7f03fe85; mov.b32 %r3, 0xaabbccdd; {instruction};");
        assert_eq!(each(1, "", &body)[0], expected, "{instruction}");
    }
}

#[test]
fn lop3_can_also_say_whether_any_bit_is_set() {
    for (combine, expected) in [("or", [0, 3, 1, 3]), ("and", [0, 2, 0, 3])] {
        let body = format!(
            "setp.ge.u32 %p0, %t, 2; lop3.{combine}.b32 %r0|%p0, %t, 1, 0, 0xc0, %p0;
            selp.u32 %r1, 1, 0, %p0; mad.lo.u32 %r0, %r0, 2, %r1;"
        );
        assert_eq!(each(4, "", &body), expected, "{combine}");
    }
}

#[test]
fn min_and_max_can_take_three_numbers() {
    for (instruction, expected) in [("max.f32", [1.5, 1.5, 2.0, 3.0]), ("min.NaN.f32", [0.0, 0.5, 0.5, 0.5])] {
        let body = format!("cvt.rn.f32.u32 %r0, %t; {instruction} %r0, 0f3FC00000, 0f3F000000, %r0;");
        assert_eq!(each(4, "", &body), expected.map(f32::to_bits), "{instruction}");
    }
}

#[test]
fn a_discarded_line_is_spoilt_and_counts_as_written() {
    assert_eq!(words(1, "", "discard.global.L2 [%x+128], 128;")[31..65], [&[0], &[u32::MAX; 32][..], &[0]].concat());
    let body = "ld.global.u32 %r0, [%mine]; setp.eq.u32 %p0, %t, 1;\n@%p0 discard.global.L2 [%x], 128; // here\n";
    assert_caught(&launch(1, 2), &text("", body), Kind::GlobalRace, "the read by thread 0");
}
