//! Loads and stores: from an address in any state space to the memory behind it.

use std::ops::Range;

use super::Cluster;
use crate::machine::access::Place;
use crate::machine::fault::{Checked, Fault, Kind, require};
use crate::machine::shadow::Op;
use crate::ptx::code::Transfer;
use crate::ptx::space::{self, LOCAL_BASE, Space};

/// Where an address leads.
#[derive(Clone, Copy)]
pub enum Target {
    /// Memory that threads share, which the machine watches.
    Watched(Place),
    Local(u32),
    /// An offset among the kernel's parameters.
    Param(u64),
    Const(u64),
}

/// What an access is counted as, in global memory and in shared.
pub type Names = [&'static str; 2];

impl Cluster<'_, '_> {
    #[inline(always)]
    pub(super) fn resolve(&mut self, space: Space, address: u64, len: usize, names: Names) -> Checked<Target> {
        let param = address.wrapping_sub(self.machine.params.as_ptr() as u64);
        let shared = match space {
            Space::Shared => Some(address as u32),
            Space::Global => None,
            Space::Const => return Ok(Target::Const(address)),
            Space::Local => return Ok(Target::Local(address as u32)),
            // The address of a function's parameter is a local one.
            Space::Param => return Ok(u32::try_from(address).map_or(Target::Param(param), Target::Local)),
            Space::Generic if param < self.machine.params.len() as u64 => return Ok(Target::Param(param)),
            Space::Generic if let Some(address) = space::local_of(address) => return Ok(Target::Local(address)),
            Space::Generic => space::shared_of(address),
        };
        self.machine.instruction = names[usize::from(shared.is_some())];
        if let Some(address) = shared {
            let (rank, address) = space::in_cluster(&self.machine, address)?;
            self.kernel.shared.check(&self.kernel.program, names[1], address, len)?;
            return Ok(Target::Watched(Place::Shared(rank, address)));
        } else if let Some(heap) = &self.kernel.program.heap
            && heap.storage.contains(address)
        {
            heap.check(names[0], address, len as u64)?;
        }
        Ok(Target::Watched(Place::Global(address)))
    }

    pub(super) fn is_shared(&self, access: &Transfer, regs: &[u64]) -> bool {
        access.space == Space::Shared
            || access.space == Space::Generic && space::shared_of(access.address.get(regs)).is_some()
    }

    /// `isspacep`
    pub(super) fn is_in(&self, address: u64, space: Space, own_block: bool) -> bool {
        let is_param = address.wrapping_sub(self.machine.params.as_ptr() as u64) < self.machine.params.len() as u64;
        let mut constants = self.kernel.program.variables.iter().filter(|variable| variable.space == Space::Const);
        let is_const = constants.any(|variable| variable.storage.contains(address));
        let (shared, is_local) = (space::shared_of(address), space::local_of(address).is_some());
        match space {
            Space::Shared => shared
                .and_then(|address| space::in_cluster(&self.machine, address).ok())
                .is_some_and(|(rank, _)| !own_block || rank == self.machine.me().rank),
            Space::Local => is_local,
            Space::Param => is_param,
            Space::Const => is_const,
            Space::Global | Space::Generic => shared.is_none() && !is_local && !is_const,
        }
    }

    #[inline(always)]
    pub(super) fn load(&mut self, load: &Transfer, regs: &mut [u64], local: &[u8]) -> Checked {
        let (width, count) = (usize::from(load.width), usize::from(load.count));
        let target = self.resolve(load.space, load.address.get(regs), width * count, ["ld.global", "ld.shared"])?;
        // With the length known, the machine's checks fold to a few instructions. This one is most of all loads.
        if let (Target::Watched(place), 4, 1, None) = (target, width, count, load.strong) {
            let mut word = [0; 4];
            self.machine.load(place, &mut word)?;
            regs[load.regs[0]] =
                if load.is_signed { i32::from_le_bytes(word) as u64 } else { u32::from_le_bytes(word).into() };
            return Ok(());
        }
        self.load_any(load, target, regs, local)
    }

    #[inline(never)]
    fn load_any(&mut self, load: &Transfer, target: Target, regs: &mut [u64], local: &[u8]) -> Checked {
        let (width, count, mut bytes) = (usize::from(load.width), usize::from(load.count), [0; 16]);
        let into = &mut bytes[..width * count];
        match (target, load.strong.filter(|_| !(load.is_peek && self.machine.launch.strict))) {
            (Target::Watched(place), None) => self.machine.load(place, into)?,
            (Target::Watched(place), Some(strong)) => self.machine.load_strong(place, into, strong)?,
            _ => self.read(target, into, local)?,
        }
        let (bits, unused) = (u128::from_le_bytes(bytes), 64 - 8 * width);
        for (index, &reg) in load.regs[..count].iter().enumerate() {
            let high = ((bits >> (8 * width * index)) as u64) << unused;
            regs[reg] = if load.is_signed { (high as i64 >> unused) as u64 } else { high >> unused };
        }
        Ok(())
    }

    /// Reads at a generic address, for a function of the driver's.
    pub(super) fn read_uncounted(&mut self, address: u64, into: &mut [u8], local: &[u8]) -> Checked {
        let target = self.resolve(Space::Generic, address, into.len(), [self.machine.instruction; 2])?;
        self.read(target, into, local)
    }

    /// Checks a read, but makes no request of it.
    fn read(&mut self, target: Target, into: &mut [u8], local: &[u8]) -> Checked {
        let (machine, len) = (&mut self.machine, into.len());
        let access = machine.access(Op::Read);
        match target {
            Target::Const(address) | Target::Watched(Place::Global(address)) => {
                machine.check_alignment("global", address, len, Op::Read)?;
                machine.read_global(address, into, access)?;
            }
            Target::Watched(Place::Shared(rank, address)) => {
                into.copy_from_slice(machine.read_shared(rank, address, len, access)?);
            }
            Target::Local(address) => into.copy_from_slice(&local[self.in_local(address, len, local, Op::Read)?]),
            Target::Param(offset) => {
                let (params, start) = (machine.params, offset as usize);
                let Some(bytes) = params.get(start..).and_then(|rest| rest.get(..len)) else {
                    let (at, size) = (offset as i64, params.len());
                    let detail =
                        format!("read of {len} bytes at byte {at} of the parameters, which end at byte {size}");
                    return Err(Fault::new(Kind::OutOfBounds, detail));
                };
                machine.check_alignment("parameter", offset, len, Op::Read)?;
                into.copy_from_slice(bytes);
            }
        }
        Ok(())
    }

    fn in_local(&self, address: u32, len: usize, local: &[u8], op: Op) -> Checked<Range<usize>> {
        let start = i64::from(address) - LOCAL_BASE as i64;
        require!(
            start >= 0 && start as usize + len <= local.len(),
            OutOfBounds,
            "{op} of {len} bytes at local address {address:#x} (byte {start}): the thread's stack has {} bytes",
            local.len()
        );
        self.machine.check_alignment("local", address.into(), len, op)?;
        Ok(start as usize..start as usize + len)
    }

    #[inline(never)]
    pub(super) fn store(&mut self, store: &Transfer, regs: &[u64], local: &mut [u8]) -> Checked {
        let (width, count) = (usize::from(store.width), usize::from(store.count));
        let parts = store.regs[..count].iter().rev().map(|&reg| regs[reg] & u64::MAX >> (64 - 8 * width));
        let bytes = parts.fold(0, |bits: u128, part| bits << (8 * width) | u128::from(part)).to_le_bytes();
        let (address, bytes) = (store.address.get(regs), &bytes[..width * count]);
        match (self.resolve(store.space, address, bytes.len(), ["st.global", "st.shared"])?, store.strong) {
            (Target::Watched(place), None) => self.machine.store(place, bytes),
            (Target::Watched(place), Some(strong)) => self.machine.store_strong(place, bytes, strong),
            (Target::Local(address), _) => {
                let range = self.in_local(address, bytes.len(), local, Op::Write)?;
                local[range].copy_from_slice(bytes);
                Ok(())
            }
            (Target::Param(_), _) => {
                Err(Fault::new(Kind::OutOfBounds, "write to the kernel's parameters, which are read-only"))
            }
            (Target::Const(_), _) => Err(Fault::new(Kind::OutOfBounds, "write to constant memory, which is read-only")),
        }
    }
}
