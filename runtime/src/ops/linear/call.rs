//! A layer at known addresses, and its checks.

use kernels_gpu::gemm::linear::{MOST_OPERANDS, Span};

use super::{Activation, OwnEpilogue, Problem};
use crate::op::{Access, Kind, Op, Operand, Tensor};
use crate::plan::Scalars;
use crate::{DType, Error, Result};

// The places of the operands. The first three are those of a plain product's.
pub(super) const X: usize = 0;
pub(super) const WEIGHT: usize = 1;
pub(super) const OUT: usize = 2;
pub(super) const UP: usize = 3;
pub(super) const KEPT: [usize; 2] = [4, 5];
/// The epilogue's own come last.
pub(super) const FIRST_OPERAND: usize = 6;
const PLACES: usize = FIRST_OPERAND + MOST_OPERANDS;

const NAMES: [&str; PLACES] = [
    "x",
    "the weight",
    "the output",
    "the up weight",
    "the kept value",
    "the kept up product",
    "operand 0",
    "operand 1",
    "operand 2",
    "operand 3",
];

/// out ← activation(x·weightᵀ + bias) ∘ (x·upᵀ) + residual, in f32 and rounded once.
///
/// Any strides will do. The weights have x's type, and all else has that or f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub(super) tensors: [Option<Tensor>; PLACES],
    /// Which of the epilogue's operands are the output itself. They have no tensor.
    pub(super) in_place: [bool; MOST_OPERANDS],
    pub(super) activation: Option<Activation>,
    pub(super) epilogue: OwnEpilogue,
    /// How many operands a user's epilogue was given, and whether a bias or a residual was.
    supplied: (usize, bool),
    /// As bits, so that calls can be compared.
    scalars: [u32; 4],
}

impl Call {
    /// `x` is [m, k], `weight` [n, k] and `out` [m, n].
    pub fn new(x: Tensor, weight: Tensor, out: Tensor) -> Self {
        let (tensors, in_place, epilogue) = ([None; PLACES], [false; MOST_OPERANDS], OwnEpilogue::BUILT_IN);
        Self { tensors, in_place, activation: None, epilogue, supplied: (0, false), scalars: [0; 4] }
            .with(X, x)
            .with(WEIGHT, weight)
            .with(OUT, out)
    }

    fn with(mut self, place: usize, tensor: Tensor) -> Self {
        self.tensors[place] = Some(tensor);
        self
    }

    fn with_operand(mut self, index: usize, tensor: Tensor) -> Self {
        let is_matrix = self.epilogue.0.operands.get(index) == Some(&Span::Elements);
        self.in_place[index] = is_matrix && tensor.address != 0 && self.tensors[OUT] == Some(tensor);
        self.tensors[FIRST_OPERAND + index] = (!self.in_place[index]).then_some(tensor);
        self
    }

    /// Adds a vector of n to each row, before the activation.
    pub fn bias(self, bias: Tensor) -> Self {
        Self { supplied: (self.supplied.0, true), ..self }.with_operand(0, bias)
    }

    /// Applies this to the sum and the bias.
    pub fn activation(self, activation: impl Into<Option<Activation>>) -> Self {
        Self { activation: activation.into(), ..self }
    }

    /// Multiplies the activation's result by x·`up`ᵀ. `up` has the weight's shape.
    pub fn gated(self, up: Tensor) -> Self {
        self.with(UP, up)
    }

    /// Adds a matrix of [m, n], last of all. It may be the output itself, but not overlap it in any other way.
    pub fn residual(self, residual: Tensor) -> Self {
        Self { supplied: (self.supplied.0, true), ..self }.with_operand(1, residual)
    }

    /// Also writes the value before the activation, [m, n], which the backward pass needs.
    pub fn keep(self, before_activation: Tensor) -> Self {
        self.with(KEPT[0], before_activation)
    }

    /// Also writes a gated pair's x·upᵀ, [m, n].
    pub fn keep_up(self, up_product: Tensor) -> Self {
        self.with(KEPT[1], up_product)
    }

    /// With your own epilogue in place of a bias, an activation and a residual. It is given the operands that it
    /// declares, of which a matrix may be the output itself, and these scalars.
    pub fn epilogue(self, epilogue: OwnEpilogue, operands: &[Tensor], scalars: [f32; 4]) -> Self {
        let call =
            Self { epilogue, supplied: (operands.len(), self.supplied.1), scalars: scalars.map(f32::to_bits), ..self };
        (0..MOST_OPERANDS).zip(operands).fold(call, |call, (index, &operand)| call.with_operand(index, operand))
    }

    /// Refuses what doesn't go with a user's epilogue.
    fn require_own_operands(&self) -> Result<()> {
        let ((count, has_ours), declared) = (self.supplied, self.epilogue.0.operands.len());
        if has_ours || self.activation.is_some() || KEPT.iter().any(|&place| self.tensors[place].is_some()) {
            return Err(Error::input(
                "your own epilogue takes the place of the bias, the activation, the residual and what is kept; \
                 leave those out",
            ));
        }
        if count != declared || self.tensors[FIRST_OPERAND + declared..].iter().any(Option::is_some) {
            return Err(Error::input(format!("this epilogue takes {declared} operands, but was given {count}")));
        }
        Ok(())
    }

    /// One of the three that every call has.
    pub(super) fn given(&self, place: usize) -> Tensor {
        self.tensors[place].expect("`new` was given it")
    }

    pub(super) fn is_built_in(&self) -> bool {
        self.epilogue == OwnEpilogue::BUILT_IN
    }

    fn name(&self, place: usize) -> &'static str {
        match place.checked_sub(FIRST_OPERAND) {
            Some(0) if self.is_built_in() => "the bias",
            Some(1) if self.is_built_in() => "the residual",
            _ => NAMES[place],
        }
    }

    /// Refuses a tensor that hasn't this shape and one of these types.
    fn require(&self, place: usize, shape: &[u64], dtypes: [DType; 2]) -> Result<()> {
        let Some(tensor) = self.tensors[place] else { return Ok(()) };
        if tensor.shape() == shape && dtypes.iter().any(|&dtype| tensor.kind == Kind::Float(dtype)) {
            return Ok(());
        }
        let (name, x, weight) = (self.name(place), self.given(X), self.given(WEIGHT));
        let types =
            if dtypes[0] == dtypes[1] { dtypes[0].to_string() } else { format!("{} or {}", dtypes[0], dtypes[1]) };
        Err(Error::input(format!(
            "{name} is {tensor}, but with x of {x} and a weight of {weight} it must be {shape:?} of {types}"
        )))
    }
}

impl Op for Call {
    type Problem = Problem;
    type Operands = [Operand; PLACES];

    fn operands(&self) -> Self::Operands {
        let has_work = !self.given(OUT).shape().contains(&0);
        std::array::from_fn(|place| {
            let access = match place {
                OUT if self.in_place.contains(&true) => Access::Update,
                _ if place == OUT || KEPT.contains(&place) => Access::Write,
                _ if has_work => Access::Read,
                _ => Access::Unused,
            };
            let name = self.name(place);
            self.tensors[place].as_ref().map_or(Operand::absent(name), |tensor| tensor.operand(name, access))
        })
    }

    fn on(&self, operands: &Self::Operands) -> Self {
        Self {
            tensors: std::array::from_fn(|place| self.tensors[place].map(|tensor| tensor.on(&operands[place]))),
            ..*self
        }
    }

    fn scalars(&self) -> Scalars {
        self.scalars.map(f32::from_bits)
    }

    fn pose(&self) -> Result<Problem> {
        let (x, weight) = (self.given(X), self.given(WEIGHT));
        let (&[m, k], &[n, _], Kind::Float(dtype)) = (x.shape(), weight.shape(), x.kind) else {
            return Err(Error::input(format!(
                "x is {x} and the weight {weight}, but they must be [m, k] and [n, k] of f32, tf32, f16 or bf16"
            )));
        };
        if !self.is_built_in() {
            self.require_own_operands()?;
        }
        let or_f32 = [dtype, DType::F32];
        [WEIGHT, UP].into_iter().try_for_each(|place| self.require(place, &[n, k], [dtype; 2]))?;
        [OUT, KEPT[0], KEPT[1]].into_iter().try_for_each(|place| self.require(place, &[m, n], or_f32))?;
        for (place, span) in (FIRST_OPERAND..).zip(self.epilogue.0.operands) {
            match span {
                Span::Columns => self.require(place, &[n], or_f32),
                Span::Rows => self.require(place, &[m], or_f32),
                _ => self.require(place, &[m, n], or_f32),
            }?;
        }
        if self.tensors[KEPT[1]].is_some() && self.tensors[UP].is_none() {
            return Err(Error::input("only a gated pair has an up product to keep; give an up weight too"));
        }
        let tensors = self.tensors.map(|tensor| tensor.map(Tensor::anywhere));
        Ok(Problem {
            call: Self { tensors, scalars: [0; 4], ..*self },
            dtype,
            shape: [m, n, k].map(|size| size as u32),
        })
    }
}
