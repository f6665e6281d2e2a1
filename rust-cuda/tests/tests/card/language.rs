//! Ordinary Rust, and `cuda_std`'s ways for threads to work together.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::process::Command;

use cuda_std::f16;
use cuda_std::glam::{BVec2, Vec2};
use cust::prelude::*;
use test_kernels::plain::{Pair, Shape, describe, mixture};

use crate::{Card, PTX, arguments, upload};

#[test]
fn parameters_of_every_kind_arrive() {
    let card = Card::new(PTX);
    let (pair, shape) = (Pair { small: 7, large: u64::MAX - 1 }, Shape::Grid { cols: 3, rows: 500 });
    let all = (true, -5i8, -1i128 << 100, 0.1f64, pair, shape, [1u16, 2, 3], &[9u16, 8][..], "día", f16::PI, Vec2::Y);
    let (words, text, out) = (upload(all.7), upload(all.8.as_bytes()), upload(&[0u8; 32]));
    #[rustfmt::skip]
    card.run("parameters", 1, 1, arguments![
        all.0, all.1, all.2, all.3, all.4, all.5, all.6, words.as_device_ptr(), words.len(), text.as_device_ptr(), text.len(),
        all.9, all.10, out.as_device_ptr()
    ]).unwrap();
    assert_eq!(out.as_host_vec().unwrap(), describe(all));
}

#[test]
fn values_of_glam_vek_and_half_go_to_the_card_and_back() {
    let _context = cust::quick_init().unwrap();
    let values = [(Vec2::Y, cuda_std::vek::Vec3::new(1, 2, 3), f16::PI)];
    assert_eq!(upload(&values).as_host_vec().unwrap(), values);
}

#[test]
fn so_do_raw_pointers_masks_and_what_may_be_uninitialised() {
    let _context = cust::quick_init().unwrap();
    let sent = (std::ptr::dangling::<u64>(), std::ptr::dangling_mut::<u16>(), BVec2::new(true, false));
    let mut back = [((std::ptr::null(), std::ptr::null_mut(), BVec2::FALSE), MaybeUninit::new(0u8))];
    upload(&[(sent, MaybeUninit::new(7u8))]).copy_to(&mut back).unwrap();
    // SAFETY: both values that it may hold are initialised.
    assert_eq!((back[0].0, unsafe { back[0].1.assume_init() }), (sent, 7));
}

#[test]
fn ordinary_rust_and_other_crates_give_what_the_cpu_does() {
    let card = Card::new(PTX);
    let seeds: Vec<u64> = (0..64u64).map(|i| i.wrapping_mul(0x2545_f491_4f6c_dd1d) >> (i + 1).min(63)).collect();
    let (input, out) = (upload(&seeds), upload(&[[0u64; 16]; 64]));
    card.run("mixtures", 2, (8, 4), arguments![input.as_device_ptr(), input.len(), out.as_device_ptr()]).unwrap();
    for (seed, found) in seeds.into_iter().zip(out.as_host_vec().unwrap()) {
        assert_eq!(found, mixture(seed), "{seed}");
    }
}

#[test]
fn constants_features_and_rounding_modes() {
    let card = Card::new(PTX);
    card.module.get_global(&CString::new("SET_BY_THE_HOST").unwrap()).unwrap().copy_from(&42u32).unwrap();
    let out = upload(&[0u32; 7]);
    card.run("settings", 1, 1, arguments![out.as_device_ptr()]).unwrap();
    assert_eq!(out.as_host_vec().unwrap(), [42, 1, 256, 0x3eaa_aaaa, 0x3eaa_aaab, 2, u32::MAX]);
}

#[test]
fn shuffles_votes_and_counting_barriers() {
    let card = Card::new(PTX);
    let out = upload(&[[0u64; 14]; 64]);
    card.run("exchanges", 1, 64, arguments![out.as_device_ptr()]).unwrap();
    for (t, found) in (0u64..).zip(out.as_host_vec().unwrap()) {
        let (first, by_warp) = (t / 32 * 32, |a: u64, b: u64| if t < 32 { a } else { b });
        let expected = [
            if t % 16 >= 3 { (t - 3) * 2 + 1 } else { t * 2 },
            if t % 8 < 5 { (t + 3) * 2 + 1 } else { t * 2 },
            first + 5,
            t ^ 1,
            t ^ 2,
            if t % 2 == 0 { 0x55 } else { 0 },
            by_warp(1, 2),
            15 << (t % 32 / 4 * 4),
            by_warp(1, u32::MAX.into()),
            (first..first + 32).sum(),
            5u64.wrapping_sub(first + 31),
            48,
            0,
            1,
        ];
        assert_eq!(found, expected, "thread {t}");
    }
}

#[test]
fn atomics_at_every_scope() {
    let card = Card::new(PTX);
    let totals = upload(&[0u64; 6]);
    card.run("atomics", 1, 64, arguments![totals.as_device_ptr()]).unwrap();
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let floats = pair(32f32.to_bits(), (-128f32).to_bits());
    assert_eq!(
        totals.as_host_vec().unwrap(),
        [floats, 2016f64.to_bits(), -63i64 as u64, u64::MAX, pair(0, 64), pair(63, 6)]
    );
}

#[test]
fn shared_memory_takes_an_asynchronous_copy_and_is_picked_by_a_match() {
    let card = Card::new(PTX);
    for name in ["staged", "picked"] {
        let (x, y) = (upload(&Vec::from_iter(0..64u32)), upload(&[0u32; 64]));
        card.run(name, 1, 64, arguments![x.as_device_ptr(), y.as_device_ptr()]).unwrap();
        assert!(y.as_host_vec().unwrap().into_iter().eq((0..64).rev()), "{name}");
    }
}

#[test]
fn cores_own_maths_and_c_strings() {
    let card = Card::new(PTX);
    let (text, out) = (upload(b"two\0"), upload(&[0f64; 4]));
    card.run("from_core", 1, 1, arguments![text.as_device_ptr(), out.as_device_ptr()]).unwrap();
    let expected = [3f64.sin(), 3f64.ln(), 3f64.powf(0.5), 1.5f64.powi(3)];
    for (found, expected) in out.as_host_vec().unwrap().into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-7, "{found} is not {expected}");
    }
}

/// A failed launch spoils the whole process's use of a card, so each case is a process of its own.
#[test]
fn printing_assertions_and_panics_say_what_and_where() {
    if let Ok(how) = std::env::var("HOW_TO_FAIL") {
        let card = Card::new(PTX);
        let (values, how) = (upload(&[11u32, 22]), how.parse::<u32>().unwrap());
        return println!("{:?}", card.run("fails", 1, 1, arguments![values.as_device_ptr(), values.len(), how]));
    }
    let long = format!("{:>300} 100% 2\n", 22);
    let cases = [["0", &long, "Ok(())"], ["1", "with 11 and 22", "Err("], ["2", "src/plain.rs:", "Err("]];
    for [how, text, result] in cases {
        let mut this = Command::new(std::env::current_exe().unwrap());
        let output = this.args(["printing_assertions", "--nocapture"]).env("HOW_TO_FAIL", how).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains(text) && printed.contains(result), "{printed}");
    }
}
