//! What the operands hold, and whether the results are right.

use std::borrow::Cow;

use anyhow::Result;
use cpu_ref::tensor::Tensor;
use cpu_ref::{Coverage, Element, attention as reference};
use runtime::op::Kind;
use runtime::ops::attention::Name;

use super::Attention;
use crate::mirror::element_of;
use crate::ops::{Run, Values};
use crate::results::CheckRecord;

named! {
    /// What the data makes of the scores.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Scores {
        /// About 1 in size
        Plain = "plain",
        /// They rise along some rows and fall along others
        Drifting = "drifting",
        /// About 10⁸, times the scale
        Huge = "huge",
        /// As huge, and negative
        Sunken = "sunken",
    }
}

impl Attention {
    /// The extents of Q's or of K's values.
    fn extents(&self, side: usize) -> [usize; 4] {
        self.tensor(side, false).extents().map(|extent| extent as usize)
    }

    fn row_of(&self, place: [usize; 4]) -> usize {
        place[if self.is_packed() { 1 } else { 2 }]
    }

    pub(super) fn values(&self, seed: u64, run: Run<Self>) -> Result<Values> {
        let random = |name: Name, extents| Tensor::random(extents, Element::F32, seed.wrapping_mul(16) ^ name as u64);
        let mut q = random(Name::Q, self.extents(0));
        let [mut k, mut v] = [Name::K, Name::V].map(|name| random(name, self.extents(1)));
        match self.scores {
            Scores::Plain => {}
            Scores::Drifting => {
                q = q.map(|place, x| if place[3] == 0 { (self.row_of(place) % 20) as f32 - 10.0 } else { x });
                k = k.map(|place, x| if place[3] == 0 { (self.row_of(place) / 16) as f32 / 2.0 } else { x });
            }
            Scores::Huge | Scores::Sunken => {
                [q, k] = [q, k].map(|of| of.map(|_, x| x.abs() * 16384.0));
                k = k.times(if self.scores == Scores::Sunken { -1.0 } else { 1.0 });
            }
        }
        if !self.broadcast {
            self.spoil_unseen([&mut k, &mut v]);
        }

        let mut values: Values = vec![None; Name::ALL.len()];
        let mut set = |name: Name, tensor| values[name as usize] = Some(tensor);
        [(Name::Q, q), (Name::K, k), (Name::V, v)].into_iter().for_each(|(name, tensor)| set(name, tensor));
        if let Some((kind, shape)) = self.mask {
            // It hides every third key, and all from the fourth query.
            let value = |[batch, head, query, key]: [usize; 4], x: f32| {
                let hidden = query == 3 || (batch + head + query + key) % 3 == 1;
                if kind == Kind::Bool {
                    f32::from(!hidden)
                } else if hidden {
                    f32::NEG_INFINITY
                } else {
                    x
                }
            };
            set(Name::Mask, random(Name::Mask, shape.map(|extent| extent as usize)).map(value));
        }
        let vector = |of: &Vec<i32>| Tensor::new([1, 1, 1, of.len()], of.iter().map(|&x| x as f32).collect());
        self.visibility.key_lengths.iter().for_each(|lengths| set(Name::KeyLengths, vector(lengths)));
        if let Some([queries, keys]) = &self.visibility.offsets {
            set(Name::QueryOffsets, vector(queries));
            set(Name::KeyOffsets, vector(keys));
        }
        if self.backward {
            let mut forward = run(&Self { backward: false, ..self.clone() }, values.clone())?;
            for place in [Name::Out, Name::Lse].map(|name| name as usize) {
                values[place] = forward[place].take();
            }
            values[Name::DOut as usize] = Some(random(Name::DOut, self.extents(0)));
        }
        Ok(values)
    }

    /// Puts NaN in every key that no query sees.
    fn spoil_unseen(&self, mut tensors: [&mut Tensor; 2]) {
        let ([batches, heads, size], rows) =
            ([self.batch, self.heads[1], self.size].map(|n| n as usize), self.counts());
        for batch in 0..batches {
            // The ranges never move back, so a gap lies between one's end and the next one's start.
            let seen = self.visibility.keys(batch, rows).into_iter().filter(|keys| !keys.is_empty());
            let mut end = 0;
            for keys in seen.chain(std::iter::once(rows[1]..rows[1])) {
                for (key, head) in (end..keys.start).flat_map(|key| (0..heads).map(move |head| (key, head))) {
                    let row =
                        if self.is_packed() { key * heads + head } else { (batch * heads + head) * rows[1] + key };
                    tensors.iter_mut().for_each(|of| of.values_mut()[row * size..][..size].fill(f32::NAN));
                }
                end = keys.end;
            }
        }
    }

    fn counts(&self) -> [usize; 2] {
        self.rows.map(|rows| rows as usize)
    }

    /// An operand's values as the reference takes them: batch × head × row × column.
    fn arranged<'a>(&self, name: Name, values: &'a Values) -> Option<Cow<'a, Tensor>> {
        let (side, size) = (usize::from(matches!(name, Name::K | Name::V | Name::DK | Name::DV)), self.size as usize);
        let [batch, heads, rows] = [self.batch, self.heads[side], self.rows[side]].map(|n| n as usize);
        let extents @ [.., cols] = [batch, heads, rows, if name == Name::Lse { 1 } else { size }];
        let given = values.get(name as usize)?.as_ref()?;
        Some(if self.is_packed() {
            let row = |at: usize| &given.values()[(at % rows * heads + at / rows) * cols..][..cols];
            Cow::Owned(Tensor::new(extents, (0..heads * rows).map(row).collect::<Vec<_>>().concat()))
        } else if name == Name::Lse {
            Cow::Owned(Tensor::new(extents, given.values().to_vec()))
        } else {
            Cow::Borrowed(given)
        })
    }

    /// Backward, the output and the log-sum-exp are inputs. The forward kernels made them, so they are judged too.
    pub(super) fn judge(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        let found = |name| self.arranged(name, outputs).or_else(|| self.arranged(name, inputs));
        let [q, k, v] = [Name::Q, Name::K, Name::V].map(|name| found(name).expect("`values` gives Q, K and V"));
        let results = [Name::Out, Name::Lse, Name::DQ, Name::DK, Name::DV].map(found);
        let mask = inputs[Name::Mask as usize].as_ref().map(|mask| match self.mask {
            Some((Kind::Bool, _)) => mask.map(|_, attends| if attends == 0.0 { f32::NEG_INFINITY } else { 0.0 }),
            _ => mask.clone(),
        });
        let d_output = found(Name::DOut);
        let attention = reference::Attention {
            element: element_of(self.dtype),
            q: &q,
            k: &k,
            v: &v,
            scale: self.scale,
            mask: mask.as_ref(),
            visibility: &self.visibility,
            d_output: d_output.as_deref(),
        };
        let (mode, expected) = match attention.is_sampled(coverage) {
            true => {
                (Coverage::Sample, attention.sampled(results[0].as_deref().zip(results[1].as_deref()).map(Into::into)))
            }
            false => (Coverage::Full, attention.expected()),
        };
        let verdicts = expected.iter().zip(&results).filter_map(|(right, got)| Some(right.check(got.as_ref()?)));
        let share = |verdict: &reference::Verdict| verdict.max_error / verdict.tolerance;
        let worst = verdicts.max_by(|a, b| share(a).total_cmp(&share(b))).expect("there is always an output");
        CheckRecord {
            passed: worst.passed(),
            mode: mode.name().into(),
            max_error: worst.max_error.is_finite().then_some(worst.max_error),
            tolerance: worst.tolerance,
            text: format!("{worst} ({})", mode.name()),
        }
    }
}
