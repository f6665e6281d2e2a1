//! The order in which tiles are computed.

use super::Divisor;

/// Snakes through a grid of tiles in bands of a few rows. Tiles that run at the same time then form a squarish patch,
/// and share their operands in L2.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TileOrder {
    height: Divisor,
    last_height: Divisor,
    per_band: Divisor,
    full_bands: u32,
    cols: u32,
}

impl TileOrder {
    /// An order of `rows` × `cols` tiles, fewer than 2³², in bands of `height` rows.
    pub fn new(rows: u32, cols: u32, height: u32) -> Self {
        let height = height.clamp(1, rows.max(1));
        Self {
            height: Divisor::new(height),
            last_height: Divisor::new(rows % height),
            per_band: Divisor::new(height * cols),
            full_bands: rows / height,
            cols,
        }
    }

    /// The row and column of the tile that comes `index`th.
    #[inline]
    pub fn tile(&self, index: u32) -> [u32; 2] {
        let (band, within) = self.per_band.divide(index);
        // Choosing between the divisors instead would copy the kernel's parameter to local memory.
        let (full, last) = (self.height.divide(within), self.last_height.divide(within));
        let (col, row) = if band < self.full_bands { full } else { last };
        [band * self.height.get() + row, if band % 2 == 0 { col } else { self.cols - 1 - col }]
    }
}

#[test]
fn visits_every_tile_once() {
    for (rows, cols, height) in [(1, 1, 8), (7, 3, 3), (8, 5, 4), (2, 9, 1)] {
        let (order, mut seen) = (TileOrder::new(rows, cols, height), 0u64);
        for [row, col] in (0..rows * cols).map(|index| order.tile(index)) {
            assert!(row < rows && col < cols);
            seen |= 1 << (row * cols + col);
        }
        assert_eq!(seen.count_ones(), rows * cols);
    }
}
