//! Quantising to FP8.

use anyhow::{Result, ensure};
use cpu_ref::fp8::{Finding, check_quantized};
use cpu_ref::tensor::{Format, Tensor};
use cpu_ref::{Coverage, Element};
use runtime::DType;
use runtime::op::Kind;
use runtime::ops::quantize::{Call, scales_shape};

use super::{Run, Settings, Spacing, Values, Workload};
use crate::results::CheckRecord;

pub struct Quantize {
    call: Call,
    /// Whether the first rows hold zeros, tiny and huge numbers, NaNs and infinities.
    has_extremes: bool,
}

impl Workload for Quantize {
    type Op = Call;

    const NAME: &str = "quantize";
    const SETTINGS: &str = "rows=48, cols=384, batch=1, heads=1, block_rows=1, block_cols=128, dtype=bf16, to=e4m3, \
                            spacing=dense, by_columns (x and the values), transposing (the values alone), extremes";

    fn read(settings: &mut Settings) -> Result<Self> {
        let [batch, heads] = [settings.size("batch", 1)?, settings.size("heads", 1)?];
        let [rows, cols] = [settings.size("rows", 48)?, settings.size("cols", 384)?];
        let block = [settings.size("block_rows", 1)?, settings.size("block_cols", 128)?];
        let from = settings.value("dtype")?.unwrap_or(Kind::Float(DType::Bf16));
        let (to, spacing) = (settings.value("to")?.unwrap_or(Kind::E4m3), settings.named("spacing")?);
        let (by_columns, transposing) = (settings.flag("by_columns")?, settings.flag("transposing")?);
        let tensor = |kind, [rows, cols]: [u64; 2], by_columns| {
            let spacing = spacing.unwrap_or(Spacing::Dense);
            let stored =
                spacing.tensor(kind, if by_columns { [batch, heads, cols, rows] } else { [batch, heads, rows, cols] });
            if by_columns { stored.t() } else { stored }
        };
        let (x, values) = (tensor(from, [rows, cols], by_columns), tensor(to, [rows, cols], by_columns != transposing));
        let blocks = scales_shape(&[rows, cols], block)?;
        let scales = tensor(Kind::F32, [blocks[0], blocks[1]], by_columns);
        Ok(Self { call: Call::new(x, values, scales, block), has_extremes: settings.flag("extremes")? })
    }

    fn variant(name: &str) -> Result<()> {
        ensure!(name == "auto", "quantize has only the variant auto");
        Ok(())
    }

    fn call(&self) -> Call {
        self.call
    }

    fn flops(&self) -> f64 {
        self.call.x.extents().map(|extent| extent as f64).iter().product()
    }

    fn inputs(&self, seed: u64, _: Run<Self>) -> Result<Values> {
        let extents = self.call.x.extents().map(|extent| extent as usize);
        let mut x = Tensor::random(extents, Element::F32, seed);
        // Cubes of uniform numbers reach FP8's subnormals, and leave each block a maximum of its own.
        x.values_mut().iter_mut().for_each(|x| *x = x.powi(3) / (1.75 - x.abs()));
        if self.has_extremes {
            let starts = [[0.0, -0.0], [6e-38, 0.0], [1.0, f32::NAN], [f32::INFINITY, -3.0], [-3e38, 1e-40]];
            for (row, start) in x.values_mut().chunks_mut(extents[3].max(1)).zip(starts) {
                row.iter_mut().enumerate().for_each(|(col, x)| *x = start[col.min(1)]);
            }
        }
        Ok(vec![Some(x)])
    }

    fn check(&self, inputs: &Values, outputs: &Values, _: Coverage) -> CheckRecord {
        let format = if self.call.values.kind == Kind::E4m3 { Format::E4m3 } else { Format::E5m2 };
        let wrong = match (&inputs[0], &outputs[1], &outputs[2]) {
            (Some(x), Some(values), Some(scales)) => {
                check_quantized(x, self.call.block.map(|side| side as usize), format, [values, scales])
            }
            _ => unreachable!("the lab has values for every operand"),
        };
        let text =
            wrong.map_or("passed (full): every bit is right".into(), |Finding { name, place, got, expected }| {
                format!("FAILED (full): {name}{place:?} = {got:e} for {expected:e}")
            });
        let passed = wrong.is_none();
        CheckRecord { passed, mode: "full".into(), max_error: passed.then_some(0.0), tolerance: 0.0, text }
    }

    fn suite() -> Vec<(&'static str, String)> {
        let blocks = [("1x128", 1, 128), ("128x128", 128, 128), ("128x1", 128, 1), ("row", 1, 1 << 20)];
        let blocks = blocks.into_iter().chain([("tensor", 1 << 20, 1 << 20)]);
        let problems = |(group, high, wide)| {
            [[4096, 7168], [16384, 4096]]
                .map(|[rows, cols]| (group, format!("rows={rows},cols={cols},block_rows={high},block_cols={wide}")))
        };
        blocks.flat_map(problems).collect()
    }

    fn cases(on_gpu: bool) -> Vec<String> {
        let mut cases = vec![
            "rows=6,cols=2,extremes,dtype=f32",
            "rows=9,cols=264,extremes,to=e5m2",
            "rows=9,cols=264,extremes,dtype=f32,to=e5m2,target=sm_70",
            "rows=9,cols=256,extremes,target=sm_80",
            "rows=130,cols=136,block_rows=128,dtype=f16",
            "rows=130,cols=72,block_rows=128,block_cols=1,extremes,spacing=padded",
            "rows=70,cols=67,block_rows=32,block_cols=1,dtype=f16,spacing=odd,target=sm_70",
            "rows=300,cols=16,block_rows=300,block_cols=1,dtype=f32,heads=2",
            "rows=136,cols=9,block_rows=128,block_cols=1,by_columns",
            "rows=3,cols=1032,block_cols=9999,transposing,batch=2,heads=3",
            "rows=7,cols=13,block_rows=3,block_cols=5,dtype=f32,spacing=strided,batch=2",
            "rows=3,cols=5,block_cols=1",
            "rows=3,cols=8200,block_rows=3,block_cols=8200",
            "rows=37,cols=1000,block_rows=99,block_cols=9999,extremes",
            "rows=1,cols=40001,block_cols=39000,dtype=f16",
            "rows=0",
            "cols=0,block_rows=128,block_cols=1",
        ];
        if on_gpu {
            cases.extend([
                "rows=1000,cols=4104,dtype=f32",
                "rows=1000,cols=4104,target=sm_80",
                "rows=300,cols=28672,block_cols=28672,to=e5m2",
                "rows=20000,cols=72,block_rows=20000,block_cols=1",
                "rows=3000,cols=4096,block_rows=3000,block_cols=4096",
            ]);
        }
        cases.into_iter().map(String::from).collect()
    }
}
