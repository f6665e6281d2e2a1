//! Release and acquire: knowledge that passes from thread to thread through a flag in memory.
//!
//! Flags share slots by their address, so that a million atomics take no more memory than a thousand. Sharing only
//! adds knowledge: it can hide a race, but never reports one that isn't there.

use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::Machine;
use super::access::Place;
use super::clock::{Clock, News, Union, View};
use super::foreign::Heard;

/// A prime, so that flags a power of two apart get different slots.
pub const SLOTS: usize = 1021;

/// The threads among which an atomic or a fence has its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Scope {
    /// `.cta`
    Block,
    /// `.cluster`
    Cluster,
    /// `.gpu` and `.sys`
    Gpu,
}

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Gpu];

/// How an access that may meet others is ordered. The ISA calls such an access strong.
#[derive(Clone, Copy)]
pub struct Strong {
    pub order: Ordering,
    pub scope: Scope,
}

pub fn releases(order: Ordering) -> bool {
    !matches!(order, Ordering::Relaxed | Ordering::Acquire)
}

fn acquires(order: Ordering) -> bool {
    !matches!(order, Ordering::Relaxed | Ordering::Release)
}

/// What lets a thread's fences and relaxed accesses add up to a release or an acquire.
#[derive(Default)]
pub struct Fences {
    /// By scope, what it knew at its last releasing fence.
    pub released: [Option<View>; 3],
    /// What its relaxed reads have found, at the block's scope, the cluster's and beyond.
    found: [Option<View>; 2],
    heard: Heard,
}

/// What has been released to each slot: for the block of some rank, or for the whole cluster.
pub type Flags = FxHashMap<(usize, Option<usize>), (Union, Option<Clock>)>;

fn slot(place: Place) -> usize {
    (place.number() / 4 % SLOTS as u64) as usize
}

impl Machine<'_> {
    /// Called before a strong write.
    pub(super) fn release(&mut self, place: Place, Strong { order, scope }: Strong) {
        for level in SCOPES.into_iter().filter(|&level| level <= scope) {
            let me = &self.threads[self.current];
            let fenced = || me.ordering.as_ref()?.released[level as usize].as_ref();
            let Some(view) = (if releases(order) { Some(&me.view) } else { fenced() }) else { break };
            // A release walks the whole clock and all imports. Waiting for another cluster must not cost more for that.
            if level == Scope::Block && self.polls.idle == 0 {
                self.toil += (view.others.len() / 16 + self.imports.len() / 2) as u64;
            }
            if level == Scope::Gpu {
                if let Place::Global(_) = place {
                    self.export(slot(place), view);
                }
            } else if level == Scope::Block || self.blocks.len() > 1 {
                let key = (slot(place), (level == Scope::Block).then_some(me.rank));
                let (known, clock) = self.flags.entry(key).or_default();
                known.include(view);
                *clock = None;
            }
        }
        self.me_mut().view.epoch += u32::from(releases(order));
    }

    /// Called after a strong read.
    pub(super) fn acquire(&mut self, place: Place, Strong { order, scope }: Strong) {
        let me = &mut self.threads[self.current];
        for (level, rank) in [Some(me.rank), None].into_iter().enumerate().take(scope as usize + 1) {
            let Some((known, clock)) = self.flags.get_mut(&(slot(place), rank)) else { continue };
            let news = News::Clock(clock.get_or_insert_with(|| known.clock()).clone());
            let view = match acquires(order) {
                true => &mut me.view,
                false => me.ordering.get_or_insert_default().found[level].get_or_insert_with(|| me.view.clone()),
            };
            self.joins.learn(view, news);
        }
        if let (Scope::Gpu, Place::Global(_)) = (scope, place)
            && let Some(heard) = self.memory.releases.heard_at(slot(place))
        {
            if acquires(order) { self.import(&heard) } else { me.ordering.get_or_insert_default().heard.join(&heard) }
        }
    }

    /// `fence` and `membar`.
    pub fn fence(&mut self, order: Ordering, scope: Scope) {
        let mut fences = self.me_mut().ordering.take().unwrap_or_default();
        if acquires(order) {
            for found in fences.found.iter_mut().take(scope as usize + 1).filter_map(Option::take) {
                self.learn(self.current, News::Clock(found.others));
            }
            if scope == Scope::Gpu {
                self.import(&std::mem::take(&mut fences.heard));
            }
        }
        let me = self.me_mut();
        if releases(order) {
            fences.released[..=scope as usize].fill(Some(me.view.clone()));
            me.view.epoch += 1;
        }
        me.ordering = Some(fences);
    }
}
