//! The parts of host memory that a kernel may use as global memory.

/// What a kernel may do with a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Only read it.
    Input,
    /// Write it, and read what it has written.
    Output,
    /// Read and write it from the start.
    InOut,
}

const MOST_AXES: usize = 4;

/// Evenly spaced runs of bytes. What lies between the runs is out of bounds.
#[derive(Clone, Debug)]
pub struct Region {
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) usage: Use,
    /// False when the addresses have nothing behind them.
    pub(crate) backed: bool,
    /// Bytes per run.
    run: u64,
    /// Count and stride in bytes, the smallest stride first. A count of 1 has a stride of `u64::MAX`.
    axes: [(u64, u64); MOST_AXES],
    /// From the first byte to just past the last.
    pub(crate) span: u64,
}

impl Region {
    /// `bytes` contiguous bytes.
    pub fn bytes(name: &str, address: u64, bytes: u64, usage: Use) -> Self {
        Self::matrix(name, address, bytes, [(1, 0); 2], usage)
    }

    /// A matrix of `element`-byte elements, with a count and a stride in elements for each of its two axes.
    pub fn matrix(name: &str, address: u64, element: u64, axes: [(u64, u64); 2], usage: Use) -> Self {
        Self::tensor(name, address, element, &axes, usage)
    }

    /// The same with up to four axes.
    ///
    /// # Panics
    /// With more.
    pub fn tensor(name: &str, address: u64, element: u64, given: &[(u64, u64)], usage: Use) -> Self {
        const UNUSED: (u64, u64) = (1, u64::MAX);
        assert!(given.len() <= MOST_AXES, "a region has at most {MOST_AXES} axes");
        let mut run = if given.iter().any(|&(count, _)| count == 0) { 0 } else { element };
        let mut axes = std::array::from_fn(|i| match given.get(i) {
            Some(&(count, stride)) if count > 1 && stride > 0 && run > 0 => (count, stride * element),
            _ => UNUSED,
        });
        super::sort_few(&mut axes, |&(_, stride)| stride);
        // An axis whose steps leave no gap only makes the run longer.
        while axes[0] != UNUSED && axes[0].1 <= run {
            run += (axes[0].0 - 1) * axes[0].1;
            axes[0] = UNUSED;
            axes.rotate_left(1);
        }
        let span = run + axes.iter().map(|&(count, stride)| (count - 1) * stride).sum::<u64>();
        Self { name: name.to_owned(), address, usage, backed: false, run, axes, span }
    }

    /// Where `len` bytes at `address` would be if the runs lay end to end, provided that one run holds them all.
    #[inline(always)]
    pub(crate) fn locate(&self, address: u64, len: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.address);
        if offset >= self.span {
            return None;
        }
        if self.axes[0].0 == 1 {
            (offset + len <= self.run).then_some(offset)
        } else {
            self.locate_among_runs(self.axes.partition_point(|&(count, _)| count > 1), offset, len)
        }
    }

    /// The same for an `offset` into the part that the first `rank` axes span.
    fn locate_among_runs(&self, rank: usize, offset: u64, len: u64) -> Option<u64> {
        let ((count, stride), inner) = (self.axes[rank - 1], &self.axes[..rank - 1]);
        if inner.is_empty() {
            let (index, rest) = (offset / stride, offset % stride);
            return (index < count && rest + len <= self.run).then_some(index * self.run + rest);
        }
        let span = self.run + inner.iter().map(|&(count, stride)| (count - 1) * stride).sum::<u64>();
        let packed = self.run * inner.iter().map(|&(count, _)| count).product::<u64>();
        // Usually the first candidate decides; more are needed only when the axes interleave.
        (0..=(offset / stride).min(count - 1))
            .rev()
            .take_while(|index| offset - index * stride < span)
            .find_map(|index| Some(index * packed + self.locate_among_runs(rank - 1, offset - index * stride, len)?))
    }

    /// Whether `address` lies between its first byte and its last, padding or not.
    pub(crate) fn spans(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.span
    }

    /// How far `address` is from the nearest end of the region.
    pub(crate) fn distance(&self, address: u64) -> u64 {
        self.address.saturating_sub(address).max(address.saturating_sub(self.address + self.span))
    }

    /// Says where an access that is out of bounds lies.
    pub(crate) fn describe(&self, address: u64, len: u64) -> String {
        let (name, span) = (&self.name, self.span);
        match address.checked_sub(self.address) {
            None => format!("{} bytes before the start of {name}", self.address - address),
            Some(offset) if offset.saturating_add(len) > span => {
                format!("byte {offset} of {name}, which ends at byte {span}")
            }
            Some(offset) => format!("byte {offset} of {name}, reaching into the padding between its elements"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_elements_are_inside_whatever_the_strides() {
        for (rows, cols, layers) in [(0, 2, 1), (1, 1, 1), (1, 4, 1), (3, 1, 1), (3, 4, 1), (3, 4, 2)] {
            for (row_stride, col_stride) in (0..10).flat_map(|r| (0..10).map(move |c| (r, c))) {
                let region =
                    Region::tensor("A", 1000, 4, &[(rows, row_stride), (cols, col_stride), (layers, 11)], Use::Input);
                let elements: Vec<u64> = (0..rows)
                    .flat_map(|i| (0..cols).map(move |j| 1000 + 4 * (i * row_stride + j * col_stride)))
                    .flat_map(|first| (0..layers).map(move |layer| first + 44 * layer))
                    .collect();
                let mut places = Vec::new();
                for address in (980..1400).step_by(4) {
                    let place = region.locate(address, 4);
                    assert_eq!(place.is_some(), elements.contains(&address), "{region:?} at {address}");
                    assert!(place.is_none_or(|place| !places.contains(&place)));
                    places.extend(place);
                }
            }
        }
    }

    #[test]
    fn a_vector_may_cross_rows_only_where_there_is_no_padding() {
        let with_stride = |stride| Region::matrix("A", 0, 4, [(2, stride), (3, 1)], Use::Input).locate(0, 16);
        assert_eq!((with_stride(3), with_stride(4)), (Some(0), None));
    }
}
