//! Plans for groups on Hopper. Those of 16-bit products lay out the launch, for the pairs.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::device::Global;
use kernels_gpu::gemm::batch::Cut;
use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::gemm::hopper::family::Member;
use kernels_gpu::gemm::hopper::fp8::grouped::{FAMILY, Grouped};
use kernels_gpu::gemm::hopper::fp8::{Fp8, Options};

use super::Problem;
use crate::ops::batched::planner::Products;
use crate::ops::batched::planner::hopper::Layout;
use crate::ops::gemm;
use crate::plan::{Launch, Plan};
use crate::{Card, DType};

impl Problem {
    pub(super) fn grouped(&self, card: &Card) -> Vec<Plan> {
        FAMILY.iter().filter_map(|member| self.grouped_with(member, card)).collect()
    }

    fn grouped_with(&self, member: &'static Member<Fp8<Grouped>>, card: &Card) -> Option<Plan> {
        let (count, mut plan) = (self.group_count(), Plan::new(member.kernel.info.name));
        let (first, group_bytes) = self.of_pairs(&mut plan, false, card)?;
        let (plain, c) = (gemm::Problem::dense(first.shape(), DType::Bf16, [false, true]), first.c);
        let mut products = Products::new(Cut::Rows, plain, [1, count], [[0; 2]; 3], self.call.offsets?.steps()[3]);
        (products.first, products.steps[1]) = (first, [0, group_bytes]);

        let layout = Layout::new(&products, member, [1, 1], card)?;
        let launch = layout.placed(Launch::of(member.kernel, [1; 3], move |arguments| {
            let mut batch = layout.bind(arguments)?;
            batch.scheduler.ends = Global::new(arguments.address(6));
            if batch.hopper.to.store != Store::Plain {
                let (size, bytes) = ([c.cols, c.rows].map(u64::from), c.dtype.size() as u32);
                let element = if bytes == 4 { MapType::F32 } else { MapType::Bf16 };
                let map = TensorMapSpec::new(arguments.address(2), element, size, &[c.row_bytes()], [128 / bytes, 16]);
                batch.hopper.maps[2] = arguments.tensor_map(&map)?;
            }
            Ok(Fp8 { pairs: Grouped { batch, count }, options: Options::UNSET })
        }));

        let tile = member.tile;
        let ([down, across, steps], (_, groups)) = (products.pieces([tile.m, tile.n, 64]), products.typical());
        let each_sm = (down * across * groups / f64::from(card.sms) + 0.3).max(1.0);
        // A consumer that has the tensor cores to itself leaves them idle while it adds.
        let cycles = f64::from(tile.m * tile.n / 32 + if tile.consumers == 1 { 200 } else { 50 });
        let (busy_us, memory_us) =
            (each_sm * (steps * cycles + 1000.0) / (0.85e3 * card.clock_ghz), products.memory_us(card));
        let us = 2.5 + busy_us.max(memory_us) + 0.1 * busy_us.min(memory_us);
        plan.push(self.completed::<Grouped>(launch).in_family("fp8_grouped"), us);
        Some(plan)
    }
}
