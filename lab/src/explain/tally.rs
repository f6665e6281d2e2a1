//! Counting a plan's work on the emulator: every block where that is quick, and a sample where it isn't.

use std::collections::BTreeMap;

use emulator::{Cost, Line};
use runtime::Result;
use runtime::backend::emulator::Emulator;
use runtime::op::Plannable;
use runtime::plan::{Launch, Plan};

/// By the emulator's estimate: the longest job that is counted whole, and the length of a sample of a longer one.
const WHOLE_SECONDS: f64 = 1.2;
const SAMPLE_SECONDS: f64 = 0.2;

/// The work of one launch.
pub struct Tally {
    pub kernel: &'static str,
    pub blocks: u64,
    pub blocks_counted: u64,
    /// By line and instruction, scaled up to all the blocks.
    pub lines: BTreeMap<(Line, &'static str), Cost>,
}

impl Tally {
    pub fn total(&self) -> Cost {
        self.lines.values().copied().sum()
    }

    pub fn uses(&self, instruction: &str) -> bool {
        self.lines.keys().any(|(_, name)| *name == instruction)
    }
}

fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// One tally for each of the plan's launches. Operands hold zeros unless their memory is `known`.
pub fn count(
    emulator: &Emulator,
    plan: &Plan,
    problem: &impl Plannable,
    known: &[&[u8]],
    exact: bool,
) -> Result<Vec<Tally>> {
    let main = plan.main_launch();
    let clusters = main.map_or(1, |launch| volume(launch.grid) / volume(launch.cluster)).max(1) as f64;
    let whole = emulator.seconds(problem, plan);
    let sample =
        if exact || whole <= WHOLE_SECONDS { f64::INFINITY } else { (clusters * SAMPLE_SECONDS / whole).ceil() };
    emulator.admit_seconds(problem, whole * (sample / clusters).min(1.0))?;
    let tally = |(launch, counts): (&Launch, emulator::Counts)| {
        let blocks = volume(launch.grid);
        let scale = blocks as f64 / counts.blocks as f64;
        let lines = counts.lines.into_iter().map(|(key, cost)| (key, cost.scaled(scale))).collect();
        Tally { kernel: launch.kernel.name, blocks, blocks_counted: counts.blocks, lines }
    };
    Ok(plan.launches.iter().zip(emulator.count(plan, problem, known, sample as u64)?).map(tally).collect())
}
