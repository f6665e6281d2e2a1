//! Plans for Hopper in which the kernel that multiplies applies the epilogue too.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::gemm::hopper::Tile;
use kernels_gpu::gemm::linear::Span;
use kernels_gpu::gemm::linear::fused::{Banks, Form, Fused};
use kernels_gpu::layout::Divisor;

use super::Problem;
use super::call::{FIRST_OPERAND, KEPT, OUT, UP, WEIGHT};
use crate::ops::gemm::{Product, View, Whole};
use crate::plan::{Arguments, Launch, Plan, Setting};
use crate::{Card, DType, Result};

pub(super) fn plans(problem: &Problem, card: &Card, best_only: bool) -> Vec<Plan> {
    let ([m, n, k], is_gated) = (problem.shape, problem.weights().len() == 2);
    let product = |weight| Product::of(&problem.product(weight, problem.out()));
    let (first, last) = (product(WEIGHT), product(if is_gated { UP } else { WEIGHT }));
    // Whether TMA can read it along its rows, and along its columns.
    let ways = |view: View| [view.has_aligned_rows(), view.transposed().has_aligned_rows()];
    let is_readable =
        [first.a, first.b].iter().all(|&view| ways(view).contains(&true)) && ways(first.b) == ways(last.b);
    if !card.has(90) || k == 0 || m.max(n) >= 1 << 30 || !is_readable {
        return Vec::new();
    }
    let mut choices = Vec::new();
    let members = problem.call.epilogue.0.fused[usize::from(is_gated)].iter().copied().flatten();
    for member in members.filter(|member| member.dtype == problem.dtype) {
        let form = Form { tile: member.tile, is_gated };
        if if form.is_thin() { m > 2 * form.tile.n } else { !can_stage(problem) } {
            continue;
        }
        let (layout, product) = (Layout::of(problem, form), if form.is_thin() { first.transposed() } else { first });
        let rest =
            Card { shared_per_block: card.shared_per_block.saturating_sub(layout.extra_bytes()), ..card.clone() };
        let all = Whole::all(member, product, form.is_thin(), form.halves(), &rest).into_iter();
        choices.extend(all.map(|whole| (whole.estimate_us + epilogue_us(problem, form, &whole, card), whole, layout)));
    }
    choices.sort_by(|a, b| a.0.total_cmp(&b.0));
    choices.truncate(if best_only { 1 } else { usize::MAX });
    choices
        .into_iter()
        .map(|(us, whole, layout)| plan(problem, &whole, layout, last.b.transposed(), us, card))
        .collect()
}

/// The places of the operands that are matrices.
fn matrices(problem: &Problem) -> impl Iterator<Item = usize> {
    let spans = (FIRST_OPERAND..).zip(problem.call.epilogue.0.operands);
    spans.filter(|&(place, &span)| span == Span::Elements && problem.slot(place).is_some()).map(|(place, _)| place)
}

fn staged_besides_output(problem: &Problem) -> u32 {
    (KEPT.iter().filter_map(|&place| problem.slot(place)).count() + matrices(problem).count()) as u32
}

/// Whether the wide tiles can take all of the epilogue's matrices through shared memory.
fn can_stage(problem: &Problem) -> bool {
    let [m, n, _] = problem.shape.map(u64::from);
    let mut slots = [OUT].into_iter().chain(KEPT).chain(matrices(problem)).filter_map(|place| problem.slot(place));
    n.is_multiple_of(8)
        && slots.all(|slot| {
            slot.dtype == problem.dtype && slot.is_aligned(8) && (m == 1 || (n..1 << 39).contains(&slot.strides[0]))
        })
}

/// The banks of shared memory that a call needs in a tile.
#[derive(Clone, Copy)]
struct Layout {
    form: Form,
    needed: u32,
}

impl Layout {
    fn of(problem: &Problem, form: Form) -> Self {
        let needed = 1 + staged_besides_output(problem) + 2 * u32::from(Form::parks(form.tile));
        Self { form, needed: if form.is_thin() { 0 } else { needed } }
    }

    fn bank_bytes(&self) -> u32 {
        self.form.tile.consumers * 4 * Tile::CHUNK_BYTES
    }

    /// Those that don't fit before the barriers follow the stages.
    fn extra_bytes(&self) -> u32 {
        (self.needed * self.bank_bytes()).saturating_sub(self.form.tile.barriers_at())
    }

    /// Where they are, and all the shared memory. The output gets a second if there is room.
    fn place(&self, problem: &Problem, stages_end: u32, card: &Card) -> (Banks, u32) {
        let (size, mut banks) = (self.bank_bytes(), Banks::default());
        if self.needed == 0 {
            return (banks, stages_end);
        }
        let before = (0..self.form.tile.barriers_at() / size).map(|nth| nth * size);
        let mut free = before.chain((0..).map(|nth| stages_end + nth * size));
        let mut take = || free.next().unwrap_or_default();
        for (bank, place) in banks.kept.iter_mut().zip(KEPT) {
            *bank = problem.slot(place).map_or(0, |_| take());
        }
        matrices(problem).for_each(|place| banks.operands[place - FIRST_OPERAND] = take());
        if Form::parks(self.form.tile) {
            banks.parked = [take(), take()];
        }
        let [first, second] = [take(), take()];
        banks.out = [first, if second + size <= card.shared_per_block { second } else { first }];
        (banks, stages_end.max(banks.out[1] + size))
    }
}

/// What the epilogue adds to a plain product's time.
fn epilogue_us(problem: &Problem, form: Form, whole: &Whole<Fused>, card: &Card) -> f64 {
    /// A warp's time for 32 columns, without and with an activation, and what each matrix adds.
    const HALF_CHUNK_US: [f64; 3] = [0.08, 0.22, 0.08];
    if form.is_thin() {
        return 0.0;
    }
    let (tile, others) = (form.tile, staged_besides_output(problem));
    let is_costly = problem.call.activation.is_some() || !problem.call.is_built_in();
    let half_us = HALF_CHUNK_US[usize::from(is_costly)] + HALF_CHUNK_US[2] * f64::from(others);
    let tile_us = half_us * f64::from(form.covered().n / 32 * tile.m / 64) * if tile.take_turns { 1.0 } else { 0.75 };
    let waves = f64::from(whole.waves);
    let shown = if tile.take_turns { tile_us.max(waves * tile_us - whole.estimate_us) } else { waves * tile_us };
    let floor = card.transfer_us(problem.epilogue_bytes());
    shown.max(floor - whole.estimate_us)
}

/// `up` is the up weight, if there is one.
fn plan(problem: &Problem, whole: &Whole<Fused>, layout: Layout, up: View, us: f64, card: &Card) -> Plan {
    let (form, stages, [m, n, _]) = (layout.form, whole.stages, problem.shape);
    let (banks, shared_bytes) = layout.place(problem, form.tile.stages_at() + stages * whole.stage_bytes, card);
    let (finish, side) = (problem.finish(form.is_thin()), usize::from(!form.is_thin()));
    let element = if problem.dtype == DType::F16 { MapType::F16 } else { MapType::Bf16 };
    let matrix = matrices(problem).next().and_then(|place| problem.slot(place)).filter(|_| !form.is_thin());
    let amend = move |p: &mut Fused, arguments: &Arguments| -> Result<()> {
        let map = |address: u64, size: [u32; 2], stride: u64, box_rows: u32| match box_rows {
            0 => Ok(TensorMap::default()),
            _ => arguments.tensor_map(&TensorMapSpec::new(
                address,
                element,
                size.map(u64::from),
                &[2 * stride],
                [64, box_rows],
            )),
        };
        if form.is_gated {
            let loading = p.hopper.operands[side];
            let (up, left_over) = if loading.mn_major { (up.transposed(), 0) } else { (up, n % loading.box_rows) };
            let map = |box_rows| map(arguments.address(UP), [up.cols, up.rows], up.row_stride, box_rows);
            p.up = [map(loading.box_rows)?, map(left_over)?];
        }
        if let Some(matrix) = matrix {
            p.matrix = map(matrix.address(arguments), [n, m], matrix.strides[0].max(n.into()), 16)?;
        }
        (p.hopper.stages, p.finish, p.banks) = (Divisor::new(stages), finish(arguments), banks);
        Ok(())
    };
    let mut plan = whole.plan(card, Fused::around);
    let launch = Launch { shared_bytes, cost: None, ..plan.launches.remove(0) }.amended(amend);
    let launch = (launch.in_family(if form.is_thin() { "linear_thin" } else { "linear" }))
        .set(form.is_gated, Setting::On("gated"))
        .set(layout.needed > 0 && banks.out[0] == banks.out[1], Setting::On("one-bank"));
    plan.estimate_us = 0.0;
    plan.push(launch, us);
    plan
}
