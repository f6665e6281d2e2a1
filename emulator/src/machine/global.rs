//! Global memory: its regions, their bounds and their bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::fault::{Checked, Fault, Kind, require};
use super::foreign::Releases;
use super::history::{HOST, History, SEVERAL};
use super::region::{Region, Use};
use super::shadow::{Access, Op, PAGE, pieces};
use super::{Machine, PRIOR_GRID, lock};

const SHARDS: usize = 64;

/// Pages by their region's address and their number. A page exists once it has been touched.
type Pages = BTreeMap<(u64, usize), History>;

/// Global memory for a series of launches. It remembers what each has written.
pub struct Memory {
    /// In the order of their addresses.
    regions: Vec<Region>,
    shards: Vec<Mutex<Pages>>,
    /// Strong accesses hold one of these, by address, which makes them atomic at any width.
    atomics: [Mutex<()>; SHARDS],
    /// The numbers of the running launch's clusters.
    pub(crate) clusters: Range<u32>,
    pub(crate) releases: Releases,
}

impl Memory {
    /// Host memory, in place.
    ///
    /// # Safety
    /// While this value lives, every region must be valid for reads, and for writes unless it is an
    /// input; during a launch nothing else may write to them or read those that the kernel may write.
    pub unsafe fn new(regions: Vec<Region>) -> Self {
        let mut memory = Self::phantom(regions);
        memory.regions.iter_mut().for_each(|region| region.backed = true);
        memory
    }

    /// Addresses with nothing behind them: a byte is zero until it is written, and only then takes memory. Only bounds
    /// are checked. It lets a few blocks of a huge launch be counted.
    pub fn phantom(regions: Vec<Region>) -> Self {
        let mut memory = Self {
            regions: Vec::new(),
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            atomics: [const { Mutex::new(()) }; SHARDS],
            clusters: HOST + 1..HOST + 1,
            releases: Releases::default(),
        };
        regions.into_iter().for_each(|region| memory.insert(region));
        memory
    }

    fn insert(&mut self, region: Region) {
        self.regions.insert(self.regions.partition_point(|known| known.address <= region.address), region);
    }

    /// Declares one more region of host memory, even in a phantom.
    ///
    /// # Safety
    /// As for [`new`](Self::new), until the region is removed.
    pub unsafe fn add(&mut self, mut region: Region) {
        region.backed = true;
        self.insert(region);
    }

    /// Takes back the region that starts at `address`, and forgets its history.
    pub fn remove(&mut self, address: u64) {
        self.regions.retain(|region| region.address != address);
        self.drop_history(address);
    }

    fn drop_history(&mut self, address: u64) {
        for shard in &self.shards {
            lock(shard).extract_if((address, 0)..=(address, usize::MAX), |_, _| true).for_each(drop);
        }
    }

    /// Whether a region holds this byte.
    pub fn declares(&self, address: u64) -> bool {
        self.find(address, 1).is_some()
    }

    /// Where an address lies, unless that is within a region.
    pub(crate) fn stray(&self, address: u64) -> Option<String> {
        let is_within = self.regions.iter().any(|region| region.spans(address));
        (!is_within).then(|| self.describe(address, 1))
    }

    /// Notes that the host has written these bytes of a region.
    pub fn mark_written(&mut self, address: u64, len: u64) {
        let Some((region, _)) = self.find(address, len).filter(|(region, _)| region.usage == Use::Output) else {
            return;
        };
        if region.span != len {
            return self.reset(address, len, true);
        }
        self.regions.iter_mut().filter(|region| region.address == address).for_each(|region| region.usage = Use::InOut);
        self.drop_history(address);
    }

    /// Makes these bytes of a region as new: nothing has read or written them.
    #[doc(hidden)]
    pub fn forget(&self, address: u64, len: u64) {
        self.reset(address, len, false);
    }

    fn reset(&self, address: u64, len: u64, written: bool) {
        let Some((region, offset)) = self.find(address, len) else { return };
        for (page, start, len) in pieces(offset as usize, len as usize) {
            self.with_page(region, page, |history| history.reset(start, len, written));
        }
    }

    pub(crate) fn begin_launch(&mut self, clusters: u64) -> Checked {
        let end = u64::from(self.clusters.end) + clusters;
        require!(end < SEVERAL.into(), Resources, "the emulator can tell 2^31 blocks apart, and this job has more");
        (self.clusters, self.releases) = (self.clusters.end..end as u32, Releases::default());
        Ok(())
    }

    fn with_page<T>(&self, region: &Region, page: usize, f: impl FnOnce(&mut History) -> T) -> T {
        f(lock(&self.shards[page % SHARDS]).entry((region.address, page)).or_default())
    }

    /// The region that holds these bytes, and their offset in it.
    #[inline(always)]
    fn find(&self, address: u64, len: u64) -> Option<(&Region, u64)> {
        // Only the region that starts nearest below is tried, unless regions interleave.
        let below = match self.regions.len() {
            ..=8 => self.regions.iter().filter(|region| region.address <= address).count(),
            _ => self.regions.partition_point(|region| region.address <= address),
        };
        self.regions[..below].iter().rev().find_map(|region| Some((region, region.locate(address, len)?)))
    }

    #[cold]
    fn describe(&self, address: u64, len: u64) -> String {
        if address < 4096 && self.regions.iter().all(|region| region.address >= 4096) {
            return "a null pointer, or a small number taken for an address".to_owned();
        }
        let nearest = self.regions.iter().min_by_key(|region| region.distance(address));
        nearest.map_or("no memory was declared".to_owned(), |region| region.describe(address, len))
    }

    #[cold]
    fn out_of_bounds(&self, address: u64, len: u64, op: Op) -> Box<Fault> {
        let place = self.describe(address, len);
        Fault::new(Kind::OutOfBounds, format!("{op} of {len} bytes at global address {address:#x}: {place}"))
    }
}

/// What an access does with the bytes.
enum Transfer<'a> {
    Read(&'a mut [u8]),
    Write(&'a [u8]),
    /// The first half of an atomic, which is checked with the second.
    Peek(&'a mut [u8]),
}

impl Machine<'_> {
    /// A plain read of an input, unless anything about it needs a closer look.
    #[inline(always)]
    pub(super) fn try_read_input(&self, address: u64, into: &mut [u8]) -> bool {
        let is_plain = address & (into.len() as u64 - 1) == 0
            && (!self.launch.overlaps || self.me().view.knows(PRIOR_GRID, 1))
            && self
                .memory
                .find(address, into.len() as u64)
                .is_some_and(|(region, _)| region.usage == Use::Input && region.backed);
        if is_plain {
            // SAFETY: the bytes lie in a region, which `Memory::new`'s caller vouched for.
            unsafe { std::ptr::copy_nonoverlapping(address as *const u8, into.as_mut_ptr(), into.len()) };
        }
        is_plain
    }

    /// Checks a read, and fills `into`.
    pub(crate) fn read_global(&self, address: u64, into: &mut [u8], access: Access) -> Checked {
        let (region, offset) = self.locate_global(address, into.len(), access.op)?;
        if region.usage != Use::Input {
            return self.transfer((region, offset), address, Transfer::Read(into), access);
        } else if region.backed {
            // SAFETY: the bytes lie in a region, which `Memory::new`'s caller vouched for.
            unsafe { std::ptr::copy_nonoverlapping(address as *const u8, into.as_mut_ptr(), into.len()) };
        } else {
            into.fill(0);
        }
        Ok(())
    }

    /// The same for at most 16 aligned bytes, which no atomic divides.
    pub(super) fn read_global_whole(&self, address: u64, into: &mut [u8], access: Access) -> Checked {
        let _alone = lock(&self.memory.atomics[address as usize / 16 % SHARDS]);
        self.read_global(address, into, access)
    }

    /// Checks a write, and does it.
    pub(crate) fn write_global(&self, address: u64, from: &[u8], access: Access) -> Checked {
        self.transfer(self.locate_global(address, from.len(), access.op)?, address, Transfer::Write(from), access)
    }

    /// Changes at most 16 aligned bytes, atomically.
    pub(crate) fn modify_global(
        &self,
        address: u64,
        len: usize,
        access: Access,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Checked {
        let _alone = lock(&self.memory.atomics[address as usize / 16 % SHARDS]);
        let place = self.locate_global(address, len, access.op)?;
        let mut bytes = [0; 16];
        self.transfer(place, address, Transfer::Peek(&mut bytes[..len]), access)?;
        change(&mut bytes[..len]);
        self.transfer(place, address, Transfer::Write(&bytes[..len]), access)
    }

    #[inline(always)]
    fn locate_global(&self, address: u64, len: usize, op: Op) -> Checked<(&Region, u64)> {
        require!(
            !self.launch.overlaps || self.me().view.knows(PRIOR_GRID, 1),
            MissingWait,
            "{op} at global address {address:#x} before griddepcontrol.wait: the previous kernel may still be running"
        );
        self.memory.find(address, len as u64).ok_or_else(|| self.memory.out_of_bounds(address, len as u64, op))
    }

    /// Checks, records and makes an access, page by page.
    #[inline(never)]
    fn transfer(&self, (region, offset): (&Region, u64), address: u64, mut what: Transfer, access: Access) -> Checked {
        let (op, mut done) = (access.op, 0);
        require!(
            region.usage != Use::Input,
            OutOfBounds,
            "{op} at global address {address:#x}: {} is read-only",
            region.name
        );
        let len = match &what {
            Transfer::Read(bytes) | Transfer::Peek(bytes) => bytes.len(),
            Transfer::Write(bytes) => bytes.len(),
        };
        for (page, start, len) in pieces(offset as usize, len) {
            let (address, part) = (address + done as u64, done..done + len);
            let describe = |at: usize| {
                let address = address + (at - start) as u64;
                format!("{op} at global address {address:#x} (byte {} of {})", address - region.address, region.name)
            };
            self.memory.with_page(region, page, |history| -> Checked {
                // SAFETY: the bytes lie in a writable region, and every other access to them takes this page's lock.
                let backing = region.backed.then(|| unsafe { std::slice::from_raw_parts_mut(address as *mut u8, len) });
                if let Some(bytes) = backing.as_deref().filter(|_| !matches!(what, Transfer::Peek(_))) {
                    match self.stamp(history, region.usage, (start, len), access, matches!(what, Transfer::Write(_))) {
                        Ok(None) => {}
                        Ok(Some(at)) => self.tolerate(Kind::Unwritten, || {
                            Fault::new(Kind::Unwritten, format!("{}, which nothing has written", describe(at)))
                        })?,
                        Err((at, other)) => {
                            let race = || self.global_race(describe(at), other, history);
                            // Many threads raising one flag is common, and ends the same in any order. So does a TMA
                            // store that every lane of a warp starts, as in CUTLASS.
                            let is_repeat = matches!(op, Op::Write | Op::TmaStore)
                                && history.source(other).1 == op
                                && matches!(what, Transfer::Write(new) if new[part.clone()] == *bytes);
                            let kind = if op == Op::Write { Kind::GlobalRace } else { Kind::MissingWait };
                            if is_repeat { self.tolerate(kind, race) } else { Err(race()) }?;
                        }
                    }
                }
                let bytes = backing.unwrap_or_else(|| {
                    history.contents.resize(PAGE, 0);
                    &mut history.contents[start..start + len]
                });
                match &mut what {
                    Transfer::Read(into) | Transfer::Peek(into) => into[part].copy_from_slice(bytes),
                    Transfer::Write(from) => bytes.copy_from_slice(&from[part]),
                }
                Ok(())
            })?;
            done += len;
        }
        Ok(())
    }
}
