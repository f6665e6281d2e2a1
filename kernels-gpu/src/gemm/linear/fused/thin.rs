//! A thin tile's epilogue: each lane has a few elements, and reads and writes them one by one.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Fused, Pair, Store};
use crate::gemm::hopper::staging::lane_here;
use crate::gemm::hopper::sums::Sums;
use crate::gemm::linear::finish::kept;
use crate::gemm::linear::{Epilogue, Finish, MOST_OPERANDS};

/// Where a lane's sums of 16 columns lie, from its first.
const PLACES: [[u32; 2]; 8] = [[0, 0], [0, 1], [8, 0], [8, 1], [0, 8], [0, 9], [8, 8], [8, 9]];

pub(super) struct Thin<'a, E, B> {
    finish: &'a Finish,
    build: B,
    /// The lane's first row and column in the output.
    first: [u32; 2],
    /// The operands, for each 16 columns. They arrive while the tile is computed.
    bits: [[[u32; 8]; MOST_OPERANDS]; 2],
    epilogue: PhantomData<E>,
}

impl<'a, E, B: Pair> Thin<'a, E, B> {
    pub fn new(p: &'a Fused, build: B, _warp: u32) -> Self {
        Self { finish: &p.finish, build, first: [0; 2], bits: Default::default(), epilogue: PhantomData }
    }

    fn corner(&self, group: usize) -> [u32; 2] {
        [self.first[0], self.first[1] + group as u32 * 16]
    }
}

impl<E: Epilogue, B: Pair> Store for Thin<'_, E, B> {
    fn begin(&mut self, [top, left]: [u32; 2], warp: u32) {
        let (f, lane) = (self.finish, lane_here());
        self.first = [top + warp % 4 * 16 + lane / 4, left + lane % 4 * 2];
        for group in 0..self.build.tile().n as usize / 16 {
            for i in 0..E::OPERANDS.len() {
                self.bits[group][i] = f.operands[i].gather(self.corner(group), PLACES, f.size);
            }
        }
    }

    fn end(&mut self, sums: &mut Sums) {
        let f = self.finish;
        for group in 0..self.build.tile().n as usize / 16 {
            let (corner, operands) = (self.corner(group), f.widen::<E, 8>(&self.bits[group]));
            let elements: [_; 8] = from_fn(|i| {
                let up = if self.build.is_gated() { sums[1][group * 8 + i] } else { 1.0 };
                let at = [corner[0] + PLACES[i][0], corner[1] + PLACES[i][1]];
                f.element([sums[0][group * 8 + i], up], at, from_fn(|j| operands[j][i]))
            });
            f.out.scatter(corner, PLACES, f.size, f.apply::<E, 8>(&elements));
            for which in 0..1 + usize::from(self.build.is_gated()) {
                if E::IS_BUILT_IN && f.kept[which].is_there() {
                    f.kept[which].scatter(corner, PLACES, f.size, from_fn(|i| kept(&elements[i], which)));
                }
            }
        }
    }
}
