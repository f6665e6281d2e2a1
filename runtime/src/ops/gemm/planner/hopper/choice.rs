//! The ways to run a kernel of the `hopper` family, and the launch that follows from each.

use kernels_gpu::device::Global;
use kernels_gpu::device::tma::{Caching, TensorMap};
use kernels_gpu::gemm::hopper::epilogue::{Destination, Store};
use kernels_gpu::gemm::hopper::family::Member;
use kernels_gpu::gemm::hopper::producer::Operand;
use kernels_gpu::gemm::hopper::schedule::Schedule;
use kernels_gpu::gemm::hopper::{Hopper, Tile};
use kernels_gpu::layout::{Divisor, TileOrder};

use super::division::{Division, has_plain_columns};
use super::order::Order;
use super::{cost, goes_through_registers, is_transposed, stored};
use crate::Card;
use crate::ops::gemm::planner::{Bindings, Launch, Model, Partials, Place, Plan, Product, View};
use crate::plan::Setting;

/// A kernel with its settings.
pub(super) struct Choice<P: 'static> {
    pub member: &'static Member<P>,
    /// Readable operands, in the roles that the kernel gives them.
    pub product: Product,
    /// Whether those are Bᵀ and Aᵀ, with C stored down its columns.
    pub swapped: bool,
    pub division: Division,
    /// By the formulas alone, and as a plain product.
    pub estimate_us: f64,
}

/// Whether a tile is worth weighing for a product, which may be the caller's on its side.
fn suits(tile: &Tile, product: &Product, swapped: bool, narrows: bool) -> bool {
    let [m, n, _] = product.shape();
    let tiles = |rows: u32, cols: u32| u64::from(rows.div_ceil(tile.m)) * u64::from(cols.div_ceil(tile.n));
    // `wgmma` has 64 rows, but its columns may be few and come in finer steps.
    let fits_better = tiles(m, n) < tiles(n, m) || (narrows && !stored(product)[1].1);
    let side_suits = !swapped || (n < m && n <= 2 * tile.n) || (has_plain_columns(product) && fits_better);
    // Only A can go through registers, so a single operand that has to decides the side.
    match (goes_through_registers(product), is_transposed(product)) {
        (false, false) => side_suits,
        (true, true) => side_suits && tile.can_transpose_b(),
        (is_a, _) => is_a,
    }
}

impl<P: Copy> Choice<P> {
    /// Every sensible choice for readable operands, or if only the best is wanted, those within `reach` times its time.
    ///
    /// `is_own` says whether the members are of the `hopper` family itself, and so may leave out columns and turn stores.
    pub fn all(
        members: impl Iterator<Item = &'static Member<P>>,
        is_own: bool,
        reach: f64,
        product: Product,
        card: &Card,
    ) -> Vec<Self> {
        let by_rows = product.with_c_by_rows();
        let sides = members.flat_map(|member| {
            let sides = [(by_rows, false), (by_rows.transposed(), true)].into_iter();
            let narrows = is_own && member.tile.most_left_out(member.dtype) > 0;
            let sides = sides.filter(move |(product, swapped)| suits(&member.tile, product, *swapped, narrows));
            sides.map(move |(product, swapped)| (member, product, swapped))
        });
        Self::weighed(sides, is_own, reach, card)
    }

    /// The same for some kernels, each with its operands and whether those are swapped.
    pub fn among(sides: impl Iterator<Item = (&'static Member<P>, Product, bool)>, card: &Card) -> Vec<Self> {
        Self::weighed(sides, false, 1.0, card)
    }

    fn weighed(
        sides: impl Iterator<Item = (&'static Member<P>, Product, bool)>,
        is_own: bool,
        reach: f64,
        card: &Card,
    ) -> Vec<Self> {
        let (mut choices, mut least_us) = (Vec::new(), f64::INFINITY);
        for (member, product, swapped) in sides {
            let most_left_out = if is_own { member.tile.most_left_out(member.dtype) } else { 0 };
            for division in Division::narrowed(member.tile, most_left_out, &product, card) {
                if product.best_only && cost::at_least(&Model::FITTED, &division) >= reach * least_us {
                    continue;
                }
                let mut weigh = |division: Division| {
                    let estimate_us = cost::microseconds(&Model::FITTED, &division, &product, card);
                    if !product.best_only || estimate_us < reach * least_us {
                        choices.push(Self { member, product, swapped, division, estimate_us });
                        least_us = least_us.min(estimate_us);
                    }
                };
                if is_own {
                    division.by_own(&member.tile, &product).orders(&product, reach > 1.0).for_each(weigh);
                } else {
                    weigh(division);
                }
            }
        }
        choices.retain(|choice| !choice.product.best_only || choice.estimate_us <= reach * least_us);
        choices
    }

    fn label(&self) -> String {
        let Division { layer: [high, wide], layers, parts, whole, .. } = self.division;
        let mut label = self.member.kernel.info.name.to_owned();
        if self.division.left_out > 0 {
            label += &format!(" width {}", self.division.tile.n);
        }
        if self.swapped {
            label += " swapped";
        }
        if goes_through_registers(&self.product) {
            label += if is_transposed(&self.product) { " both-unpacked" } else { " unpacked" };
        }
        if layers > 1 {
            label += &format!(" cluster {high}x{wide}x{layers}");
        } else if high * wide > 1 {
            label += &format!(" cluster {high}x{wide}");
        }
        if parts > 1 {
            label += &format!(" {} {parts}", if whole > 0 { "tail-split" } else { "split-k" });
        }
        match self.division.order {
            Order::Down => label,
            Order::Across => label + " across",
            Order::InStep => label + " in-step",
        }
    }

    /// How L2 should treat A, B and C.
    fn caching(&self, card: &Card) -> [Caching; 3] {
        let mut caching = [Caching::Normal; 3];
        if let Some(side) = self.division.streamed(&self.product) {
            caching[side] = Caching::EvictFirst;
        }
        // Such a C can't stay for the next kernel anyway, and would push the operands out.
        if self.product.c.bytes() > card.l2_bytes as f64 / 2.0 {
            caching[2] = Caching::EvictFirst;
        }
        caching
    }

    /// How many steps are worth fetching before the previous kernel has ended.
    fn early_steps(&self, card: &Card) -> u32 {
        let (Product { a, b, .. }, d, l2) = (self.product, self.division, card.l2_bytes as f64);
        let is_small = a.bytes() + b.bytes() < l2 / 10.0;
        let is_read_once = d.tiles[usize::from(a.bytes() > b.bytes())] == 1;
        // `split`'s pieces are the previous kernels' results.
        if matches!(a.place, Place::Scratch(_)) && d.tile.pieces > 1 {
            return 0;
        }
        // Fetches hold up the first loads of a block that starts late, so a grid that finds free SMs makes more.
        let least = match (is_small, 5 * d.blocks() > 3 * card.sms) {
            (false, _) if !is_read_once => 2,
            (_, true) => 3,
            (false, false) => 6,
            (true, false) => 16,
        };
        // Where memory is the limit that delay is made up for, with up to a third of the operand or a quarter of L2.
        let share = if is_read_once { (l2 / 4.0 / a.bytes().max(b.bytes())).min(1.0 / 3.0) } else { 0.0 };
        let steps = f64::from(d.steps) * f64::from(d.whole + d.cut()) / f64::from(d.clusters() * d.layers);
        ((share * steps) as u32).clamp(least, 16)
    }

    /// Appends the kernel, and the reduction if it needs one. `operands` are what TMA reads, as `stored` gives them.
    pub fn append(
        &self,
        plan: &mut Plan,
        operands: [(View, bool); 2],
        gate: Option<Place>,
        card: &Card,
        wrap: impl Fn(Hopper, &Bindings) -> P + Send + Sync + 'static,
    ) {
        let (d, c, caching, early_steps) = (self.division, self.product.c, self.caching(card), self.early_steps(card));
        let Division { tile, layer: [high, wide], whole, parts, steps, store, stage_bytes, .. } = d;
        let order = TileOrder::new(d.tiles[0], d.tiles[1], d.height());
        let schedule = Schedule {
            order,
            parts: Divisor::new(parts),
            layers: Divisor::new(d.layers),
            blocks: Divisor::new(d.blocks_per_cluster()),
            layer_bits: d.layer.map(u32::ilog2),
            whole,
            units: d.units(),
            steps,
            clusters: d.clusters(),
        };
        let partials = (parts > 1).then(|| Partials::new(plan, d.size(), parts, order, [whole, d.cut()]));

        // A's tile is shared along a row of the layer, and B's down a column.
        let users = [d.tiles[1].min(d.slots.div_ceil(d.band)), d.band];
        let sharers = [(0..wide).map(|across| 1 << (across * high)).sum(), (1 << high) - 1];
        let b_shares = if d.loads_in_turns { 1 } else { high };
        let loading = [(0, tile.m, wide), (1, tile.n, b_shares)].map(|(side, size, shares)| Operand {
            mn_major: operands[side].1,
            sharers: sharers[side],
            box_rows: if operands[side].1 { operands[side].0.box_width() } else { size } / shares,
            evict_first: caching[side] == Caching::EvictFirst,
            users: Divisor::new(users[side]),
        });
        let left_over = [(0, c.rows), (1, c.cols)].map(|(side, rows)| match loading[side] {
            Operand { mn_major: true, .. } => 0,
            Operand { box_rows, .. } => rows % box_rows,
        });
        let stages = Divisor::new(d.stages(card));
        let launch = Launch::try_new(self.member.kernel, d.grid(), move |bindings| {
            let map =
                |view: View, rows| if rows > 0 { view.tensor_map(rows, bindings) } else { Ok(TensorMap::default()) };
            let ([(a, _), (b, _)], c_rows) = (operands, if store == Store::Plain { 0 } else { 16 });
            let c_map = map(if d.is_turned { c.transposed() } else { c }, c_rows)?;
            let maps = [map(a, loading[0].box_rows)?, map(b, loading[1].box_rows)?, c_map];
            let edges = [map(a, left_over[0])?, map(b, left_over[1])?];
            let partials = partials.map_or(Global::new(0), |partials| partials.place.bind(bindings));
            let to = Destination { c: c.output(bindings), partials, caching: caching[2], store };
            Ok(wrap(
                Hopper { maps, edges, operands: loading, schedule, to, stages, stage_bytes, early_steps },
                bindings,
            ))
        });
        let launch = Launch { cluster: [d.blocks_per_cluster(), 1, 1], shared_bytes: d.shared_bytes(card), ..launch };
        let family = match tile.pieces_of(self.member.dtype) {
            [1, 1] => "hopper",
            [1, _] => "split_thin",
            _ => "split",
        };
        let launch = (launch.in_family(family))
            .set(d.left_out > 0, Setting::Detail("left-out", d.left_out))
            .set(d.loads_in_turns, Setting::Detail("loads-in-turns", high))
            .set(d.is_turned, Setting::Detail("turned", d.tile.n % 16))
            .set(
                d.order == Order::InStep,
                Setting::Detail("in-step", u32::from(parts > 1) + (d.blocks_per_cluster() & !1)),
            )
            .set(self.swapped, Setting::On("swapped"))
            .set(goes_through_registers(&self.product), Setting::On("unpacked"))
            .set(is_transposed(&self.product), Setting::On("both-unpacked"))
            .set(d.blocks_per_cluster() > 1, Setting::Shape("cluster", [high, wide, d.layers]))
            .set(parts > 1, Setting::Parts(if whole > 0 { "tail-split" } else { "split-k" }, parts));
        let product = self.product;
        let reduction_us = move |model: &Model, _: &Card| cost::reduction_microseconds(model, &d, &product);
        let main_us =
            move |model: &Model, card: &Card| cost::microseconds(model, &d, &product, card) - reduction_us(model, card);
        plan.push_modelled(if d.order == Order::InStep { launch } else { launch.overlapping() }, card, main_us);
        if let Some(partials) = partials {
            plan.push_modelled(partials.launch(c, gate, card), card, reduction_us);
        }
        plan.label = self.label();
    }
}
