//! Plans for the kernels that use Hopper's tensor cores: `wgmma`, `hopper` and `split`.

mod choice;
mod cost;
mod division;
mod split;

use kernels_gpu::gemm::hopper::family::FAMILY;
use kernels_gpu::gemm::wgmma::{BOX, TILE, WGMMA_BF16, WGMMA_F16, Wgmma};
use kernels_gpu::layout::TileOrder;

use self::choice::Choice;
pub(crate) use self::split::split;
use super::{Launch, Plan, Product, View};
use crate::{Card, DType};

/// Packs the operands that TMA and `wgmma` can't read where they are.
fn readable(plan: &mut Plan, product: Product, card: &Card) -> Product {
    let mut along_k = |view: View| match view.dtype {
        DType::Tf32 if view.has_aligned_rows() => view,
        DType::Tf32 => plan.tf32_rows(view, card),
        _ => plan.aligned(view, card),
    };
    Product { a: along_k(product.a), b: along_k(product.b.transposed()).transposed(), ..product }
}

/// Readable operands as they are stored, and whether that is along m or n rather than k.
fn stored(product: &Product) -> [(View, bool); 2] {
    [product.a, product.b.transposed()]
        .map(|view| if view.has_aligned_rows() { (view, false) } else { (view.transposed(), true) })
}

pub(crate) fn wgmma(product: &Product, card: &Card) -> Vec<Plan> {
    let kernel = if product.a.dtype == DType::F16 { &WGMMA_F16 } else { &WGMMA_BF16 };
    let mut plan = Plan::new(kernel.info.name);
    let product = readable(&mut plan, product.with_c_by_rows(), card);
    let ([m, n, k], [(a, a_mn), (b, b_mn)]) = (product.shape(), stored(&product));
    let (rows, cols) = (m.div_ceil(TILE[0]), n.div_ceil(TILE[1]));
    let launch = Launch::try_new(kernel, Launch::tiles(rows, cols), move |bindings| {
        Ok(Wgmma {
            a: a.tensor_map(BOX, bindings)?,
            b: b.tensor_map(BOX, bindings)?,
            c: product.c.output(bindings),
            order: TileOrder::new(rows, cols, 16),
            steps: k.div_ceil(BOX),
            mn_major: [a_mn, b_mn],
        })
    });
    plan.push(launch, product.flops() / (0.6e3 * card.f16_per_cycle * card.clock_ghz * f64::from(card.sms)));
    vec![plan]
}

pub(crate) fn hopper(product: &Product, card: &Card) -> Vec<Plan> {
    let start = || {
        let mut plan = Plan::default();
        let product = readable(&mut plan, *product, card);
        (plan, product)
    };
    let members = FAMILY.iter().filter(|member| member.dtype == product.a.dtype);
    let plan = |choice: Choice<_>| {
        let (mut plan, _) = start();
        choice.append(&mut plan, stored(&choice.product), None, card, |hopper, _| hopper);
        plan
    };
    Choice::all(members, start().1, card).into_iter().map(plan).collect()
}
