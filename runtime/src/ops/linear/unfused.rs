//! Plans for any card: plain products that leave f32 sums, and a pass that applies the epilogue.

use kernels_gpu::gemm::Gate;
use kernels_gpu::gemm::linear::pass::Pass;
use kernels_gpu::layout::{Divisor, TileOrder};

use super::Problem;
use super::call::{FIRST_OPERAND, OUT, UP, WEIGHT, X};
use super::layer::Slot;
use crate::op::Plannable;
use crate::ops::gemm::{self, Model, Partials, Place};
use crate::plan::{Launch, Plan, Role, Setting};
use crate::{Card, DType, Result};

pub(super) fn plans(problem: &Problem, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
    if let Some(product) = as_plain_product(problem) {
        let scalars = [1.0, if product.beta_is_zero { 0.0 } else { 1.0 }, 0.0, 0.0];
        let adopt = |inner: Plan| {
            let mut plan = Plan::new(&inner.label);
            plan.nest(inner, scalars, |arguments| [X, WEIGHT, OUT].map(|place| arguments.address(place)));
            plan
        };
        return Ok(shortlist(&product, card, best_only)?.into_iter().map(adopt).collect());
    }
    if problem.shape[2] == 0 {
        // The pass reads no sums, but must be told whether there is a second.
        let mut plan = Plan::new("epilogue");
        let sums = problem.weights().iter().map(|_| problem.out()).collect::<Vec<_>>();
        append_pass(&mut plan, problem, &Sums { parts: 0, ..Sums::whole(problem, &sums) }, card);
        return Ok(vec![plan]);
    }
    let into = whole_sums(problem, &mut Plan::default());
    let mut products = Vec::new();
    for (&weight, &into) in problem.weights().iter().zip(&into) {
        products.push(shortlist(&problem.product(weight, into), card, best_only)?.into_iter());
    }
    let next = || products.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
    Ok(std::iter::from_fn(next).map(|products| followed_by_pass(problem, products, card)).collect())
}

/// The product that does it all, if nothing is asked for but perhaps to add to the output.
pub(super) fn as_plain_product(problem: &Problem) -> Option<gemm::Problem> {
    let call = &problem.call;
    let is_plain = call.is_built_in() && call.activation.is_none() && call.tensors[UP..].iter().all(Option::is_none);
    let beta_is_zero = problem.slot(FIRST_OPERAND + 1).is_none();
    is_plain.then(|| gemm::Problem { beta_is_zero, ..problem.product(WEIGHT, problem.out()) })
}

/// A product's best plan. Unless that is all that is wanted, the one that needs the least scratch memory follows.
fn shortlist(product: &gemm::Problem, card: &Card, best_only: bool) -> Result<Vec<Plan>> {
    let mut plans = product.plans(gemm::Variant::Auto, card, best_only)?;
    let leanest = plans.split_off(1).into_iter().min_by_key(|plan| plan.scratch_bytes);
    plans.extend(leanest.filter(|_| !best_only));
    Ok(plans)
}

/// Where each product leaves its sums: in the output if that can hold them, and else in scratch memory.
fn whole_sums(problem: &Problem, plan: &mut Plan) -> Vec<Slot> {
    let ([m, n, _], by_columns, out) = (problem.shape.map(u64::from), problem.is_by_columns(), problem.out());
    let [lines, stride] = if by_columns { [n, m.next_multiple_of(4)] } else { [m, n.next_multiple_of(4)] };
    let slot = |&weight: &usize| {
        if weight == WEIGHT && out.dtype == DType::F32 && !problem.call.in_place.contains(&true) {
            return out;
        }
        let offset = plan.reserve((lines * stride).saturating_mul(4));
        Slot { place: None, offset, dtype: DType::F32, strides: [stride, 1] }.transposed_if(by_columns)
    };
    problem.weights().iter().map(slot).collect()
}

/// The partial sums that a product's last launch adds up, if they are all of its sums, and whether their rows are the
/// output's columns.
fn partials_of(problem: &Problem, product: &Plan, into: Slot) -> Option<(Partials, bool)> {
    let (partials, c) = product.launches.last()?.detail.as_ref()?.downcast_ref::<(Partials, gemm::View)>()?;
    let [m, n, _] = problem.shape;
    let is_transposed = if m == n { c.row_stride != into.strides[0] } else { c.rows != m };
    (partials.tiles[0] == 0).then_some((*partials, is_transposed))
}

fn followed_by_pass(problem: &Problem, products: Vec<Plan>, card: &Card) -> Plan {
    let mut plan = Plan::new(format!("{} + epilogue", products[0].label));
    let into = whole_sums(problem, &mut plan);
    // The pass can stand in for the products' reductions, if they are cut alike.
    let cuts: Vec<_> = products.iter().zip(&into).map(|(product, &into)| partials_of(problem, product, into)).collect();
    let are_alike =
        products.iter().all(|product| product.label == products[0].label) && cuts.iter().all(Option::is_some);
    let mut sums = cuts[0].filter(|_| are_alike).map_or(Sums::whole(problem, &into), |(partials, is_transposed)| {
        let Partials { tile, parts, order, tiles: [_, tiles], .. } = partials;
        Sums { first: [None; 2], parts, tile, order, tiles, is_transposed }
    });
    for (side, mut product) in products.into_iter().enumerate() {
        let (weight, into) = (problem.weights()[side], into[side]);
        product.launches.truncate(product.launches.len() - usize::from(are_alike));
        let start = plan.nest(product, [1.0, 0.0, 0.0, 0.0], move |arguments| {
            [arguments.address(X), arguments.address(weight), into.address(arguments)]
        });
        if let Some((Partials { place: Place::Scratch(offset), tile, .. }, _)) = cuts[side].filter(|_| are_alike) {
            let strides = [tile[1].into(), 1];
            sums.first[side] = Some(Slot { place: None, offset: start + offset, dtype: DType::F32, strides });
        }
    }
    append_pass(&mut plan, problem, &sums, card);
    plan
}

/// What a pass reads. Rows and columns are its own.
pub(super) struct Sums {
    /// The first part of each product's first tile.
    first: [Option<Slot>; 2],
    parts: u32,
    /// A tile's rows and columns.
    tile: [u32; 2],
    order: TileOrder,
    tiles: u32,
    is_transposed: bool,
}

impl Sums {
    fn whole(problem: &Problem, slots: &[Slot]) -> Self {
        let ([m, n, _], is_transposed) = (problem.shape, problem.is_by_columns());
        let first = [0, 1].map(|i| slots.get(i).map(|slot| slot.transposed_if(is_transposed)));
        let tile = if is_transposed { [n, m] } else { [m, n] };
        Self { first, parts: 1, tile, order: TileOrder::new(1, 1, 1), tiles: 1, is_transposed }
    }
}

fn append_pass(plan: &mut Plan, problem: &Problem, sums: &Sums, card: &Card) {
    let Sums { first, parts, tile: [rows, cols], order, tiles, is_transposed } = *sums;
    let kernel = problem.call.epilogue.0.passes[usize::from(card.has(90))];
    let (quads, finish) = (Divisor::new(cols.div_ceil(4)), problem.finish(is_transposed));
    // Threads are numbered in 32 bits. More of them give a grid that no card has.
    let blocks = rows.checked_mul(quads.get()).map_or(u32::MAX, |threads| threads.div_ceil(kernel.info.needs.threads));
    let launch = Launch::of(kernel, [blocks, tiles, 1], move |arguments| {
        let sums = first.map(|slot| Slot::bind(slot, arguments));
        Ok(Pass { sums, parts, rows, quads, order, finish: finish(arguments), gate: Gate::OPEN })
    });
    let ([m, n, _], model) = (problem.shape.map(f64::from), Model::FITTED);
    let read = 4.0 * m * n * f64::from(parts) * problem.weights().len() as f64;
    let us = match parts > 1 {
        true => model.reduction + (read + problem.epilogue_bytes()) / model.reduction_rate,
        false => model.pass + model.partials * card.transfer_us(read + problem.epilogue_bytes()),
    };
    let launch = (launch.overlapping().in_role(Role::Reduce).in_family("linear_pass"))
        .set(parts > 1, Setting::Parts("split-k", parts))
        .set(is_transposed, Setting::On("transposed"));
    plan.push(launch, us);
}
