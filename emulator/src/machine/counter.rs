//! Counting as the hardware does: by warp.
//!
//! Lanes run one after another here, so a warp's requests are put together afterwards: between two barriers, the
//! nth time that each lane executes an instruction belongs to the same request.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::counts::Cost;
use super::fault::Line;
use super::shadow::Site;
use super::{Machine, sort_few};

const SECTOR: u64 = 32;
const LINE: u64 = 128;
const BANKS: usize = 32;

/// Each lane's address and length. A lane that took no part has length 0.
type Request = [(u64, u64); 32];

/// The requests of one instruction of the source.
struct Series {
    site: Site,
    instruction: &'static str,
    global: bool,
    next: [usize; 32],
    requests: Vec<Request>,
}

impl Series {
    /// Removes the oldest requests, and gives their cost.
    fn take(&mut self, count: usize) -> Cost {
        let mut cost = Cost::default();
        for request in self.requests.drain(..count) {
            cost += if self.global { global_cost(&request) } else { shared_cost(&request, self.instruction) };
            if self.global && self.instruction == "cp.async" {
                cost.shared_bank_conflicts += scattered_passes(&request);
            }
        }
        self.next = self.next.map(|next| next.saturating_sub(count));
        cost
    }
}

pub struct Counter {
    /// For each warp, what it has done since its lanes last met.
    open: Vec<Vec<Series>>,
    /// By line, instruction, and whether it is the side in global memory.
    costs: FxHashMap<(Site, &'static str, bool), Cost>,
}

impl Counter {
    pub fn new(warps: usize) -> Self {
        Self { open: (0..warps).map(|_| Vec::new()).collect(), costs: FxHashMap::default() }
    }

    /// Turns a warp's finished requests into costs.
    pub fn close(&mut self, warp: usize) {
        for mut series in self.open[warp].drain(..) {
            let key = (series.site, series.instruction, series.global);
            *self.costs.entry(key).or_default() += series.take(series.requests.len());
        }
    }

    pub fn into_lines(self) -> BTreeMap<(Line, &'static str), Cost> {
        let mut lines = BTreeMap::<_, Cost>::new();
        for (&(site, instruction, global), &(mut cost)) in &self.costs {
            if global && let Some(shared) = self.costs.get(&(site, instruction, false)) {
                // A pass that a `cp.async` repeats for a conflict also serves to write another line.
                cost.shared_bank_conflicts = cost.shared_bank_conflicts.saturating_sub(shared.shared_bank_conflicts);
                cost.shared_wavefronts = cost.shared_bank_conflicts;
            }
            *lines.entry((Line::from(site), instruction)).or_default() += cost;
        }
        lines
    }
}

/// The sectors that `len` bytes at `address` touch.
pub fn sectors(address: u64, len: u64) -> u64 {
    (address + len).div_ceil(SECTOR) - address / SECTOR
}

fn global_cost(request: &Request) -> Cost {
    let mut cost = Cost { global_requests: 1, ..Cost::default() };
    let mut spans = *request;
    sort_few(&mut spans, |&span| span);
    let (mut end, mut sector, mut line) = (0, None, None);
    // An aligned access of up to 16 bytes lies in one sector.
    for (address, len) in spans.into_iter().filter(|&(_, len)| len > 0) {
        cost.global_bytes += (address + len).saturating_sub(address.max(end));
        cost.global_sectors += u64::from(sector.replace(address / SECTOR) != Some(address / SECTOR));
        cost.global_passes += u64::from(line.replace(address / LINE) != Some(address / LINE));
        end = end.max(address + len);
    }
    cost
}

/// A `cp.async` writes each line of global memory in a pass of its own, for each 128 bytes' worth of lanes. The hardware
/// counts the passes beyond those that its bytes need as conflicts.
fn scattered_passes(request: &Request) -> u64 {
    let width = request.iter().map(|&(_, len)| len).max().unwrap_or(0).max(4).next_power_of_two();
    let (mut passes, mut lanes) = (0, 0);
    for group in request.chunks((LINE / width) as usize) {
        for (lane, &(address, _)) in group.iter().enumerate().filter(|(_, span)| span.1 > 0) {
            passes += u64::from(!group[..lane].iter().any(|&(other, len)| len > 0 && other / LINE == address / LINE));
            lanes += 1;
        }
    }
    passes - (lanes * width).div_ceil(LINE)
}

/// A pass serves one word from each bank. Accesses of 8 bytes go by half warps and those of 16 by quarters, unless
/// neighbouring lanes pair up on the same address, which halves the passes. `ldmatrix` always goes by rows of 8.
/// Atomics on one word take a pass each, but for `atom.shared.inc`: the card adds 1 for all such lanes at once.
fn shared_cost(request: &Request, instruction: &str) -> Cost {
    let by_rows = matches!(instruction, "ldmatrix" | "stmatrix");
    let width = request.iter().map(|&(_, len)| len as usize).max().unwrap_or(0).max(4);
    let agree = |a: (u64, u64), b: (u64, u64)| a.1 == 0 || b.1 == 0 || a == b;
    let paired = [1, 2].into_iter().any(|bit| (0..32).all(|lane| agree(request[lane], request[lane ^ bit])));
    let lanes_per_pass = (4 * BANKS / width) << usize::from(paired && !by_rows);
    let mut cost = Cost { shared_requests: 1, ..Cost::default() };
    for lanes in request.chunks(lanes_per_pass) {
        // Aligned accesses of one width overlap wholly or not at all, so their first words decide.
        let mut words: Vec<u64> = lanes.iter().filter(|&&(_, len)| len > 0).map(|&(address, _)| address / 4).collect();
        sort_few(&mut words, |&word| word);
        // `ptxas` has one lane act for a whole warp that agrees on the address.
        if instruction != "atom.shared" || words.first() == words.last() {
            words.dedup();
        }
        let mut per_bank = [0u64; BANKS];
        words.iter().for_each(|&word| per_bank[word as usize % BANKS] += 1);
        let passes = per_bank.into_iter().max().unwrap_or(0);
        cost.shared_wavefronts += passes;
        cost.shared_bank_conflicts += passes.saturating_sub(1);
    }
    cost
}

impl Machine<'_> {
    /// Adds to the cost of the current instruction.
    #[inline]
    pub fn count(&mut self, cost: Cost) {
        if let Some(counter) = &mut self.counter {
            *counter.costs.entry((self.site, self.instruction, false)).or_default() += cost;
        }
    }

    #[inline]
    pub fn count_global(&mut self, address: u64, len: usize) {
        if self.counter.is_some() {
            self.count_lane(true, address, len);
        }
    }

    #[inline]
    pub fn count_shared(&mut self, address: u32, len: usize) {
        if self.counter.is_some() {
            self.count_lane(false, address.into(), len);
        }
    }

    fn count_lane(&mut self, global: bool, address: u64, len: usize) {
        let (site, instruction, warp, lane) = (self.site, self.instruction, self.me().warp, self.lane());
        let Some(counter) = &mut self.counter else { return };
        let open = &mut counter.open[warp];
        let same = |series: &Series| {
            series.global == global && series.site.is(site) && std::ptr::eq(series.instruction, instruction)
        };
        let index = open.iter().position(same).unwrap_or_else(|| {
            open.push(Series { site, instruction, global, next: [0; 32], requests: Vec::new() });
            open.len() - 1
        });
        let series = &mut open[index];
        if series.next[lane] == series.requests.len() {
            // A long loop with no barrier would otherwise fill the memory.
            if series.requests.len() % 256 == 255 {
                let complete = series.next.into_iter().min().unwrap_or(0);
                *counter.costs.entry((site, instruction, global)).or_default() += series.take(complete);
            }
            series.requests.push([(0, 0); 32]);
        }
        series.requests[series.next[lane]][lane] = (address, len as u64);
        series.next[lane] += 1;
    }

    pub fn count_exit(&mut self) {
        let (warp, first) = (self.me().warp, self.current - self.lane());
        if let Some(counter) = &mut self.counter
            && self.threads[first..].iter().take_while(|thread| thread.warp == warp).all(|thread| thread.exited)
        {
            counter.close(warp);
        }
    }

    /// Counts a barrier, wait or fence. False if the launch leaves it out.
    #[inline]
    pub fn keeps_sync(&mut self) -> bool {
        self.count(Cost { syncs: 1, ..Cost::default() });
        !self.launch.skip.as_ref().is_some_and(|skip| skip.line == self.site.line() && skip.file == self.site.file())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(len: u64, address: impl Fn(u64) -> u64) -> Request {
        std::array::from_fn(|lane| (address(lane as u64), len))
    }

    #[test]
    fn sectors_and_bytes_of_common_patterns() {
        let cost = |len, address: fn(u64) -> u64| {
            let cost = global_cost(&request(len, address));
            (cost.global_sectors, cost.global_bytes)
        };
        assert_eq!(cost(4, |lane| 4 * lane), (4, 128));
        assert_eq!(cost(4, |lane| 4 + 4 * lane), (5, 128));
        assert_eq!(cost(4, |lane| 4096 * lane), (32, 128));
        assert_eq!(cost(4, |_| 64), (1, 4));
        assert_eq!(cost(16, |lane| 16 * lane), (16, 512));
    }

    #[test]
    fn wavefronts_and_conflicts_of_common_patterns() {
        let cost = |len, address: fn(u64) -> u64| {
            let cost = shared_cost(&request(len, address), "ld.shared");
            (cost.shared_wavefronts, cost.shared_bank_conflicts)
        };
        assert_eq!(cost(4, |lane| 4 * lane), (1, 0));
        assert_eq!(cost(4, |_| 0), (1, 0));
        assert_eq!(cost(2, |lane| 2 * lane), (1, 0));
        assert_eq!(cost(4, |lane| 128 * lane), (32, 31));
        assert_eq!(cost(4, |lane| 132 * lane), (1, 0));
        assert_eq!(cost(16, |lane| 16 * lane), (4, 0));
        assert_eq!(cost(16, |lane| 32 * lane), (8, 4));
        assert_eq!(cost(16, |lane| 16 * (lane / 2)), (2, 0));
    }
}
