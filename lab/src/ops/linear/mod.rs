//! Linear layers.

mod lists;
mod own;

use anyhow::{Result, ensure};
use cpu_ref::linear::{Sums, layer};
use cpu_ref::tensor::Tensor as Held;
use cpu_ref::{Coverage, Element};
use runtime::DType;
use runtime::op::{Kind, Op, Tensor};
use runtime::ops::linear::{Activation, Call, Variant};

use self::own::Own;
pub use self::own::adopt;
use super::{Run, Settings, Spacing, Values, Workload};
use crate::mirror::element_of;
use crate::results::CheckRecord;

named! {
    /// What the operands hold.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Fill {
        /// Uniform values, which give sums with a variance of about one
        Random = "random",
        /// Small integers, whose results are exact without an activation
        Integers = "integers",
        /// Sums of up to some thousands, where the activations saturate
        Large = "large",
    }
}

pub struct Linear {
    /// m, n and k.
    shape: [u64; 3],
    dtype: DType,
    /// Of the outputs, and of the bias and the residual.
    kinds: [Kind; 2],
    /// Whether x, the weights, and the outputs with the residual are stored by columns.
    by_columns: [bool; 3],
    /// Of x and the weights, of the bias, and of the rest.
    spacings: [Spacing; 3],
    activation: Option<Activation>,
    fill: Fill,
    bias: bool,
    residual: bool,
    in_place: bool,
    gated: bool,
    keep: bool,
    own: Option<Own>,
}

// The call's operands, by their places.
const X: usize = 0;
const WEIGHT: usize = 1;
const OUT: usize = 2;
const UP: usize = 3;
const KEPT: [usize; 2] = [4, 5];
const BIAS: usize = 6;
const RESIDUAL: usize = 7;

impl Linear {
    fn matrix(kind: Kind, [rows, cols]: [u64; 2], by_columns: bool, spacing: Spacing) -> Tensor {
        if by_columns { spacing.tensor(kind, [cols, rows]).t() } else { spacing.tensor(kind, [rows, cols]) }
    }

    fn element(&self, kind: Kind) -> Element {
        if kind.size() == 4 { Element::F32 } else { element_of(self.dtype) }
    }
}

impl Workload for Linear {
    type Op = Call;

    const NAME: &str = "linear";
    const SETTINGS: &str = "m=40, n=72, k=96, dtype=bf16, bias, activation=relu|gelu|gelu_tanh|silu, gated, residual, \
        in_place (the residual is the output), keep, out=f32, operands=f32 (bias and residual), \
        by_columns=x/weight/out, spacing=dense (or for each of the inputs, the bias and the rest: dense/odd/padded), \
        data=random|integers|large, own (the program's own epilogue), scalars=1/1/1/1";

    fn read(settings: &mut Settings) -> Result<Self> {
        let shape = [settings.size("m", 40)?, settings.size("n", 72)?, settings.size("k", 96)?];
        let dtype = settings.value("dtype")?.unwrap_or(DType::Bf16);
        let own = Kind::Float(if dtype == DType::Tf32 { DType::F32 } else { dtype });
        let turned: Vec<String> = settings.list("by_columns")?.unwrap_or_default();
        let names = ["x", "weight", "out"];
        ensure!(turned.iter().all(|name| names.contains(&name.as_str())), "by_columns takes x, weight and out");
        let spacings = settings.text("spacing")?.unwrap_or("dense").split('/').map(crate::named::Named::named);
        let spacings = match spacings.collect::<Option<Vec<Spacing>>>().as_deref() {
            Some(&[all]) => [all; 3],
            Some(&[inputs, bias, rest]) => [inputs, bias, rest],
            _ => anyhow::bail!("spacing takes one or three of dense, padded, odd and strided"),
        };
        Ok(Self {
            shape,
            dtype,
            kinds: [settings.value("out")?.unwrap_or(own), settings.value("operands")?.unwrap_or(own)],
            by_columns: names.map(|name| turned.iter().any(|turned| turned == name)),
            spacings,
            activation: settings.value("activation")?,
            fill: settings.named("data")?.unwrap_or(Fill::Random),
            bias: settings.flag("bias")?,
            residual: settings.flag("residual")?,
            in_place: settings.flag("in_place")?,
            gated: settings.flag("gated")?,
            keep: settings.flag("keep")?,
            own: Own::read(settings)?,
        })
    }

    fn variant(name: &str) -> Result<Variant> {
        Ok(name.parse()?)
    }

    fn call(&self) -> Call {
        let ([m, n, k], [inputs, of_bias, rest], kind) = (self.shape, self.spacings, Kind::Float(self.dtype));
        let weight = Self::matrix(kind, [n, k], self.by_columns[1], inputs);
        let [mut out, residual] = self.kinds.map(|kind| Self::matrix(kind, [m, n], self.by_columns[2], rest));
        // Then only the output itself is equal to it.
        out.address += 256;
        let mut call = Call::new(Self::matrix(kind, [m, k], self.by_columns[0], inputs), weight, out);
        if let Some(own) = self.own {
            call = own.apply(call, [m, n].map(|length| of_bias.tensor(self.kinds[1], [length])), residual);
        }
        if self.bias {
            call = call.bias(of_bias.tensor(self.kinds[1], [n]));
        }
        if self.residual || self.in_place {
            call = call.residual(if self.in_place { out } else { residual });
        }
        if self.gated {
            call = if self.keep { call.gated(weight).keep_up(out) } else { call.gated(weight) };
        }
        if self.keep { call.keep(out) } else { call }.activation(self.activation)
    }

    fn flops(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product::<f64>() * if self.gated { 4.0 } else { 2.0 }
    }

    fn inputs(&self, seed: u64, _: Run<Self>) -> Result<Values> {
        let (k, operands) = (self.shape[2], self.call().operands());
        let held = |place: usize| {
            let mut counts = operands[place].axes().iter().rev().map(|axis| axis.count as usize);
            let [cols, rows] = [(); 2].map(|()| counts.next().unwrap_or(1));
            let (extents, seed) = ([1, 1, rows, cols], seed.wrapping_mul(16).wrapping_add(place as u64));
            let random = || Held::random(extents, Element::F32, seed);
            match (self.fill, place) {
                (Fill::Integers, _) => Held::integers(extents, 2, seed),
                (Fill::Random, WEIGHT | UP) | (Fill::Large, UP) => random().times((k as f32).sqrt().recip()),
                (Fill::Large, WEIGHT) => {
                    random().map(|[.., row, _], value| value * (row % 7) as f32 * (row % 5) as f32)
                }
                _ => random(),
            }
        };
        Ok(operands.iter().enumerate().map(|(place, operand)| operand.is_read().then(|| held(place))).collect())
    }

    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        let [m, n, k] = self.shape.map(|size| size as usize);
        // An operand that is not read is empty, or else the output is.
        let [no_x, no_weight] = [m, n].map(|rows| Held::from_fn([1, 1, rows, if m * n == 0 { k } else { 0 }], |_| 0.0));
        let input = |place: usize| inputs[place].as_ref();
        let sums = Sums {
            element: element_of(self.dtype),
            x: input(X).unwrap_or(&no_x),
            weight: input(WEIGHT).unwrap_or(&no_weight),
            up: self.gated.then(|| input(UP).unwrap_or(&no_weight)),
            is_exact: self.fill == Fill::Integers && self.activation.is_none() && self.own.is_none(),
        };
        if let (Some(own), Some(out)) = (self.own, &outputs[OUT]) {
            return sums.check(&own.reference(&inputs[BIAS..]), out, self.element(self.kinds[0]), coverage).into();
        }
        let residual = input(if self.in_place { OUT } else { RESIDUAL });
        let wanted = [
            (OUT, sums, layer(input(BIAS), self.activation.map_or("", Activation::name), residual)),
            (KEPT[0], Sums { up: None, ..sums }, layer(input(BIAS), "", None)),
            (KEPT[1], Sums { up: None, weight: sums.up.unwrap_or(sums.weight), ..sums }, layer(None, "", None)),
        ];
        let verdicts = wanted.iter().filter_map(|(place, sums, epilogue)| {
            Some(sums.check(epilogue, outputs[*place].as_ref()?, self.element(self.kinds[0]), coverage))
        });
        verdicts.max_by(|a, b| a.max_error.total_cmp(&b.max_error)).expect("there is an output").into()
    }

    fn suite() -> Vec<(&'static str, String)> {
        lists::suite()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        own::cases(lists::cases(on_gpu))
    }
}
