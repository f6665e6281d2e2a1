//! Says how the kernel is launched, and hands it to oxgemm's commands as the variant `own`.

use std::process::ExitCode;

use kernels::{GEMM, TILE};
use oxgemm::DType;
use oxgemm::own::{self, Card, Launch, Plan, Product};

/// oxgemm deals with empty products and with α = 0 itself.
fn plan(&product: &Product, _card: &Card) -> Vec<Plan> {
    let [m, n, _k] = product.shape();
    let grid = Launch::tiles(m.div_ceil(TILE), n.div_ceil(TILE));
    let launch = Launch::new(&GEMM, grid, move |addresses| product.bind(addresses));
    vec![launch.with_block([TILE, TILE, 1]).into()]
}

fn main() -> ExitCode {
    own::main(plan, &[DType::F32], oxgemm::include_ptx!())
}
