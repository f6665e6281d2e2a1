//! A launch's counts as text.

use std::cmp::Reverse;
use std::fmt;

use super::counts::{Cost, Counts};

const COSTLIEST: usize = 8;

/// Passes through L1, which serves both global and shared memory.
fn passes(cost: &Cost) -> u64 {
    cost.global_passes + cost.shared_wavefronts
}

/// A table of the totals, and the costliest lines. Each row ends in a newline.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total = self.total();
        for (name, count) in [
            ("global requests", total.global_requests),
            ("global sectors", total.global_sectors),
            ("  bytes moved", total.global_sectors.saturating_mul(32)),
            ("  bytes asked for", total.global_bytes),
            ("shared wavefronts", total.shared_wavefronts),
            ("  of which bank conflicts", total.shared_bank_conflicts),
            ("tensor-core instructions", total.tensor_instructions),
        ] {
            writeln!(f, "{name:28}{count:>14}")?;
        }
        let mut lines = Vec::new();
        for line in self.lines.iter().filter(|(_, cost)| passes(cost) > 0) {
            lines.push(line);
            super::sort_few(&mut lines, |(_, cost)| Reverse(passes(cost)));
            lines.truncate(COSTLIEST);
        }
        if !lines.is_empty() {
            writeln!(f, "costliest lines, with their share and the mean of each request")?;
        }
        for ((line, instruction), cost) in lines {
            write!(f, "  {line}  {instruction}  {:.0}%", 100.0 * passes(cost) as f64 / passes(&total) as f64)?;
            let means = [
                ("sectors", cost.global_sectors, cost.global_requests),
                ("wavefronts", cost.shared_wavefronts, cost.shared_requests),
                ("conflicts", cost.shared_bank_conflicts, cost.shared_requests),
            ];
            for (name, sum, requests) in means.into_iter().filter(|mean| mean.2 > 0) {
                write!(f, "  {name} {:.1}", sum as f64 / requests as f64)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
