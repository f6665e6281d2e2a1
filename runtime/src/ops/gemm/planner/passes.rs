//! The launches around a product: packing before it, adding up split sums after it, and scaling instead of it.

use kernels_gpu::Kernel;
use kernels_gpu::gemm::Output;
use kernels_gpu::gemm::pack::{self, Pack};
use kernels_gpu::gemm::reduce::{REDUCE, REDUCE_SM90, Reduce};
use kernels_gpu::gemm::scale::SCALE;
use kernels_gpu::layout::{Divisor, TileOrder};

use super::{Launch, Place, Plan, Product, View};
use crate::plan::Role;
use crate::{Card, DType};

/// C ← β·C.
pub fn scale(product: &Product, card: &Card) -> Plan {
    let c = product.with_c_by_rows().c;
    let grid = [c.cols.div_ceil(256).min(1024), c.rows.min(1024), 1];
    let mut plan = Plan::new("scale");
    let launch = Launch::new(&SCALE, grid, move |bindings| Output { alpha: 0.0, ..c.output(bindings) });
    plan.push_modelled(launch, card, move |model, card| model.pass + card.transfer_us(2.0 * c.bytes()));
    plan
}

/// Partial sums in scratch memory: by tile, part, row and column, in f32.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    /// The first of them.
    pub place: Place,
    /// A tile's rows and columns. The columns are a multiple of 4.
    pub tile: [u32; 2],
    /// Parts per tile.
    pub parts: u32,
    /// Where tiles lie in C.
    pub order: TileOrder,
    /// The first tile in that order that is split, and how many are.
    pub tiles: [u32; 2],
}

impl Partials {
    /// Room for some tiles. Each has fewer than 2³² elements.
    pub fn new(plan: &mut Plan, tile: [u32; 2], parts: u32, order: TileOrder, tiles: [u32; 2]) -> Self {
        let place = plan.scratch([tile[0], tile[1], parts, tiles[1]].map(u64::from).iter().product::<u64>() * 4);
        Self { place, tile, parts, order, tiles }
    }

    /// The launch that adds them up into `c`, if `gate` is open.
    pub fn launch(self, c: View, gate: Option<Place>, card: &Card) -> Launch {
        let Self { place, tile: [rows, cols], parts, order, tiles: [first_tile, tiles] } = self;
        let kernel = if card.has(90) { &REDUCE_SM90 } else { &REDUCE };
        let quads = cols / 4;
        let grid = [(quads * rows).div_ceil(kernel.info.needs.threads), tiles, 1];
        // Where C's columns are contiguous, a warp takes several rows. The more parts it reads, the more that should be
        // in whole cache lines, and the less it matters that it writes whole sectors.
        let narrow = 1 << quads.trailing_zeros().min(if parts <= 4 { 1 } else { 3 });
        let strip = if c.is_by_rows() || narrow == 1 { quads } else { narrow };
        let (strip, rows) = (Divisor::new(strip), Divisor::new(rows));
        let launch = Launch::new(kernel, grid, move |bindings| {
            let (partials, gate) = (place.bind(bindings), Place::gate(gate, bindings));
            Reduce { partials, quads, strip, rows, parts, order, first_tile, c: c.output(bindings), gate }
        });
        // A layer's epilogue takes this launch's place.
        let detail = gate.is_none().then(|| Box::new((self, c)) as _);
        Launch { detail, ..launch }.overlapping().in_role(Role::Reduce)
    }

    /// Appends that launch. Its estimate includes writing the partial sums.
    pub fn reduce(self, plan: &mut Plan, c: View, gate: Option<Place>, card: &Card) {
        let bytes = [self.tile[0], self.tile[1], self.tiles[1], self.parts + 1, 4].map(f64::from).iter().product();
        plan.push_modelled(self.launch(c, gate, card), card, move |model, card| {
            model.pass + model.partials * card.transfer_us(bytes)
        });
    }
}

impl Plan {
    /// A 16-bit operand whose rows or columns are aligned: `view` itself if it can be, or else a packed copy.
    pub fn aligned(&mut self, view: View, card: &Card) -> View {
        if view.has_aligned_rows() || view.transposed().has_aligned_rows() {
            return view;
        }
        let kernel = if card.has(90) { &pack::HALVES_SM90 } else { &pack::HALVES };
        self.pack_as_stored(view, kernel, view.dtype, card)
    }

    /// A copy of a 16-bit operand in which rows start on cache lines. It has aligned rows or columns, of whole vectors.
    pub(super) fn realigned(&mut self, view: View, card: &Card) -> View {
        self.pack_as_stored(view, &pack::REALIGN, view.dtype, card)
    }

    /// A copy of a tf32 operand, rounded, with aligned rows.
    pub fn tf32_rows(&mut self, view: View, card: &Card) -> View {
        let kernel = match (view.is_by_rows(), card.has(90)) {
            (true, true) => &pack::TF32_SM90,
            (true, false) => &pack::TF32,
            (false, true) => &pack::TURNED_SM90,
            (false, false) => &pack::TURNED,
        };
        self.pack(view, kernel, DType::Tf32, 1, card)
    }

    /// An f32 copy of a bf16 or tf32 operand, for a card whose tensor cores lack that type.
    pub fn widened(&mut self, view: View, card: &Card) -> View {
        self.pack_as_stored(view, if view.dtype == DType::Bf16 { &pack::WIDEN } else { &pack::TF32 }, DType::F32, card)
    }

    fn pack_as_stored(&mut self, view: View, kernel: &'static Kernel<Pack>, dtype: DType, card: &Card) -> View {
        match view.is_by_rows() {
            true => self.pack(view, kernel, dtype, 1, card),
            false => self.pack(view.transposed(), kernel, dtype, 1, card).transposed(),
        }
    }

    /// Appends a copy into rows, by a kernel that suits `from`'s layout. If that writes several `pieces` of each element,
    /// their matrices follow the one that is returned.
    pub(super) fn pack(
        &mut self,
        from: View,
        kernel: &'static Kernel<Pack>,
        dtype: DType,
        pieces: u32,
        card: &Card,
    ) -> View {
        let tile = if from.is_by_rows() { pack::STRAIGHT_TILE } else { pack::TURNED_TILE };
        // Rows that start on a cache line spare TMA a second line for each 128 bytes.
        let stride = u64::from(from.cols).next_multiple_of(if from.cols < 64 { 8 } else { 64 });
        let place =
            self.scratch((stride * u64::from(from.rows)).saturating_mul(dtype.size() as u64 * u64::from(pieces)));
        let to = View { place, dtype, row_stride: stride, col_stride: 1, alignment: 16, ..from };
        let across = Divisor::new(from.cols.div_ceil(tile[1]));
        let grid = Launch::tiles(from.rows.div_ceil(tile[0]), across.get());
        let launch = Launch::new(kernel, grid, move |bindings| Pack {
            from: from.bind(bindings),
            to: place.bind(bindings),
            stride,
            across,
        });
        let bytes = from.bytes() + f64::from(pieces) * to.bytes();
        let takes_vectors = kernel.info.name == pack::REALIGN.info.name;
        self.push_modelled(launch.overlapping().in_role(Role::Prepare), card, move |model, card| {
            let [least, byte] =
                if takes_vectors { [model.realign, model.realigned] } else { [model.pack, model.packed] };
            least + byte * card.transfer_us(bytes)
        });
        to
    }
}
