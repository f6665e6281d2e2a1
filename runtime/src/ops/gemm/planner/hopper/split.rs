//! Plans for `split`: cut A, cut B, judge the data, and then both forms of the product, of which one does nothing.

use kernels_gpu::gemm::split::cut::{CUT_COLUMNS, CUT_ROWS, Cut, DEPTH, Line, SCAN_COLUMNS, WIDTH};
use kernels_gpu::gemm::split::verdict::{VERDICT, Verdict};
use kernels_gpu::gemm::split::{FAMILY, Split};

use super::choice::Choice;
use super::stored;
use crate::ops::gemm::planner::{Bindings, Launch, Model, Place, Plan, Product, View, simt};
use crate::plan::Role;
use crate::{Card, DType};

/// An operand after cutting, with its lines as rows.
#[derive(Clone, Copy)]
struct Pieces {
    /// The high pieces.
    high: View,
    /// The row at which the low pieces would follow them.
    low: u32,
    lines: Place,
}

impl Pieces {
    /// The high and the low pieces as one matrix, so that one tensor map serves both.
    fn both(&self) -> View {
        View { rows: self.low + self.high.rows, ..self.high }
    }
}

/// Appends the launches that cut an operand whose lines are its rows.
fn cut(plan: &mut Plan, operand: View, card: &Card) -> Pieces {
    let by_rows = operand.is_by_rows();
    let from = if by_rows { operand } else { operand.transposed() };
    let (rows, cols) = (from.rows, from.cols.next_multiple_of(64));
    // The low pieces lie further along m or n. A tile that runs into them spoils only sums beyond C's edge.
    let (row_stride, low) = if by_rows { (u64::from(cols), rows) } else { (2 * u64::from(cols), cols) };
    let low_bytes = 2 * u64::from(low) * if by_rows { row_stride } else { 1 };
    let place = plan.scratch(4 * u64::from(rows) * u64::from(cols));
    let high = View { place, dtype: DType::F16, row_stride, col_stride: 1, alignment: 16, ..from };
    let lines = plan.scratch(u64::from(operand.rows) * size_of::<Line>() as u64);

    // Enough bands for three blocks an SM, but not so many that reading their results costs more than it gains.
    let across = cols.div_ceil(WIDTH);
    let band = rows.div_ceil((3 * card.sms / across).clamp(1, 128)).next_multiple_of(4 * DEPTH);
    let bands = rows.div_ceil(band);
    let largest = plan.scratch(if by_rows { 0 } else { 4 * u64::from(bands) * u64::from(cols) });
    let params = move |bindings: &Bindings| Cut {
        from: from.bind(bindings),
        high: View { cols, ..high }.bind(bindings),
        low: place.bind::<u8>(bindings).at(low_bytes).cast(),
        lines: lines.bind(bindings),
        largest: largest.bind(bindings),
        band,
    };

    let read_us = move |card: &Card| card.transfer_us(from.bytes());
    if by_rows {
        // A thread holds 16 elements.
        let width = from.cols.div_ceil(16).next_multiple_of(32).min(1024);
        let depth = (256 / width).max(1);
        let launch = Launch::new(&CUT_ROWS, [rows.div_ceil(depth), 1, 1], params).with_block([width, depth, 1]);
        let blocks = f64::from(launch.grid[0]);
        plan.push_modelled(launch.overlapping().in_role(Role::Prepare), card, move |model, card| {
            let passes = if from.cols > 16 * width { model.cut_long_rows } else { model.cut_short_rows };
            model.pass + passes * read_us(card) * (model.cut_blocks / blocks).max(1.0)
        });
    } else {
        for (kernel, is_scan) in [(&SCAN_COLUMNS, true), (&CUT_COLUMNS, false)] {
            let launch = Launch::new(kernel, [across, bands, 1], params).with_block([32, DEPTH, 1]);
            plan.push_modelled(launch.overlapping().in_role(Role::Prepare), card, move |model, card| {
                model.pass + if is_scan { model.scan_columns } else { model.cut_columns } * read_us(card)
            });
        }
    }
    Pieces { high: if by_rows { high } else { high.transposed() }, low, lines }
}

/// The launches before the product. Returns the pieces of A and Bᵀ, and the gates of the fast and the safe form.
fn prepare(product: &Product, card: &Card) -> (Plan, [Pieces; 2], [Place; 2]) {
    let (mut plan, [m, n, k]) = (Plan::default(), product.shape());
    let pieces = [product.a, product.b.transposed()].map(|operand| cut(&mut plan, operand, card));
    let gates = [Place::Scratch(plan.scratch_bytes), Place::Scratch(plan.scratch_bytes + 4)];
    plan.scratch(8);
    let launch = Launch::new(&VERDICT, [1; 3], move |bindings| Verdict {
        lines: pieces.map(|pieces| pieces.lines.bind(bindings)),
        counts: [m, n],
        k,
        gates: gates[0].bind(bindings),
    });
    let threads = m.max(n).div_ceil(4).next_multiple_of(32).min(1024);
    let cost = move |model: &Model, _: &Card| model.pass + (f64::from(m) + f64::from(n)) / model.verdict_rate;
    plan.push_modelled(launch.with_block([threads, 1, 1]).overlapping().in_role(Role::Prepare), card, cost);
    (plan, pieces, gates)
}

pub(crate) fn split(product: &Product, card: &Card) -> Vec<Plan> {
    let product = product.with_c_by_rows();
    if product.c.rows.max(product.c.cols) > 1 << 29 {
        // The low pieces would lie beyond TMA's coordinates, and C is too thin for tensor cores to gain anything.
        return simt::plans(&product, card);
    }
    let (_, [a, b], _) = prepare(&product, card);
    let plan = |choice: Choice<Split>| {
        let (mut plan, _, [fast, safe]) = prepare(&product, card);
        let [a, b] = if choice.swapped { [b, a] } else { [a, b] };
        let operands = stored(&Product { a: a.both(), b: b.both().transposed(), ..choice.product });
        choice.append(&mut plan, operands, Some(fast), card, move |hopper, bindings| Split {
            hopper,
            low: [a.low, b.low],
            lines: [a.lines.bind(bindings), b.lines.bind(bindings)],
            gate: Place::gate(Some(fast), bindings),
        });
        simt::gated(&mut plan, &product, safe, card);
        plan
    };
    let halves = Product { a: a.high, b: b.high.transposed(), ..product };
    Choice::all(FAMILY.iter(), false, 1.0, halves, card)
        .into_iter()
        .map(plan)
        .chain(super::thin(&product, card))
        .collect()
}
