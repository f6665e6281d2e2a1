//! What the planner may know of a call, once its operands are found to go together.

use kernels_gpu::attention as kernels;

use super::name::{Name, Tensors};
use super::{Call, Variant, planner};
use crate::op::{Effort, Kind, Plannable, Tensor};
use crate::plan::Plan;
use crate::{Card, DType, Error, Result};

/// A call of attention without its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    /// Of each address, only the alignment is left.
    pub(super) tensors: Tensors,
    pub(super) dtype: DType,
    pub(super) batch: u32,
    /// Of queries and of keys.
    pub(super) heads: [u32; 2],
    pub(super) rows: [u32; 2],
    pub(super) size: u32,
    pub(super) window: [u32; 2],
    pub(super) scale_is_positive: bool,
    pub(super) repeatable: bool,
}

/// Returns an error for bad input unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(Error::input(format!($($message)*)));
        }
    };
}

impl Problem {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let [Some(q), Some(k), ..] = call.tensors else { return Err(Error::input("attention needs Q and K")) };
        let offsets = call.tensors[Name::QueryOffsets as usize];
        let packed = offsets.is_some();
        let (rank, form) = match packed {
            true => (3, "[tokens, heads, size], since there are offsets"),
            false => (4, "[batch, heads, length, size], or come with offsets"),
        };
        require!([q, k].iter().all(|it| it.shape().len() == rank), "Q is {q} and K is {k}, but they must be {form}");
        let [batch, heads, queries, size] = Name::Q.layout(&q, packed)[0];
        let [_, key_heads, keys, _] = Name::K.layout(&k, packed)[0];
        let Kind::Float(dtype @ (DType::F32 | DType::F16 | DType::Bf16)) = q.kind else {
            return Err(Error::input(format!("attention takes f32, f16 or bf16, not {}", q.kind)));
        };
        require!(
            size.is_multiple_of(8) && (8..=256).contains(&size),
            "the head size is {size}, but must be a multiple of 8 from 8 to 256; pad the heads with zeros"
        );
        require!(
            heads.is_multiple_of(key_heads),
            "Q's {heads} heads are no multiple of K's {key_heads}: Q is {q}, K is {k}"
        );
        let most = kernels::Problem::MOST_ROWS;
        require!(queries.max(keys) <= most.into(), "{queries} queries and {keys} keys: neither may exceed {most}");

        let right = if call.causal { Some(0) } else { call.window[1] };
        let problem = Self {
            tensors: call.tensors.map(|tensor| tensor.map(Tensor::anywhere)),
            dtype,
            batch: batch as u32,
            heads: [heads as u32, key_heads as u32],
            rows: [queries as u32, keys as u32],
            size: size as u32,
            window: [call.window[0], right].map(|reach| reach.unwrap_or(u32::MAX).min(kernels::Problem::NO_LIMIT)),
            scale_is_positive: call.scale > 0.0,
            repeatable: call.repeatable,
        };
        require!(problem.has(Name::Lse) || !problem.is_backward(), "gradients need the forward pass's log-sum-exp");
        if let Some(offsets) = offsets {
            require!(
                matches!(offsets.shape(), [count] if *count > 0),
                "query_offsets is {offsets}, but must be a vector with one more entry than there are sequences"
            );
            require!(problem.sequences() <= most, "there may be at most {most} sequences");
        }
        Name::ALL.into_iter().try_for_each(|name| problem.check(name)).map(|()| problem)
    }

    /// Refuses an operand whose type or extents don't follow from Q's and K's.
    fn check(&self, name: Name) -> Result<()> {
        let Some(tensor) = self.tensor(name) else { return Ok(()) };
        let ([heads, key_heads], [queries, keys], own) = (self.heads, self.rows, Kind::Float(self.dtype));
        let (kinds, extents): (&[Kind], _) = match name {
            Name::Q | Name::Out | Name::DOut | Name::DQ => (&[own], [self.batch, heads, queries, self.size]),
            Name::K | Name::V | Name::DK | Name::DV => (&[own], [self.batch, key_heads, keys, self.size]),
            Name::Lse => (&[Kind::Float(DType::F32)], [self.batch, heads, queries, 1]),
            Name::Mask => (&[Kind::Bool, Kind::Float(DType::F32), own], [self.batch, heads, queries, keys]),
            Name::KeyLengths => (&[Kind::I32], [1, 1, self.sequences(), 1]),
            Name::QueryOffsets | Name::KeyOffsets => (&[Kind::I32], [1, 1, self.sequences() + 1, 1]),
        };
        let text = name.text();
        if !kinds.contains(&tensor.kind) {
            let mut names: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
            names.dedup();
            return Err(Error::input(format!("{text} is {}, but must be {}", tensor.kind, names.join(" or "))));
        }
        let wanted = name.axes(self.is_packed()).iter().map(|&axis| u64::from(extents[axis]));
        let (fits, must) = match name {
            Name::Mask => {
                (wanted.clone().zip(tensor.extents()).all(|(all, own)| own == all || own == 1), "broadcast to")
            }
            _ => (wanted.clone().eq(tensor.shape().iter().copied()), "be"),
        };
        require!(
            fits,
            "{text} is {:?}, but must {must} {:?} to go with {}",
            tensor.shape(),
            wanted.collect::<Vec<_>>(),
            self.basis(name)
        );
        Ok(())
    }

    /// What an operand's shape follows from.
    fn basis(&self, name: Name) -> String {
        let [q, k] = [Name::Q, Name::K].map(|of| self.tensor(of).map_or(Vec::new(), |it| it.shape().to_vec()));
        match name {
            Name::KeyLengths | Name::KeyOffsets => format!("{} sequences", self.sequences()),
            Name::K | Name::Out | Name::Lse | Name::DOut | Name::DQ => format!("Q of {q:?}"),
            _ => format!("Q of {q:?} and K of {k:?}"),
        }
    }

    pub(super) fn tensor(&self, name: Name) -> Option<Tensor> {
        self.tensors[name as usize]
    }

    pub(super) fn is_packed(&self) -> bool {
        self.has(Name::QueryOffsets)
    }

    pub(super) fn has(&self, name: Name) -> bool {
        self.tensor(name).is_some()
    }

    pub(super) fn is_backward(&self) -> bool {
        self.has(Name::DOut)
    }

    pub(super) fn sequences(&self) -> u32 {
        self.tensor(Name::QueryOffsets).map_or(self.batch, |offsets| offsets.extents()[3] as u32 - 1)
    }
}

impl Plannable for Problem {
    type Op = Call;
    type Variant = Variant;

    fn example(&self) -> Call {
        let scale = if self.scale_is_positive { 1.0 } else { -1.0 };
        Call { tensors: self.tensors, scale, window: self.window.map(Some), causal: false, repeatable: self.repeatable }
    }

    fn plans(&self, variant: Variant, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        variant.check(self.dtype, card)?;
        planner::plans(self, variant, card, best_only)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        planner::effort(self, plan)
    }

    fn sizes(&self) -> String {
        let Self { batch, heads: [heads, _], rows: [queries, keys], size, .. } = self;
        format!("attention of {batch}x{heads} heads of size {size} with {queries} queries and {keys} keys")
    }
}
