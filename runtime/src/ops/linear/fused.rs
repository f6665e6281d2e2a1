//! Plans for Hopper in which the kernel that multiplies applies the epilogue too.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::gemm::hopper::Tile;
use kernels_gpu::gemm::linear::Span;
use kernels_gpu::gemm::linear::fused::{Banks, Form, Fused, MOST_MATRICES};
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
        if if form.is_thin() { m > 2 * form.tile.n } else { !can_stage(problem, form) } {
            continue;
        }
        let (layout, product) = (Layout::of(problem, form, 0), if form.is_thin() { first.transposed() } else { first });
        let rest = Card { shared_per_block: card.shared_per_block.saturating_sub(layout.extra_bytes), ..card.clone() };
        let all = Whole::all(member, product, form.is_thin(), form.halves(), &rest).into_iter();
        choices.extend(all.map(|whole| (whole.estimate_us() + epilogue_us(problem, form, &whole, card), whole, form)));
    }
    choices.sort_by(|a, b| a.0.total_cmp(&b.0));
    choices.truncate(if best_only { 1 } else { usize::MAX });
    choices.into_iter().map(|(us, whole, form)| plan(problem, &whole, form, last.b.transposed(), us, card)).collect()
}

/// The places of the operands that are matrices.
fn matrices(problem: &Problem) -> impl Iterator<Item = usize> {
    let spans = (FIRST_OPERAND..).zip(problem.call.epilogue.0.operands);
    spans.filter(|&(place, &span)| span == Span::Elements && problem.slot(place).is_some()).map(|(place, _)| place)
}

fn keeps(problem: &Problem) -> bool {
    KEPT.iter().any(|&place| problem.slot(place).is_some())
}

/// Whether the wide tiles can take all of the epilogue's matrices through shared memory.
fn can_stage(problem: &Problem, form: Form) -> bool {
    // TMA loads whole chunks, and a half one would reach into what another block writes.
    let is_apart = form.covered().n.is_multiple_of(64) || !problem.call.in_place.contains(&true);
    let [m, n, _] = problem.shape.map(u64::from);
    let mut slots = [OUT].into_iter().chain(KEPT).chain(matrices(problem)).filter_map(|place| problem.slot(place));
    is_apart
        && matrices(problem).count() <= MOST_MATRICES
        && n.is_multiple_of(8)
        && slots.all(|slot| {
            slot.dtype == problem.dtype && slot.is_aligned(8) && (m == 1 || (n..1 << 39).contains(&slot.strides[0]))
        })
}

/// Where a call's banks lie in a tile's shared memory.
#[derive(Clone, Copy)]
struct Layout {
    banks: Banks,
    /// The bytes that follow the stages.
    extra_bytes: u32,
}

impl Layout {
    /// Banks take the room before the barriers, and what doesn't fit there goes to `stages_end`.
    fn of(problem: &Problem, form: Form, stages_end: u32) -> Self {
        let (bank, mut banks) = (form.tile.consumers * 4 * Tile::CHUNK_BYTES, Banks::default());
        let (mut before, mut extra_bytes) = (0, 0);
        let mut take = |bytes: u32| {
            let fits = before + bytes <= form.tile.barriers_at();
            let (start, used) = if fits { (0, &mut before) } else { (stages_end, &mut extra_bytes) };
            *used += bytes;
            start + *used - bytes
        };
        if !form.is_thin() {
            banks.out = take(bank);
            banks.kept = if keeps(problem) { take(bank) } else { 0 };
            banks.parked = [(); 2].map(|()| if Form::parks(form.tile) { take(bank) } else { 0 });
            banks.matrices.iter_mut().zip(matrices(problem)).for_each(|(place, _)| *place = take(bank));
            let vectors = problem.call.epilogue.0.operands.iter().filter(|&&span| span != Span::Elements).count();
            banks.vectors = take(2 * Banks::VECTOR_BYTES * vectors as u32);
        }
        Self { banks, extra_bytes }
    }
}

/// What the epilogue adds to a plain product's time.
fn epilogue_us(problem: &Problem, form: Form, whole: &Whole<Fused>, card: &Card) -> f64 {
    // A warp's time for a chunk, and what an activation and each further matrix add to it.
    const CHUNK_US: f64 = 0.2;
    const ACTIVATION_US: f64 = 0.4;
    const MATRIX_US: f64 = 0.5;
    // A long product is limited by power, and runs fastest in clusters of two blocks above each other.
    const LONG_US: f64 = 150.0;
    const OTHER_CLUSTERS: f64 = 0.04;
    if form.is_thin() {
        return 0.0;
    }
    let (tile, waves) = (form.tile, f64::from(whole.waves));
    let is_costly = problem.call.activation.is_some() || !problem.call.is_built_in();
    let others = matrices(problem).count() as f64 + f64::from(keeps(problem));
    let chunk_us = CHUNK_US + ACTIVATION_US * f64::from(is_costly) + MATRIX_US * others;
    let tile_us =
        chunk_us * f64::from(form.covered().n.div_ceil(64) * tile.m / 64) * if tile.n > 128 { 1.0 } else { 0.75 };
    let shown = if tile.take_turns { tile_us.max(waves * tile_us - whole.estimate_us()) } else { waves * tile_us };
    let clock =
        if whole.layer != [2, 1] && whole.estimate_us() > LONG_US { OTHER_CLUSTERS * whole.estimate_us() } else { 0.0 };
    (shown + clock).max(card.transfer_us(problem.epilogue_bytes()) - whole.estimate_us())
}

/// `up` is the up weight, if there is one.
fn plan(problem: &Problem, whole: &Whole<Fused>, form: Form, up: View, us: f64, card: &Card) -> Plan {
    let (stages, [m, n, _]) = (whole.stages, problem.shape);
    let stages_end = form.tile.stages_at() + stages * whole.stage_bytes;
    let Layout { banks, extra_bytes } = Layout::of(problem, form, stages_end);
    let (finish, side) = (problem.finish(form.is_thin()), usize::from(!form.is_thin()));
    let element = if problem.dtype == DType::F16 { MapType::F16 } else { MapType::Bf16 };
    let staged: Vec<_> =
        matrices(problem).filter(|_| !form.is_thin()).filter_map(|place| problem.slot(place)).collect();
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
        for (to, matrix) in p.matrices.iter_mut().zip(&staged) {
            *to = map(matrix.address(arguments), [n, m], matrix.strides[0].max(n.into()), 16)?;
        }
        (p.hopper.stages, p.finish, p.banks) = (Divisor::new(stages), finish(arguments), banks);
        Ok(())
    };
    let mut plan = whole.plan(card, Fused::around);
    let launch =
        Launch { shared_bytes: stages_end + extra_bytes, cost: None, ..plan.launches.remove(0) }.amended(amend);
    let launch = (launch.in_family(if form.is_thin() { "linear_thin" } else { "linear" }))
        .set(form.is_gated, Setting::On("gated"));
    plan.estimate_us = 0.0;
    plan.push(launch, us);
    plan
}
