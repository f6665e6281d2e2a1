//! The tiles of many products, as one numbered list.

use crate::device::{Global, warp};
use crate::layout::{Divisor, TileOrder};

/// What tells the products apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Cut {
    /// Each has its own matrices. A plain product is a batch of one.
    Batch,
    /// Each has its own B, and a group of the rows of A and C. The rows after the last group become zero.
    Rows,
    /// Each has its own C, and a group of the columns of A and rows of B.
    Depth,
}

/// The list. A product's tiles follow each other, so that they share its operands in L2.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Scheduler {
    order: TileOrder,
    per_matrix: Divisor,
    per_band: Divisor,
    /// The matrices along the second batch axis.
    inner: Divisor,
    tile_rows: Divisor,
    /// Where each group ends. They are read on the device, so a graph can be replayed with others.
    pub ends: Global<i32>,
    ends_stride: u64,
    /// What tells the products apart.
    pub cut: Cut,
    /// m, n and k. Where groups divide one, it is their sum at most.
    pub shape: [u32; 3],
    tile_cols: u32,
    across: u32,
    band: u32,
    /// Products or groups.
    count: u32,
}

/// One tile of one product.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The product's place on both batch axes. A group's number is on the second.
    pub batch: [u32; 2],
    /// The tile's first row and column in C.
    pub origin: [u32; 2],
    /// Its rows and columns that belong to the product.
    pub size: [u32; 2],
    /// Where its sums start along k.
    pub first_k: u32,
    /// Their length. If it is zero, so are they, and A and B are not to be read.
    pub depth: u32,
}

impl Scheduler {
    /// The most tiles in a list.
    pub const MOST_TILES: u64 = i32::MAX as u64;

    /// A list whose tiles go in bands that are `band` high, or `None` if it could be too long. `batch` is `[1, groups]`
    /// for groups, whose ends lie `ends_stride` apart. No side of C is zero.
    pub fn new(
        cut: Cut,
        batch: [u32; 2],
        shape: [u32; 3],
        tile: [u32; 2],
        band: u32,
        ends_stride: u64,
    ) -> Option<Self> {
        let [down, across] = [0, 1].map(|side| shape[side].div_ceil(tile[side]));
        let (per_matrix, band) = (down.checked_mul(across)?, band.min(down));
        let scheduler = Self {
            order: TileOrder::new(down, across, band),
            per_matrix: Divisor::new(per_matrix),
            per_band: Divisor::new(band * across),
            inner: Divisor::new(batch[1]),
            tile_rows: Divisor::new(tile[0]),
            ends: Global::new(0),
            ends_stride,
            cut,
            shape,
            tile_cols: tile[1],
            across,
            band,
            count: batch[0].checked_mul(batch[1])?,
        };
        (scheduler.most_tiles() <= Self::MOST_TILES).then_some(scheduler)
    }

    /// The list's length. Where groups divide the rows it may be less, and only the device knows.
    #[inline]
    pub fn most_tiles(&self) -> u64 {
        let (count, per_matrix) = (u64::from(self.count), u64::from(self.per_matrix.get()));
        // Each end of a group can cut one row of tiles in two.
        let cuts = u64::from(self.count.min(self.shape[0]));
        if self.cut == Cut::Rows { per_matrix + cuts * u64::from(self.across) } else { count * per_matrix }
    }

    /// The rows of tiles that cover so many rows.
    #[inline]
    fn down(&self, rows: u32) -> u32 {
        self.tile_rows.divide(rows + self.tile_rows.get() - 1).0
    }

    /// The `nth` tile of a product that has the `rows` and the `depths` from the first number to the second.
    #[inline]
    fn work(&self, batch: [u32; 2], nth: u32, rows: [u32; 2], depths: [u32; 2]) -> Work {
        let [down, across] = if self.cut == Cut::Rows {
            let (band, within) = self.per_band.divide(nth);
            let height = (self.down(rows[1] - rows[0]) - band * self.band).min(self.band).max(1);
            [band * self.band + within % height, within / height]
        } else {
            self.order.tile(nth)
        };
        let origin = [rows[0] + down * self.tile_rows.get(), across * self.tile_cols];
        let size = [(rows[1] - origin[0]).min(self.tile_rows.get()), (self.shape[1] - origin[1]).min(self.tile_cols)];
        Work { batch, origin, size, first_k: depths[0], depth: depths[1] - depths[0] }
    }
}

/// A walk through the list, which starts at its default.
///
/// Among groups a warp walks as one. Each lane holds one of 32 groups, so that hundreds of empty ones are soon passed.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// The group after those 32.
    next: u32,
    /// The end of this lane's group, and the tiles up to there.
    reach: [u32; 2],
    /// The same before the first of the 32.
    before: [u32; 2],
}

impl Cursor {
    /// The tile with this number, which is no less than the one before. Among groups, all lanes ask for the same.
    #[inline]
    pub fn seek(&mut self, list: &Scheduler, index: u32) -> Option<Work> {
        let [m, _, k] = list.shape;
        let (batch, nth, rows, depths) = if list.cut == Cut::Batch {
            let (matrix, nth) = list.per_matrix.divide(index);
            if matrix >= list.count {
                return None;
            }
            (list.inner.divide(matrix).into(), nth, [0, m], [0, k])
        } else {
            let (group, nth, span) = self.find_group(list, index)?;
            match list.cut {
                Cut::Rows => ([0, group], nth, span, [0, if group < list.count { k } else { 0 }]),
                _ => ([0, group], nth, [0, m], span),
            }
        };
        Some(list.work(batch, nth, rows, depths))
    }

    /// The tile's group, its number in that, and where the group starts and ends.
    #[inline]
    fn find_group(&mut self, list: &Scheduler, index: u32) -> Option<(u32, u32, [u32; 2])> {
        while index >= warp::shuffle_idx(self.reach[1], 31) {
            if self.next > list.count {
                return None;
            }
            self.read_groups(list);
        }
        let lane = warp::reduce(u32::from(self.reach[1] <= index), |a, b| a + b);
        let [start, first] = [0, 1].map(|i| self.ahead_of(lane, i));
        Some((self.next - 32 + lane, index - first, [start, warp::shuffle_idx(self.reach[0], lane)]))
    }

    /// `reach[i]` of the group ahead of a lane's.
    #[inline]
    fn ahead_of(&self, lane: u32, i: usize) -> u32 {
        let neighbour = warp::shuffle_idx(self.reach[i], lane.saturating_sub(1));
        if lane == 0 { self.before[i] } else { neighbour }
    }

    /// Takes the next 32 groups. The rows that are left over count as one more, and all after that are empty.
    #[inline]
    fn read_groups(&mut self, list: &Scheduler) {
        let (lane, whole) = (warp::lane_id(), if list.cut == Cut::Rows { list.shape[0] } else { list.shape[2] });
        let group = self.next + lane;
        let end = if group < list.count { list.ends.read(u64::from(group) * list.ends_stride) } else { i32::MAX };
        self.before = self.reach.map(|reach| warp::shuffle_idx(reach, 31));
        // An end that falls gives an empty group, and one that overshoots takes what is left.
        self.reach[0] = running((end.max(0) as u32).min(whole), u32::max).max(self.before[0]);
        let length = self.reach[0] - self.ahead_of(lane, 0);
        let tiles = match list.cut {
            Cut::Rows => list.down(length) * list.across,
            _ => u32::from(group < list.count) * list.per_matrix.get(),
        };
        self.reach[1] = running(tiles, |a, b| a + b) + self.before[1];
        self.next += 32;
    }
}

/// Combines each lane's value with those of the lanes before it.
#[inline]
fn running(mut value: u32, combine: impl Fn(u32, u32) -> u32) -> u32 {
    let lane = warp::lane_id();
    for apart in [1, 2, 4, 8, 16] {
        let other = warp::shuffle_idx(value, lane.saturating_sub(apart));
        value = if lane >= apart { combine(value, other) } else { value };
    }
    value
}
