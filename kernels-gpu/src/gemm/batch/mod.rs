//! Many products in one launch: the matrices of a batch, or the groups of a mixture of experts.
//!
//! The [`Scheduler`] turns either into one numbered list of tiles, and each kernel takes its [`Work`] from that. Those
//! here run on any card that has their instructions. Hopper's are in `hopper::batch`.

pub mod buffered;
pub mod fragments;
pub mod pack;
mod scheduler;
pub mod small;
pub mod warps;

pub use self::scheduler::{Cursor, Cut, Scheduler, Work};
use super::{Gemm, Matrix, Output};
use crate::device::Plain;

/// The products, for a kernel that works out addresses itself.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stacks {
    /// The first matrices. Where groups divide a side, it is whole here.
    pub first: Gemm<u8>,
    /// The bytes from one A, B and C to the next, along each batch axis.
    pub steps: [[u64; 2]; 3],
    /// Who computes what.
    pub scheduler: Scheduler,
}

impl Stacks {
    /// A tile's work, as a product of its own. Its k may be zero.
    #[inline]
    pub fn product<T: Plain>(&self, work: &Work) -> Gemm<T> {
        let (Gemm { a, b, c }, [a_steps, b_steps, _]) = (&self.first, self.steps);
        let ([row, col], [rows, cols]) = (work.origin, work.size);
        Gemm {
            a: work.matrix(a, a_steps).cast().window([row, work.first_k], [rows, work.depth]),
            b: work.matrix(b, b_steps).cast().window([work.first_k, col], [work.depth, cols]),
            c: work.output(c, self.steps[2]),
        }
    }
}

impl Work {
    /// Its matrix, of those that lie `steps` bytes apart.
    #[inline]
    fn matrix(&self, first: &Matrix<u8>, steps: [u64; 2]) -> Matrix<u8> {
        let bytes = u64::from(self.batch[0]) * steps[0] + u64::from(self.batch[1]) * steps[1];
        Matrix { data: first.data.at(bytes), ..*first }
    }

    /// Its tile of C.
    #[inline]
    pub fn output(&self, first: &Output, steps: [u64; 2]) -> Output {
        Output { matrix: self.matrix(&first.matrix, steps), ..*first }.window(self.origin, self.size)
    }
}
