//! Shared memory: bounds, written-ness, races and proxy fences.

use super::clock::{IN_FLIGHT, View};
use super::fault::{Checked, Fault, Kind, require};
use super::ordering::Scope;
use super::shadow::{Access, Op, PAGE, Page, pieces};
use super::{FIRST_THREAD, Machine, Thread};

/// The address of dynamic shared memory. As on recent cards it isn't 0, so an offset used as an address shows.
pub const BASE: u32 = 1024;

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Access,
    /// Reads since that write, none of which is known to precede another. Three are enough to find
    /// a missing barrier, and to tell the consumers of a pipeline apart.
    reads: [Access; 3],
}

impl Cell {
    /// The next atomic may meet an atomic, but not the plain accesses before it. So those stay among the reads.
    #[inline(always)]
    fn add_write(&mut self, access: Access) {
        let old = std::mem::replace(self, Cell { write: access, ..Cell::default() });
        if access.op.scope().is_some() {
            let plain =
                std::iter::once(&old.write).chain(&old.reads).filter(|old| old.happened() && old.op.scope().is_none());
            self.reads.iter_mut().zip(plain).for_each(|(slot, &plain)| *slot = plain);
        }
    }

    #[inline(always)]
    fn add_read(&mut self, access: Access, view: &View) {
        let reads = &mut self.reads;
        let superseded = |old: &Access| old.agent == access.agent || view.knows(old.agent, old.epoch);
        // Written out, since `position` is left as a call in the PTX interpreter's loop.
        let slot = if superseded(&reads[0]) {
            0
        } else if superseded(&reads[1]) {
            1
        } else if superseded(&reads[2]) {
            2
        } else {
            // Forget a neighbour rather than a stranger: a barrier that orders this thread likely orders it too.
            let distance = |slot: usize| reads[slot].agent ^ access.agent;
            let nearer = if distance(0) < distance(1) { 0 } else { 1 };
            if distance(nearer) < distance(2) { nearer } else { 2 }
        };
        reads[slot] = access;
    }
}

/// One block's shared memory.
pub struct Shared {
    pub bytes: Vec<u8>,
    shadow: Vec<Page<Cell>>,
    /// The driver's, below [`BASE`]. It isn't watched: cooperative groups count on more there than PTX promises.
    reserved: Vec<u8>,
}

impl Shared {
    pub fn new(bytes: u32, reserved: usize) -> Self {
        let pages = (bytes as usize).div_ceil(PAGE);
        Self {
            bytes: vec![0xff; bytes as usize],
            shadow: (0..pages).map(|_| Page::default()).collect(),
            reserved: vec![0xff; reserved],
        }
    }

    #[inline(always)]
    fn visit<E>(
        &mut self,
        offset: usize,
        len: usize,
        mut f: impl FnMut(&mut Cell) -> Result<(), E>,
    ) -> Result<(), (usize, E)> {
        // Nearly every access is exactly one cell.
        if let Some(cell) = self.shadow.get_mut(offset / PAGE).and_then(|page| page.exact(offset % PAGE, len)) {
            return f(cell).map_err(|error| (offset, error));
        }
        self.visit_many(offset, len, f)
    }

    #[inline(never)]
    fn visit_many<E>(
        &mut self,
        offset: usize,
        len: usize,
        mut f: impl FnMut(&mut Cell) -> Result<(), E>,
    ) -> Result<(), (usize, E)> {
        for (page, start, len) in pieces(offset, len) {
            for (at, cell) in self.shadow[page].cells(start, len) {
                f(cell).map_err(|error| (page * PAGE + at, error))?;
            }
        }
        Ok(())
    }

    /// The last write to a byte that is in bounds.
    pub fn last_write(&self, address: u32) -> Access {
        let offset = (address - BASE) as usize;
        self.shadow[offset / PAGE].get(offset % PAGE).map(|cell| cell.write).unwrap_or_default()
    }

    /// The offset of `len` bytes at `address`, if they are in bounds.
    #[inline]
    pub fn offset(&self, address: u32, len: usize, op: Op) -> Checked<usize> {
        let (offset, size) = (address.wrapping_sub(BASE) as usize, self.bytes.len());
        require!(
            offset + len <= size,
            OutOfBounds,
            "{op} of {len} bytes at shared address {address:#x} (byte {}): the block has {size} bytes{}",
            offset as i32,
            if size == 0 { "; give the launch dynamic shared memory" } else { "" }
        );
        Ok(offset)
    }

    /// Records that an asynchronous write, checked when it was issued, has arrived.
    pub fn land(&mut self, address: u32, len: usize, access: Access) {
        let Ok(()) = self.visit((address - BASE) as usize, len, |cell| {
            cell.write = access;
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

enum Problem {
    Unwritten,
    Unordered(Access),
    Unfenced(Access),
}

/// Whether a proxy fence lies between a thread's `write` and `reader`: the writer's, or the reader's own.
fn is_fenced(write: &Access, reader: &Thread, threads: &[Thread]) -> bool {
    // A copy that signalled an mbarrier has lost its thread.
    let fences = threads.get(usize::from(write.agent - FIRST_THREAD)).map_or(&[][..], |writer| &writer.fences);
    let first_after = fences.get(fences.partition_point(|&epoch| epoch < write.epoch));
    first_after.is_some_and(|epoch| reader.view.knows(write.agent, epoch + 1))
        || reader.view_at_fence.as_ref().is_some_and(|view| view.knows(write.agent, write.epoch))
}

/// Whether an access by `me` may meet `other` in any order.
fn may_meet(op: Op, me: &Thread, other: &Access, threads: &[Thread]) -> bool {
    let thread = threads.get(usize::from(other.agent.wrapping_sub(FIRST_THREAD)));
    op.may_meet(other.op, if thread.is_some_and(|other| other.rank == me.rank) { Scope::Block } else { Scope::Cluster })
}

impl Machine<'_> {
    /// A plain read of one whole cell in the thread's own block, unless anything about it needs a closer look.
    #[inline(always)]
    pub(super) fn try_read_shared(&mut self, rank: usize, address: u32, into: &mut [u8]) -> bool {
        let (me, offset, len) = (&self.threads[self.current], address.wrapping_sub(BASE) as usize, into.len());
        let Shared { bytes, shadow, .. } = &mut self.blocks[me.rank].shared;
        let cell = shadow.get_mut(offset / PAGE).and_then(|page| page.exact(offset % PAGE, len));
        let (Some(cell), Some(bytes)) = (cell, bytes.get(offset..offset + len)) else { return false };
        let is_plain = rank == me.rank && cell.write.happened() && me.view.knows(cell.write.agent, cell.write.epoch);
        if is_plain {
            cell.add_read(
                Access { site: Some(self.site), epoch: me.view.epoch, agent: me.view.agent, op: Op::Read },
                &me.view,
            );
            into.copy_from_slice(bytes);
        }
        is_plain
    }

    /// Checks and records a read by the current thread in block `rank`, and gives the bytes.
    #[inline]
    pub(crate) fn read_shared(&mut self, rank: usize, address: u32, len: usize, access: Access) -> Checked<&[u8]> {
        if address as usize + len <= self.launch.reserved_shared {
            return Ok(&self.blocks[rank].shared.reserved[address as usize..][..len]);
        }
        let (me, threads, launch) = (&self.threads[self.current], &self.threads, self.launch);
        let shared = &mut self.blocks[rank].shared;
        let offset = shared.offset(address, len, access.op)?;
        let (mut copy, mut is_unwritten) = (None, false);
        let (unfenced, unwritten) = (&mut copy, &mut is_unwritten);
        let checked = shared.visit(
            offset,
            len,
            #[inline(always)]
            move |cell| {
                let write = &cell.write;
                if !write.happened() {
                    // A read that is let pass is recorded, so a write that it should have waited for races with it.
                    *unwritten = !launch.shared_is_undefined;
                    if *unwritten && launch.strict {
                        return Err(Problem::Unwritten);
                    }
                } else if !me.view.knows(write.agent, write.epoch) && !may_meet(access.op, me, write, threads) {
                    return Err(Problem::Unordered(*write));
                } else if access.op.is_async() && write.op.needs_fence() && !is_fenced(write, me, threads) {
                    // Triton leaves this fence out, and cards forgive it.
                    if write.op != Op::CpAsync {
                        return Err(Problem::Unfenced(*write));
                    }
                    *unfenced = Some(*write);
                }
                cell.add_read(access, &me.view);
                Ok(())
            },
        );
        if is_unwritten && checked.is_ok() {
            self.tolerate(Kind::Unwritten, || {
                let is_new = |&at: &usize| !self.blocks[rank].shared.last_write(BASE + at as u32).happened();
                self.shared_fault(
                    rank,
                    (offset..offset + len).find(is_new).unwrap_or(offset),
                    access.op,
                    Problem::Unwritten,
                )
            })?;
        }
        if let Some(write) = copy {
            self.tolerate(Kind::MissingFence, || self.shared_fault(rank, offset, access.op, Problem::Unfenced(write)))?;
        }
        match checked {
            Ok(()) => Ok(&self.blocks[rank].shared.bytes[offset..][..len]),
            Err((at, problem)) => Err(self.shared_fault(rank, at, access.op, problem)),
        }
    }

    /// Checks and records a write by the current thread to block `rank`, and gives the bytes to fill.
    #[inline]
    pub(crate) fn write_shared(&mut self, rank: usize, address: u32, len: usize, access: Access) -> Checked<&mut [u8]> {
        if address as usize + len <= self.launch.reserved_shared && access.epoch != IN_FLIGHT {
            return Ok(&mut self.blocks[rank].shared.reserved[address as usize..][..len]);
        }
        let (me, threads) = (&self.threads[self.current], &self.threads);
        let shared = &mut self.blocks[rank].shared;
        let offset = shared.offset(address, len, access.op)?;
        // An atomic of 8 or 16 bits updates its whole word, of which the rest may be padding.
        let is_written = |at: u32| shared.last_write(address + at).happened();
        let needs_value = access.op.updates() && (self.launch.strict || len != 4 || !(0..4).any(is_written));
        let checked = shared.visit(offset, len, |cell| {
            let is_over = |other: &Access| me.view.knows_is_over(other.agent, other.epoch, threads.len());
            let is_safe = |other: &Access| is_over(other) || may_meet(access.op, me, other, threads);
            // Whoever has seen a flag set may reset it.
            let saw = |read: &Access| read.op.scope().is_some() && cell.write.op.scope().is_some() && is_over(read);
            if needs_value && !cell.write.happened() {
                return Err(Problem::Unwritten);
            } else if !is_safe(&cell.write) && !cell.reads.iter().any(saw) {
                return Err(Problem::Unordered(cell.write));
            } else if let Some(read) = cell.reads.iter().find(|read| !is_safe(read)) {
                return Err(Problem::Unordered(*read));
            }
            cell.add_write(access);
            Ok(())
        });
        match checked {
            Ok(()) => Ok(&mut self.blocks[rank].shared.bytes[offset..][..len]),
            Err((at, problem)) => Err(self.shared_fault(rank, at, access.op, problem)),
        }
    }

    /// Whether another thread has just stored these very bytes.
    pub(super) fn repeats_shared_write(&self, rank: usize, address: u32, bytes: &[u8]) -> bool {
        let shared = &self.blocks[rank].shared;
        let last = shared.last_write(address);
        last.op == Op::Write
            && !self.me().view.knows(last.agent, last.epoch)
            && shared.bytes[(address - BASE) as usize..].starts_with(bytes)
    }

    /// Starts an asynchronous write: until [`Shared::land`], any access to these bytes is a fault.
    pub(crate) fn claim_shared(&mut self, rank: usize, address: u32, len: usize, op: Op) -> Checked<&mut [u8]> {
        self.write_shared(rank, address, len, Access { epoch: IN_FLIGHT, ..self.access(op) })
    }

    /// `fence.proxy.async`.
    pub(crate) fn fence_proxy(&mut self) {
        let me = self.me_mut();
        me.fences.push(me.view.epoch);
        me.view_at_fence = Some(me.view.clone());
        me.view.epoch += 1;
    }

    /// Whether the async proxy, working for the current thread, sees a thread's `write`.
    pub(crate) fn is_fenced(&self, write: &Access) -> bool {
        is_fenced(write, self.me(), &self.threads)
    }

    #[cold]
    fn shared_fault(&self, rank: usize, offset: usize, op: Op, problem: Problem) -> Box<Fault> {
        let owner = if rank == self.me().rank { String::new() } else { format!(" in {}", self.name_block(rank)) };
        let place = format!("{op} at shared address {:#x} (byte {offset}{owner})", offset as u32 + BASE);
        match problem {
            Problem::Unwritten => Fault::new(
                Kind::Unwritten,
                format!("{place}, which nothing has written; if another thread is meant to, a barrier is missing"),
            ),
            Problem::Unordered(other) => self.conflict(Kind::SharedRace, place, &other),
            Problem::Unfenced(write) => Fault::new(
                Kind::MissingFence,
                format!("{place} may not see {}: the writer needs fence.proxy.async first", self.name_access(&write)),
            ),
        }
    }
}
