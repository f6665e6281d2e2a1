//! The ways to run a kernel of the `hopper` family, and the launch that follows from each.

use kernels_gpu::device::Global;
use kernels_gpu::device::tma::TensorMap;
use kernels_gpu::gemm::hopper::epilogue::{Destination, Store};
use kernels_gpu::gemm::hopper::family::Member;
use kernels_gpu::gemm::hopper::pipeline::Operand;
use kernels_gpu::gemm::hopper::schedule::Schedule;
use kernels_gpu::gemm::hopper::{Hopper, Tile};
use kernels_gpu::layout::{Divisor, TileOrder};

use super::{cost, stored};
use crate::plan::{Bindings, Launch, Partials, Place, Plan, Product, View};
use crate::{Card, DType};

/// A cluster's height and width, in blocks.
const CLUSTERS: [[u32; 2]; 4] = [[1, 1], [2, 1], [1, 2], [2, 2]];

/// How a product is shared out among clusters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    pub tile: Tile,
    pub cluster: [u32; 2],
    /// Clusters' tiles down and across C.
    pub tiles: [u32; 2],
    /// Clusters that run at once.
    pub slots: u32,
    /// Tiles whose sums aren't cut.
    pub whole: u32,
    /// Parts of each other tile.
    pub parts: u32,
    /// Steps in all of k.
    pub steps: u32,
    pub store: Store,
    pub tune: [u32; 3],
}

impl Division {
    pub fn blocks_per_cluster(&self) -> u32 {
        self.cluster[0] * self.cluster[1]
    }

    /// A cluster's rows and columns of C.
    pub fn size(&self) -> [u32; 2] {
        [self.tile.m * self.cluster[0], self.tile.n * self.cluster[1]]
    }

    /// Tiles that are cut.
    pub fn cut(&self) -> u32 {
        self.tiles[0] * self.tiles[1] - self.whole
    }

    pub fn units(&self) -> u32 {
        self.whole + self.cut() * self.parts
    }

    /// The height of the order's bands that makes a wave cover a square of C.
    pub fn band(&self) -> u32 {
        let [rows, cols] = self.size().map(f64::from);
        if self.tune[2] > 0 {
            return self.tune[2].min(self.tiles[0]);
        }
        let square = (f64::from(self.slots) * cols / rows).sqrt();
        // Bands of equal height, so that the last isn't a sliver.
        self.tiles[0].div_ceil((f64::from(self.tiles[0]) / square).round().max(1.0) as u32)
    }

    /// As many as fit, and as a block can use.
    fn stages(&self, card: &Card) -> u32 {
        let needs = self.tile.needs();
        let share = if self.tune[0] == 1 { 1 } else { needs.min_blocks };
        let room = card.shared_per_block.min(card.shared_per_sm / share - 1024);
        let fit = room.saturating_sub(self.tile.shared_bytes(0)) / self.tile.stage_bytes();
        fit.min(self.steps.saturating_mul(self.units().div_ceil(self.slots))).clamp(2, Tile::MOST_STAGES)
    }
}

/// A kernel with its settings.
pub(super) struct Choice<P: 'static> {
    member: &'static Member<P>,
    /// Readable operands, in the roles that the kernel gives them.
    pub product: Product,
    /// Whether those are Bᵀ and Aᵀ, with C stored down its columns.
    pub swapped: bool,
    division: Division,
    estimate_us: f64,
}

impl<P: Copy> Choice<P> {
    /// Every sensible choice for readable operands, or only the best if that is all that is wanted.
    pub fn all(members: impl Iterator<Item = &'static Member<P>>, product: Product, card: &Card) -> Vec<Self> {
        let (by_rows, mut choices) = (product.with_c_by_rows(), Vec::<Self>::new());
        for member in members {
            // `wgmma` has 64 rows but as few as 8 columns, so a C with few rows is computed on its side.
            let on_its_side = by_rows.c.rows < by_rows.c.cols && by_rows.c.rows <= 2 * member.tile.n;
            for swapped in [false, true].into_iter().take(1 + usize::from(on_its_side)) {
                let product = if swapped { by_rows.transposed() } else { by_rows };
                // A slab of an operand that is contiguous along n is 64 wide.
                if member.tile.n < 64 && stored(&product)[1].1 {
                    continue;
                }
                for division in CLUSTERS.iter().flat_map(|&cluster| divisions(member.tile, cluster, &product, card)) {
                    let estimate_us = cost::microseconds(&division, &product, card);
                    if product.best_only
                        && choices.pop_if(|best| estimate_us < best.estimate_us).is_none()
                        && !choices.is_empty()
                    {
                        continue;
                    }
                    choices.push(Self { member, product, swapped, division, estimate_us });
                    if !product.best_only && std::env::var_os("OXGEMM_TUNE").is_some() {
                        let small = member.tile.needs().min_blocks == 2;
                        for tune in [[1, 0, 0], [0, 1, 0], [0, 2, 0], [0, 0, 4], [0, 0, 16]] {
                            if (tune[0] == 0 || small) && (tune[2] == 0 || division.units() > 2 * division.slots) {
                                choices.push(Self {
                                    member,
                                    product,
                                    swapped,
                                    division: Division { tune, ..division },
                                    estimate_us,
                                });
                            }
                        }
                    }
                }
            }
        }
        choices
    }

    fn label(&self) -> String {
        let Division { cluster: [high, wide], parts, whole, .. } = self.division;
        let mut label = self.member.kernel.info.name.to_owned();
        if self.swapped {
            label += " swapped";
        }
        if high * wide > 1 {
            label += &format!(" cluster {high}x{wide}");
        }
        if parts > 1 {
            label += &format!(" {} {parts}", if whole > 0 { "tail-split" } else { "split-k" });
        }
        if self.division.tune != [0; 3] {
            label += &format!(" t{}-{}-{}", self.division.tune[0], self.division.tune[1], self.division.tune[2]);
        }
        label
    }

    /// Appends the kernel, and the reduction if it needs one. `operands` are what TMA reads, as [`stored`] gives them.
    pub fn append(
        &self,
        plan: &mut Plan,
        operands: [(View, bool); 2],
        gate: Option<Place>,
        card: &Card,
        wrap: impl Fn(Hopper, &Bindings) -> P + Send + Sync + 'static,
    ) {
        let (d, c) = (self.division, self.product.c);
        let Division { tile, cluster: [high, wide], whole, parts, steps, store, .. } = d;
        let order = TileOrder::new(d.tiles[0], d.tiles[1], d.band());
        let cluster_bits = d.cluster.map(u32::ilog2);
        let schedule = Schedule { order, parts: Divisor::new(parts), cluster_bits, whole, units: d.units(), steps };
        let partials = (parts > 1).then(|| Partials::new(plan, d.size(), parts, order, [whole, d.cut()]));

        // A's tile is shared along a row of the cluster, and B's down a column.
        let loading = [(operands[0].1, tile.m, wide, high), (operands[1].1, tile.n, high, 1)].map(
            |(mn_major, size, blocks, rank_step)| Operand {
                mn_major: mn_major.into(),
                box_rows: if mn_major { 64 } else { size } / blocks,
                boxes: if mn_major { size / 64 } else { 1 },
                sharers: (0..blocks).map(|i| 1 << (i * rank_step)).sum(),
            },
        );
        let (stages, blocks) = (d.stages(card), d.units().min(d.slots) * d.blocks_per_cluster());
        let (ring, early_steps) = (Divisor::new(stages), [stages.min(4), 0, 16][d.tune[1] as usize]);
        let launch = Launch::try_new(self.member.kernel, [blocks, 1, 1], move |bindings| {
            let [a, b] = [0, 1].map(|side| operands[side].0.tensor_map(loading[side].box_rows, bindings));
            let c_map = if store == Store::Plain { TensorMap::default() } else { c.tensor_map(16, bindings)? };
            let partials = partials.map_or(Global::new(0), |partials| partials.place.bind(bindings));
            let to = Destination { c: c.output(bindings), partials, store };
            let maps = [a?, b?, c_map];
            Ok(wrap(Hopper { maps, operands: loading, schedule, to, stages: ring, early_steps }, bindings))
        });
        let launch = Launch { cluster: [high * wide, 1, 1], shared_bytes: tile.shared_bytes(stages), ..launch };
        let reduction_us = cost::reduction_microseconds(&d);
        plan.push(launch.overlapping(), self.estimate_us - reduction_us);
        if let Some(partials) = partials {
            plan.push(partials.launch(c, gate, card), reduction_us);
        }
        plan.label = self.label();
    }
}

/// The fastest way in which a tile can be written to C.
fn store(tile: &Tile, product: &Product) -> Store {
    let c = &product.c;
    // TMA writes whole pieces of 16 bytes, so a row that ends within one would lose the bytes that follow it.
    let by_tma = c.has_aligned_rows() && (u64::from(c.cols) * c.dtype.size() as u64).is_multiple_of(16);
    match c.dtype {
        DType::F32 if by_tma && tile.n >= 32 && !product.reads_c => Store::Floats,
        DType::F16 | DType::Bf16 if by_tma && tile.n >= 64 => Store::Halves,
        _ => Store::Plain,
    }
}

/// The division with whole sums, and those that cut the last wave's tiles so that they fill the card.
fn divisions(tile: Tile, cluster: [u32; 2], product: &Product, card: &Card) -> impl Iterator<Item = Division> {
    let [m, n, k] = product.shape();
    let tiles = [m.div_ceil(tile.m * cluster[0]), n.div_ceil(tile.n * cluster[1])];
    let (all, blocks) = (tiles[0].saturating_mul(tiles[1]), cluster[0] * cluster[1]);
    // A cluster lies within one group of 16 or 18 SMs, so clusters of four can't use them all.
    let slots = (if blocks == 4 { card.sms - card.sms / 33 } else { card.sms } / blocks).max(1);
    let steps = k.div_ceil(128 / product.a.dtype.size() as u32);
    let division = Division {
        tile,
        cluster,
        tiles,
        slots,
        whole: all,
        parts: 1,
        steps,
        store: store(&tile, product),
        tune: [0; 3],
    };

    let usable = all < 1 << 31 && (cluster[0] == 1 || m > tile.m) && (cluster[1] == 1 || n > tile.n);
    let last = all % slots;
    let filling = slots.checked_div(last).unwrap_or(0).min(steps / 2);
    let few = (2..=4).filter(move |&parts| last > 0 && parts <= steps / 2);
    let many = [filling / 2, filling].into_iter().filter(|&parts| parts > 4);
    let cut = few.chain(many).map(move |parts| Division { whole: all - last, parts, ..division });
    [division].into_iter().chain(cut).filter(move |_| usable)
}
