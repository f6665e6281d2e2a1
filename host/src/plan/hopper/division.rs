//! How a product is shared out among the blocks of a kernel of the `hopper` family.

use kernels_gpu::gemm::hopper::Tile;
use kernels_gpu::gemm::hopper::epilogue::Store;

use super::stored;
use crate::plan::Product;
use crate::{Card, DType};

/// A cluster's height and width, in blocks. Clusters of four would leave 12 of an H100's SMs idle, since a cluster lies
/// within one group of SMs, and some groups have 18.
const CLUSTERS: [[u32; 2]; 3] = [[1, 1], [2, 1], [1, 2]];

#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    pub tile: Tile,
    pub cluster: [u32; 2],
    /// Clusters' tiles down and across C.
    pub tiles: [u32; 2],
    /// Clusters that run at once.
    pub slots: u32,
    /// The height of the bands in which tiles are taken.
    pub band: u32,
    /// Tiles whose sums aren't cut.
    pub whole: u32,
    /// Parts of each other tile.
    pub parts: u32,
    /// Steps in all of k.
    pub steps: u32,
    pub stage_bytes: u32,
    pub store: Store,
}

impl Division {
    /// For each cluster shape: whole sums, and ways to cut the last wave's tiles so that they fill the card.
    pub fn all(tile: Tile, product: &Product, card: &Card) -> impl Iterator<Item = Self> {
        // `split` keeps its long sums out of the tensor cores.
        let least = if tile.pieces == 1 { product.least_parts() } else { 1 };
        let uncut = CLUSTERS.into_iter().filter_map(move |cluster| Self::uncut(tile, cluster, product, card));
        uncut.flat_map(move |uncut| {
            let (last, most) = (uncut.whole % uncut.slots, uncut.steps / 2);
            let filling = uncut.slots.checked_div(last).unwrap_or(0).min(most);
            let few = (2..=4).filter(move |&parts| last > 0 && parts <= most);
            let many = [filling / 2, filling].into_iter().filter(|&parts| parts > 4);
            let cut = few.chain(many).map(move |parts| Self { whole: uncut.whole - last, parts, ..uncut });
            [uncut].into_iter().chain(cut).filter(move |_| least == 1).chain(uncut.all_cut(least))
        })
    }

    /// If sums are too long to stay whole: every tile in `least` parts, or as many more as fill the last wave.
    fn all_cut(self, least: u32) -> Option<Self> {
        // The reduction's grid counts tiles in 16 bits. A product with more units than that fits in no card.
        let units = self.whole.checked_mul(least).filter(|&units| least > 1 && units < 1 << 16)?;
        Some(Self { whole: 0, parts: units.next_multiple_of(self.slots) / self.whole, ..self })
    }

    fn uncut(tile: Tile, cluster: [u32; 2], product: &Product, card: &Card) -> Option<Self> {
        let ([m, n, k], [rows, cols]) = (product.shape(), [tile.m * cluster[0], tile.n * cluster[1]]);
        let tiles = [m.div_ceil(rows), n.div_ceil(cols)];
        let whole = tiles[0].checked_mul(tiles[1]).filter(|&all| all < 1 << 31)?;
        if (cluster[0] > 1 && m <= tile.m) || (cluster[1] > 1 && n <= tile.n) {
            return None;
        }
        let slots = (card.sms / (cluster[0] * cluster[1])).max(1);
        // A wave should cover a square of C, and bands should be equal, so that the last isn't a sliver.
        let square = (f64::from(slots * cols) / f64::from(rows)).sqrt();
        let band = tiles[0].div_ceil((f64::from(tiles[0]) / square).round().max(1.0) as u32);
        let (steps, stage_bytes) =
            (k.div_ceil(128 / product.a.dtype.size() as u32), tile.stage_bytes(stored(product)[1].1));
        Some(Self {
            tile,
            cluster,
            tiles,
            slots,
            band,
            whole,
            parts: 1,
            steps,
            stage_bytes,
            store: store(&tile, product),
        })
    }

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

    /// The grid.
    pub fn blocks(&self) -> u32 {
        self.units().min(self.slots) * self.blocks_per_cluster()
    }

    /// As many as fit. Two blocks then never share an SM while another stands idle.
    pub fn stages(&self, card: &Card) -> u32 {
        (card.shared_per_block.saturating_sub(self.tile.stages_at()) / self.stage_bytes).clamp(2, Tile::MOST_STAGES)
    }
}

/// The fastest way in which a tile can be written to C.
fn store(tile: &Tile, product: &Product) -> Store {
    let c = &product.c;
    // TMA writes whole pieces of 16 bytes, so a row that ends within one would lose the bytes that follow it.
    let by_tma = c.has_aligned_rows() && (u64::from(c.cols) * c.dtype.size() as u64).is_multiple_of(16);
    match c.dtype {
        DType::F32 if by_tma && tile.n >= 32 && !product.reads_c => Store::Floats,
        DType::F16 | DType::Bf16 if by_tma => Store::Halves,
        _ => Store::Plain,
    }
}
