//! Attention and its gradients.

mod cases;
mod values;

use anyhow::{Result, ensure};
use cpu_ref::Coverage;
use cpu_ref::attention::Visibility;
use runtime::DType;
use runtime::op::{Kind, Tensor};
use runtime::ops::attention::{Call, Variant};

use self::values::Scores;
use super::{Run, Settings, Spacing, Values, Workload};
use crate::results::CheckRecord;

#[derive(Clone)]
pub struct Attention {
    batch: u64,
    /// Of queries and of keys.
    heads: [u64; 2],
    rows: [u64; 2],
    size: u64,
    dtype: DType,
    scale: f32,
    visibility: Visibility,
    mask: Option<(Kind, [u64; 4])>,
    lse: bool,
    backward: bool,
    repeatable: bool,
    spacing: Spacing,
    /// A row's heads lie side by side, as a projection leaves them.
    transposed: bool,
    /// All batches have the same K and V, with a stride of zero.
    broadcast: bool,
    scores: Scores,
}

impl Attention {
    fn is_packed(&self) -> bool {
        self.visibility.offsets.is_some()
    }

    /// Like Q if `side` is 0, and like K if it is 1.
    fn tensor(&self, side: usize, broadcast: bool) -> Tensor {
        let (kind, heads, rows) = (Kind::Float(self.dtype), self.heads[side], self.rows[side]);
        if self.is_packed() {
            return self.spacing.tensor(kind, [rows, heads, self.size]);
        }
        let shape = [self.batch, heads, rows, self.size];
        let order = if self.transposed { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
        let stored = self.spacing.tensor(kind, order.map(|axis| shape[axis]));
        let mut strides = order.map(|axis| stored.steps()[axis]);
        strides[0] *= u64::from(!broadcast);
        Tensor::new(stored.address, kind, shape, strides)
    }
}

impl Workload for Attention {
    type Op = Call;

    const NAME: &str = "attention";
    const SETTINGS: &str = "batch=1, heads=2, key_heads=HEADS, length=128, key_length=LENGTH, size=64, dtype=bf16, causal, \
        backward, repeatable, lse, scale=X, left=N, right=N, key_lengths=N/N/…, query_offsets=0/N/…, \
        key_offsets=QUERY_OFFSETS, mask=bool|f32|DTYPE, mask_shape=BATCH/1/LENGTH/KEY_LENGTH, \
        spacing=dense|padded|odd|strided, transposed, broadcast, scores=plain|drifting|huge|sunken";

    fn read(settings: &mut Settings) -> Result<Self> {
        let (batch, heads, length) =
            (settings.size("batch", 1)?, settings.size("heads", 2)?, settings.size("length", 128)?);
        let (heads, rows) =
            ([heads, settings.size("key_heads", heads)?], [length, settings.size("key_length", length)?]);
        let size = settings.size("size", 64)?;
        let (left, right) = (settings.value("left")?, settings.value("right")?);
        let window = [left, if settings.flag("causal")? { Some(0) } else { right }];

        let (of_queries, of_keys) = (settings.list::<i32>("query_offsets")?, settings.list("key_offsets")?);
        ensure!(of_queries.is_some() || of_keys.is_none(), "key_offsets needs query_offsets");
        ensure!(
            of_queries.is_none() || batch == 1,
            "packed sequences are one batch, and `length` counts all their tokens"
        );
        let offsets = of_queries.map(|queries| [queries.clone(), of_keys.unwrap_or(queries)]);

        let (mask, shape) = (settings.value("mask")?, settings.list("mask_shape")?);
        ensure!(mask.is_some() || shape.is_none(), "mask_shape needs mask=bool, or the type of a mask that is added");
        let shape = shape.map_or(Ok([batch, 1, rows[0], rows[1]]), <[u64; 4]>::try_from);
        let Ok(shape) = shape else { anyhow::bail!("mask_shape needs four sizes: batch, heads, queries and keys") };

        let backward = settings.flag("backward")?;
        Ok(Self {
            batch,
            heads,
            rows,
            size,
            dtype: settings.value("dtype")?.unwrap_or(DType::Bf16),
            scale: settings.value("scale")?.unwrap_or((size.max(1) as f32).sqrt().recip()),
            visibility: Visibility { window, key_lengths: settings.list("key_lengths")?, offsets },
            mask: mask.map(|kind| (kind, shape)),
            lse: settings.flag("lse")? || backward,
            backward,
            repeatable: settings.flag("repeatable")?,
            spacing: settings.named("spacing")?.unwrap_or(Spacing::Dense),
            transposed: settings.flag("transposed")?,
            broadcast: settings.flag("broadcast")?,
            scores: settings.named("scores")?.unwrap_or(Scores::Plain),
        })
    }

    fn variant(name: &str) -> Result<Variant> {
        Ok(name.parse()?)
    }

    fn call(&self) -> Call {
        let Visibility { window: [left, right], key_lengths, offsets } = &self.visibility;
        let (q, k, d_k) = (self.tensor(0, false), self.tensor(1, self.broadcast), self.tensor(1, false));
        let integers = |values: &Vec<i32>| self.spacing.tensor(Kind::I32, [values.len() as u64]);
        let mut call = Call::new(q, k, k, q).scale(self.scale).window(*left, *right).repeatable(self.repeatable);
        if self.lse && self.is_packed() {
            call = call.lse(self.spacing.tensor(Kind::F32, [self.rows[0], self.heads[0]]));
        } else if self.lse {
            call = call.lse(self.spacing.tensor(Kind::F32, [self.batch, self.heads[0], self.rows[0]]));
        }
        if let Some((kind, shape)) = self.mask {
            call = call.mask(self.spacing.tensor(kind, shape));
        }
        if let Some(lengths) = key_lengths {
            call = call.key_lengths(integers(lengths));
        }
        if let Some([queries, keys]) = offsets {
            call = call.packed(integers(queries), integers(keys));
        }
        if self.backward { call.backward(q, [q, d_k, d_k]) } else { call }
    }

    /// Two products over the pairs that the window leaves, and five for the gradients.
    fn flops(&self) -> f64 {
        let pairs = |batch| self.visibility.pairs(batch, self.rows.map(|rows| rows as usize));
        let pairs = match self.visibility.key_lengths {
            Some(_) => (0..self.batch as usize).map(pairs).sum(),
            None => pairs(0) * self.batch as f64,
        };
        pairs * (self.heads[0] * self.size) as f64 * if self.backward { 10.0 } else { 4.0 }
    }

    fn inputs(&self, seed: u64, run: Run<Self>) -> Result<Values> {
        self.values(seed, run)
    }

    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        self.judge(inputs, outputs, coverage)
    }

    fn suite() -> Vec<(&'static str, String)> {
        cases::suite()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        cases::cases(on_gpu)
    }
}
