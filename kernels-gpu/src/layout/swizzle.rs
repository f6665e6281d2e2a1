//! Tiles in shared memory as TMA writes them and `wgmma` reads them.
//!
//! A tile is rows of 128 bytes, starting at a multiple of 1024. Within each row the eight 16-byte pieces are permuted,
//! so that a column of pieces covers all the banks.

/// Bytes in a row.
pub const ROW: u32 = 128;

/// A 16-bit tile that is contiguous along m or n is stored as slabs: 64 of m or n by 64 of k.
pub const SLAB: u32 = 64 * ROW;

/// Where byte `byte` of row `row` lies.
#[inline]
pub const fn offset(row: u32, byte: u32) -> u32 {
    row * ROW + (byte ^ (row % 8 * 16))
}

/// Tells `wgmma` about the tile at `address`. Add [`advance`] for each 32 bytes of k.
#[inline]
pub const fn descriptor(address: u32) -> u64 {
    const SWIZZLE_128: u64 = 1 << 62;
    // Eight rows on is the next step along m or n, or along k in a slab. Only slabs use the other stride.
    const STRIDES: u64 = (8 * ROW as u64 / 16) << 32 | (SLAB as u64 / 16) << 16;
    SWIZZLE_128 | STRIDES | (address >> 4 & 0x3fff) as u64
}

/// What one `wgmma` adds to a descriptor: 32 bytes along a row, or 16 rows of a slab.
#[inline]
pub const fn advance(mn_major: bool) -> u64 {
    if mn_major { 16 * ROW as u64 / 16 } else { 32 / 16 }
}

#[test]
fn a_column_of_pieces_covers_all_banks() {
    for byte in (0..ROW).step_by(16) {
        assert_eq!((8..16).fold(0, |seen, row| seen | 1 << (offset(row, byte) % ROW / 16)), 0xff);
    }
}
