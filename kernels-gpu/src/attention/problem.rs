//! What every rung computes, and which queries and keys belong together.

use core::ops::Range;

use super::heads::{Heads, Integers, Mask, Rows};
use crate::device::Global;
use crate::layout::Divisor;

/// One call of attention.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Problem {
    /// The queries.
    pub q: Heads,
    /// The keys.
    pub k: Heads,
    /// The values.
    pub v: Heads,
    /// The output. If the keys are divided into parts, each batch has a batch here for each part.
    pub out: Heads,
    /// The log-sum-exp of each query's scores, in one column, with batches like the output's.
    pub lse: Heads,
    /// An arbitrary mask, besides the window.
    pub mask: Mask,
    /// How many of each sequence's keys are in use.
    pub key_lengths: Integers,
    /// For packed sequences, the first query and key of each and the end of the last, as `passes::PREPARE` leaves
    /// them. Otherwise the address is zero, and each batch is a sequence.
    pub starts: Global<[u32; 2]>,
    /// The query heads that share a head of keys.
    pub group: Divisor,
    /// Sequences. If they are packed, this counts two more: the rows before the first and those after the last.
    pub sequences: u32,
    /// Query heads.
    pub heads: u32,
    /// Rows of Q and of K in a batch, at most [`Self::MOST_ROWS`].
    pub rows: [u32; 2],
    /// The head size.
    pub size: u32,
    /// How many keys a query sees to the left and the right of its own, at most [`Self::NO_LIMIT`]. The last query's
    /// own key is the last in use.
    pub window: [u32; 2],
    /// Only so many of a sequence's last keys are seen. It is the window of rows that all stand for the last query.
    pub recent: u32,
    /// The factor on the scores.
    pub scale: f32,
}

/// What the backward pass has besides.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Gradients {
    /// The output's, which is given.
    pub out: Heads,
    /// Q's.
    pub q: Heads,
    /// K's.
    pub k: Heads,
    /// V's.
    pub v: Heads,
}

/// Whose rows a tile holds. It walks over those of the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Side {
    /// For the output and dQ.
    Queries,
    /// For dK and dV.
    Keys,
}

impl Side {
    #[inline]
    pub(super) fn other(self) -> Self {
        if self == Self::Queries { Self::Keys } else { Self::Queries }
    }

    /// This side's, of one for the queries and one for the keys.
    #[inline]
    pub fn of(self, [queries, keys]: [u32; 2]) -> u32 {
        if self == Self::Queries { queries } else { keys }
    }
}

/// Queries, and the keys that any of them sees. No kernel reads a key outside these, so the others may hold anything.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sequence {
    pub index: u32,
    pub batch: u32,
    /// The rows of the first query and key.
    pub first: [u32; 2],
    /// How many queries and keys.
    pub count: [u32; 2],
}

impl Sequence {
    /// Its rows of an operand that has one for each query, or for each key.
    #[inline]
    pub fn rows(&self, side: Side, of: &Heads, head: u32) -> Rows {
        of.rows([self.batch, head, side.of(self.first)], side.of(self.count))
    }
}

/// The diagonal band of the scores that the window leaves, as one side sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Band {
    /// What row 0 meets, if the other side went on for ever in both directions.
    edges: [i32; 2],
    /// The rows of this side and of the other.
    count: [u32; 2],
}

impl Band {
    /// The other side's rows that any of `rows` rows from `first` on meets. Rows beyond the end meet none.
    #[inline]
    pub fn reach(self, first: u32, rows: u32) -> Range<u32> {
        let last = (first + rows).min(self.count[0]) as i32 - 1;
        let within = |row: i32| (row.max(0) as u32).min(self.count[1]);
        if first < self.count[0] { within(first as i32 + self.edges[0])..within(last + self.edges[1]) } else { 0..0 }
    }
}

impl Problem {
    /// With this, a row plus a window fits in an i32.
    pub const MOST_ROWS: u32 = 1 << 28;
    /// A window that hides nothing.
    pub const NO_LIMIT: u32 = 1 << 29;

    #[inline]
    pub(super) fn is_packed(&self) -> bool {
        self.starts.address() != 0
    }

    #[inline]
    pub(super) fn key_head(&self, head: u32) -> u32 {
        self.group.divide(head).0
    }

    /// A sequence with all the keys that it has room for.
    pub(super) fn extent(&self, index: u32) -> Sequence {
        if !self.is_packed() {
            return Sequence { index, batch: index, first: [0; 2], count: self.rows };
        }
        let [first, end] = [index, index + 1].map(|index| self.starts.read(index.into()));
        Sequence { index, batch: 0, first, count: [end[0] - first[0], end[1] - first[1]] }
    }

    /// A sequence. Since positions count from the end, the keys before the first query's window can be left off.
    pub(super) fn sequence(&self, index: u32) -> Sequence {
        let Sequence { batch, first, count: [queries, room], .. } = self.extent(index);
        let is_filler = self.is_packed() && (index == 0 || index + 1 == self.sequences);
        let used = if is_filler || queries == 0 {
            0
        } else if self.key_lengths.address != 0 {
            self.key_lengths.get(index - u32::from(self.is_packed()), room)
        } else {
            room
        };
        let keys = used.min(queries + self.window[0]).min(self.recent);
        Sequence { index, batch, first: [first[0], first[1] + used - keys], count: [queries, keys] }
    }

    #[inline]
    pub(super) fn band(&self, sequence: &Sequence, side: Side) -> Band {
        let count = [side.of(sequence.count), side.other().of(sequence.count)];
        let [before, after] = [side.of(self.window), side.other().of(self.window)];
        let own = count[1] as i32 - count[0] as i32;
        Band { edges: [own - before as i32, own + after as i32 + 1], count }
    }

    /// A score from the product of a query and a key: scaled and masked, and −∞ if the query doesn't see the key.
    #[track_caller]
    pub(super) fn score(&self, sequence: &Sequence, head: u32, [query, key]: [u32; 2], product: f32) -> f32 {
        if !self.band(sequence, Side::Queries).reach(query, 1).contains(&key) {
            return f32::NEG_INFINITY;
        }
        let rows = sequence.rows(Side::Queries, &self.mask.values, head);
        self.mask.apply(rows, [query, sequence.first[1] + key], product * self.scale)
    }
}
