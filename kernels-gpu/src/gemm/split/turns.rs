//! Two consumers that start their products one after the other.
//!
//! Each adds up a step's sums while the tensor cores work for the other. Left alone they can fall into step, and then
//! both add at once while the tensor cores wait.

use crate::device::thread;
use crate::device::wgmma::WARPGROUP;
use crate::gemm::hopper::Tile;

/// Each consumer has a numbered barrier, at which it waits for the other. A lone consumer needs none.
#[derive(Clone, Copy)]
pub struct Turns {
    consumer: u32,
    are_two: bool,
}

impl Turns {
    /// Gives consumer 0 the first turn.
    #[track_caller]
    pub fn begin(tile: &Tile, consumer: u32) -> Self {
        let turns = Self { consumer, are_two: tile.consumers == 2 };
        if consumer == 1 {
            turns.pass();
        }
        turns
    }

    #[track_caller]
    pub fn take(self) {
        if self.are_two {
            thread::barrier_sync(1 + self.consumer, 2 * WARPGROUP);
        }
    }

    #[track_caller]
    pub fn pass(self) {
        if self.are_two {
            thread::barrier_arrive(2 - self.consumer, 2 * WARPGROUP);
        }
    }

    /// Takes the turn that was passed last, so that no barrier is left half reached.
    #[track_caller]
    pub fn end(self) {
        if self.consumer == 0 {
            self.take();
        }
    }
}
