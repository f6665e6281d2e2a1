//! The part of the [cost model](super::cost) that follows the operands from memory to the SMs.

use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::layout::swizzle::ROW;

use super::cost::slowest;
use super::division::{Division, has_plain_columns};
use super::order::Order;
use super::stored;
use crate::Card;
use crate::ops::gemm::planner::{Model, Product};

/// A step's loads of A or B.
struct Loads {
    /// The rows of the fullest tile.
    most: f64,
    /// The rows that a block asks for, on average.
    asked: f64,
    /// What each counts for in L2.
    lines: f64,
    is_multicast: bool,
    /// TMA's time.
    copying: f64,
}

impl Loads {
    fn new(model: &Model, d: &Division, product: &Product, side: usize) -> Self {
        let ((view, mn_major), size) = (stored(product)[side], [d.tile.m, d.tile.n][side]);
        let (extent, depth, pieces) =
            (product.shape()[side], view.box_width(), f64::from(d.tile.pieces_of(view.dtype)[side]));
        let loaded = |rows: u32| f64::from(if mn_major { rows.next_multiple_of(depth) } else { rows });
        let (most, sharers) = (loaded(size.min(extent)), f64::from(d.layer[1 - side]));
        let fill = f64::from(extent).max(most) / (f64::from(d.tiles[side]) * f64::from(d.size()[side]));
        let second_tile = if mn_major && extent > size { u64::from(size) * view.dtype.size() as u64 } else { 0 };
        let alignment = 1 << (view.row_bytes() | second_tile | u64::from(ROW)).trailing_zeros();
        let boxes = if mn_major { most / f64::from(depth) } else { 1.0 };
        let turns = if side == 1 && d.loads_in_turns { sharers } else { 1.0 };
        let each_box =
            if mn_major { model.tma_slab } else { model.tma_box } + model.tma_multicast * f64::from(sharers > 1.0);
        let (odd_row, lines) = match alignment {
            ..32 => (model.row_on_16, model.l2_row_off_sector),
            32 => (model.row_on_32, model.l2_row_on_sector),
            64 => (0.0, model.l2_row_on_sector),
            _ => (0.0, 1.0),
        };
        // The last step's rows may run beyond k, and every step's last slab beyond a narrow operand.
        let in_last_step = f64::from(!product.a.cols.is_multiple_of(depth)) / f64::from(d.steps);
        let in_last_slab = f64::from(mn_major && extent < size && !extent.is_multiple_of(depth)) / boxes;
        let zeroing = model.zeroed_row * most * (in_last_step + in_last_slab).min(1.0) / sharers;
        let is_larger = side == usize::from(product.b.bytes() >= product.a.bytes());
        let is_read_again = is_larger && d.tiles[1 - side] > 1;
        let weights = [
            (is_read_again, model.l2_larger),
            (is_read_again && d.streamed(product).is_some(), model.l2_streamed),
            (mn_major, model.l2_slab),
            (sharers == 2.0, model.l2_to_two),
            (sharers == 4.0, model.l2_to_four),
            (d.layers > 1, model.l2_layered),
        ];
        let lines =
            weights.into_iter().fold(lines, |lines, (holds, weight)| if holds { lines * weight } else { lines });
        Self {
            most: pieces * most,
            asked: pieces * loaded(size) * fill / sharers,
            lines,
            is_multicast: sharers > 1.0,
            copying: pieces
                * (zeroing
                    + each_box * boxes / turns
                    + odd_row * most * if sharers > 1.0 { 1.0 / sharers } else { model.odd_row_alone }),
        }
    }
}

/// A division's loads of both operands.
pub(super) struct Traffic<'a> {
    model: &'a Model,
    d: &'a Division,
    loads: [Loads; 2],
}

impl<'a> Traffic<'a> {
    pub fn new(model: &'a Model, d: &'a Division, product: &Product) -> Self {
        Self { model, d, loads: [0, 1].map(|side| Loads::new(model, d, product, side)) }
    }

    /// The rows of the fullest stage.
    pub fn staged(&self) -> f64 {
        self.loads.iter().map(|loads| loads.most).sum()
    }

    /// The rows that a block asks for in a step.
    pub fn asked(&self) -> f64 {
        self.loads.iter().map(|loads| loads.asked).sum()
    }

    /// TMA's time for a step.
    pub fn copying(&self) -> f64 {
        self.loads.iter().map(|loads| loads.copying).sum()
    }

    /// The rows that L2 delivers for each block and step, in a wave of so many units that are `parts` to a tile.
    pub fn delivered(&self, units: u32, parts: u32) -> f64 {
        let ([high, wide], units, parts) = (self.d.tiles.map(f64::from), f64::from(units), f64::from(parts));
        let (tiles, neighbours) = ((units / parts).max(1.0), (units / self.model.l2_groups - 1.0).max(0.0));
        let down = high.min(tiles).min(f64::from(self.d.band).max(tiles / wide));
        let delivered = |(side, different): (usize, f64)| {
            let (loads, next) = (&self.loads[side], f64::from(side == 0 && self.d.order == Order::Across));
            let meeting = (self.model.l2_meeting * neighbours / different + self.model.l2_across * next) / parts;
            let merged = match self.d.order {
                Order::InStep => self.model.l2_in_step.min(1.0) * (1.0 - 1.0 / self.d.sharers_in_step()[side]),
                _ => self.model.l2_merged * meeting / (1.0 + meeting),
            };
            // The blocks that need a row share the cost of fetching it.
            let filled = self.model.l2_filled * loads.asked * different / tiles;
            filled
                + loads.asked
                    * loads.lines
                    * (1.0 - merged * if loads.is_multicast { self.model.l2_multicasts_meeting } else { 1.0 })
        };
        [down, (tiles / down).max(1.0)].into_iter().enumerate().map(delivered).sum()
    }

    /// The whole product's time if memory were the only limit.
    pub fn memory(&self, product: &Product, card: &Card) -> f64 {
        let (model, d, [m, n, _]) = (self.model, self.d, product.shape().map(f64::from));
        let [a, b] = [(0, product.a), (1, product.b)]
            .map(|(side, view)| view.bytes() * f64::from(d.tile.pieces_of(view.dtype)[side]));
        let ([rows, cols], band, slots) = (d.size().map(f64::from), f64::from(d.band), f64::from(d.slots));
        let tiles = f64::from(d.whole + d.cut());
        let per_wave = a * (band * rows / m).min(1.0) + b * (slots / band * cols / n).min(1.0);
        let read_again = (per_wave * tiles / slots - (a + b)).max(0.0) * ((a + b) / card.l2_bytes as f64).min(1.0);
        let steps = tiles * f64::from(d.layer[0] * d.layer[1]) * f64::from(d.steps);
        let delivered = steps * f64::from(ROW) * self.delivered(d.clusters(), if d.whole > 0 { 1 } else { d.parts });
        let written = match d.store {
            Store::Plain if has_plain_columns(product) => model.written_columns,
            Store::Plain if d.stores_one_by_one && d.tile.take_turns => model.written_singly_by_turns,
            Store::Plain if d.stores_one_by_one => model.written_singly,
            Store::Halves if d.is_turned => model.written_turned,
            Store::Halves if !d.tile.n.is_multiple_of(16) => model.written_off_sector,
            Store::Halves if !d.tile.n.is_multiple_of(64) => model.written_ragged,
            _ => model.written,
        };
        let written = written * if d.tile.take_turns && d.store != Store::Plain { model.written_by_turns } else { 1.0 };
        let extra = model.delivered_again * (delivered - (a + b)).max(0.0) + model.read_again * read_again;
        let grid = match d.blocks() {
            blocks if blocks <= card.sms / 2 => model.half_grid,
            blocks if blocks <= card.sms * 3 / 4 => model.uneven,
            _ => 1.0,
        };
        let factor = match d.blocks_per_cluster() {
            1 => grid * model.unclustered,
            2 => grid,
            _ if d.units() > d.slots => grid * model.large_clusters_in_waves,
            _ => grid * model.large_clusters,
        };
        let kept = if d.streamed(product).is_some() { model.beside_streamed } else { 1.0 };
        let bytes = factor * (a.max(b) + extra + kept * (a.min(b) + written * product.c.bytes()));
        let rates = [card.bandwidth * 1e3 * model.memory_share, f64::from(d.blocks()) * model.sm_rate];
        (slowest(rates.map(|rate| bytes / rate)) - model.fetched_early).max(0.0)
    }
}
