//! Groups of products, as in a mixture of experts.

use anyhow::{Result, ensure};
use cpu_ref::{Coverage, Element};
use runtime::op::{Kind, Tensor};
use runtime::ops::grouped::{Call, Variant};

use super::stacks::{Stacks, random};
use super::{Run, Settings, Spacing, Values, Workload};
use crate::results::CheckRecord;

/// The lab holds offsets as f32.
const MOST_ROWS: u64 = 1 << 24;

pub struct Grouped {
    stacks: Stacks,
    /// A, B and the output.
    tensors: [Tensor; 3],
    /// Whether the groups divide k, as for a weight gradient.
    gradient: bool,
    rows: u64,
    groups: u64,
    /// If they were given.
    ends: Option<Vec<i32>>,
}

impl Grouped {
    /// Unless they were given, each row goes to a group at random. The groups' weights are uniform in 0.1 to 1.1.
    fn ends(&self, seed: u64) -> Vec<i32> {
        let uniform = |count: u64, seed: u64| -> Vec<f64> {
            let values = cpu_ref::tensor::Tensor::random([1, 1, 1, count as usize], Element::F32, seed);
            values.values().iter().map(|&value| (f64::from(value) / 3f64.sqrt()).midpoint(1.0).min(1.0)).collect()
        };
        self.ends.clone().unwrap_or_else(|| {
            let (mut weights, mut draws) = (uniform(self.groups, !seed), uniform(self.rows, !seed ^ 1));
            let total = weights.iter_mut().fold(0.0, |sum, weight| {
                *weight += sum + 0.1;
                *weight
            });
            draws.sort_by(f64::total_cmp);
            weights.iter().map(|weight| draws.partition_point(|&draw| draw <= weight / total) as i32).collect()
        })
    }
}

impl Workload for Grouped {
    type Op = Call;

    const NAME: &str = "grouped";
    const SETTINGS: &str = "groups=4 (uneven) or offsets=END/END/…, rows=100, n=24, k=48, gradient (multiplies [k, rows] \
        by [rows, n]), dtype=bf16, out= (the same, or f32), layout=nt (tn for a gradient), spacing=dense";

    fn read(settings: &mut Settings) -> Result<Self> {
        let (gradient, ends) = (settings.flag("gradient")?, settings.list::<i32>("offsets")?);
        let stacks = Stacks::read(settings, if gradient { "tn" } else { "nt" })?;
        let groups = ends.as_ref().map_or_else(|| settings.size("groups", 4), |ends| Ok(ends.len() as u64))?;
        let (rows, n, k) = (settings.size("rows", 100)?, settings.size("n", 24)?, settings.size("k", 48)?);
        ensure!(rows <= MOST_ROWS, "rows={rows}: the lab takes at most {MOST_ROWS}");
        let tensors = match gradient {
            true => [stacks.tensor(0, [k, rows]), stacks.tensor(1, [rows, n]), stacks.tensor(2, [groups, k, n])],
            false => [stacks.tensor(0, [rows, k]), stacks.tensor(1, [groups, k, n]), stacks.tensor(2, [rows, n])],
        };
        Ok(Self { stacks, tensors, gradient, rows, groups, ends })
    }

    fn variant(name: &str) -> Result<Variant> {
        Ok(name.parse()?)
    }

    fn call(&self) -> Call {
        // The offsets are spread out whenever the rest is.
        let [a, b, out] = self.tensors;
        let spacing = if a.address == 0 { Spacing::Dense } else { Spacing::Strided };
        Call::new(a, b, spacing.tensor(Kind::I32, [self.groups]), out)
    }

    fn flops(&self) -> f64 {
        let ([.., m, k], [.., n]) = (self.tensors[0].extents(), self.tensors[1].extents());
        2.0 * m as f64 * n as f64 * k as f64
    }

    fn inputs(&self, seed: u64, _: Run<Self>) -> Result<Values> {
        let ends = self.ends(seed);
        let [mut a, mut b] = [0, 1].map(|place| random(&self.tensors[place], seed.wrapping_mul(2) + place as u64));
        // What lies beyond the last group must reach no result.
        let used = ends.iter().copied().fold(0, i32::max) as usize;
        let spoilt = |values: &cpu_ref::tensor::Tensor, axis: usize| {
            values.map(|place, value| if place[axis] < used { value } else { f32::NAN })
        };
        if used < self.rows as usize {
            (a, b) = if self.gradient { (spoilt(&a, 3), spoilt(&b, 2)) } else { (spoilt(&a, 2), b) };
        }
        let ends = cpu_ref::tensor::Tensor::new([1, 1, 1, ends.len()], ends.iter().map(|&end| end as f32).collect());
        Ok(vec![Some(a), Some(b), None, Some(ends)])
    }

    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        let ends: Vec<_> = inputs[3].iter().flat_map(|ends| ends.values()).map(|&end| end as i32).collect();
        self.stacks.check([inputs, outputs], coverage, |products| match self.gradient {
            true => products.check_depths(&ends),
            false => products.check_rows(&ends),
        })
    }

    fn suite() -> Vec<(&'static str, String)> {
        let shapes = [[8, 8192, 14336, 4096], [128, 32768, 1536, 2048], [128, 32768, 2048, 768], [64, 512, 2048, 2048]];
        let of = |group, more| {
            shapes.map(|[groups, rows, n, k]| (group, format!("groups={groups},rows={rows},n={n},k={k}{more}")))
        };
        [of("forward", ""), of("gradient", ",gradient")].concat()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        let both = [
            // An empty group, all groups empty, no groups, and a group that NaNs follow.
            "offsets=2/2/5,rows=5,n=8,k=8",
            "offsets=0/0/0,rows=8,n=8,k=8,dtype=f32",
            "groups=0,rows=8,n=8,k=8",
            "offsets=5,rows=8,n=8,k=16,dtype=f16",
            "groups=2,rows=0,n=8,k=8",
            // Ends that fall or overshoot.
            "offsets=-4/7/3/2147483647/9,rows=12,n=8,k=8,out=f32",
            // More groups than a warp holds at once.
            "groups=70,rows=40,n=4,k=8,dtype=tf32",
            "groups=3,rows=21,n=7,k=9,spacing=strided,layout=nnt,target=sm_70",
            "offsets=70/70/75,rows=80,n=8,k=24,dtype=f32",
            // Operands that are contiguous along the side that the groups divide.
            "offsets=3/13/23,rows=24,n=8,k=16,layout=tt",
            // Few SMs, so that a block takes several tiles.
            "offsets=3/3/140/205,rows=220,n=72,k=72,sms=2,variant=hopper",
            "offsets=200/330,rows=330,n=8,k=8,dtype=f16,sms=1,variant=hopper",
            "offsets=3/3/70,rows=75,n=20,k=24,dtype=f16,layout=nn,out=f32,sms=1,variant=hopper",
            "offsets=3/3/70,rows=75,n=20,k=40,dtype=f32,sms=1,variant=split",
        ];
        let large = ["groups=40,rows=3000,n=520,k=200,runs=3"];
        let all = both.into_iter().chain(large.into_iter().filter(|_| on_gpu));
        all.flat_map(|case| [case.into(), format!("{case},gradient")]).collect()
    }
}
