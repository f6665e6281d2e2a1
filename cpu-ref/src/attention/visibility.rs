//! Which keys each query sees, but for an arbitrary mask.

use std::ops::Range;

/// Windows, lengths and offsets. Packed sequences are one batch, whose rows the offsets divide.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// How many keys a query sees to the left and the right of its own, with the last query at the last key.
    /// Causal attention sees none to the right.
    pub window: [Option<u32>; 2],
    /// How many of each sequence's keys are in use.
    pub key_lengths: Option<Vec<i32>>,
    /// Where each sequence's queries start and the last one's end, and the same for keys. An offset that falls counts
    /// as the greatest before it, and one that overshoots as the end.
    pub offsets: Option<[Vec<i32>; 2]>,
}

impl Visibility {
    /// The queries of each of a batch's sequences, and the keys that it uses.
    fn sequences(&self, batch: usize, rows: [usize; 2]) -> Vec<[Range<usize>; 2]> {
        let used = |sequence: usize, keys: Range<usize>| match &self.key_lengths {
            Some(lengths) => keys.start..keys.end.min(keys.start + lengths[sequence].max(0) as usize),
            None => keys,
        };
        let Some(offsets) = &self.offsets else { return vec![[0..rows[0], used(batch, 0..rows[1])]] };
        let (mut sequences, mut start) = (Vec::new(), [0; 2]);
        for (index, given) in offsets[0].iter().zip(&offsets[1]).map(<[&i32; 2]>::from).enumerate() {
            let end = [0, 1].map(|side| (*given[side].max(&0) as usize).clamp(start[side], rows[side]));
            if index > 0 {
                sequences.push([start[0]..end[0], used(index - 1, start[1]..end[1])]);
            }
            start = end;
        }
        sequences
    }

    fn reach(&self) -> [i64; 2] {
        self.window.map(|reach| reach.map_or(1 << 32, i64::from))
    }

    /// The keys of each query in a batch that has so many `rows` of queries and of keys.
    pub fn keys(&self, batch: usize, rows: [usize; 2]) -> Vec<Range<usize>> {
        let (mut seen, [left, right]) = (vec![0..0; rows[0]], self.reach());
        for [queries, keys] in self.sequences(batch, rows) {
            let within = |key: i64| key.clamp(keys.start as i64, keys.end as i64) as usize;
            for query in queries.clone() {
                let own = keys.end as i64 - (queries.end - query) as i64;
                seen[query] = within(own - left)..within(own + right + 1);
            }
        }
        seen
    }

    /// The lengths of all [`keys`](Self::keys) added up, without a look at each query.
    pub fn pairs(&self, batch: usize, rows: [usize; 2]) -> f64 {
        let ([left, right], mut pairs) = (self.reach().map(i128::from), 0);
        for sequence in self.sequences(batch, rows) {
            let [queries, keys] = sequence.map(|rows| rows.len() as i128);
            // The sum of all numbers below `end`, each brought into 0..=keys.
            let below = |end: i128| {
                let rising = end.clamp(0, keys);
                rising * (rising - 1) / 2 + (end - keys).max(0) * keys
            };
            let edges = |shift: i128| below(keys + shift) - below(keys - queries + shift);
            pairs += edges(right + 1) - edges(-left);
        }
        pairs as f64
    }
}
