//! How scales and the bias reach the lanes that have the sums.
//!
//! Of every 8 columns, lane `4r + q` holds columns `2q` and `2q + 1` of rows `r` and `r + 8`. Each lane loads only a few
//! numbers, long before they are needed, and shuffles pass them round. So any strides will do.

use super::{Params, Task};
use crate::device::{thread, warp};
use crate::gemm::fp8::{Factors, STEP, widen};
use crate::gemm::hopper::build::Build;
use crate::gemm::hopper::staging::lane_here;
use crate::gemm::hopper::sums::Slice;

/// The columns of a tile that surely lie in one block of B: a *band*.
pub fn band<B: Build>(build: B) -> u32 {
    if build.tile().n.is_multiple_of(STEP) { STEP } else { STEP / 2 }
}

/// Whether each column has its own scale. A step's factors then leave B's out.
fn is_by_column(p: Params) -> bool {
    p.options.factors.scales[1].line_bits == 0 && p.options.factors.scales[1].line_stride != 0
}

/// The scales of four steps. Lane `4r + q` has step `q` of its two rows, and of band `r`.
#[derive(Clone, Copy, Default)]
pub struct Steps([f32; 3]);

impl Steps {
    /// Starts to load the four that follow `done` steps. Beyond any edge the last scale stands in.
    pub fn load<B: Build>(p: Params, build: B, task: &Task, done: u32) -> Self {
        let ([of_a, of_b], c, lane) = (&p.options.factors.scales, &p.hopper.to.c.matrix, lane_here());
        let nth = (done + lane % 4).min(task.steps - 1);
        let step = task.first_step + if task.backwards { task.steps - 1 - nth } else { nth };
        let row = |down: u32| of_a.of_line((task.origin[0] + lane / 4 + down).min(task.end - 1), step).read(0);
        let col = task.origin[1] + (lane / 4 * band(build)).min(build.tile().n - 1);
        Self([
            row(0),
            row(8),
            if is_by_column(p) { 1.0 } else { of_b.at(task.group, col.min(c.cols - 1), step).read(0) },
        ])
    }

    /// A copy that is made where it stands, so that the next load can go to the same registers.
    pub fn here(self) -> Self {
        Self(core::array::from_fn(|i| f32::from_bits(thread::opaque(self.0[i].to_bits()))))
    }

    /// The factors of the lane's two rows in each band, for a step among these.
    pub fn factors<B: Build>(self, build: B, step: u32) -> [[f32; 2]; 3] {
        let (Self([upper, lower, bands]), mut factors) = (self, [[0.0; 2]; 3]);
        let rows = [upper, lower].map(|scales| warp::shuffle_idx(scales, warp::lane_id() & !3 | (step % 4)));
        for i in 0..build.tile().n / band(build) {
            let scale = warp::shuffle_idx(bands, 4 * i + step % 4);
            factors[i as usize] = rows.map(|row| row * scale);
        }
        factors
    }
}

/// Of every 32nd column, its scale if it has its own, and the bits of its bias.
pub struct Columns([f32; 8], [u32; 8]);

/// Some number for every 32nd column of a task.
fn for_columns<B: Build, T: Copy + Default>(p: Params, build: B, task: &Task, read: impl Fn(u32) -> T) -> [T; 8] {
    let (first, mut numbers) = (task.origin[1] + lane_here(), [T::default(); 8]);
    for i in 0..build.tile().n / 32 {
        numbers[i as usize] = read((first + i * 32).min(p.hopper.to.c.matrix.cols - 1));
    }
    numbers
}

/// Combines each sum with its column's number.
fn combine<B: Build>(build: B, numbers: [f32; 8], sums: &mut Slice, with: impl Fn(f32, f32) -> f32) {
    let own = lane_here() % 4 * 2;
    for i in 0..build.tile().n as usize / 4 {
        let (eighth, odd) = (i / 2, i % 2);
        let number = warp::shuffle_idx(numbers[eighth / 4], (eighth % 4 * 8 + odd) as u32 + own);
        for half in 0..2 {
            let at = eighth * 4 + half * 2 + odd;
            sums[at] = with(sums[at], number);
        }
    }
}

/// Where k is divided, the part that starts it takes the bias.
fn has_bias(p: Params, task: &Task) -> bool {
    p.options.factors.bias.is_some() && task.first_step == 0
}

impl Columns {
    /// Runs `multiply`, and starts to load them: before it, if it leaves the registers for that.
    pub fn load_around<B: Build>(p: Params, build: B, task: &Task, multiply: impl FnOnce()) -> Self {
        let Factors { scales: [_, of_b], bias, .. } = &p.options.factors;
        let load = || {
            let scale = |col| of_b.at(task.group, col, 0).read(0);
            let scales = if is_by_column(p) { for_columns(p, build, task, scale) } else { [0.0; 8] };
            Self(scales, if has_bias(p, task) { for_columns(p, build, task, |col| bias.bits(col)) } else { [0; 8] })
        };
        let early = (build.tile().m * build.tile().n <= 128 * 128).then(load);
        multiply();
        early.unwrap_or_else(load)
    }

    /// Scales the sums, and adds the bias.
    pub fn apply<B: Build>(self, p: Params, build: B, task: &Task, sums: &mut Slice) {
        if is_by_column(p) {
            combine(build, self.0, sums, |sum, scale| sum * scale);
        }
        if has_bias(p, task) {
            let bias = core::array::from_fn(|i| widen(self.1[i], p.options.factors.bias.dtype));
            combine(build, bias, sums, |sum, bias| sum + bias);
        }
    }
}
