//! Batches of products.

use anyhow::{Result, bail};
use cpu_ref::Coverage;
use runtime::op::Tensor;
use runtime::ops::batched::{Call, Variant};

use super::stacks::{Stacks, random};
use super::{Run, Settings, Values, Workload};
use crate::results::CheckRecord;

pub struct Batched {
    stacks: Stacks,
    tensors: [Tensor; 3],
    alpha: f32,
    beta: f32,
    /// Whether A and B have some elements that are huge, tiny, infinite or NaN.
    extremes: bool,
}

/// The extents of both batch axes.
fn batch(settings: &mut Settings, key: &str, default: [u64; 2]) -> Result<[u64; 2]> {
    Ok(match settings.list(key)?.as_deref() {
        None => default,
        Some(&[inner]) => [1, inner],
        Some(&[outer, inner]) => [outer, inner],
        Some(_) => bail!("`{key}` takes one extent or two, as in {key}=4/12"),
    })
}

impl Workload for Batched {
    type Op = Call;

    const NAME: &str = "batched";
    const SETTINGS: &str = "batch=2/3 (one axis or two), a_batch= and b_batch= (1 broadcasts), m=40, n=24, k=48, \
        dtype=bf16, out= (the same, or f32), layout=nn (a third letter is C's), spacing=dense, alpha=1, beta=0, \
        extremes (some elements are huge, tiny or not finite)";

    fn read(settings: &mut Settings) -> Result<Self> {
        let (stacks, whole) = (Stacks::read(settings, "nn")?, batch(settings, "batch", [2, 3])?);
        let (a, b) = (batch(settings, "a_batch", whole)?, batch(settings, "b_batch", whole)?);
        let (m, n, k) = (settings.size("m", 40)?, settings.size("n", 24)?, settings.size("k", 48)?);
        let shapes = [[a[0], a[1], m, k], [b[0], b[1], k, n], [whole[0], whole[1], m, n]];
        let tensors = [0, 1, 2].map(|place| stacks.tensor(place, shapes[place]));
        let (alpha, beta) = (settings.value("alpha")?.unwrap_or(1.0), settings.value("beta")?.unwrap_or(0.0));
        Ok(Self { stacks, tensors, alpha, beta, extremes: settings.flag("extremes")? })
    }

    fn variant(name: &str) -> Result<Variant> {
        Ok(name.parse()?)
    }

    fn call(&self) -> Call {
        let [a, b, c] = self.tensors;
        Call::new(a, b, c).alpha(self.alpha).beta(self.beta)
    }

    fn flops(&self) -> f64 {
        let outputs: f64 = self.tensors[2].extents().iter().map(|&extent| extent as f64).product();
        2.0 * outputs * self.tensors[0].extents()[3] as f64
    }

    fn inputs(&self, seed: u64, _: Run<Self>) -> Result<Values> {
        let values = |place: usize| {
            let mut values = random(&self.tensors[place], seed.wrapping_mul(3).wrapping_add(place as u64));
            // No product of two of these overflows or is subnormal.
            let extremes = [3e18, 1e-19, f32::INFINITY, -2e-19, f32::NAN].into_iter().cycle();
            let places = values.values_mut().iter_mut().skip(17 * place).step_by(1009);
            places.zip(extremes).filter(|_| self.extremes && place < 2).for_each(|(value, extreme)| *value = extreme);
            values
        };
        Ok((0..3).map(|place| (place < 2 || self.beta != 0.0).then(|| values(place))).collect())
    }

    fn check(&self, inputs: &Values, outputs: &Values, coverage: Coverage) -> CheckRecord {
        let (alpha, beta, before) = (self.alpha, self.beta, inputs[2].as_ref());
        self.stacks.check([inputs, outputs], coverage, |products| products.check_batch(alpha, beta, before))
    }

    fn suite() -> Vec<(&'static str, String)> {
        let shapes = [
            [96, 1024, 1024, 64],
            [96, 1024, 64, 1024],
            [16, 2048, 2048, 2048],
            [4096, 64, 64, 64],
            [65536, 16, 16, 16],
            [384, 197, 197, 64],
        ];
        let of = |dtype| {
            shapes.map(|[batch, m, n, k]| (dtype, format!("batch={batch},m={m},n={n},k={k},layout=nt,dtype={dtype}")))
        };
        [of("bf16"), of("f32")].concat()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        let mut cases = vec![
            // Broadcasting, and batches that are one plain product.
            "batch=3,a_batch=1,m=9,n=7,k=5,dtype=f32",
            "batch=2/3,a_batch=2/1,b_batch=1/3,m=8,n=16,k=24,layout=tn",
            "batch=2/3,b_batch=2/1,m=5,n=16,k=24,dtype=f16,layout=nt",
            "batch=2/3,b_batch=1,m=5,n=8,k=8,beta=2",
            "batch=3,a_batch=1,m=8,n=5,k=8,layout=ntt",
            // Nothing to do, and nothing to add up.
            "batch=0",
            "k=0,alpha=inf",
            "alpha=0,beta=-2,dtype=f32,spacing=odd",
            // Tiny and thin matrices.
            "batch=70,m=3,n=3,k=3,dtype=tf32",
            "batch=5,m=16,n=16,k=16,layout=nt,out=f32,alpha=0.5,beta=2",
            "batch=5,m=1,n=1,k=300,dtype=f16",
            "batch=3,m=7,n=6,k=21,layout=ttt,spacing=strided,dtype=f32,beta=1",
            // Several tiles, with ragged edges.
            "batch=2,m=70,n=68,k=13,dtype=f32,layout=nt",
            "batch=2,m=130,n=24,k=72,dtype=f16,layout=tn,spacing=padded,beta=-1",
            "batch=2,m=24,n=131,k=40,layout=nt,target=sm_80",
            "batch=2,m=20,n=9,k=33,target=sm_70",
            // Few SMs, so that a block takes several tiles.
            "batch=2/2,a_batch=2/1,m=130,n=264,k=72,layout=nt,sms=2,variant=hopper",
            "batch=3,m=70,n=72,k=136,dtype=f16,layout=tnt,out=f32,alpha=-2,sms=1,variant=hopper",
            "batch=3,m=21,n=67,k=19,spacing=odd,sms=1,variant=hopper",
            "batch=2,m=24,n=40,k=40,dtype=tf32,layout=tt,beta=1,sms=1,variant=hopper",
            "batch=2,m=66,n=36,k=36,dtype=tf32,sms=1,variant=hopper",
            "batch=3,m=70,n=68,k=100,dtype=f32,layout=nt,extremes,sms=1,variant=split",
            "batch=2,m=33,n=70,k=41,dtype=f32,layout=tn,spacing=odd,extremes,beta=2,sms=1,variant=split",
            // A rung with a launch for each matrix.
            "batch=2/2,b_batch=2/1,m=9,n=7,k=5,dtype=f32,spacing=odd,variant=coalesced",
        ];
        if on_gpu {
            cases.extend(["batch=4/12,m=197,n=197,k=64,layout=nt,runs=3", "batch=48,m=197,n=64,k=197,dtype=f32"]);
        }
        cases.into_iter().map(Into::into).collect()
    }
}
