//! Plans for the kernels on Hopper's pipeline.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::device::Global;
use kernels_gpu::device::tma::{Caching, TensorMap};
use kernels_gpu::gemm::batch::{Cut, Scheduler};
use kernels_gpu::gemm::hopper::batch::Batch;
use kernels_gpu::gemm::hopper::batch::family::{FAMILY, RESET_TICKETS};
use kernels_gpu::gemm::hopper::batch::note::MOST_STAGES;
use kernels_gpu::gemm::hopper::epilogue::{Destination, Store};
use kernels_gpu::gemm::hopper::family::Member;
use kernels_gpu::gemm::hopper::producer::Operand;
use kernels_gpu::gemm::hopper::schedule::Schedule;
use kernels_gpu::gemm::hopper::{Hopper, Tile};
use kernels_gpu::layout::{Divisor, TileOrder};

use super::products::matrix;
use super::{Products, cost};
use crate::ops::gemm::View;
use crate::plan::{Arguments, Launch, Plan, Role, Setting};
use crate::{Card, DType, Result};

/// A cluster's height and width in blocks: one alone, and the pairs that load B or A once for both.
const CLUSTERS: [[u32; 2]; 3] = [[1, 1], [2, 1], [1, 2]];

/// A plan for each kernel that takes the products' type.
pub(super) fn plans(products: &Products, card: &Card) -> Vec<Plan> {
    let plan = |(member, cluster): (&'static Member<Batch>, [u32; 2])| {
        let (mut plan, products) = products.aligned(card)?;
        let mut layout = Layout::new(&products, member, cluster, card)?;
        // Only the kernels for f32 can transpose words.
        if member.dtype == DType::Tf32 && layout.stored[1].1 {
            return None;
        }
        layout.use_tickets(&mut plan);
        let launch = layout.placed(Launch::of(member.kernel, [1; 3], move |arguments| layout.bind(arguments)));
        let family = if member.dtype == DType::F32 { "batch_split" } else { "batch_hopper" };
        let launch = (launch.in_family(family))
            .set(layout.store == Store::Plain, Setting::On("plain-stores"))
            .set(member.dtype == DType::F32 && products.plain.dtype == DType::Tf32, Setting::On("tf32"));
        plan.push(launch, cost::on_hopper(&products, member, cluster, layout.store, card));
        plan.label = member.kernel.info.name.into();
        if let [high, wide] = cluster
            && high * wide > 1
        {
            plan.label += &format!(" cluster {high}x{wide}");
        }
        Some(plan)
    };
    let dtype = products.plain.dtype;
    let takes = |member: &&Member<Batch>| member.dtype == dtype || (member.dtype, dtype) == (DType::F32, DType::Tf32);
    // Smaller tiles are for products that memory holds up, and sharing gains those nothing. Pairs draw no tickets, and
    // among groups those that share only A drift apart until B comes from memory again.
    let kinds = if products.cut == Cut::Batch { 3 } else { 2 };
    let clusters = |member: &'static Member<Batch>| {
        CLUSTERS[..if member.tile.n == 256 { kinds } else { 1 }].iter().map(move |&cluster| (member, cluster))
    };
    FAMILY.iter().filter(takes).flat_map(clusters).filter_map(plan).collect()
}

/// All of a kernel's parameter that doesn't depend on addresses.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    products: Products,
    scheduler: Scheduler,
    tile: Tile,
    stored: [(View, bool); 2],
    operands: [Operand; 2],
    edge_rows: [u32; 2],
    store: Store,
    caching: Caching,
    stages: u32,
    stage_bytes: u32,
    /// Its height and width, and how many there are.
    cluster: [u32; 2],
    clusters: u32,
    /// Where in the scratch memory tickets are counted, if they are.
    drawn: Option<u64>,
}

impl Layout {
    /// `None` unless the operands are [stored](Products::stored) well, and the tiles are few enough.
    pub fn new<P>(products: &Products, member: &Member<P>, cluster: [u32; 2], card: &Card) -> Option<Self> {
        let (tile, c, stored) = (member.tile, products.first.c, [products.stored(0)?, products.stored(1)?]);
        let scheduler = products.scheduler([cluster[0] * tile.m, cluster[1] * tile.n], 16 / cluster[0])?;
        let sides = [(tile.m / cluster[1], c.rows), (tile.n / cluster[0], c.cols)];
        let operands = [0, 1].map(|side| Operand {
            mn_major: stored[side].1,
            sharers: (1 << cluster[1 - side]) - 1,
            // TMA is slow to fill rows with zeros, so no box has more than the matrix.
            box_rows: if stored[side].1 { box_width(stored[side].0) } else { sides[side].0.min(sides[side].1) },
            evict_first: false,
            users: Divisor::new(1),
        });
        let edge_rows = [0, 1].map(|side| match sides[side] {
            _ if stored[side].1 => 0,
            // A group's last tile has any number of rows: few, if the groups are small.
            (size, _) if side == 0 && products.cut == Cut::Rows => {
                (if products.typical().0[0] <= 16.0 { 16 } else { size / 2 * cluster[1] }).min(operands[0].box_rows)
            }
            (_, length) => length % operands[side].box_rows,
        });

        let is_mapped = c.has_whole_vectors() && products.steps[2].iter().all(|&step| step < 1 << 40);
        let store = match c.dtype.size() {
            _ if !is_mapped || products.first.reads_c => Store::Plain,
            2 => Store::Halves,
            _ => Store::Floats,
        };
        // Such a C can't stay for the next kernel anyway, and would push the operands out.
        let c_bytes = c.bytes() * if products.cut == Cut::Rows { 1.0 } else { products.count() as f64 };
        let caching = if 2.0 * c_bytes > card.l2_bytes as f64 { Caching::EvictFirst } else { Caching::Normal };

        let (per_sm, [of_a, of_b]) = (member.kernel.info.needs.min_blocks, tile.pieces_of(member.dtype));
        let stage_bytes = 128 * (of_a * tile.m + of_b * tile.n);
        let room = (card.shared_per_sm / per_sm - 1024).min(card.shared_per_block) - tile.stages_at();
        let stages = (room / stage_bytes).min(MOST_STAGES);
        let slots = per_sm * card.sms / (cluster[0] * cluster[1]);
        let clusters = Some(scheduler.most_tiles().min(slots.into()) as u32).filter(|&clusters| clusters > 0)?;
        let products = *products;
        Some(Self {
            products,
            scheduler,
            tile,
            stored,
            operands,
            edge_rows,
            store,
            caching,
            stages,
            stage_bytes,
            cluster,
            clusters,
            drawn: None,
        })
    }

    /// Has single blocks draw tickets for groups' tiles, if each takes several. That appends a launch to the plan.
    pub fn use_tickets(&mut self, plan: &mut Plan) {
        let [down, across, _] = self.products.pieces([self.tile.m, self.tile.n, 1]);
        // Groups that a tile covers share nothing but their few rows of A.
        let are_uneven = self.products.cut != Cut::Batch && down > 1.0;
        if are_uneven
            && down * across * self.products.typical().1 > 2.0 * f64::from(self.clusters)
            && self.cluster == [1; 2]
        {
            let at = plan.reserve(4);
            let reset = Launch::of(&RESET_TICKETS, [1; 3], move |arguments| Ok(Global::new(arguments.scratch + at)));
            plan.push(reset.overlapping().in_role(Role::Prepare), 1.0);
            self.drawn = Some(at);
        }
    }

    /// A launch with the grid, the clusters and the shared memory that this takes.
    pub fn placed(&self, launch: Launch) -> Launch {
        let ([high, wide], shared_bytes) = (self.cluster, self.tile.stages_at() + self.stages * self.stage_bytes);
        let (grid, cluster) = ([self.clusters * high * wide, 1, 1], [high * wide, 1, 1]);
        (Launch { grid, cluster, shared_bytes, ..launch.overlapping() }.set(true, self.products.setting()))
            .set(self.drawn.is_some(), Setting::On("tickets"))
            .set(high * wide > 1, Setting::Shape("cluster", [high, wide, 1]))
    }

    /// The map of A, B or C, by its place, with boxes of so many rows. With none there is no map.
    fn map(&self, place: usize, view: View, rows: u32, arguments: &Arguments) -> Result<TensorMap> {
        if rows == 0 {
            return Ok(TensorMap::default());
        }
        let (Products { cut, counts, steps, .. }, row_bytes) = (self.products, view.row_bytes());
        let axis = |axis: usize| match steps[place][axis] {
            0 => (1, row_bytes),
            step => (u64::from(counts[axis]), step),
        };
        let inner = if cut == Cut::Depth && place < 2 { (view.rows.into(), row_bytes) } else { axis(1) };
        let element = match view.dtype {
            DType::F16 => MapType::F16,
            DType::Bf16 => MapType::Bf16,
            DType::Tf32 => MapType::Tf32,
            _ => MapType::F32,
        };
        let size = [view.cols.into(), view.rows.into(), inner.0, axis(0).0, 1];
        let (address, strides) = (matrix(view, arguments).data.address(), [row_bytes, inner.1, axis(0).1, row_bytes]);
        arguments.tensor_map(&TensorMapSpec::new(address, element, size, &strides, [box_width(view), rows, 1, 1, 1]))
    }

    /// The parameter for one call.
    pub fn bind(&self, arguments: &Arguments) -> Result<Batch> {
        let Self { products, stored: [(a, _), (b, _)], operands, edge_rows, store, caching, stage_bytes, .. } = *self;
        let (map, one) = (|place, view, rows| self.map(place, view, rows, arguments), Divisor::new(1));
        let (stacks, c_rows) = (products.bind(self.scheduler, arguments), if store == Store::Plain { 0 } else { 16 });
        let hopper = Hopper {
            maps: [
                map(0, a, operands[0].box_rows)?,
                map(1, b, operands[1].box_rows)?,
                map(2, products.first.c, c_rows)?,
            ],
            edges: [map(0, a, edge_rows[0])?, map(1, b, edge_rows[1])?],
            operands,
            // Only the clusters' shape and number count here.
            schedule: Schedule {
                order: TileOrder::new(1, 1, 1),
                parts: one,
                layers: one,
                blocks: Divisor::new(self.cluster[0] * self.cluster[1]),
                layer_bits: self.cluster.map(u32::ilog2),
                whole: 0,
                units: 0,
                steps: 0,
                clusters: self.clusters,
            },
            to: Destination { c: stacks.first.c, partials: Global::new(0), caching, store },
            stages: Divisor::new(self.stages),
            early_steps: 0,
            stage_bytes,
        };
        let (moves, is_tf32) =
            ([0, 1].map(|side| products.steps[side].map(|step| (step != 0).into())), a.dtype == DType::Tf32);
        let drawn = Global::new(self.drawn.map_or(0, |at| arguments.scratch + at));
        Ok(Batch { hopper, scheduler: stacks.scheduler, drawn, c_steps: products.steps[2], moves, edge_rows, is_tf32 })
    }
}

/// The elements in the 128 bytes that are a row of a box.
fn box_width(view: View) -> u32 {
    128 / view.dtype.size() as u32
}
