//! Nsight Compute's counters, side by side.

use super::{Block, Card, attention, grouped};
use crate::numbers::{count, figure, or_dash, percent};
use crate::output::Table;
use crate::profile::{Counters, Profile, meaning_of_stall};
use crate::report::document::introduced;
use crate::spec::Shape;

/// All but attention's rungs, which have figures of their own.
fn profiles(card: &Card) -> impl Iterator<Item = &Profile> {
    card.profiles.iter().filter(|profile| !attention::shows(card, profile))
}

/// A row for each profile, from the launch that takes most of its time.
fn by_profile<const N: usize>(card: &Card, header: [&str; N], row: fn(String, &Counters) -> [String; N]) -> Vec<Block> {
    let mains = profiles(card).filter_map(|profile| Some((label(card, profile), profile.main()?)));
    Block::table(header, mains.map(|(label, counters)| row(label, counters)))
}

/// The variant alone, where that tells the profiles apart.
fn label(card: &Card, profile: &Profile) -> String {
    let namesakes = profiles(card).filter(|other| other.variant == profile.variant).count();
    if namesakes == 1 { profile.variant.clone() } else { profile.name() }
}

pub(super) fn verdicts(card: &Card) -> Vec<Block> {
    let row = |profile: &Profile| {
        profile.verdict.clone().map(|verdict| [label(card, profile), verdict.bound, verdict.evidence])
    };
    let shapes = grouped(profiles(card).filter_map(|profile| profile.shape), Shape::to_string);
    let at = shapes.into_iter().map(|(shape, _)| shape).reduce(|all, shape| format!("{all}, {shape}"));
    introduced(
        format!("From Nsight Compute{}:", at.map(|shapes| format!(", at {shapes}")).unwrap_or_default()),
        Block::table(["Kernel", "Bound by", "Evidence"], profiles(card).filter_map(row)),
    )
}

pub(super) fn throughput(card: &Card) -> Vec<Block> {
    let header = [
        "Kernel",
        "Memory Throughput",
        "DRAM",
        "f32 pipe",
        "Tensor pipe",
        "Sectors per load",
        "Bank conflicts",
        "SM Active Cycles",
    ];
    by_profile(card, header, |label, counters| {
        [
            label,
            or_dash(counters.memory_throughput_percent, percent),
            or_dash(counters.dram_percent, percent),
            or_dash(counters.fma_percent, percent),
            or_dash(counters.tensor_percent, percent),
            or_dash(counters.sectors_per_request, figure),
            or_dash(counters.shared_bank_conflicts, count),
            or_dash(counters.sm_active_cycles, count),
        ]
    })
}

pub(super) fn occupancy(card: &Card) -> Vec<Block> {
    let header = [
        "Kernel",
        "Threads",
        "Registers",
        "Shared KiB",
        "Blocks per SM",
        "Limited by",
        "Occupancy allowed",
        "Achieved",
    ];
    by_profile(card, header, |label, counters| {
        let occupancy = &counters.occupancy;
        [
            label,
            or_dash(counters.threads_per_block, |threads| threads.to_string()),
            or_dash(counters.registers_per_thread, |registers| registers.to_string()),
            or_dash(counters.shared_bytes_per_block, |bytes| format!("{:.1}", bytes / 1024.0)),
            or_dash(occupancy.blocks_per_sm, |blocks| blocks.to_string()),
            occupancy.limited_by.join(", "),
            or_dash(occupancy.theoretical_percent, percent),
            or_dash(occupancy.achieved_percent, percent),
        ]
    })
}

/// What warps wait for, before and after double buffering.
pub(super) fn stalls(card: &Card) -> Vec<Block> {
    const RUNGS: [&str; 2] = ["vectorized", "double-buffered"];
    let main = |variant| card.profiles.iter().find(|profile| profile.variant == variant)?.main();
    let [Some(before), Some(after)] = RUNGS.map(main) else { return Vec::new() };
    let mut reasons: Vec<_> = before.longest_stalls().into_iter().take(5).map(|(reason, _)| reason).collect();
    let new: Vec<_> =
        after.longest_stalls().into_iter().take(4).filter(|(reason, _)| !reasons.contains(reason)).collect();
    reasons.extend(new.into_iter().map(|(reason, _)| reason));

    let mut table = Table::new(["Stall", "The warp waits for", RUNGS[0], RUNGS[1]]);
    for reason in reasons {
        let [before, after] =
            [before, after].map(|counters| format!("{:.2}", counters.stalls.get(reason).unwrap_or(&0.0)));
        table.row([reason, meaning_of_stall(reason).unwrap_or("-"), &before, &after]);
    }
    introduced("Cycles that a warp stalls for each instruction it issues:", vec![Block::Table(table)])
}
