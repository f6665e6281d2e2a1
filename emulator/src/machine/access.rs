//! Loads, stores and atomics, whole: alignment, counts, checks, ordering and the bytes.

use super::Machine;
use super::fault::{Checked, Kind};
use super::ordering::Strong;
use super::shadow::{Access, Op};

/// An address, with its state space.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Global(u64),
    /// In the block of this rank.
    Shared(usize, u32),
}

impl Place {
    pub fn plus(self, bytes: u64) -> Self {
        match self {
            Self::Global(address) => Self::Global(address.wrapping_add(bytes)),
            Self::Shared(rank, address) => Self::Shared(rank, address.wrapping_add(bytes as u32)),
        }
    }

    /// A number that no other place has.
    pub fn number(self) -> u64 {
        match self {
            Self::Global(address) => address,
            Self::Shared(rank, address) => !0 << 40 | (rank as u64) << 32 | u64::from(address),
        }
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub fn check_aligned(&self, place: Place, alignment: usize, op: Op) -> Checked {
        match place {
            Place::Global(address) => self.check_alignment("global", address, alignment, op),
            Place::Shared(_, address) => self.check_alignment("shared", address.into(), alignment, op),
        }
    }

    #[inline(always)]
    fn begin_access(&mut self, place: Place, len: usize, op: Op) -> Checked<Access> {
        self.check_aligned(place, len, op)?;
        let access = self.access(op);
        match place {
            Place::Global(address) => self.count_global(address, len),
            Place::Shared(rank, address) => {
                let is_remote = rank != self.me().rank;
                if is_remote {
                    self.visit(rank, access)?;
                }
                // Nsight Compute counts no wavefronts for another block's memory.
                self.count_shared(address, if is_remote { 0 } else { len });
            }
        }
        Ok(access)
    }

    /// An ordinary load, of 1, 2, 4, 8 or 16 bytes.
    #[inline(always)]
    pub fn load(&mut self, place: Place, into: &mut [u8]) -> Checked {
        // Most of a kernel's time goes here, so the usual loads take a short way that reports nothing.
        let is_done = self.counter.is_none()
            && match place {
                Place::Global(address) => self.try_read_input(address, into),
                Place::Shared(rank, address) => self.try_read_shared(rank, address, into),
            };
        if is_done {
            return Ok(());
        }
        // `into` then never has its address taken, and can stay in registers.
        let mut bytes = [0; 16];
        self.load_slowly(place, &mut bytes[..into.len()])?;
        into.copy_from_slice(&bytes[..into.len()]);
        Ok(())
    }

    #[inline(never)]
    fn load_slowly(&mut self, place: Place, into: &mut [u8]) -> Checked {
        let access = self.begin_access(place, into.len(), Op::Read)?;
        match place {
            Place::Global(address) => self.read_global(address, into, access),
            Place::Shared(rank, address) => {
                into.copy_from_slice(self.read_shared(rank, address, into.len(), access)?);
                Ok(())
            }
        }
    }

    /// An ordinary store.
    pub fn store(&mut self, place: Place, bytes: &[u8]) -> Checked {
        let access = self.begin_access(place, bytes.len(), Op::Write)?;
        self.check_no_tickets(bytes)?;
        match place {
            Place::Global(address) => {
                self.me_mut().has_stored = true;
                self.write_global(address, bytes, access)
            }
            Place::Shared(rank, address) => {
                match self.write_shared(rank, address, bytes.len(), access).map(|place| place.copy_from_slice(bytes)) {
                    Err(fault) if fault.kind == Kind::SharedRace && self.repeats_shared_write(rank, address, bytes) => {
                        self.tolerate(fault.kind, || fault)
                    }
                    result => result,
                }
            }
        }
    }

    /// `discard`: a write that leaves a line's contents undefined. Here they are NaNs in every type.
    pub fn discard(&mut self, address: u64) -> Checked {
        self.check_aligned(Place::Global(address), 128, Op::Write)?;
        self.write_global(address, &[0xff; 128], self.access(Op::Write))
    }

    fn check_no_tickets(&self, bytes: &[u8]) -> Checked {
        bytes.as_chunks().0.iter().try_for_each(|&word| self.check_not_ticket(u32::from_ne_bytes(word)))
    }

    /// A relaxed, acquiring or volatile load.
    pub fn load_strong(&mut self, place: Place, into: &mut [u8], strong: Strong) -> Checked {
        let access = self.begin_access(place, into.len(), Op::StrongRead(strong.scope))?;
        match place {
            Place::Global(address) => self.read_global_whole(address, into, access)?,
            Place::Shared(rank, address) => {
                into.copy_from_slice(self.read_shared(rank, address, into.len(), access)?)
            }
        }
        self.acquire(place, strong);
        // Code that is volatile counts on other threads moving between its accesses.
        self.step_aside();
        self.poll(place, into, false)
    }

    /// A relaxed, releasing or volatile store.
    pub fn store_strong(&mut self, place: Place, bytes: &[u8], strong: Strong) -> Checked {
        let access = self.begin_access(place, bytes.len(), Op::StrongWrite(strong.scope))?;
        self.check_no_tickets(bytes)?;
        self.release(place, strong);
        self.step_aside();
        self.modify(place, bytes.len(), access, &mut |old| old.copy_from_slice(bytes))
    }

    /// An atomic of at most 16 bytes, which `change` reads and rewrites. Whoever uses the old value then polls.
    pub fn update(&mut self, place: Place, len: usize, strong: Strong, change: &mut dyn FnMut(&mut [u8])) -> Checked {
        let access = self.begin_access(place, len, Op::Atomic(strong.scope))?;
        self.release(place, strong);
        self.modify(place, len, access, change)?;
        self.acquire(place, strong);
        Ok(())
    }

    fn modify(&mut self, place: Place, len: usize, access: Access, change: &mut dyn FnMut(&mut [u8])) -> Checked {
        match place {
            Place::Global(address) => {
                self.me_mut().has_stored = true;
                self.modify_global(address, len, access, change)
            }
            Place::Shared(rank, address) => self.write_shared(rank, address, len, access).map(change),
        }
    }
}
