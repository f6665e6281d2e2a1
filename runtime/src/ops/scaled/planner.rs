//! The plans for a problem, in order.

use kernels_gpu::gemm::fp8::widening::{self, TILE, Widening};
use kernels_gpu::layout::Divisor;

use super::operands::matrix;
use super::{Call, Problem};
use crate::op::{Effort, Plannable};
use crate::plan::{Launch, Plan, Setting};
use crate::{Card, Error, Result};

impl Plannable for Problem {
    type Op = Call;
    type Variant = ();

    fn example(&self) -> Call {
        self.call
    }

    fn plans(&self, (): (), card: &Card, best_only: bool) -> Result<Vec<Plan>> {
        if self.call.out.extents().contains(&0) {
            return Ok(vec![Plan::new("nothing")]);
        }
        let mut plans = vec![self.widening(card)];
        let excess = plans[0].launches[0].excess(card).unwrap_or_default();
        if card.has(90) && self.shape()[2] > 0 && self.group_count() > 0 {
            plans.extend(if self.call.offsets.is_some() { self.grouped(card) } else { self.hopper(card, best_only) });
        }
        plans.retain(|plan| plan.launches.iter().all(|launch| launch.fits(card)));
        if plans.is_empty() {
            return Err(Error::lacking(format!("the {} can't multiply {}: that {excess}", card.name, self.sizes())));
        }
        plans.sort_by(|a, b| a.estimate_us.total_cmp(&b.estimate_us));
        Ok(plans)
    }

    fn effort(&self, plan: &Plan) -> Effort {
        let [m, n, k] = self.shape().map(|size| f64::from(size.max(128)));
        let products = (m + 128.0 * f64::from(self.group_count())) * n * k;
        let on_hopper = plan.main_kernel().is_some_and(|kernel| kernel.needs.arch == 90);
        let nanoseconds = if on_hopper { 1.0 } else { 4.0 } * products + 100.0 * m * n;
        Effort { seconds: nanoseconds * 1e-9, most_instructions: (8.0 * products) as u64 }
    }

    fn sizes(&self) -> String {
        self.shape().map(|size| size.to_string()).join("x")
    }
}

impl Problem {
    /// Any problem on any card, without scratch memory.
    fn widening(&self, card: &Card) -> Plan {
        let (problem, [m, n, _], has_groups) = (*self, self.shape(), self.call.offsets.is_some());
        // Each group may leave a tile partly empty.
        let down = m.div_ceil(TILE) + if has_groups { self.group_count().min(m) } else { 0 };
        let across = Divisor::new(n.div_ceil(TILE));
        let launch = Launch::of(&widening::KERNEL, Launch::tiles(down, across.get()), move |arguments| {
            let [a, b] = problem.along_k();
            Ok(Widening {
                operands: [matrix(&a, arguments.address(0)), matrix(&b, arguments.address(1))],
                group_stride: b.steps()[1],
                c: problem.output(arguments),
                factors: problem.factors(arguments),
                groups: problem.groups(arguments),
                across,
            })
        });
        let mut plan = Plan::new(widening::KERNEL.info.name);
        let blocks = f64::from(launch.grid[0]);
        let step_us = 4.0 * (blocks / f64::from(3 * card.sms)).max(1.0);
        let us = 4.0 + step_us * f64::from(self.shape()[2].div_ceil(128));
        plan.push(launch.set(has_groups, Setting::On("groups")), us);
        plan
    }
}
