//! How a wide tile's operands reach a warp: through shared memory, so that its loop has no global load to wait for.

use core::array::from_fn;
use core::marker::PhantomData;
use core::mem::offset_of;

use super::{Banks, Fused, MOST_MATRICES};
use crate::device::float::{self, Element};
use crate::device::mbarrier::{self, Mbarrier};
use crate::device::tma::{Caching, Tensor, TensorMap};
use crate::device::{Shared, mma, thread, warp};
use crate::gemm::hopper::Tile;
use crate::gemm::linear::{Array, Epilogue, MOST_OPERANDS, Span};
use crate::layout::swizzle;

/// Each operand's value at each of a lane's 32 places in a chunk.
pub(super) type Values = [[f32; MOST_OPERANDS]; 32];

/// The operands before this one that are matrices, and those that are vectors.
const fn before<E: Epilogue>() -> [[u32; 2]; MOST_OPERANDS + 1] {
    let (mut counts, mut i) = ([[0; 2]; _], 0);
    while i < MOST_OPERANDS {
        counts[i + 1] = counts[i];
        if i < E::OPERANDS.len() {
            counts[i + 1][!matches!(E::OPERANDS[i], Span::Elements) as usize] += 1;
        }
        i += 1;
    }
    counts
}

/// The operands that are vectors. A consumer's threads load two values each, and share them as f32.
pub(super) struct Vectors<E> {
    bits: [[u32; 2]; MOST_OPERANDS],
    epilogue: PhantomData<E>,
}

impl<E: Epilogue> Vectors<E> {
    pub const EMPTY: Self = Self { bits: [[0; 2]; _], epilogue: PhantomData };

    /// The thread's index in its consumer. See `lane_here`.
    fn thread() -> u32 {
        thread::opaque(thread::thread_idx_x()) % 128
    }

    fn place(p: &Fused, operand: usize, consumer: u32) -> Shared<f32> {
        let nth = const { before::<E>() }[operand][1] * 2 + consumer;
        Shared::<u8>::base().at(thread::opaque(p.banks.vectors) + nth * Banks::VECTOR_BYTES).cast()
    }

    /// Asks for the values from the consumer's first row and column on.
    pub fn fetch(&mut self, p: &Fused, [top, left]: [u32; 2]) {
        let (f, mine) = (&p.finish, 2 * Self::thread());
        for i in 0..E::OPERANDS.len() {
            // The strides' multiples would be worked out ahead of the tile loop too.
            let strides = f.operands[i].strides.map(|stride| stride + u64::from(thread::opaque(0)));
            let vector = Array { strides, ..f.operands[i] };
            match E::OPERANDS[i] {
                Span::Columns => self.bits[i] = vector.gather([0, left + mine], [[0, 0], [0, 1]], f.size),
                Span::Rows => self.bits[i] = vector.gather([top + mine, 0], [[0, 0], [1, 0]], f.size),
                Span::Elements => {}
            }
        }
    }

    /// All four warps call this before they read any.
    pub fn share(&self, p: &Fused, consumer: u32) {
        if const { before::<E>()[MOST_OPERANDS][1] > 0 } {
            let (values, thread) = (p.finish.widen::<E, 2>(&self.bits), Self::thread());
            thread::barrier_sync(1 + consumer, 128);
            for i in 0..E::OPERANDS.len() {
                if !matches!(E::OPERANDS[i], Span::Elements) {
                    Self::place(p, i, consumer).cast().write(thread, values[i]);
                }
            }
            thread::barrier_sync(1 + consumer, 128);
        }
    }

    /// Their values in a chunk, for a lane whose first sum is at this row and column of the consumer's.
    pub fn read(p: &Fused, consumer: u32, [row, col]: [u32; 2], values: &mut Values) {
        for j in 0..E::OPERANDS.len() {
            let place = Self::place(p, j, consumer);
            match E::OPERANDS[j] {
                Span::Columns => {
                    let pairs: [[f32; 2]; 8] = from_fn(|eighth| place.at(col).cast().read(4 * eighth as u32));
                    (0..32).for_each(|i| values[i][j] = pairs[i / 4][i % 2]);
                }
                Span::Rows => {
                    let rows = [place.read(row), place.read(row + 8)];
                    (0..32).for_each(|i| values[i][j] = rows[i / 2 % 2]);
                }
                Span::Elements => {}
            }
        }
    }
}

/// The operands that are matrices. TMA brings each warp a chunk of each, while it works on the chunk before.
pub(super) struct Matrices<E> {
    parity: u32,
    epilogue: PhantomData<E>,
}

impl<E: Epilogue> Matrices<E> {
    /// The planner gives an epilogue with more than the parameter has maps for no wide tile.
    const COUNT: usize = {
        let count = before::<E>()[MOST_OPERANDS][0] as usize;
        if count < MOST_MATRICES { count } else { MOST_MATRICES }
    };

    pub fn new(p: &Fused, tile: Tile, warp: u32) -> Self {
        if Self::are_there(p) {
            if warp::elect_one() {
                Self::arrived(tile, warp).init(1);
                mbarrier::publish();
            }
            warp::sync_warp();
        }
        Self { parity: 0, epilogue: PhantomData }
    }

    /// Only the library's residual may be left out.
    pub fn are_there(p: &Fused) -> bool {
        Self::COUNT > 0 && (!E::IS_BUILT_IN || p.finish.operands[1].is_there())
    }

    /// It lies in the second half of the barriers' room, which the ring leaves free.
    fn arrived(tile: Tile, warp: u32) -> Mbarrier {
        Mbarrier(Shared::<u8>::base().at(tile.barriers_at() + 512).cast().at(warp))
    }

    fn tensor(nth: usize) -> Tensor {
        Tensor::in_params(offset_of!(Fused, matrices) + nth * size_of::<TensorMap>())
    }

    /// Fetches a chunk into L2. One lane calls this.
    pub fn prefetch([top, left]: [u32; 2]) {
        (0..Self::COUNT).for_each(|nth| Self::tensor(nth).prefetch([left, top]));
    }

    /// Asks for a chunk, once all lanes have read the one before.
    pub fn fetch(p: &Fused, tile: Tile, warp: u32, [top, left]: [u32; 2]) {
        warp::sync_warp();
        if warp::elect_one() {
            let arrived = Self::arrived(tile, warp);
            arrived.arrive_expecting(Self::COUNT as u32 * Tile::CHUNK_BYTES);
            for nth in 0..Self::COUNT {
                Self::tensor(nth).load([left, top], buffer(p.banks.matrices[nth], warp), arrived, Caching::Normal);
            }
        }
    }

    /// Waits for the chunk, and gives the lane's pairs of each matrix.
    pub fn take(&mut self, p: &Fused, tile: Tile, warp: u32, lane: u32) -> [[[u32; 4]; 4]; MOST_MATRICES] {
        Self::arrived(tile, warp).wait(self.parity);
        self.parity ^= 1;
        let mut words = [[[0; 4]; 4]; MOST_MATRICES];
        for nth in 0..Self::COUNT {
            for quarter in 0..4 {
                let at = swizzle::offset(lane % 16, quarter as u32 * 32 + lane / 16 * 16);
                words[nth][quarter] = mma::load_matrices::<_, false>(buffer(p.banks.matrices[nth], warp).at(at));
            }
        }
        words
    }

    /// Turns those into values.
    pub fn unpack<T: Element>(words: &[[[u32; 4]; 4]; MOST_MATRICES], values: &mut Values) {
        for j in 0..E::OPERANDS.len() {
            let nth = const { before::<E>() }[j][0] as usize;
            if matches!(E::OPERANDS[j], Span::Elements) && nth < MOST_MATRICES {
                (0..32).for_each(|i| values[i][j] = float::unpack::<T>(words[nth][i / 8][i / 2 % 4])[i % 2]);
            }
        }
    }
}

/// A warp's chunk of a bank. As in `lane_here`, its address is worked out where it is used.
pub(super) fn buffer(bank: u32, warp: u32) -> Shared<u8> {
    Shared::base().at(thread::opaque(bank) + warp * Tile::CHUNK_BYTES)
}
