//! Products of FP8 matrices that have scales.

use anyhow::{Result, ensure};
use cpu_ref::tensor::Tensor;
use cpu_ref::{Coverage, Element, fp8};
use runtime::DType;
use runtime::op::{self, Kind};
use runtime::ops::scaled::Call;

use super::{Run, Settings, Spacing, Values, Workload};
use crate::mirror::element_of;
use crate::results::CheckRecord;

named! {
    /// What a scale covers.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Cover {
        /// The whole matrix
        Tensor = "tensor",
        /// A row of A, or a column of B
        Row = "row",
        /// 128 of k in a row of A, or 128×128 of B
        Block = "block",
    }
}

named! {
    /// What the operands hold.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Numbers {
        /// Uniform values, and scales that differ by up to 16 times
        Random = "random",
        /// Small integers and powers of two, whose sums are exact
        Integers = "integers",
        /// Ones, but for a scale of 2 on the last 8 rows
        Ones = "ones",
    }
}

pub struct Scaled {
    call: Call,
    numbers: Numbers,
    ends: Option<Vec<i64>>,
}

/// The ends of groups that share `rows` unevenly.
fn uneven(groups: u64, rows: u64) -> Vec<i64> {
    let weights = Tensor::random([1, 1, 1, groups as usize], Element::F32, groups);
    let weights: Vec<_> = weights.values().iter().map(|&x| 0.6 + f64::from(x) / 12f64.sqrt()).collect();
    let per_weight = rows as f64 / weights.iter().sum::<f64>();
    let end = |sum: &mut f64, weight: f64| {
        *sum += weight;
        Some((*sum * per_weight).round() as i64)
    };
    weights.into_iter().scan(0.0, end).collect()
}

impl Workload for Scaled {
    type Op = Call;

    const NAME: &str = "scaled";
    const SETTINGS: &str = "m=96, n=160, k=384, a=e4m3, b=e4m3, out=bf16, scales=tensor|row|block, b_scales=(the same), \
                            fast, bias=TYPE, groups=N or offsets=END/END/…, layout=nt, spacing=dense, \
                            by_columns (out), scales_by_columns, data=random|integers|ones";

    fn read(settings: &mut Settings) -> Result<Self> {
        let [m, n, k] = [settings.size("m", 96)?, settings.size("n", 160)?, settings.size("k", 384)?];
        let (groups, offsets) = (settings.size("groups", 0)?, settings.list("offsets")?);
        ensure!(groups <= 1 << 20, "groups={groups}: the lab makes data for at most 2²⁰");
        let ends = offsets.or((groups > 0).then(|| uneven(groups, m)));
        let (spacing, layout) = (settings.named("spacing")?, settings.text("layout")?.unwrap_or("nt"));
        ensure!(["nn", "nt", "tn", "tt"].contains(&layout), "layout={layout}: choose from nn, nt, tn, tt");
        let (spacing, groups) = (spacing.unwrap_or(Spacing::Dense), ends.as_ref().map(|ends| ends.len() as u64));
        let matrix = |kind, groups: Option<u64>, shape: [u64; 2], by_columns: bool| {
            let [rows, cols] = if by_columns { [shape[1], shape[0]] } else { shape };
            let stored =
                groups.map_or(spacing.tensor(kind, [rows, cols]), |all| spacing.tensor(kind, [all, rows, cols]));
            if by_columns { stored.t() } else { stored }
        };
        let a = matrix(settings.value("a")?.unwrap_or(Kind::E4m3), None, [m, k], layout.starts_with('t'));
        let b = matrix(settings.value("b")?.unwrap_or(Kind::E4m3), groups, [k, n], layout.ends_with('t'));
        let out = settings.value("out")?.unwrap_or(Kind::Float(DType::Bf16));
        let out = matrix(out, None, [m, n], settings.flag("by_columns")?);

        let of_a = settings.named("scales")?.unwrap_or(Cover::Tensor);
        let (of_b, turned) = (settings.named("b_scales")?.unwrap_or(of_a), settings.flag("scales_by_columns")?);
        let a_scale = [[1, 1], [m, 1], [m, k.div_ceil(128)]][of_a as usize];
        let b_scale = [[1, 1], [1, n], [k.div_ceil(128), n.div_ceil(128)]][of_b as usize];
        let call = Call {
            bias: settings.value("bias")?.map(|kind| spacing.tensor(kind, [n])),
            offsets: groups.map(|groups| spacing.tensor(Kind::I32, [groups])),
            fast_accumulation: settings.flag("fast")?,
            ..Call::new(a, b, matrix(Kind::F32, None, a_scale, turned), matrix(Kind::F32, groups, b_scale, turned), out)
        };
        Ok(Self { call, numbers: settings.named("data")?.unwrap_or(Numbers::Random), ends })
    }

    fn variant(name: &str) -> Result<()> {
        ensure!(name == "auto", "scaled has only the variant auto");
        Ok(())
    }

    fn call(&self) -> Call {
        self.call
    }

    fn flops(&self) -> f64 {
        let ([.., m, k], [.., n]) = (self.call.a.extents(), self.call.b.extents());
        2.0 * m as f64 * n as f64 * k as f64
    }

    fn inputs(&self, seed: u64, _: Run<Self>) -> Result<Values> {
        let make = |tensor: op::Tensor, place: u64, is_scale: bool| {
            let (extents, seed) = (tensor.extents().map(|extent| extent as usize), seed.wrapping_mul(8) + place);
            let mut values = match self.numbers {
                Numbers::Random => Tensor::random(extents, Element::F32, seed),
                Numbers::Integers => Tensor::integers(extents, if is_scale { 1 } else { 2 }, seed),
                Numbers::Ones => Tensor::from_fn(extents, |[.., row, _]| {
                    f32::from(!is_scale || (place == 3 && extents[2] > 1 && row + 8 >= extents[2]))
                }),
            };
            if is_scale {
                values.values_mut().iter_mut().for_each(|x| *x = x.exp2());
            }
            Some(values)
        };
        let Call { a, b, a_scale, b_scale, bias, .. } = self.call;
        let ends = self.ends.as_ref().map(|ends| Tensor::from_fn([1, 1, 1, ends.len()], |[.., i]| ends[i] as f32));
        let bias = bias.and_then(|bias| make(bias, 5, false));
        Ok(vec![make(a, 0, false), make(b, 1, false), None, make(a_scale, 3, true), make(b_scale, 4, true), bias, ends])
    }

    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        let ([Some(a), Some(b), _, Some(a_scale), Some(b_scale), bias, ends], Some(out), Kind::Float(dtype)) =
            (&inputs[..], &outputs[2], self.call.out.kind)
        else {
            unreachable!("the lab has values for every operand of a call that was posed")
        };
        let ends = ends.as_ref().map(|ends| ends.values().iter().map(|&end| end as i64).collect::<Vec<_>>());
        let product = fp8::Scaled { a, b, a_scale, b_scale, bias: bias.as_ref(), ends: ends.as_deref() };
        let is_exact = self.numbers != Numbers::Random;
        let tolerance = if is_exact { 0.0 } else { fp8::tolerance(a.extents()[3], self.call.fast_accumulation) };
        product.check(out, element_of(dtype), tolerance, coverage).map_or_else(
            |why| CheckRecord { passed: false, mode: "full".into(), max_error: None, tolerance, text: why.to_string() },
            CheckRecord::from,
        )
    }

    fn suite() -> Vec<(&'static str, String)> {
        let shapes = [[4096; 3], [8192; 3], [4096, 7168, 2048], [128, 7168, 16384], [16, 14336, 4096]];
        let kinds =
            [("tensor", "tensor"), ("row", "row"), ("block", "block,scales_by_columns"), ("fast", "tensor,fast")];
        let problems = |(group, scales)| shapes.map(|[m, n, k]| (group, format!("m={m},n={n},k={k},scales={scales}")));
        kinds.into_iter().flat_map(problems).collect()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        let mut cases = vec![
            "m=136,n=16,k=128,scales=row,data=ones",
            "m=136,n=16,k=128,scales=block,data=ones",
            "m=70,n=136,k=304,scales=block,a=e5m2,bias=bf16",
            "m=70,n=40,k=272,scales=row,b=e5m2,out=f16,bias=f32",
            "m=33,n=19,k=131,scales=row,b_scales=tensor,a=e5m2,b=e5m2,out=f32,spacing=odd,layout=nn",
            "m=17,n=130,k=141,scales=block,scales_by_columns,spacing=strided,layout=tt,by_columns,data=integers",
            "m=70,n=70,k=260,scales=block,out=f16,bias=f16,target=sm_70",
            "m=20,n=24,k=144,scales=row,layout=tn,target=sm_80",
            "m=264,n=520,k=656,scales=block,scales_by_columns,sms=2,bias=f32",
            "m=260,n=264,k=400,scales=row,fast,sms=2,data=integers",
            "m=20,n=72,k=2064,scales=block,out=f32,bias=f32",
            "m=1,n=1,k=1",
            "m=8,n=4,k=0,scales=block,bias=bf16",
            "m=0",
            "n=0,scales=row",
            "m=150,n=72,k=144,offsets=2/2/75/140,scales=row,bias=bf16",
            "m=100,n=136,k=256,offsets=70/-5/30/999,scales=block,spacing=padded",
            "m=9,n=8,k=32,offsets=0/0,out=f32",
            "m=9,n=8,k=32,offsets=",
            "m=300,n=264,k=656,offsets=0/150/151/290,scales=block,out=f16,bias=f32,sms=2",
            "m=90,n=40,k=272,groups=40,fast,data=integers,out=f32,layout=nn,sms=1",
            "m=50,n=21,k=64,groups=2,scales=row,spacing=odd",
            "m=40,n=9,k=33,groups=3,layout=nn,spacing=odd,target=sm_80",
        ];
        if on_gpu {
            cases.extend(["m=1000,n=1000,k=4096,scales=block", "m=1000,n=1000,k=4096,scales=row,fast"]);
        }
        cases.into_iter().map(String::from).collect()
    }
}
