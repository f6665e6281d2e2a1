//! Batches and groups with known answers, and operands that are refused.

use runtime::backend::emulator::Emulator;
use runtime::backend::{ALIGNMENT, HostMemory};
use runtime::op::{Kind, Op, Plannable, Tensor};
use runtime::ops::gemm::Variant;
use runtime::ops::{batched, grouped};
use runtime::{Card, DType};

fn at<T, const RANK: usize>(data: &[T], kind: Kind, shape: [u64; RANK], strides: [u64; RANK]) -> Tensor {
    Tensor::new(data.as_ptr() as u64, kind, shape, strides)
}

fn output<const RANK: usize>(data: &mut [f32], shape: [u64; RANK], strides: [u64; RANK]) -> Tensor {
    Tensor::new(data.as_mut_ptr() as u64, Kind::F32, shape, strides)
}

/// Runs every plan of `auto` and of `split`, and calls `check` after each. The emulator fails on any stray access.
fn run_all<O: Op<Problem: Plannable<Variant = Variant>>>(call: &O, mut check: impl FnMut(&str)) {
    let (card, problem) = (Card::default(), call.problem().unwrap());
    for plan in [Variant::Auto, Variant::Split].into_iter().flat_map(|it| problem.candidates(it, &card).unwrap()) {
        let scratch = HostMemory::new(plan.scratch_bytes as usize + ALIGNMENT).unwrap();
        // SAFETY: each test keeps its operands until this returns, and takes its output's address to write through.
        unsafe { Emulator::new(&card, false).run(&plan, call, scratch.address()) }.unwrap();
        check(&plan.label);
    }
}

/// Takes what a plan left at these places, and leaves NaNs for the next.
fn take(c: &Tensor, places: impl IntoIterator<Item = usize>) -> Vec<f32> {
    // SAFETY: the places lie in the output, which no reference reaches meanwhile.
    places.into_iter().map(|place| unsafe { (c.address as *mut f32).add(place).replace(f32::NAN) }).collect()
}

#[test]
fn a_batch_stride_of_zero_repeats_the_matrix() {
    let (a, b, mut c) = ([1f32, 2.0], [1f32, 10.0, 2.0, 20.0, 3.0, 30.0], [f32::NAN; 6]);
    let c = output(&mut c, [3, 1, 1], [2, 1, 1]);
    let call = batched::Call::new(at(&a, Kind::F32, [3, 1, 2], [0, 2, 1]), at(&b, Kind::F32, [3, 2, 1], [2, 1, 1]), c);
    run_all(&call, |plan| assert_eq!(take(&c, [0, 2, 4]), [21.0, 42.0, 63.0], "{plan}"));
}

#[test]
fn a_batch_stride_of_two_to_the_thirty_reaches_the_last_matrix() {
    const STRIDE: usize = 1 << 30;
    // Memory is mapped only where it is touched. With f16, the last C starts 2³² bytes after the first.
    let mut far = Vec::<u16>::with_capacity(2 * STRIDE + 4);
    let (f16, bits) = (Kind::Float(DType::F16), [0x3c00u16, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600]);
    let c = Tensor::new(far.as_mut_ptr() as u64, f16, [3, 2, 2], [STRIDE as u64, 2, 1]);
    let call = batched::Call::new(at(&bits, f16, [3, 2, 1], [2, 1, 1]), at(&bits, f16, [3, 1, 2], [2, 2, 1]), c);
    let card = Card::default();
    for plan in call.problem().unwrap().candidates(Variant::Auto, &card).unwrap() {
        let scratch = HostMemory::new(plan.scratch_bytes as usize + ALIGNMENT).unwrap();
        // SAFETY: the operands outlive the run, which writes the last C before that is read. The emulator fails on a
        // write to anything but C's elements.
        let last = unsafe {
            let last = far.as_mut_ptr().add(2 * STRIDE).cast::<[u16; 4]>();
            last.write([0; 4]);
            Emulator::new(&card, false).run(&plan, &call, scratch.address()).unwrap();
            last.read()
        };
        // 25, 30, 30 and 36.
        assert_eq!(last, [0x4e40, 0x4f80, 0x4f80, 0x5080], "{}", plan.label);
    }
}

#[test]
fn empty_groups_are_zero_and_nothing_beyond_a_group_counts() {
    let (x, mut out) = ([1.0, 2.0, 3.0, 4.0, 5.0, f32::NAN, f32::NAN, f32::NAN], [f32::NAN; 8]);
    let (column, weights) = (at(&x, Kind::F32, [8, 1], [1, 1]), at(&x, Kind::F32, [3, 1, 1], [1, 1, 1]));
    let cases: [([i32; 3], [f32; 3], [f32; 8]); 4] = [
        ([2, 2, 5], [5.0, 0.0, 50.0], [1.0, 2.0, 9.0, 12.0, 15.0, 0.0, 0.0, 0.0]),
        ([0, 0, 0], [0.0; 3], [0.0; 8]),
        ([5, 5, 5], [55.0, 0.0, 0.0], [1.0, 2.0, 3.0, 4.0, 5.0, 0.0, 0.0, 0.0]),
        ([-7, 3, 1], [0.0, 14.0, 0.0], [2.0, 4.0, 6.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
    ];
    for (ends, gradient, forward) in &cases {
        let (offsets, c) = (at(ends, Kind::I32, [3], [1]), output(&mut out, [3, 1, 1], [1; 3]));
        let call = grouped::Call::new(column.t(), column, offsets, c);
        run_all(&call, |plan| assert_eq!(take(&c, 0..3), gradient, "{ends:?}, {plan}"));
        let c = output(&mut out, [8, 1], [1; 2]);
        let call = grouped::Call::new(column, weights, offsets, c);
        run_all(&call, |plan| assert_eq!(take(&c, 0..8), forward, "{ends:?}, {plan}"));
    }
}

fn dense(kind: Kind, shape: &[u64]) -> Tensor {
    Tensor::dense(0, kind, shape).unwrap()
}

fn batch(shapes: [&[u64]; 3]) -> runtime::Result<batched::Problem> {
    let [a, b, c] = shapes.map(|shape| dense(Kind::F32, shape));
    batched::Call::new(a, b, c).problem_anywhere()
}

#[test]
fn a_batch_that_is_one_product_takes_a_plain_plan() {
    let is_plain = |shapes| {
        let plan = batch(shapes).unwrap().plan(Variant::Auto, &Card::default(), u64::MAX).unwrap();
        !plan.label.contains("batch") && !plan.label.contains("each")
    };
    assert!(is_plain([&[4, 5, 6, 7], &[7, 8], &[4, 5, 6, 8]]) && is_plain([&[1, 6, 7], &[7, 8], &[1, 6, 8]]));
    assert!(is_plain([&[6, 7], &[20, 7, 1], &[20, 6, 1]]) && !is_plain([&[20, 6, 7], &[20, 7, 8], &[20, 6, 8]]));
}

#[test]
fn operands_that_dont_go_together_are_refused_with_both_shapes() {
    let groups = |[a, b, out]: [&[u64]; 3], offsets| {
        let [a, b, out] = [a, b, out].map(|shape| dense(Kind::F32, shape));
        grouped::Call::new(a, b, offsets, out).problem_anywhere()
    };
    let (three, card) = (dense(Kind::I32, &[3]), Card::default());
    let many = batch([&[2000, 2, 2]; 3]).unwrap().candidates(Variant::Naive, &card);
    let of_rung = groups([&[9, 4], &[3, 4, 5], &[9, 5]], three).unwrap().candidates(Variant::Tiled, &card);
    let refusals = [
        (batch([&[2, 3, 4], &[2, 5, 6], &[2, 3, 6]]).err(), ["[2, 3, 4]", "[2, 5, 6]"]),
        (batch([&[2, 3, 4], &[7, 4, 6], &[2, 3, 6]]).err(), ["[2, 3, 4]", "[7, 4, 6]"]),
        (batch([&[2, 3, 4], &[4, 6], &[3, 6]]).err(), ["[3, 6]", "[2, 3, 6]"]),
        (batch([&[4], &[4, 6], &[1, 6]]).err(), ["[4]", "two axes"]),
        (groups([&[9, 4], &[2, 4, 5], &[9, 5]], three).err(), ["[2, 4, 5]", "[3] of i32"]),
        (groups([&[9, 4], &[3, 7, 5], &[9, 5]], three).err(), ["[9, 4]", "[3, 7, 5]"]),
        (groups([&[9, 4], &[4, 5], &[9, 5]], three).err(), ["[9, 5]", "[3, 9, 5]"]),
        (groups([&[9, 4], &[3, 4, 5], &[9, 5]], dense(Kind::F32, &[3])).err(), ["[3] of f32", "i32"]),
        (many.err(), ["at most 1024", "use auto"]),
        (of_rung.err(), ["`tiled`", "use auto"]),
    ];
    for (error, words) in refusals {
        let message = error.expect(words[0]).to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}
