//! Modules, their kernels and variables, and how many blocks fit on an SM.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::fs;

use emulator::ptx::{self, ErrorKind, Kernel};
use published::error::CudaError::{self, *};

use super::context::{announce, require_context};
use super::device::{PLAIN_SHARED, REGISTERS_PER_SM, multiprocessor};
use super::state::{Handle, settings, state};
use super::{Out, Outcome, refuse};

/// Only `ptxas` knows how many registers a kernel takes. With this many, they never limit a block.
const REGISTERS: u32 = 32;

struct Module {
    ptx: ptx::Module,
    arch: u32,
    functions: BTreeMap<String, Handle>,
    /// The addresses of the variables that the host has asked for.
    globals: Vec<u64>,
}

#[derive(Clone)]
pub struct Function {
    pub kernel: Kernel,
    arch: u32,
    pub most_dynamic_shared: usize,
}

impl Function {
    fn most_threads(&self) -> usize {
        self.kernel.max_threads().map_or(1024, |threads| threads.min(1024) as usize)
    }

    fn registers(&self) -> usize {
        self.kernel.max_registers().unwrap_or(REGISTERS).clamp(1, 255) as usize
    }

    /// How many blocks one SM holds.
    pub fn resident_blocks(&self, threads: usize, dynamic_shared: usize) -> Outcome<usize> {
        if !(1..=self.most_threads()).contains(&threads) || dynamic_shared > self.most_dynamic_shared {
            return Ok(0);
        }
        let (sm, threads) = (multiprocessor()?, threads.next_multiple_of(32));
        let shared = (self.kernel.static_shared_bytes() as usize + dynamic_shared + sm.reserved).next_multiple_of(128);
        let by_registers = REGISTERS_PER_SM / (threads * self.registers().next_multiple_of(8));
        Ok(sm.blocks.min(sm.threads / threads).min(by_registers).min(sm.shared / shared.max(1)))
    }
}

pub fn function(handle: Handle) -> Outcome<Function> {
    state().get(handle).cloned()
}

fn refusal(error: ptx::Error) -> CudaError {
    let code = match error.kind() {
        ErrorKind::NotFound => NotFound,
        ErrorKind::Damaged => InvalidPtx,
        _ => NotSupported,
    };
    refuse(code, error)
}

/// A string that a caller of the driver vouches for.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn bytes(&self) -> Outcome<&[u8]> {
        // SAFETY: it ends with a zero, as even a binary image soon has one.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes()).ok_or(InvalidValue)
    }

    fn name(&self) -> Outcome<&str> {
        str::from_utf8(self.bytes()?).map_err(|_| InvalidValue)
    }
}

fn load(out: Out<Handle>, file: &str, image: &[u8]) -> Outcome {
    require_context().and_then(|()| announce())?;
    if image.starts_with(b"\x7fELF") || image.starts_with(&0xba55_ed50u32.to_le_bytes()) {
        return Err(refuse(
            NotSupported,
            "the emulator runs PTX, and this is a cubin or a fatbin: load its PTX instead",
        ));
    }
    let ptx = ptx::Module::parse(file, &String::from_utf8_lossy(image)).map_err(refusal)?;
    ptx.check_card(settings()?.card.0).map_err(|error| refuse(InvalidPtx, error))?;
    let arch = ptx.target().trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(0);
    out.set(state().insert(Module { ptx, arch, functions: BTreeMap::new(), globals: Vec::new() }))
}

offer! {
    fn cuModuleLoad(out: Out<Handle>, path: Text) {
        let path = path.name()?;
        load(out, path, &fs::read(path).map_err(|error| refuse(FileNotFound, format!("{path}: {error}")))?)
    }
    fn cuModuleLoadData(out: Out<Handle>, image: Text) {
        load(out, "module.ptx", image.bytes()?)
    }
    /// The options concern only the compiler.
    fn cuModuleLoadDataEx(out: Out<Handle>, image: Text, _count: u32, _options: usize, _values: usize) {
        load(out, "module.ptx", image.bytes()?)
    }
    fn cuModuleUnload(handle: Handle) {
        let mut state = state();
        let module = state.get::<Module>(handle)?;
        let (functions, globals) = (std::mem::take(&mut module.functions), std::mem::take(&mut module.globals));
        globals.iter().for_each(|address| _ = state.extents.remove(address));
        functions.into_values().try_for_each(|function| state.remove::<Function>(function))?;
        state.remove::<Module>(handle)
    }
    fn cuModuleGetFunction(out: Out<Handle>, handle: Handle, name: Text) {
        let (mut state, name) = (state(), name.name()?);
        let module = state.get::<Module>(handle)?;
        if let Some(&known) = module.functions.get(name) {
            return out.set(known);
        }
        let (kernel, arch) = (module.ptx.kernel(name).map_err(refusal)?, module.arch);
        let most_dynamic_shared = PLAIN_SHARED.checked_sub(kernel.static_shared_bytes() as usize).ok_or_else(|| {
            refuse(InvalidPtx, format!("kernel `{name}` has over 48 KiB of static shared memory: make it dynamic"))
        })?;
        let function = state.insert(Function { kernel, arch, most_dynamic_shared });
        state.get::<Module>(handle)?.functions.insert(name.to_owned(), function);
        out.set(function)
    }
    fn cuModuleGetGlobal_v2(address: Out<u64>, size: Out<usize>, handle: Handle, name: Text) {
        let (mut state, name) = (state(), name.name()?);
        let module = state.get::<Module>(handle)?;
        let found = module.ptx.global(name).ok_or_else(|| refuse(NotFound, format!("the module has no variable `{name}`")))?;
        if !module.globals.contains(&found.0) {
            module.globals.push(found.0);
        }
        state.extents.insert(found.0, found.1 as usize);
        // The caller may want only one of them.
        address.set(found.0).or(size.set(found.1 as usize))
    }
    /// By `CUfunction_attribute`.
    fn cuFuncGetAttribute(out: Out<i32>, attribute: u32, handle: Handle) {
        let function = function(handle)?;
        out.set(match attribute {
            0 => function.most_threads(),
            1 => function.kernel.static_shared_bytes() as usize,
            4 => function.registers(),
            5 => function.arch as usize,
            6 => settings()?.card.0 as usize,
            8 => function.most_dynamic_shared,
            2 | 3 | 7 | 9..=15 => 0,
            _ => return Err(InvalidValue),
        } as i32)
    }
    fn cuFuncSetAttribute(handle: Handle, attribute: u32, value: i32) {
        let (sm, mut state) = (multiprocessor()?, state());
        let function = state.get::<Function>(handle)?;
        let room = sm.shared - sm.reserved - function.kernel.static_shared_bytes() as usize;
        match attribute {
            8 => function.most_dynamic_shared = usize::try_from(value).ok().filter(|&bytes| bytes <= room).ok_or(InvalidValue)?,
            9..=15 => {}
            _ => return Err(InvalidValue),
        }
        Ok(())
    }
    fn cuFuncSetCacheConfig(handle: Handle, _config: u32) {
        function(handle).map(drop)
    }
    fn cuFuncSetSharedMemConfig(handle: Handle, _config: u32) {
        function(handle).map(drop)
    }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(out: Out<i32>, handle: Handle, threads: i32, shared: usize) {
        let threads = usize::try_from(threads).ok().filter(|&threads| threads > 0).ok_or(InvalidValue)?;
        out.set(function(handle)?.resident_blocks(threads, shared)? as i32)
    }
    fn cuOccupancyMaxPotentialBlockSize(
        grid: Out<i32>, block: Out<i32>, handle: Handle, shared_for: Option<extern "C" fn(i32) -> usize>, shared: usize, limit: i32
    ) {
        let (function, mut best) = (function(handle)?, (0, 0));
        let limit = function.most_threads().min(if limit > 0 { limit as usize } else { usize::MAX });
        // Of the sizes that keep the most threads on an SM, the largest.
        for threads in (1..=limit.div_ceil(32)).rev().map(|warps| limit.min(32 * warps)) {
            let blocks = function.resident_blocks(threads, shared_for.map_or(shared, |bytes| bytes(threads as i32)))?;
            best = if blocks * threads > best.0 * best.1 { (blocks, threads) } else { best };
        }
        grid.set((best.0 * multiprocessor()?.count) as i32).and(block.set(best.1 as i32))
    }
    fn cuOccupancyAvailableDynamicSMemPerBlock(out: Out<usize>, handle: Handle, blocks: i32, threads: i32) {
        let (function, sm) = (function(handle)?, multiprocessor()?);
        if blocks < 1 || function.resident_blocks(threads as usize, 0)? < blocks as usize {
            return Err(InvalidValue);
        }
        let share = sm.shared / blocks as usize / 128 * 128 - sm.reserved - function.kernel.static_shared_bytes() as usize;
        out.set(share.min(function.most_dynamic_shared))
    }
}
