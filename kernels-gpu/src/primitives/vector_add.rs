//! c = a + b: the first kernel. Memory limits it, so its yardstick is a plain copy.
//!
//! `oxgemm primitives vector-add`

use super::THREADS;
use crate::device::{Global, thread};
use crate::{Needs, kernel};

/// Three vectors of `len` elements, each starting at a multiple of 16 bytes.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Vectors {
    pub a: Global<f32>,
    pub b: Global<f32>,
    pub c: Global<f32>,
    pub len: u64,
}

fn add_element(p: &Vectors, i: u64) {
    // The grid is a whole number of blocks, so its last threads may have no element.
    if i < p.len {
        p.c.write(i, p.a.read(i) + p.b.read(i));
    }
}

fn scalar(p: &Vectors) {
    add_element(p, thread::index_1d());
}

/// An SM holds only so many threads. With 16 bytes a load they keep enough bytes in flight to cover DRAM's latency.
fn wide(p: &Vectors) {
    let i = thread::index_1d();
    if 4 * i + 4 <= p.len {
        let (a, b) = (p.a.cast::<[f32; 4]>().read(i), p.b.cast::<[f32; 4]>().read(i));
        p.c.cast().write(i, [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]]);
    } else {
        // The tail: up to three elements that fill no 16 bytes.
        for lane in 0..3 {
            add_element(p, 4 * i + lane);
        }
    }
}

kernel! {
    /// An element for each thread.
    pub static SCALAR: Kernel<Vectors> = scalar, "vector_add", Needs::threads(THREADS)
}

kernel! {
    /// Four elements for each thread.
    pub static WIDE: Kernel<Vectors> = wide, "vector_add_wide", Needs::threads(THREADS)
}
