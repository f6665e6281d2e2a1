//! Plans for the kernels that use Hopper's tensor cores: `wgmma`, `hopper` and `split`.

mod choice;
mod copies;
mod correction;
mod cost;
mod division;
mod features;
mod order;
mod other;
mod split;
mod thin;
mod traffic;
pub(crate) mod whole;

use kernels_gpu::gemm::hopper::family::FAMILY;
use kernels_gpu::gemm::wgmma::{BOX, TILE, WGMMA_BF16, WGMMA_F16, Wgmma};
use kernels_gpu::layout::TileOrder;

use self::choice::Choice;
use self::copies::Copies;
use self::correction::Corrected;
pub use self::correction::Correction;
pub(crate) use self::other::plans_of_member;
pub(crate) use self::split::split;
use self::thin::thin;
use super::{Launch, Plan, Product, View};
use crate::{Card, DType};

/// Readable operands as they are stored, and whether that is along m or n rather than k.
fn stored(product: &Product) -> [(View, bool); 2] {
    [product.a, product.b.transposed()]
        .map(|view| if view.has_aligned_rows() { (view, false) } else { (view.transposed(), true) })
}

pub(crate) fn wgmma(product: &Product, card: &Card) -> Vec<Plan> {
    let kernel = if product.a.dtype == DType::F16 { &WGMMA_F16 } else { &WGMMA_BF16 };
    let mut plan = Plan::new(kernel.info.name);
    let product = Copies::NEEDED.append(&mut plan, product.with_c_by_rows(), card);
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
    plan.push(
        launch.in_family("wgmma"),
        product.flops() / (0.6e3 * card.f16_per_cycle * card.clock_ghz * f64::from(card.sms)),
    );
    vec![plan]
}

pub(crate) fn hopper(product: &Product, card: &Card) -> Vec<Plan> {
    let plans = Copies::all(product, card).flat_map(|copies| {
        let start = move || {
            let mut plan = Plan::default();
            let product = copies.append(&mut plan, *product, card);
            (plan, product)
        };
        let members = FAMILY.iter().filter(|member| member.dtype == product.a.dtype);
        let (packing, packed) = start();
        let choices = Choice::all(members, true, correction::reach(product, card), packed, card);
        Corrected::all(choices, packing.estimate_us, product, card).into_iter().map(move |corrected| {
            let ((mut plan, _), choice) = (start(), &corrected.choice);
            choice.append(&mut plan, stored(&choice.product), None, card, |hopper, _| hopper);
            corrected.apply(&mut plan);
            plan.label += copies.label(product);
            plan
        })
    });
    plans.collect()
}

/// Whether A is tf32 and contiguous along m, so that the consumers have to take it through their registers.
fn goes_through_registers(product: &Product) -> bool {
    product.a.dtype == DType::Tf32 && !product.a.has_aligned_rows()
}

/// Whether the same holds for B and n, so that they have to transpose it.
fn is_transposed(product: &Product) -> bool {
    goes_through_registers(&product.transposed())
}
