//! A warpgroup's asynchronous tensor-core instructions (sm_90a).

/// Invokes `$then` with the width that has `$count` accumulators, and the numbers of all of them but the first.
macro_rules! by_width {
    ($then:ident, $count:ident) => {
        // Each width has the registers of the one before, and those listed.
        by_width!($then, $count, []
            4 => 8 [1 2 3]
            8 => 16 [4 5 6 7]
            12 => 24 [8 9 10 11]
            16 => 32 [12 13 14 15]
            20 => 40 [16 17 18 19]
            24 => 48 [20 21 22 23]
            28 => 56 [24 25 26 27]
            32 => 64 [28 29 30 31]
            36 => 72 [32 33 34 35]
            40 => 80 [36 37 38 39]
            44 => 88 [40 41 42 43]
            48 => 96 [44 45 46 47]
            52 => 104 [48 49 50 51]
            56 => 112 [52 53 54 55]
            60 => 120 [56 57 58 59]
            64 => 128 [60 61 62 63]
            68 => 136 [64 65 66 67]
            72 => 144 [68 69 70 71]
            76 => 152 [72 73 74 75]
            80 => 160 [76 77 78 79]
            84 => 168 [80 81 82 83]
            88 => 176 [84 85 86 87]
            92 => 184 [88 89 90 91]
            96 => 192 [92 93 94 95]
            100 => 200 [96 97 98 99]
            104 => 208 [100 101 102 103]
            108 => 216 [104 105 106 107]
            112 => 224 [108 109 110 111]
            116 => 232 [112 113 114 115]
            120 => 240 [116 117 118 119]
            124 => 248 [120 121 122 123]
            128 => 256 [124 125 126 127]
        )
    };
    ($then:ident, $count:ident, [$($old:literal)*] $regs:literal => $n:literal [$($new:literal)*] $($rest:tt)*) => {
        if const { $count == $regs } {
            $then!($n, $($old)* $($new)*)
        } else {
            by_width!($then, $count, [$($old)* $($new)*] $($rest)*)
        }
    };
    ($then:ident, $count:ident, [$($old:literal)*]) => { unimplemented!("wgmma has no wrapper for this width") };
}

/// Starts `acc = a·b`, or `acc += a·b`, on 64 × 2·`REGS` outputs and 32 bytes of k.
///
/// `a` and `b` are shared-memory descriptors. `INPUT` is 1 for tf32, 2 for f16 and 3 for bf16. `A_MN` and `B_MN` are 1
/// for an operand that is contiguous along m or n, which tf32 can't be, and 0 for one that is contiguous along k.
#[inline(always)]
pub fn wgmma<const REGS: usize, const INPUT: u32, const A_MN: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    let acc = acc.as_mut_slice();
    macro_rules! instruction {
        ($n:literal, $types:literal, $majors:literal, $($i:literal)*) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $n, $types,
                         " {{{0}", $(",{", $i, "}",)* "}}, {a}, {b}, p, 1, 1", $majors, "; }} // {a_mn} {b_mn}"),
                 inout(reg32) acc[0], $(inout(reg32) acc[$i],)*
                 a = in(reg64) a, b = in(reg64) b, keep = in(reg32) u32::from(accumulate),
                 a_mn = const A_MN, b_mn = const B_MN)
        };
    }
    macro_rules! typed {
        ($n:literal, $($i:literal)*) => {
            match INPUT {
                1 => instruction!($n, "k8.f32.tf32.tf32", "", $($i)*),
                2 => instruction!($n, "k16.f32.f16.f16", ", {a_mn}, {b_mn}", $($i)*),
                _ => instruction!($n, "k16.f32.bf16.bf16", ", {a_mn}, {b_mn}", $($i)*),
            }
        };
    }
    by_width!(typed, REGS);
}

/// The same for tf32, with A in registers as `mma` has it. They must stay as they are until the wait.
#[inline(always)]
pub fn wgmma_from_registers<const REGS: usize>(acc: &mut [f32; REGS], a: [u32; 4], b: u64, accumulate: bool) {
    let acc = acc.as_mut_slice();
    macro_rules! instruction {
        ($n:literal, $($i:literal)*) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $n,
                         "k8.f32.tf32.tf32 {{{0}", $(",{", $i, "}",)* "}}, {{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1; }}"),
                 inout(reg32) acc[0], $(inout(reg32) acc[$i],)*
                 a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                 b = in(reg64) b, keep = in(reg32) u32::from(accumulate))
        };
    }
    by_width!(instruction, REGS);
}

/// The same for f16 or bf16, whose B may be contiguous along n.
#[inline(always)]
pub fn wgmma_from_registers_as<const REGS: usize, const INPUT: u32, const B_MN: u32>(
    acc: &mut [f32; REGS],
    a: [u32; 4],
    b: u64,
    accumulate: bool,
) {
    let acc = acc.as_mut_slice();
    macro_rules! instruction {
        ($n:literal, $types:literal, $($i:literal)*) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $n, $types,
                         " {{{0}", $(",{", $i, "}",)* "}}, {{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1, {b_mn}; }}"),
                 inout(reg32) acc[0], $(inout(reg32) acc[$i],)*
                 a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                 b = in(reg64) b, keep = in(reg32) u32::from(accumulate), b_mn = const B_MN)
        };
    }
    macro_rules! typed {
        ($n:literal, $($i:literal)*) => {
            match INPUT {
                2 => instruction!($n, "k16.f32.f16.f16", $($i)*),
                _ => instruction!($n, "k16.f32.bf16.bf16", $($i)*),
            }
        };
    }
    by_width!(typed, REGS);
}

/// [`wgmma`] for FP8, which is always contiguous along k. `A` and `B` are the operands' bits of exponent: 4 or 5.
#[inline(always)]
pub fn wgmma_fp8<const REGS: usize, const A: u32, const B: u32>(
    acc: &mut [f32; REGS],
    a: u64,
    b: u64,
    accumulate: bool,
) {
    let acc = acc.as_mut_slice();
    macro_rules! instruction {
        ($n:literal, $($i:literal)*) => {
            ptx!(concat!("{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $n,
                         "k32.f32.e{ae}m{am}.e{be}m{bm} {{{0}", $(",{", $i, "}",)* "}}, {a}, {b}, p, 1, 1; }}"),
                 inout(reg32) acc[0], $(inout(reg32) acc[$i],)*
                 a = in(reg64) a, b = in(reg64) b, keep = in(reg32) u32::from(accumulate),
                 ae = const A, am = const 7 - A, be = const B, bm = const 7 - B)
        };
    }
    by_width!(instruction, REGS);
}

/// Comes before the first `wgmma`, and after any other use of its accumulators.
#[inline(always)]
pub fn wgmma_fence() {
    ptx!("wgmma.fence.sync.aligned;");
}

/// Closes a group of `wgmma`s.
#[inline(always)]
pub fn wgmma_commit() {
    ptx!("wgmma.commit_group.sync.aligned;");
}

/// Waits until at most `PENDING` of this warp's groups are unfinished.
#[inline(always)]
pub fn wgmma_wait<const PENDING: u32>() {
    ptx!("wgmma.wait_group.sync.aligned {};", const PENDING);
}

/// Comes between the wait and the first read of `acc`. It is no instruction: it stops the compiler from moving the
/// read above the wait, and it is where the emulator hands over the sums.
#[inline(always)]
pub fn wgmma_settle<const REGS: usize>(acc: &mut [f32; REGS]) {
    for value in acc {
        ptx!("// {}", inout(reg32) * value);
    }
}
