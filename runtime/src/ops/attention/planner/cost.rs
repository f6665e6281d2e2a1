//! Rough times. They choose into how many parts the keys are divided, and put the rungs in order.

use kernels_gpu::attention::Side;

use super::job::Job;
use crate::Card;

pub const LAUNCH_US: f64 = 2.0;
/// For a block to start a tile and to store it.
const TILE_US: f64 = 2.0;
/// Beyond this, joining the parts takes longer than dividing saves.
const MOST_PARTS: u32 = 128;

/// What the model needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Pace {
    pub side: Side,
    /// The rows of a tile and of a step.
    pub tile: [u32; 2],
    /// The head size, with its padding.
    pub size: u32,
    /// The products in each step.
    pub products: u32,
    /// The operations that an SM does in a cycle.
    pub per_cycle: f64,
    /// The blocks that an SM needs for that.
    pub resident: u32,
}

impl Pace {
    /// The steps of an average tile. A walk along a causal mask ends at the diagonal.
    fn steps(&self, job: &Job) -> u32 {
        let [own, other] = [job.rows[0], job.seen_keys()].map(|rows| rows / job.sharers());
        let [own, other] = [self.side.of([own, other]), self.side.of([other, own])];
        let mut seen = other.min(job.window[0] + job.window[1] + own.min(self.tile[0]));
        if seen == other && job.window[1] == 0 {
            seen -= own.min(other).saturating_sub(self.tile[0]) / 2;
        }
        seen.div_ceil(self.tile[1]).max(1).saturating_mul(self.side.of([1, job.group()]))
    }

    fn tiles(&self, job: &Job) -> f64 {
        product(&[job.batch, self.side.of(job.heads), job.slots(self.side, self.tile[0])])
    }

    pub fn us(&self, job: &Job, parts: u32, card: &Card) -> f64 {
        let [rows, step] = self.tile;
        let compute_us = product(&[2, self.products, rows, step, self.size]) / self.per_cycle / card.clock_ghz / 1e3;
        // Each SM has its share of the bandwidth, and a head's tiles share what they load.
        let bytes = product(&[2, step, job.size, job.dtype.size() as u32, card.sms]);
        let load_us = card.transfer_us(bytes) / f64::from(job.slots(self.side, rows).max(1));
        let waves = self.tiles(job) * f64::from(parts) / product(&[card.sms, self.resident]);
        // Caches may be of any length up to the full one. Then no wave is whole, and some tile runs on alone.
        let waves = if job.has_several_lengths() { (0.6 * waves + 0.4).max(1.0) } else { waves.ceil() };
        let step_us = compute_us.max(load_us) * f64::from(self.resident);
        LAUNCH_US + waves * (f64::from(self.steps(job).div_ceil(parts)) * step_us + TILE_US)
    }

    /// The number of parts of the keys that takes the least time. Few tiles would otherwise leave SMs idle.
    pub fn best_parts(&self, job: &Job, card: &Card) -> u32 {
        let us = |parts| self.us(job, parts, card) + if parts > 1 { combine_us(job, parts, card) } else { 0.0 };
        let is_worth_it = !job.is_packed() && self.tiles(job) < product(&[2, card.sms, self.resident]);
        let most = if is_worth_it { self.steps(job).min(MOST_PARTS) } else { 1 };
        (1..=most).min_by(|&a, &b| us(a).total_cmp(&us(b))).unwrap_or(1)
    }
}

/// The parts are written and read again.
pub fn combine_us(job: &Job, parts: u32, card: &Card) -> f64 {
    LAUNCH_US + card.transfer_us(8.0 * product(&job.extents(Side::Queries)) * f64::from(parts))
}

pub fn product(factors: &[u32]) -> f64 {
    factors.iter().copied().map(f64::from).product()
}

/// How many heads may take turns with their tiles, while what those stream stays in L2.
pub fn team(job: &Job, side: Side, tile_rows: u32, card: &Card) -> u32 {
    // Queries stream K and V. Keys stream Q and dO, and add to dQ in f32.
    let rows = side.of([job.seen_keys(), job.rows[0]]);
    let bytes = u64::from(rows) * u64::from(job.size) * (job.dtype.size() as u64 * u64::from(side.of([2, 4])));
    // Each half of L2 has its own copy of what all SMs read, and the tiles' own rows pass through too.
    let fit = (card.l2_bytes / 3 / bytes.max(1)) as u32;
    let fit = if side == Side::Queries { fit.max(1).saturating_mul(job.group()) } else { fit / job.group().max(1) };
    // With fewer tiles than SMs in the last team, its longest would run on alone.
    fit.max(card.sms.div_ceil(job.slots(side, tile_rows).max(1)))
}
