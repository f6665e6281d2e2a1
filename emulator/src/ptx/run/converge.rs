//! Brings a warp's lanes together where a card would have them together, for the code that counts on it: `activemask`,
//! and volatile accesses to shared memory, with which older code does without `__syncwarp`.
//!
//! A lane parks at such an instruction until no other lane of its warp can run. Then those that are furthest behind
//! go on together, as the lanes of a branch do until they catch up with the rest.

use super::{Cluster, Thread};
use crate::machine::barrier::Wait;
use crate::ptx::operand::Flow;

/// Parked lanes go on after being passed over this often, since the others may be waiting for them.
const PATIENCE: u32 = 1024;

#[derive(Default)]
pub struct Parked {
    lanes: u32,
    passed_over: u32,
    /// For each lane, those with which it last went on.
    together: [u32; 32],
}

fn lanes(mask: u32) -> impl Iterator<Item = usize> + Clone {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

impl Cluster<'_, '_> {
    pub(super) fn park(&mut self) -> Flow {
        self.parked[self.machine.me().warp].lanes |= 1 << self.machine.lane();
        self.machine.sleep(Wait::Everyone("warp"));
        Flow::Again
    }

    pub(super) fn active_mask(&self) -> u32 {
        self.parked[self.machine.me().warp].together[self.machine.lane()]
    }

    /// Called after each turn, for the warp that had it.
    #[inline]
    pub(super) fn unpark(&mut self, threads: &[Thread]) {
        if self.parked[self.machine.me().warp].lanes != 0 {
            self.choose_lanes(threads);
        }
    }

    #[inline(never)]
    fn choose_lanes(&mut self, threads: &[Thread]) {
        let machine = &mut self.machine;
        let (warp, first) = (machine.me().warp, machine.current - machine.lane());
        let parked = &mut self.parked[warp];
        let can_run = |id: usize| machine.threads[id].waiting.is_none() && !machine.threads[id].exited;
        let mut members = (first..machine.threads.len()).take_while(|&id| machine.threads[id].warp == warp);
        parked.passed_over += u32::from(can_run(machine.current));
        let is_overdue = parked.passed_over >= PATIENCE;
        if !is_overdue && members.any(can_run) {
            return;
        }
        // The outermost call decides first: in a debug build the instruction is in a function that many places call.
        let place = |lane: usize| threads[first + lane].frames.iter().map(|frame| (frame.body, frame.pc));
        let mut woken = Vec::new();
        while let Some(behind) = lanes(parked.lanes).min_by(|&a, &b| place(a).cmp(place(b)))
            && (woken.is_empty() || is_overdue)
        {
            let group = lanes(parked.lanes)
                .filter(|&lane| place(lane).eq(place(behind)))
                .fold(0, |mask, lane| mask | 1 << lane);
            parked.lanes &= !group;
            lanes(group).for_each(|lane| parked.together[lane] = group);
            woken.extend(lanes(group).map(|lane| first + lane));
        }
        parked.passed_over = if parked.lanes == 0 { 0 } else { parked.passed_over + 1 };
        machine.wake(&woken);
    }
}
