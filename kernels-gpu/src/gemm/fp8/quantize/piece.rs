//! A thread's accesses to the input and the values.

use super::{PIECE, PIECES, Quantize};
use crate::device::float::{self, Bf16, DType, F16};
use crate::device::{Global, thread};
use crate::gemm::fp8::operands::widen;

const LEN: usize = PIECE as usize;

/// Some neighbours in a row of a cell.
pub struct Piece {
    /// The first of them.
    pub place: Global<u8>,
    /// How many of them there are.
    pub len: u32,
}

/// Stores each piece's eight bytes, or as many as it has.
pub fn write(p: &Quantize, pieces: &[Piece; PIECES as usize], values: [[u32; 2]; PIECES as usize]) {
    if p.writes_pieces {
        for i in 0..pieces.len() {
            if pieces[i].len > 0 {
                pieces[i].place.cast().write(0, values[i]);
            }
        }
        return;
    }
    for i in 0..pieces.len() {
        let (mut place, mut bytes) = (pieces[i].place, u64::from(values[i][0]) | u64::from(values[i][1]) << 32);
        for _ in 0..pieces[i].len {
            thread::keep_rolled();
            place.write(0, bytes as u8);
            (place, bytes) = (place.at(p.values.strides[3]), bytes >> 8);
        }
    }
}

/// The pieces' numbers, and zeros for what they lack. All loads are under way before the first is used.
pub fn read(p: &Quantize, pieces: &[Piece; PIECES as usize]) -> [[f32; LEN]; PIECES as usize] {
    let mut numbers = [[0.0; LEN]; PIECES as usize];
    let sixteen = |i: usize, half: u64| -> [u32; 4] {
        if pieces[i].len > 0 { pieces[i].place.cast().read(half) } else { [0; 4] }
    };
    if p.reads_pieces && p.dtype.size() == 4 {
        for i in 0..pieces.len() {
            let halves = [sixteen(i, 0), sixteen(i, 1)];
            numbers[i] = core::array::from_fn(|j| f32::from_bits(halves[j / 4][j % 4]));
        }
    } else if p.reads_pieces {
        let words: [_; PIECES as usize] = core::array::from_fn(|i| sixteen(i, 0));
        if p.dtype == DType::F16 {
            numbers = words.map(|words| core::array::from_fn(|j| float::unpack::<F16>(words[j / 2])[j % 2]));
        } else {
            numbers = words.map(|words| core::array::from_fn(|j| float::unpack::<Bf16>(words[j / 2])[j % 2]));
        }
    } else if p.dtype.size() == 4 {
        for i in 0..pieces.len() {
            numbers[i] = one_by_one(p, &pieces[i], |place| place.cast().read(0));
        }
    } else {
        for i in 0..pieces.len() {
            let bits = one_by_one(p, &pieces[i], |place| place.cast::<u16>().read(0));
            numbers[i] =
                bits.map(|bits| widen(bits.into(), if p.dtype == DType::F16 { DType::F16 } else { DType::Bf16 }));
        }
    }
    numbers
}

fn one_by_one<T: Default>(p: &Quantize, piece: &Piece, read: impl Fn(Global<u8>) -> T) -> [T; LEN] {
    // Hidden, or the stride's multiples would be kept for all pieces, in registers that aren't there.
    let (mut next, stride) = (piece.place, p.x.strides[3] + u64::from(thread::opaque(0)));
    core::array::from_fn(|i| {
        let place = next;
        next = place.at(stride);
        if (i as u32) < piece.len { read(place) } else { T::default() }
    })
}
