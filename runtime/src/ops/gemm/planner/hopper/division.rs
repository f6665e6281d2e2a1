//! How a product is shared out among the blocks of a kernel of the `hopper` family.

use kernels_gpu::gemm::hopper::Tile;
use kernels_gpu::gemm::hopper::epilogue::Store;
use kernels_gpu::layout::swizzle::ROW;

use super::order::Order;
use super::stored;
use crate::ops::gemm::planner::Product;
use crate::{Card, DType};

/// The height and width, in blocks, of a cluster's layer.
const LAYERS: [[u32; 2]; 8] = [[1, 1], [2, 1], [1, 2], [2, 2], [4, 1], [1, 4], [4, 2], [2, 4]];

/// The bytes that stay in L2 beside a stream. Each half of L2 has its own copy of them.
const MOST_KEPT: f64 = 16e6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    /// A block's share of C.
    pub tile: Tile,
    /// The columns that the kernel's own tile has besides.
    pub left_out: u32,
    /// Whether the blocks that share B's tile take turns to load it. Otherwise each loads whole groups of 8 of its
    /// rows, which is how they are swizzled.
    pub loads_in_turns: bool,
    pub layer: [u32; 2],
    /// Among how many layers a cluster divides k.
    pub layers: u32,
    /// Clusters' tiles down and across C.
    pub tiles: [u32; 2],
    /// Clusters that run at once.
    pub slots: u32,
    /// The height of the bands that make a wave square.
    pub band: u32,
    pub order: Order,
    /// Tiles whose sums aren't cut.
    pub whole: u32,
    /// Parts of each other tile.
    pub parts: u32,
    /// Steps in all of k.
    pub steps: u32,
    pub stage_bytes: u32,
    /// Where in shared memory the buffers and barriers end, and where the stages start.
    pub stages_at: u32,
    pub ring_at: u32,
    pub store: Store,
    /// Whether ordinary stores have to take single elements, rather than four of a column.
    pub stores_one_by_one: bool,
    /// Whether TMA stores Cᵀ.
    pub is_turned: bool,
}

impl Division {
    /// For each shape of layer: whole sums, ways to cut the last wave's tiles so that they fill the card, and layers.
    pub fn all(tile: Tile, product: &Product, card: &Card) -> impl Iterator<Item = Self> {
        Self::narrowed(tile, 0, product, card)
    }

    /// The same for a kernel that can leave out up to so many columns. One that can may also load in turns.
    pub fn narrowed(tile: Tile, most_left_out: u32, product: &Product, card: &Card) -> impl Iterator<Item = Self> {
        // A cluster starts only when one group of SMs has room for all its blocks. Eight pay where 16-bit tiles are so
        // small that L2 is the limit.
        let largest = if most_left_out > 0 && tile.m * tile.n <= 128 * 192 { 8 } else { 4 };
        // `split` keeps its long sums out of the tensor cores.
        let least = if tile.pieces == 1 { product.least_parts() } else { 1 };
        let layers = LAYERS.into_iter().filter(move |[high, wide]| high * wide <= largest);
        let uncut = layers.flat_map(move |layer| Self::widths(tile, most_left_out, layer, product, card));
        uncut.flat_map(move |uncut| {
            let short_sums = [uncut].into_iter().chain(uncut.tail_cut()).chain(uncut.layered(largest, card));
            // Parts fill the card as well as large clusters do, and but for a single wave, as fine widths do.
            let is_coarse =
                |d: &Self| d.parts == 1 || ((d.left_out == 0 || d.units() <= d.slots) && d.blocks_per_cluster() < 8);
            short_sums.filter(move |_| least == 1).chain(uncut.all_cut(least)).filter(is_coarse)
        })
    }

    /// The kernel's own tile, and the narrower ones that leave the busiest block less to do.
    fn widths(
        tile: Tile,
        most_left_out: u32,
        layer: [u32; 2],
        product: &Product,
        card: &Card,
    ) -> impl Iterator<Item = Self> {
        let (rows, slots) = (product.c.rows.div_ceil(tile.m * layer[0]), slots(card, layer[0] * layer[1]).max(1));
        let across = move |n: u32| product.c.cols.div_ceil(n * layer[1]);
        let waves = move |n: u32| (u64::from(rows) * u64::from(across(n))).div_ceil(slots.into());
        // Of widths that need equally many tiles, only the least is of use.
        let is_useful =
            move |&n: &u32| waves(n) * u64::from(n) < waves(tile.n) * u64::from(tile.n) && across(n - 8) > across(n);
        let eights = if stored(product)[1].1 { 0 } else { most_left_out / 8 };
        let widths = [tile.n].into_iter().chain((1..=eights).map(move |eights| tile.n - 8 * eights).filter(is_useful));
        let uncut = widths.filter_map(move |n| Self::uncut(tile, tile.n - n, layer, product, card));
        // Clusters of eight leave SMs idle, which more waves would pay for again.
        let fills_card = |d: &Self| d.blocks_per_cluster() < 8 || d.whole <= 2 * d.slots;
        uncut.filter(move |d| (most_left_out > 0 || !d.loads_in_turns) && fills_card(d))
    }

    fn tail_cut(self) -> impl Iterator<Item = Self> {
        let (last, most) = (self.whole % self.slots, self.steps / 2);
        let filling = self.slots.checked_div(last).unwrap_or(0).min(most);
        // Large clusters are seldom the best here, and every division costs time to weigh.
        let all_ways = self.blocks_per_cluster() <= 2 && last > 0;
        let fewer = (2..=4).chain((filling / 2 > 4).then_some(filling / 2));
        let fewer = fewer.filter(move |&parts| all_ways && parts <= most && parts != filling);
        fewer.chain((filling > 1).then_some(filling)).map(move |parts| Self { whole: self.whole - last, parts, ..self })
    }

    /// Ways to have clusters divide k, all in one wave: with whole sums, and with as many parts as fill the card.
    fn layered(self, largest: u32, card: &Card) -> impl Iterator<Item = Self> {
        let (most, room) = (self.steps / 2, self.stages(card) * self.stage_bytes);
        let fits = move |&layers: &u32| self.tile.can_exchange() && self.tile.exchange_bytes(layers) <= room;
        let is_offered = move |layers: &u32| [2, 3, 4, largest].contains(&(layers * self.blocks_per_cluster()));
        (2..=4).filter(is_offered).filter(fits).flat_map(move |layers| {
            let slots = slots(card, layers * self.blocks_per_cluster());
            let (layered, parts) = (Self { layers, slots, ..self }, (slots / self.whole).min(most / layers));
            (parts > 0).then_some(layered).into_iter().chain((parts > 1).then_some(Self { whole: 0, parts, ..layered }))
        })
    }

    /// If sums are too long to stay whole: every tile in `least` parts, or as many more as fill the last wave.
    fn all_cut(self, least: u32) -> Option<Self> {
        // The reduction's grid counts tiles in 16 bits. A product with more units than that fits in no card.
        let units = self.whole.checked_mul(least).filter(|&units| least > 1 && units < 1 << 16)?;
        Some(Self { whole: 0, parts: units.next_multiple_of(self.slots) / self.whole, ..self })
    }

    fn uncut(kernel: Tile, left_out: u32, layer: [u32; 2], product: &Product, card: &Card) -> Option<Self> {
        let tile = Tile { n: kernel.n - left_out, ..kernel };
        let ([m, n, k], [rows, cols]) = (product.shape(), [tile.m * layer[0], tile.n * layer[1]]);
        let tiles = [m.div_ceil(rows), n.div_ceil(cols)];
        let whole = tiles[0].checked_mul(tiles[1]).filter(|&all| all < 1 << 31)?;
        let slots = slots(card, layer[0] * layer[1]);
        let is_half_empty = (layer[0] > 1 && m <= rows / 2) || (layer[1] > 1 && n <= cols / 2);
        if slots == 0 || is_half_empty {
            return None;
        }
        // Two wide tiles side by side load a quarter more than two above each other, which long products pay for in clock.
        let waves_if_stacked =
            (u64::from(m.div_ceil(2 * tile.m)) * u64::from(n.div_ceil(tile.n))).div_ceil(slots.into());
        if layer == [1, 2] && tile.n >= 2 * tile.m && whole > slots && waves_if_stacked <= whole.div_ceil(slots).into()
        {
            return None;
        }
        let store = store(&tile, product);
        let writes_halves = has_plain_columns(product) || (store == Store::Halves && !product.reads_c);
        if kernel.only_writes_halves(product.a.dtype) && !writes_halves {
            return None;
        }
        // A wave should cover a square of C, and bands should be equal, so that the last isn't a sliver.
        let square = (f64::from(slots * cols) / f64::from(rows)).sqrt();
        let band = tiles[0].div_ceil((f64::from(tiles[0]) / square).round().max(1.0) as u32);
        // If all of B stays in L2, low bands load no more, and write longer runs of C.
        let stays = 4.0 * product.b.bytes() < card.l2_bytes as f64 && whole > 3 * slots && store != Store::Plain;
        let band = if stays { band.min(2) } else { band };
        let (steps, pieces) = (k.div_ceil(product.a.box_width()), tile.pieces_of(product.a.dtype));
        let b_rows = if stored(product)[1].1 { tile.n.next_multiple_of(product.b.box_width()) } else { tile.n };
        let stage_bytes = (pieces[0] * tile.m + pieces[1] * b_rows) * ROW;
        Some(Self {
            tile,
            left_out,
            loads_in_turns: !tile.n.is_multiple_of(8 * layer[0]),
            layer,
            layers: 1,
            tiles,
            slots,
            band,
            order: Order::Down,
            whole,
            parts: 1,
            steps,
            stage_bytes,
            stages_at: kernel.stages_at(),
            ring_at: kernel.stages_at(),
            store,
            stores_one_by_one: !product.c.transposed().has_aligned_rows(),
            is_turned: false,
        })
    }

    /// As a kernel of the `hopper` family itself runs it. Turned stores need all of a consumer's warps, and layers
    /// share those out.
    pub fn by_own(self, kernel: &Tile, product: &Product) -> Self {
        let by_tma = has_plain_columns(product) && store(&self.tile, &product.transposed()) == Store::Halves;
        let is_turned = by_tma && self.layers == 1 && self.tile.can_turn(product.a.dtype);
        let store = if is_turned { Store::Halves } else { self.store };
        Self { is_turned, store, ring_at: kernel.ring_at(self.units() <= self.slots), ..self }
    }

    pub fn blocks_per_cluster(&self) -> u32 {
        self.layer[0] * self.layer[1] * self.layers
    }

    /// A cluster's rows and columns of C.
    pub fn size(&self) -> [u32; 2] {
        [self.tile.m * self.layer[0], self.tile.n * self.layer[1]]
    }

    /// Tiles that are cut.
    pub fn cut(&self) -> u32 {
        self.tiles[0] * self.tiles[1] - self.whole
    }

    pub fn units(&self) -> u32 {
        self.whole + self.cut() * self.parts
    }

    /// Clusters in the grid.
    pub fn clusters(&self) -> u32 {
        self.units().min(self.slots)
    }

    /// All of the grid.
    pub fn blocks(&self) -> u32 {
        self.clusters() * self.blocks_per_cluster()
    }

    /// The side of an operand that L2 should drop first, if there is one. It is the larger, and is read only once.
    pub fn streamed(&self, product: &Product) -> Option<usize> {
        let [a, b, c] = [product.a, product.b, product.c].map(|view| view.bytes());
        let side = usize::from(b >= a);
        let (users, at_once) = (self.tiles[1 - side], [self.slots / self.band, self.band][side]);
        // What is first to go must last until all have used it. That needs few others' lines in L2, above all few of C's.
        let is_passing = users <= at_once.min(4) && a.max(b) > 5.0 * (a.min(b) + c);
        // A line that straddles two steps is needed again. That risk is taken only for an operand that can stay.
        let (view, mn_major) = stored(product)[side];
        let is_worth_it = mn_major || view.has_whole_lines() || a.min(b) < MOST_KEPT;
        (is_worth_it && (is_passing || (users == 1 && c * 16.0 < a + b))).then_some(side)
    }

    /// As many as fit. Two blocks then never share an SM while another stands idle.
    pub fn stages(&self, card: &Card) -> u32 {
        (card.shared_per_block.saturating_sub(self.ring_at) / self.stage_bytes).clamp(2, Tile::MOST_STAGES)
    }

    /// A block's shared memory. An exchange's parcels never cover the buffers.
    pub fn shared_bytes(&self, card: &Card) -> u32 {
        let parcels_end = self.stages_at + self.tile.exchange_bytes(self.layers);
        (self.ring_at + self.stages(card) * self.stage_bytes).max(parcels_end)
    }
}

/// How many clusters of so many blocks run at once.
///
/// A cluster of three or more lies within one group of SMs, and leaves some of that idle. The counts are measured on
/// cards with 132 SMs. One too many would double a product's time, so other cards get a margin.
fn slots(card: &Card, blocks: u32) -> u32 {
    let of_132 = match blocks {
        1 | 2 => return (card.sms / blocks).max(1),
        3 => 39,
        4 => 30,
        _ => 15,
    };
    if card.sms == 132 { of_132 } else { of_132 * card.sms / 150 }
}

/// Whether ordinary stores have their fast path: C is only written, and its columns are contiguous and whole fours long.
pub(super) fn has_plain_columns(product: &Product) -> bool {
    let Product { a, c, reads_c, .. } = product;
    !reads_c
        && c.transposed().has_aligned_rows()
        && c.rows.is_multiple_of(4)
        && (c.dtype == a.dtype || a.dtype.size() == 4)
}

/// The fastest way in which a tile can be written to C.
fn store(tile: &Tile, product: &Product) -> Store {
    let c = &product.c;
    // TMA writes whole pieces of 16 bytes, so a row that ends within one would lose the bytes that follow it.
    let by_tma = c.has_whole_vectors();
    match c.dtype {
        DType::F32 if by_tma && tile.n.is_multiple_of(32) && !product.reads_c => Store::Floats,
        DType::F16 | DType::Bf16 if by_tma => Store::Halves,
        _ => Store::Plain,
    }
}
