//! One product's launches, and how they read on a terminal.

use std::fmt;

use anyhow::Result;
use runtime::ops::gemm::Variant;
use serde::{Deserialize, Serialize};

use super::counters::{Counters, ratio};
use super::raw;
use super::verdict::{self, Verdict};
use crate::numbers::{count, figure, or_dash, percent};
use crate::ops::Job;
use crate::results::Case;
use crate::spec::{Shape, Spec};

/// The launches of one product. In a report that oxgemm did not record, each launch is one, named after its kernel.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Profile {
    /// An operation other than a plain product, with its settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    pub variant: String,
    pub dtype: Option<String>,
    pub shape: Option<Shape>,
    pub layout: Option<String>,
    /// Of the launch that takes longest.
    pub verdict: Option<Verdict>,
    pub launches: Vec<Counters>,
}

/// The NVTX range around a product, by which a report tells what it is of.
pub fn range_name(variant: Variant, spec: &Spec) -> String {
    format!("oxgemm/{variant}/{}/{}/{}", spec.dtype, spec.shape, spec.layout)
}

/// The same for another operation. Nsight Compute gives a meaning to a colon.
pub fn range_of_job(job: &Job) -> String {
    format!("oxgemm/{}/{}/{}{}", job.variant, job.dtype(), OPERATION, job.problem().replace(':', "="))
}

const OPERATION: &str = "op=";

fn from_range(ranges: &str) -> Option<Profile> {
    let name = ranges.split_once("oxgemm/")?.1.split([':', '"', ' ']).next()?;
    let [variant, dtype, problem] = name.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
    let profile = Profile { dtype: Some(dtype.to_owned()), ..Profile::named(variant) };
    if let Some(operation) = problem.strip_prefix(OPERATION) {
        return Some(Profile { operation: Some(operation.replacen('=', ":", 1)), ..profile });
    }
    let (shape, layout) = problem.split_once('/')?;
    Some(Profile { shape: Some(shape.parse().ok()?), layout: Some(layout.to_owned()), ..profile })
}

/// The card's name and the profiles in Nsight Compute's raw page.
pub fn read(page: &str) -> Result<(String, Vec<Profile>)> {
    let rows = raw::parse(page)?;
    let mut profiles: Vec<Profile> = Vec::new();
    for row in &rows {
        let counters = Counters::read(row)?;
        let mut profile = row.nvtx_ranges().and_then(from_range).unwrap_or_else(|| Profile::named(&counters.kernel));
        if let Some(begun) = profiles.pop_if(|last| last.dtype.is_some() && last.name() == profile.name()) {
            profile = begun;
        }
        profile.launches.push(counters);
        profile.verdict = profile.main().and_then(verdict::judge);
        profiles.push(profile);
    }
    let device = rows.iter().find_map(|row| row.text("device__attribute_display_name"));
    Ok((device.unwrap_or("an unnamed card").to_owned(), profiles))
}

impl Profile {
    fn named(variant: &str) -> Profile {
        Profile {
            operation: None,
            variant: variant.to_owned(),
            dtype: None,
            shape: None,
            layout: None,
            verdict: None,
            launches: Vec::new(),
        }
    }

    pub fn name(&self) -> String {
        let parts = [
            Some(self.variant.clone()),
            self.dtype.clone(),
            self.shape.map(|shape| shape.to_string()),
            self.layout.clone(),
            self.operation.clone(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn is_of(&self, case: &Case) -> bool {
        self.name() == case.to_string()
    }

    /// The launch that takes longest.
    pub fn main(&self) -> Option<&Counters> {
        self.launches.iter().max_by(|a, b| a.time_ms.total_cmp(&b.time_ms))
    }

    fn time_ms(&self) -> f64 {
        self.launches.iter().map(|launch| launch.time_ms).sum()
    }

    /// Every launch counts, as in a benchmark.
    pub fn tflops(&self) -> Option<f64> {
        ratio(self.shape.map(Shape::flops), Some(self.time_ms() * 1e9))
    }

    /// FLOP for each byte that crossed DRAM.
    pub fn intensity(&self) -> Option<f64> {
        ratio(self.shape.map(Shape::flops), self.launches.iter().map(|launch| launch.dram_bytes).sum())
    }

    fn roofline(&self, main: &Counters) -> Option<String> {
        let (intensity, tflops) = (self.intensity()?, self.tflops()?);
        let place = format!("{} TFLOP/s at {} FLOP a byte", figure(tflops), figure(intensity));
        let dtype = self.dtype.as_deref()?;
        let is_split = dtype == "f32" && main.tensor_use().is_some();
        let peak = main.roofs.tflops(if is_split { "split" } else { dtype });
        let (Some(peak), Some(memory)) = (peak, main.roofs.dram_gb_per_s) else { return Some(place) };
        let slope = intensity * memory / 1e3;
        let (side, roof) = if slope < peak { ("memory", slope) } else { ("arithmetic", peak) };
        Some(format!("{place}: {} of the {side} roof, {} TFLOP/s", percent(100.0 * tflops / roof), figure(roof)))
    }
}

fn occupancy(main: &Counters) -> Option<String> {
    let occupancy = &main.occupancy;
    Some(format!(
        "{} achieved, {} allowed: blocks per SM {}, limited by {}",
        percent(occupancy.achieved_percent?),
        percent(occupancy.theoretical_percent?),
        occupancy.blocks_per_sm?,
        occupancy.limited_by.join(" and ")
    ))
}

fn resources(main: &Counters) -> Option<String> {
    let (threads, registers, shared) =
        (main.threads_per_block?, main.registers_per_thread?, main.shared_bytes_per_block?);
    Some(format!("{threads} threads of {registers} registers, {shared} bytes of shared memory"))
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name())?;
        let Some(main) = self.main() else { return Ok(()) };
        let timed = |launch: &Counters| format!("{}, {} ms", launch.kernel, figure(launch.time_ms));
        let others: Vec<_> = self.launches.iter().filter(|launch| !std::ptr::eq(*launch, main)).map(timed).collect();
        let [l1, l2, dram] = [main.l1_percent, main.l2_percent, main.dram_percent].map(|busy| or_dash(busy, percent));
        let share = main.conflict_percent().map(|share| format!(", {} of shared memory's cycles", percent(share)));
        let stalls = main.longest_stalls().into_iter().take(3).map(|(reason, cycles)| format!("{reason} {cycles:.2}"));
        let stalls: Vec<_> = stalls.collect();
        let lines = [
            ("Kernel", Some(timed(main))),
            ("Other launches", (!others.is_empty()).then(|| others.join("; "))),
            ("Block", resources(main)),
            (
                "Memory Throughput",
                main.memory_throughput_percent.map(|busy| format!("{} (L1 {l1}, L2 {l2}, DRAM {dram})", percent(busy))),
            ),
            ("SM Active Cycles", main.sm_active_cycles.map(count)),
            ("Occupancy", occupancy(main)),
            ("Sectors per load", main.sectors_per_request.map(figure)),
            (
                "Bank conflicts",
                main.shared_bank_conflicts.map(|conflicts| count(conflicts) + &share.unwrap_or_default()),
            ),
            ("Tensor cores", main.tensor_percent.map(|busy| format!("{} busy", percent(busy)))),
            ("f32 pipe", main.fma_percent.map(|busy| format!("{} busy", percent(busy)))),
            ("Longest stalls", (!stalls.is_empty()).then(|| format!("{} cycles an instruction", stalls.join(", ")))),
            ("Roofline", self.roofline(main)),
            ("Verdict", self.verdict.as_ref().map(Verdict::to_string)),
        ];
        lines
            .into_iter()
            .filter_map(|(name, text)| Some((name, text?)))
            .try_for_each(|(name, text)| write!(f, "\n  {name:<19}{text}"))
    }
}
