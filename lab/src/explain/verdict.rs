//! From counts to a verdict: the least time that each part of the card needs, the slowest part, and the rung that
//! relieves it.

use emulator::Cost;
use runtime::ops::gemm::Variant::*;
use runtime::ops::gemm::{Problem, Variant};
use runtime::{Card, DType};

use super::tally::Tally;

pub const SECTOR_BYTES: f64 = 32.0;
/// The width of an SM's port to L2.
const L2_BYTES_PER_CYCLE: f64 = 64.0;

/// A part of the card that can be the bottleneck.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Dram,
    L2,
    L1,
    Shared,
    Fma,
    Tensor,
}

impl Unit {
    pub const ALL: [Self; 6] = [Self::Dram, Self::L2, Self::L1, Self::Shared, Self::Fma, Self::Tensor];

    /// Its key in JSON, and its name in words.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Dram => ("dram", "DRAM"),
            Self::L2 => ("l2", "L2"),
            Self::L1 => ("l1", "global accesses in L1"),
            Self::Shared => ("shared", "shared memory"),
            Self::Fma => ("f32", "f32 arithmetic"),
            Self::Tensor => ("tensor", "tensor cores"),
        }
    }
}

/// What any kernel must do for a problem.
#[derive(Clone, Copy)]
pub struct Work {
    pub flops: f64,
    /// Each operand once, and twice if it is both read and written.
    pub bytes: f64,
}

impl Work {
    pub fn of(problem: &Problem) -> Self {
        let [m, n, k] = [problem.m, problem.n, problem.k].map(f64::from);
        let flops = if problem.alpha_is_zero { 0.0 } else { 2.0 * m * n * k };
        let bytes = |dtype: DType, elements: f64| dtype.size() as f64 * elements;
        let inputs = if flops == 0.0 { 0.0 } else { bytes(problem.dtype, (m + n) * k) };
        Self { flops, bytes: inputs + bytes(problem.out_dtype, m * n) * if problem.beta_is_zero { 1.0 } else { 2.0 } }
    }
}

/// The cycles for which some work occupies one SM's unit.
pub fn cycles(unit: Unit, cost: &Cost, card: &Card) -> f64 {
    match unit {
        Unit::L2 => cost.global_sectors as f64 * SECTOR_BYTES / L2_BYTES_PER_CYCLE,
        Unit::L1 => cost.global_passes as f64,
        Unit::Shared => cost.shared_wavefronts as f64,
        Unit::Tensor => 2.0 * cost.tensor_work as f64 / card.f16_per_cycle,
        Unit::Dram | Unit::Fma => 0.0,
    }
}

/// What one line costs, in cycles of the unit that it loads most.
pub fn line_cycles(cost: &Cost, card: &Card) -> f64 {
    // Only TMA has sectors and no passes through L1.
    let global = if cost.global_passes == 0 { Unit::L2 } else { Unit::L1 };
    [global, Unit::Shared, Unit::Tensor].into_iter().map(|unit| cycles(unit, cost, card)).fold(0.0, f64::max)
}

/// The microseconds that a unit needs at its peak rate.
pub fn floor_us(unit: Unit, tallies: &[Tally], work: Work, card: &Card) -> f64 {
    let us = |cycles: f64, tally: &Tally| cycles / tally.blocks.min(card.sms.into()) as f64 / (card.clock_ghz * 1e3);
    match unit {
        Unit::Dram => card.transfer_us(work.bytes),
        Unit::Fma => {
            let main = busiest(tallies, card).filter(|_| tallies.iter().all(|tally| tally.total().tensor_work == 0));
            main.map_or(0.0, |tally| us(work.flops / card.f32_per_cycle, tally))
        }
        _ => {
            // A kernel with no tiles in shared memory finds most sectors again in L1, and there is no model of that.
            let counted = |tally: &&Tally| unit != Unit::L2 || tally.total().shared_wavefronts > 0;
            tallies.iter().filter(counted).fold(0.0, |sum, tally| sum + us(cycles(unit, &tally.total(), card), tally))
        }
    }
}

pub fn busiest<'a>(tallies: &'a [Tally], card: &Card) -> Option<&'a Tally> {
    tallies.iter().max_by(|a, b| line_cycles(&a.total(), card).total_cmp(&line_cycles(&b.total(), card)))
}

pub struct Verdict {
    /// The bottleneck, to follow "bound by".
    pub bound: &'static str,
    pub why: String,
    /// The next rung that relieves it, among those that the card runs.
    pub fix: Option<Variant>,
}

/// `variant` is `None` for an operation that is not on this ladder.
pub fn judge(variant: Option<Variant>, tallies: &[Tally], work: Work, card: &Card) -> Verdict {
    let Some(main) = busiest(tallies, card) else {
        return Verdict {
            bound: "nothing",
            why: "the result has no elements, so nothing is launched".into(),
            fix: None,
        };
    };
    let floor = |unit: &Unit| floor_us(*unit, tallies, work, card);
    let unit = Unit::ALL.into_iter().max_by(|a, b| floor(a).total_cmp(&floor(b))).unwrap_or(Unit::Dram);
    let cost = main.total();
    let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
    let used = ratio(cost.global_bytes, cost.global_sectors) / SECTOR_BYTES;
    let conflicts = ratio(cost.shared_bank_conflicts, cost.shared_wavefronts);
    let per = |amount: f64| work.flops / amount.max(1.0);
    let per_byte = per(cost.global_sectors as f64 * SECTOR_BYTES);
    let pick = |simt: &'static [Variant], tensor| if cost.tensor_work == 0 { simt } else { tensor };
    let (bound, why, cures): (_, String, &[Variant]) = match unit {
        Unit::L1 | Unit::L2 if used < 0.5 => {
            let sectors = ratio(cost.global_sectors, cost.global_requests);
            let why =
                format!("a warp's request touches {sectors:.1} sectors and uses {:.0}% of their bytes", 100.0 * used);
            ("uncoalesced global loads", why, pick(&[Coalesced, Vectorized], &[Wgmma]))
        }
        Unit::L1 => {
            let why = format!("each byte fetched serves only {per_byte:.2} operations");
            ("global loads through L1", why, pick(&[Tiled, RegisterTiled, Vectorized], &[Wgmma]))
        }
        Unit::L2 => {
            let why = format!("blocks fetch the same tiles again and again, for {per_byte:.2} operations a byte");
            ("L2 bandwidth", why, pick(&[RegisterTiled], &[Mma, Hopper]))
        }
        Unit::Shared if conflicts > 0.2 => {
            let why = format!(
                "{:.0}% of the passes over shared memory are repeats for lanes that met in a bank",
                100.0 * conflicts
            );
            ("bank conflicts", why, pick(&[Vectorized], &[Mma]))
        }
        Unit::Shared => {
            let why =
                format!("each pass over shared memory feeds only {:.0} operations", per(cost.shared_wavefronts as f64));
            ("shared-memory bandwidth", why, pick(&[RegisterTiled, Vectorized], &[Mma, Wgmma, Hopper]))
        }
        Unit::Fma => {
            let why = "memory can keep up, so what is left is to hide its latency, or to use the tensor cores";
            ("f32 arithmetic", why.into(), &[DoubleBuffered, Split, Wmma])
        }
        Unit::Tensor => {
            let why = "memory can keep up, so what is left is to keep the tensor cores busy all the time";
            ("tensor-core throughput", why.into(), &[Mma, Wgmma, Hopper])
        }
        Unit::Dram => ("DRAM bandwidth", "just moving each operand once takes longer than all the rest".into(), &[]),
    };
    let height = |rung: Variant| Variant::all().iter().position(|&other| other == rung);
    let reached = variant.map(|variant| if height(variant) < height(Auto) { variant } else { resembles(main) });
    let above = |reached| cures.iter().copied().find(|&cure| height(cure) > height(reached) && cure.runs_on(card));
    let fix = reached.and_then(above);
    Verdict { bound, why, fix }
}

/// The rung whose ideas a kernel from outside the ladder has, as far as its instructions tell.
fn resembles(tally: &Tally) -> Variant {
    let signs = [
        ("barrier.cluster.wait", Hopper),
        ("wgmma", Wgmma),
        ("mma", Mma),
        ("wmma.mma", Wmma),
        ("cp.async", DoubleBuffered),
        ("ld.shared", Tiled),
    ];
    signs.into_iter().find(|(instruction, _)| tally.uses(instruction)).map_or(Naive, |(_, rung)| rung)
}
