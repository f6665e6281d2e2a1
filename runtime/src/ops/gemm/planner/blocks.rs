//! Plans for kernels that give each block a tile of C and a part of k, and the cost model that chooses among them.

use kernels_gpu::device::{Global, Plain};
use kernels_gpu::gemm::{Blocks, Tiling};
use kernels_gpu::layout::TileOrder;

use super::{Bindings, Launch, Model, Partials, Place, Plan, Product};
use crate::Card;
use crate::plan::{Role, Setting};

/// How fast a kernel is, as measured on an H100.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speed {
    /// Its main loop's operations per SM and cycle, when the SM has warps enough.
    pub per_cycle: f64,
    /// The least time for a turn of that loop, however empty the SM.
    pub turn_us: f64,
    /// The time for a block to start, and to store its tile.
    pub block_us: f64,
}

/// What a launch has to do, in microseconds.
pub(super) struct Work {
    /// The busiest SM's main loops.
    pub computing: f64,
    /// The rest of its blocks' lives.
    pub starting: f64,
    /// The memory's time.
    pub moving: f64,
    /// The places that its last wave leaves empty, for each of its blocks.
    pub empty: f64,
    /// Its blocks beyond an even share, as a part of that.
    pub surplus: f64,
}

/// A speed that is fixed, or one that follows from the model.
pub(super) trait Pace: Copy + Send + Sync + 'static {
    fn speed(self, model: &Model, card: &Card) -> Speed;

    /// How long all that takes together.
    fn microseconds(self, _: &Model, work: Work) -> f64 {
        work.computing.max(work.moving) + work.starting
    }
}

impl Pace for Speed {
    fn speed(self, _: &Model, _: &Card) -> Speed {
        self
    }
}

/// A kernel with its speed on a card.
pub(super) struct Tiler<'a, P: 'static, S = Speed> {
    pub tiling: &'static Tiling<P>,
    pub speed: S,
    pub card: &'a Card,
}

/// One way to divide a product.
#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    product: Product,
    order: TileOrder,
    pub tiles: u32,
    pub parts: u32,
    depth: u32,
    partials: Option<Partials>,
}

impl Division {
    /// As a kernel takes it.
    pub fn bind<T: Plain>(&self, bindings: &Bindings) -> Blocks<T> {
        let partials = self.partials.map_or(Global::new(0), |partials| partials.place.bind(bindings));
        Blocks { gemm: self.product.bind(bindings), order: self.order, first_tile: 0, depth: self.depth, partials }
    }

    /// A block for each tile and part.
    pub fn grid(&self) -> [u32; 3] {
        [self.tiles, self.parts, 1]
    }
}

impl<P: Copy, S: Pace> Tiler<'_, P, S> {
    /// Blocks that an SM holds at once.
    pub fn resident(&self) -> u32 {
        let needs = self.tiling.kernel.info.needs;
        let by_registers = needs.min_blocks.max(256 / needs.threads);
        by_registers.min(self.card.shared_per_sm / (needs.shared_bytes + 1024)).max(1)
    }

    /// Rows and columns of tiles.
    fn tiles(&self, product: &Product) -> [u32; 2] {
        [product.c.rows.div_ceil(self.tiling.tile[0]), product.c.cols.div_ceil(self.tiling.tile[1])]
    }

    /// The numbers of parts that are worth a look: one, and those that put a whole number of blocks on each SM.
    pub fn splits(&self, product: &Product) -> Vec<u32> {
        let [down, across] = self.tiles(product);
        let (tiles, resident) = (down.saturating_mul(across), self.resident());
        let fills = [1, resident.div_ceil(2), resident, 2 * resident];
        let mut splits = vec![1];
        splits.extend(fills.map(|fill| self.cut(product, fill * self.card.sms / tiles).0));
        splits.dedup();
        splits
    }

    /// The parts that k really gets if `parts` are asked for, and their depth. A part is never very short.
    fn cut(&self, product: &Product, parts: u32) -> (u32, u32) {
        let k = product.a.cols;
        let depth = k.div_ceil(parts.max(1)).max(64).next_multiple_of(self.tiling.step);
        (k.div_ceil(depth), depth)
    }

    /// Appends the kernel that `launch` makes, and the reduction if k has several parts.
    pub fn append(
        &self,
        plan: &mut Plan,
        product: Product,
        parts: u32,
        gate: Option<Place>,
        launch: impl FnOnce(Division) -> Launch,
    ) {
        let ([down, across], (parts, depth)) = (self.tiles(&product), self.cut(&product, parts));
        // A grid with more tiles than this can't be launched, so its order doesn't matter.
        let tiles = down.saturating_mul(across);
        let order = TileOrder::new(down, across, if tiles < 1 << 31 { 8 } else { 1 });
        let partials = (parts > 1).then(|| Partials::new(plan, self.tiling.tile, parts, order, [0, tiles]));
        let division = Division { product, order, tiles, parts, depth, partials };
        let launch = (launch(division).in_role(if gate.is_some() { Role::Fallback } else { Role::Main }))
            .set(!product.c.is_by_rows(), Setting::On("swapped"))
            .set(parts > 1, Setting::Parts("split-k", parts));
        let (tiling, speed) = (self.tiling, self.speed);
        plan.push_modelled(self.spread(launch), self.card, move |model, card| {
            Tiler { tiling, speed, card }.estimate_us(model, &division)
        });
        if let Some(partials) = partials {
            partials.reduce(plan, product.c, gate, self.card);
        }
    }

    /// Blocks that start early go to whichever SMs have room first, and a small grid would pile up on a few of them.
    /// Asking for more shared memory leaves each SM room for just its share.
    fn spread(&self, launch: Launch) -> Launch {
        let share = launch.grid[0].saturating_mul(launch.grid[1]).div_ceil(self.card.sms);
        if !launch.overlaps || share >= self.resident() {
            return launch;
        }
        Launch { shared_bytes: launch.shared_bytes.max(self.card.shared_per_sm / (share + 1) / 1024 * 1024), ..launch }
    }

    /// The kernel's name, and what else sets this plan apart.
    pub fn label(&self, product: &Product, parts: u32) -> String {
        let swapped = if product.c.is_by_rows() { "" } else { ", swapped" };
        let split = if parts > 1 { format!(", k in {parts} parts") } else { String::new() };
        format!("{}{swapped}{split}", self.tiling.kernel.info.name)
    }

    /// The busiest SM's time, or the memory's if that is longer.
    fn estimate_us(&self, model: &Model, division: &Division) -> f64 {
        let (Tiling { tile: [rows, cols], step, kernel }, Speed { per_cycle, turn_us, block_us }) =
            (self.tiling, self.speed.speed(model, self.card));
        let Division { product, tiles, parts, depth, .. } = *division;
        let blocks = (f64::from(tiles) * f64::from(parts) / f64::from(self.card.sms)).ceil();
        let (together, turns) =
            (blocks.min(self.resident().into()), f64::from(depth.min(product.a.cols).div_ceil(*step)));
        let waves = (blocks / together).ceil();

        // An SM has four schedulers. One warp can't keep its scheduler busy, but two nearly can.
        let warps = together * f64::from(kernel.info.needs.threads / 32) / 4.0;
        let busy = (0.8 * warps).min(0.6 + 0.2 * warps).min(1.0);
        let flops = 2.0 * f64::from(rows * cols * step) * turns * blocks;
        let computing = (flops / (per_cycle * busy * self.card.clock_ghz * 1e3)).max(waves * turns * turn_us);
        // Each element of a C that is stored the other way takes a sector of its own.
        let scattering =
            if product.c.is_by_rows() || parts > 1 { 0.0 } else { self.card.transfer_us(8.0 * product.c.bytes()) };
        let work = Work {
            computing,
            starting: waves * block_us,
            moving: self.card.transfer_us(product.bytes()),
            empty: waves * together / blocks - 1.0,
            surplus: blocks * f64::from(self.card.sms) / (f64::from(tiles) * f64::from(parts)) - 1.0,
        };
        model.pass + self.speed.microseconds(model, work) + scattering
    }
}
