//! An array as a caller describes it: its type, its shape and its strides.

use std::fmt;

use super::{Access, Operand};
use crate::{DType, Error, Result};

const AXES: usize = Operand::MOST_AXES;

/// What a tensor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Numbers of a type that plain products take.
    Float(DType),
    /// FP8 with four bits of exponent and no infinity.
    E4m3,
    /// FP8 with five bits of exponent.
    E5m2,
    /// Bytes, of which any but zero is true.
    Bool,
    /// Offsets and lengths.
    I32,
}

impl Kind {
    /// Single precision.
    pub const F32: Self = Self::Float(DType::F32);

    /// Every kind. Its place here is its number in C.
    pub const ALL: [Self; 8] = {
        use {DType as D, Kind::*};
        [Self::F32, Float(D::Tf32), Float(D::F16), Float(D::Bf16), E4m3, E5m2, Bool, I32]
    };

    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Float(dtype) => dtype.size(),
            Self::E4m3 | Self::E5m2 | Self::Bool => 1,
            Self::I32 => 4,
        }
    }

    /// As messages and the command line spell it.
    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Float(dtype) => dtype.name(),
            Self::E4m3 => "e4m3",
            Self::E5m2 => "e5m2",
            Self::Bool => "bool",
            Self::I32 => "i32",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::input(format!("the types are {}", Self::ALL.map(Self::name).join(", ")));
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(unknown)
    }
}

/// An array of up to four axes. It prints as its shape and type, for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    /// Of its first element.
    pub address: u64,
    /// What its elements are.
    pub kind: Kind,
    rank: u8,
    extents: [u64; AXES],
    steps: [u64; AXES],
}

impl Tensor {
    /// `strides` count elements.
    #[inline]
    pub fn new<const RANK: usize>(address: u64, kind: Kind, shape: [u64; RANK], strides: [u64; RANK]) -> Self {
        const { assert!(RANK <= AXES) };
        Self::with_axes(address, kind, &shape, &strides)
    }

    /// The same for a number of axes that is known only now.
    #[inline]
    pub fn of(address: u64, kind: Kind, shape: &[u64], strides: &[u64]) -> Result<Self> {
        match (shape.len(), strides.len()) {
            (rank, _) if rank > AXES => Err(Error::input(format!("a tensor has at most {AXES} axes, not {rank}"))),
            (rank, count) if rank != count => Err(Error::input(format!("{rank} axes can't have {count} strides"))),
            _ => Ok(Self::with_axes(address, kind, shape, strides)),
        }
    }

    /// With no gaps, and the last axis running fastest.
    pub fn dense(address: u64, kind: Kind, shape: &[u64]) -> Result<Self> {
        let stride = |axis: usize| shape[axis + 1..].iter().fold(1, |all: u64, &extent| all.saturating_mul(extent));
        Self::of(address, kind, shape, &(0..shape.len()).map(stride).collect::<Vec<_>>())
    }

    #[inline]
    fn with_axes(address: u64, kind: Kind, shape: &[u64], strides: &[u64]) -> Self {
        let mut tensor = Self { address, kind, rank: shape.len() as u8, extents: [1; AXES], steps: [0; AXES] };
        for (axis, (&extent, &stride)) in (AXES - shape.len()..).zip(shape.iter().zip(strides)) {
            // An extent of one then broadcasts, and its stride can't spoil an alignment.
            (tensor.extents[axis], tensor.steps[axis]) = (extent, if extent > 1 { stride } else { 0 });
        }
        tensor
    }

    /// The extent of each axis that was given.
    #[inline]
    pub fn shape(&self) -> &[u64] {
        &self.extents[AXES - usize::from(self.rank)..]
    }

    /// The stride of each axis that was given, in elements. It is 0 where the extent is less than two.
    #[inline]
    pub fn strides(&self) -> &[u64] {
        &self.steps[AXES - usize::from(self.rank)..]
    }

    /// The shape, led by as many ones as make four axes.
    #[inline]
    pub fn extents(&self) -> [u64; AXES] {
        self.extents
    }

    /// The strides of [`extents`](Self::extents).
    #[inline]
    pub fn steps(&self) -> [u64; AXES] {
        self.steps
    }

    /// With its last two axes exchanged. A vector becomes a column.
    #[inline]
    pub fn t(mut self) -> Self {
        self.extents.swap(AXES - 2, AXES - 1);
        self.steps.swap(AXES - 2, AXES - 1);
        Self { rank: self.rank.max(2), ..self }
    }

    /// As a planner may know it: of its address, only the alignment is left.
    #[inline]
    pub fn anywhere(self) -> Self {
        Self { address: self.address % 16, ..self }
    }

    /// As an operand of a call.
    #[inline]
    pub fn operand(&self, name: &'static str, access: Access) -> Operand {
        let (element, axes) = ((self.kind.name(), self.kind.size()), self.shape().iter().zip(self.strides()));
        Operand::with_axes(name, self.address, element, axes.map(|(&count, &stride)| (count, stride)), access)
    }

    /// The same tensor where a copy of its [`operand`](Self::operand) lies.
    pub fn on(&self, operand: &Operand) -> Self {
        let strides: Vec<_> = operand.axes().iter().map(|axis| axis.stride).collect();
        Self::with_axes(operand.address, self.kind, self.shape(), &strides)
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} of {}", self.shape(), self.kind)
    }
}

#[test]
fn a_tensor_keeps_its_rank_and_broadcasts_along_extents_of_one() {
    let tensor = Tensor::dense(64, Kind::E4m3, &[3, 1, 5]).unwrap();
    assert_eq!((tensor.extents(), tensor.steps()), ([1, 3, 1, 5], [0, 5, 0, 1]));
    assert_eq!((tensor.t().to_string(), tensor.t().strides()), ("[3, 5, 1] of e4m3".into(), &[5, 1, 0][..]));
    assert_eq!(tensor.on(&tensor.operand("X", Access::Read)), tensor);
    assert!(Tensor::dense(0, Kind::F32, &[1; 5]).is_err() && Tensor::of(0, Kind::F32, &[1], &[]).is_err());
}
