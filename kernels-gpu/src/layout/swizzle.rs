//! Tiles in shared memory as TMA writes them and `wgmma` reads them.
//!
//! A tile is rows of 128 bytes, starting at a multiple of 1024. Within each row the eight 16-byte pieces are permuted,
//! so that a column of pieces covers all the banks.

/// Bytes in a row.
pub const ROW: u32 = 128;

/// A 16-bit tile that is contiguous along m or n is stored as slabs: 64 of m or n by 64 of k. For tf32, read 32.
pub const SLAB: u32 = 64 * ROW;

/// Where byte `byte` of row `row` lies.
#[inline]
pub const fn offset(row: u32, byte: u32) -> u32 {
    row * ROW + (byte ^ (row % 8 * 16))
}

/// Tells `wgmma` where a tile is. Only the lower word is kept: the upper one never changes.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor(u32);

impl Descriptor {
    /// The tile at a shared-memory address. All lengths count 16 bytes.
    #[inline]
    pub const fn new(address: u32) -> Self {
        Self(((SLAB / 16) << 16) | ((address / 16) & 0x3fff))
    }

    /// What lies `rows` rows further on. A multiple of 64 is as far along m or n in either layout.
    #[inline]
    pub const fn rows_on(self, rows: u32) -> Self {
        Self(self.0 + rows * (ROW / 16))
    }

    /// The operand of a step's `k`th `wgmma`: 32 bytes further along a row each time, or 16 rows further down a slab.
    #[inline]
    pub const fn at(self, k: u32, mn_major: bool) -> u64 {
        const SWIZZLE_128: u64 = 1 << 62;
        const EIGHT_ROWS: u64 = (8 * ROW as u64 / 16) << 32;
        SWIZZLE_128 | EIGHT_ROWS | (self.0 + k * if mn_major { ROW } else { 2 }) as u64
    }
}

#[test]
fn a_column_of_pieces_covers_all_banks() {
    for byte in (0..ROW).step_by(16) {
        assert_eq!((8..16).fold(0, |seen, row| seen | 1 << (offset(row, byte) % ROW / 16)), 0xff);
    }
}
