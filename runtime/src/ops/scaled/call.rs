//! The operands, and the checks of their shapes.

use kernels_gpu::gemm::fp8::STEP;

use crate::op::{Access, Kind, Op, Operand, Tensor};
use crate::plan::Scalars;
use crate::{DType, Error, Result};

/// out = A·B + bias, where an element of A or B is its FP8 value times its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// [m, k] of e4m3 or e5m2.
    pub a: Tensor,
    /// [k, n] of e4m3 or e5m2; with `offsets`, [groups, k, n].
    pub b: Tensor,
    /// f32: one number, [m, 1] or [m, ⌈k/128⌉].
    pub a_scale: Tensor,
    /// f32: one number, [1, n] or [⌈k/128⌉, ⌈n/128⌉]. With `offsets`, each may be led by an axis of groups.
    pub b_scale: Tensor,
    /// [m, n] of bf16, f16 or f32.
    pub out: Tensor,
    /// n numbers, of f32 or of the type of `out`.
    pub bias: Option<Tensor>,
    /// i32: the end of each group's rows of A. The rows after the last end become zero.
    pub offsets: Option<Tensor>,
    /// Lets the tensor cores add up all of k, though they keep only about 14 bits. Scales by block rule that out.
    pub fast_accumulation: bool,
}

/// What one of an operand's scales stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cover {
    All,
    /// A row of A, or a column of B.
    Line,
    Block,
}

/// A call without its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(super) call: Call,
    /// For A and B.
    pub(super) covers: [Cover; 2],
}

fn refuse<T>(why: String) -> Result<T> {
    Err(Error::input(why))
}

impl Call {
    /// With no bias and no groups, and sums that move to f32.
    pub fn new(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor) -> Self {
        Self { a, b, a_scale, b_scale, out, bias: None, offsets: None, fast_accumulation: false }
    }

    /// With each tensor changed, given its place among the operands.
    fn map(&self, change: impl Fn(usize, Tensor) -> Tensor) -> Self {
        Self {
            a: change(0, self.a),
            b: change(1, self.b),
            out: change(2, self.out),
            a_scale: change(3, self.a_scale),
            b_scale: change(4, self.b_scale),
            bias: self.bias.map(|bias| change(5, bias)),
            offsets: self.offsets.map(|offsets| change(6, offsets)),
            ..*self
        }
    }

    /// m, n and k, if the matrices go together.
    fn shape(&self) -> Result<[u64; 3]> {
        let Self { a, b, out, bias, offsets, .. } = self;
        if ![a, b].iter().all(|it| matches!(it.kind, Kind::E4m3 | Kind::E5m2)) {
            return refuse(format!("a is {a} and b is {b}, but both must be e4m3 or e5m2; quantise them first"));
        }
        let (m, n, k) = match (a.shape(), b.shape(), offsets) {
            (&[m, k], &[depth, n], None) | (&[m, k], &[_, depth, n], Some(_)) if depth == k => (m, n, k),
            (.., None) => return refuse(format!("a is {a} and b is {b}, but they must be [m, k] and [k, n]")),
            _ => {
                return refuse(format!(
                    "a is {a} and b is {b}, but with offsets they must be [m, k] and [groups, k, n]"
                ));
            }
        };
        let groups = b.shape()[0];
        if let Some(offsets) = offsets.filter(|it| it.shape() != [groups] || it.kind != Kind::I32) {
            return refuse(format!("offsets is {offsets}, but b, {b}, needs [{groups}] of i32"));
        }
        if out.shape() != [m, n] || !matches!(out.kind, Kind::Float(DType::Bf16 | DType::F16 | DType::F32)) {
            return refuse(format!("out is {out}, but the product is [{m}, {n}] of bf16, f16 or f32"));
        }
        if let Some(bias) = bias.filter(|it| it.shape() != [n] || ![out.kind, Kind::F32].contains(&it.kind)) {
            return refuse(format!("bias is {bias}, but out, {out}, needs [{n}] of its own type or f32"));
        }
        Ok([m, n, k])
    }

    fn covers(&self, [m, n, k]: [u64; 3]) -> Result<[Cover; 2]> {
        let (Self { a, b, a_scale, b_scale, .. }, [steps, blocks]) = (self, [k, n].map(|it| it.div_ceil(STEP.into())));
        let cover = |shape: &[u64], lines: [u64; 2], blocks: [u64; 2]| match shape {
            _ if shape.iter().all(|&extent| extent == 1) => Some(Cover::All),
            _ if shape == lines => Some(Cover::Line),
            _ => (shape == blocks).then_some(Cover::Block),
        };
        let of_a = cover(a_scale.shape(), [m, 1], [m, steps]).filter(|_| a_scale.kind == Kind::F32);
        let of_b = match (b_scale.shape(), self.offsets) {
            (shape @ (&[groups] | &[groups, _, _]), Some(_)) if groups == b.shape()[0] => &shape[1..],
            (shape, _) => shape,
        };
        let of_b = cover(of_b, [1, n], [steps, blocks]).filter(|_| b_scale.kind == Kind::F32);
        let led = self.offsets.map_or(String::new(), |_| format!("{}, ", b.shape()[0]));
        match (of_a, of_b) {
            (None, _) => {
                refuse(format!("a_scale is {a_scale}, but a, {a}, needs f32: one number, [{m}, 1] or [{m}, {steps}]"))
            }
            (_, None) => refuse(format!(
                "b_scale is {b_scale}, but b, {b}, needs f32: one number, [{led}1, {n}] or [{led}{steps}, {blocks}]"
            )),
            (Some(Cover::Block), Some(Cover::Line)) => refuse(format!(
                "a_scale, {a_scale}, is by block and b_scale, {b_scale}, by column; give [{m}, 1] with [{led}1, {n}], \
                 or [{m}, {steps}] with [{led}{steps}, {blocks}]"
            )),
            (Some(of_a), Some(of_b)) => Ok([of_a, of_b]),
        }
    }
}

impl Op for Call {
    type Problem = Problem;
    /// A, B and the result have the places that they have in a plain product.
    type Operands = [Operand; 7];

    fn operands(&self) -> [Operand; 7] {
        let read =
            |name, tensor: Option<Tensor>| tensor.map_or(Operand::absent(name), |it| it.operand(name, Access::Read));
        [
            read("a", Some(self.a)),
            read("b", Some(self.b)),
            self.out.operand("out", Access::Write),
            read("a_scale", Some(self.a_scale)),
            read("b_scale", Some(self.b_scale)),
            read("bias", self.bias),
            read("offsets", self.offsets),
        ]
    }

    fn on(&self, operands: &[Operand; 7]) -> Self {
        self.map(|place, tensor| tensor.on(&operands[place]))
    }

    fn scalars(&self) -> Scalars {
        [1.0, 0.0, 0.0, 0.0]
    }

    fn pose(&self) -> Result<Problem> {
        Ok(Problem { covers: self.covers(self.shape()?)?, call: self.map(|_, tensor| tensor.anywhere()) })
    }
}
