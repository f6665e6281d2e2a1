//! A consumer's walk along k.

use super::scales::{Steps, band};
use super::{Params, Task};
use crate::device::float::fma;
use crate::device::{thread, wgmma};
use crate::gemm::fp8::Format::{E4m3, E5m2};
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::pipeline::Ring;
use crate::gemm::hopper::sums::Slice;
use crate::layout::swizzle::Descriptor;

/// Evaluates `$body` with `$sums` cut down to the array of a `wgmma` that has `$columns`.
macro_rules! with_columns {
    ($B:ty, $columns:expr, $sums:ident => $body:expr) => {
        with_columns!($B, $columns, $sums, $body, 64: 64, 128: 128 | 256, 192: 192, 256: 256)
    };
    ($B:ty, $columns:expr, $sums:ident, $body:expr, $($width:literal: $tiles:pat),*) => {$(
        if const { matches!(<$B>::COLUMNS, None | Some($tiles)) } {
            if let Some($sums) = $sums.first_chunk_mut::<{ $width / 2 }>().filter(|_| $columns == $width) {
                $body
            }
        }
    )*};
}

/// Starts a step's products. `EA` and `EB` are the operands' bits of exponent.
fn start<const REGS: usize, const EA: u32, const EB: u32>(sums: &mut [f32; REGS], [a, b]: [Descriptor; 2], add: bool) {
    wgmma::fence();
    for k in 0..4 {
        wgmma::multiply_fp8::<REGS, EA, EB>(sums, a.at(k, false), b.at(k, false), add || k > 0);
    }
    wgmma::commit();
}

/// Sets `sums` to a task's product, times all scales but those by column. `scales` are those of its first steps.
pub fn multiply<B: Build>(p: Params, ring: &mut Ring<B>, consumer: u32, task: &Task, scales: Steps, sums: &mut Slice) {
    // The branch saves compiling every kernel four times.
    macro_rules! with_formats {
        ($walk:ident) => {
            match p.options.factors.formats {
                [E4m3, E4m3] => $walk::<B, 4, 4>(p, ring, consumer, task, scales, sums),
                [E4m3, E5m2] => $walk::<B, 4, 5>(p, ring, consumer, task, scales, sums),
                [E5m2, E4m3] => $walk::<B, 5, 4>(p, ring, consumer, task, scales, sums),
                [E5m2, E5m2] => $walk::<B, 5, 5>(p, ring, consumer, task, scales, sums),
            }
        };
    }
    if p.options.is_fast {
        with_formats!(in_place);
        let (n, [factors, ..]) = (ring.build.tile().n, scales.factors(ring.build, 0));
        with_columns!(B, n, sums => wgmma::settle(sums));
        (0..n as usize / 2).for_each(|i| sums[i] *= factors[i / 2 % 2]);
    } else {
        (0..ring.build.tile().n as usize / 2).for_each(|i| sums[i] = 0.0);
        with_formats!(by_steps);
    }
}

/// A consumer waits for each product and adds it to its sums, while another keeps the tensor cores busy.
fn by_steps<B: Build, const EA: u32, const EB: u32>(
    p: Params,
    ring: &mut Ring<B>,
    consumer: u32,
    task: &Task,
    mut next: Steps,
    sums: &mut Slice,
) {
    let (build, n, hopper) = (ring.build, ring.build.tile().n, p.hopper);
    // Two sets of the widest tile's sums don't fit in the registers, so it takes half its columns at a time.
    let width = if n == 256 { 128 } else { n };
    let (mut partial, mut step): (Slice, _) = ([0.0; _], 0);
    while step < task.steps {
        thread::keep_rolled();
        // Only here does anything wait for the scales, which were asked for four steps ago.
        let (scales, end) = (next.here(), task.steps.min(step + 4));
        loop {
            thread::keep_rolled();
            let ([a, b], factors) = (ring.descriptors(hopper, 0), scales.factors(build, step));
            ring.acquire();
            for part in 0..n / width {
                let operands = [a.rows_on(consumer * 64), b.rows_on(part * width)];
                with_columns!(B, width, partial => start::<_, EA, EB>(partial, operands, false));
                if part == 0 && step % 4 == 0 && p.options.is_by_block {
                    next = Steps::load(p, build, task, step + 4);
                }
                wgmma::wait::<0>();
                if part + 1 == n / width {
                    ring.release(hopper);
                }
                with_columns!(B, width, partial => wgmma::settle(partial));
                for i in 0..width as usize / 2 {
                    let at = (part * width / 2) as usize + i;
                    sums[at] = fma(partial[i], factors[at * 2 / band(build) as usize][i / 2 % 2], sums[at]);
                }
                if part + 1 < n / width {
                    // Or the compiler would put those off until the step ends, and need a third set of registers.
                    with_columns!(B, width, sums => wgmma::settle(sums));
                }
            }
            ring.advance(hopper.stages);
            step += 1;
            if step == end {
                break;
            }
        }
    }
}

/// Fast accumulation: the sums stay with the tensor cores, which always have the next step's products waiting.
fn in_place<B: Build, const EA: u32, const EB: u32>(
    p: Params,
    ring: &mut Ring<B>,
    consumer: u32,
    task: &Task,
    _: Steps,
    sums: &mut Slice,
) {
    let (n, hopper) = (ring.build.tile().n, p.hopper);
    let (mut previous, mut step) = (*ring, 0);
    loop {
        thread::keep_rolled();
        let [a, b] = ring.descriptors(hopper, 0);
        ring.acquire();
        with_columns!(B, n, sums => start::<_, EA, EB>(sums, [a.rows_on(consumer * 64), b], step > 0));
        wgmma::wait::<1>();
        previous.release_if(hopper, step > 0);
        previous = *ring;
        ring.advance(hopper.stages);
        step += 1;
        if step == task.steps {
            break;
        }
    }
    wgmma::wait::<0>();
    previous.release(hopper);
}
