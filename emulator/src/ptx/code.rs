//! A module once it is decoded: the form that threads run.

use std::collections::HashMap;

use super::arith::{Arith, Type};
use super::error::Error;
use super::heap::Heap;
use super::operand::{Address, Reg};
use super::param::Param;
use super::space::Space;
use super::special::Special;
use super::storage::Storage;
use super::target::Target;
use super::tensor::Tensor;
use crate::machine::fault::Line;
use crate::machine::ordering::Strong;

#[derive(Default)]
pub struct Program {
    /// What reports call the PTX.
    pub file: String,
    pub target_name: String,
    pub target: Target,
    pub functions: Vec<Function>,
    pub entries: Vec<Entry>,
    pub variables: Vec<Variable>,
    pub shared: Vec<SharedVariable>,
    /// There if the module calls `malloc` or `free`.
    pub heap: Option<Heap>,
    /// The paths of the source files, by number.
    pub files: HashMap<u32, String>,
}

impl Program {
    /// The line of the source if the PTX gives one, and its own otherwise.
    pub fn line(&self, note: &Note) -> Line {
        match note.source {
            Some(Source { file, line, .. }) => Line { file: self.files[&file].clone(), line },
            None => Line { file: self.file.clone(), line: note.line },
        }
    }
}

/// A function that the driver provides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Printf,
    AssertFail,
    Malloc,
    Free,
}

/// One in global or constant memory.
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub storage: Storage,
}

pub struct SharedVariable {
    pub name: String,
    /// None for dynamic shared memory.
    pub bytes: Option<u64>,
    pub align: u64,
}

/// What a kernel has beyond its function.
#[derive(Default)]
pub struct Entry {
    pub function: usize,
    pub params: Vec<Param>,
    pub max_threads: Option<u32>,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    pub max_registers: Option<u32>,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    /// Where in the PTX it is declared.
    pub line: u32,
    /// Empty if it is only declared. Otherwise the last is a return.
    pub code: Vec<Op>,
    /// One for each of `code`.
    pub notes: Vec<Note>,
    /// The targets of each `brx.idx`.
    pub tables: Vec<Vec<u32>>,
    pub registers: u32,
    /// The registers that begin as a base plus an offset. The rest begin as 0.
    pub presets: Vec<(Reg, Base, u64)>,
    /// The local memory of one call.
    pub frame_bytes: usize,
    pub frame_align: usize,
    pub params: Vec<Slot>,
    pub results: Vec<Slot>,
    /// Whether its address is taken.
    pub is_pointed_at: bool,
    /// Whether it asks where the driver's part of shared memory is.
    pub uses_reserved_shared: bool,
    /// The function of which it is another name.
    pub alias: Option<usize>,
    /// The first thing in it that the emulator can't run.
    pub refusal: Option<Error>,
}

impl Function {
    pub fn is_defined(&self) -> bool {
        !self.code.is_empty()
    }

    pub fn builtin(&self) -> Option<Builtin> {
        match self.name.as_str() {
            _ if self.is_defined() => None,
            "vprintf" => Some(Builtin::Printf),
            "__assertfail" => Some(Builtin::AssertFail),
            "malloc" => Some(Builtin::Malloc),
            "free" => Some(Builtin::Free),
            _ => None,
        }
    }
}

/// What reports and counts say of an instruction.
pub struct Note {
    pub name: &'static str,
    /// In the PTX.
    pub line: u32,
    pub source: Option<Source>,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub file: u32,
    pub line: u32,
    /// Whether it is in code that the kernel's author didn't write, so that its caller is better blamed.
    pub is_library: bool,
}

/// A value that is not known until a kernel is loaded or a function is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Base {
    Zero,
    /// The address of one of the module's shared variables.
    Shared(usize),
    /// That of this call's local memory.
    Frame,
    /// That of the kernel's parameters.
    Params,
    Special(Special),
}

/// Where an argument or a result is.
#[derive(Clone, Copy)]
pub enum Slot {
    Register(Reg),
    Frame { offset: u32, bytes: u32 },
}

#[derive(Clone, Copy)]
pub enum Callee {
    Direct(usize),
    Indirect(Reg),
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// A load or a store of `count` registers of `width` bytes.
pub struct Transfer {
    pub space: Space,
    pub address: Address,
    pub regs: [Reg; 4],
    pub count: u8,
    pub width: u8,
    pub is_signed: bool,
    /// None for an ordinary, weak access.
    pub strong: Option<Strong>,
    pub is_volatile: bool,
    /// A plain load that only prepares an atomic, and is `strong` unless the launch is strict.
    pub is_peek: bool,
}

#[derive(Clone, Copy)]
pub enum Update {
    /// For global memory and for shared: an `add.f32` flushes subnormals only in the first.
    Arith([Arith; 2]),
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
}

/// `atom` or `red`.
pub struct Atomic {
    /// Whether it adds the constant 1, which costs less in shared memory.
    pub increments: bool,
    /// Whether it compares with the old value, and so makes up for a stale look at it: `cas`, `min` and `max`.
    pub compares: bool,
    pub space: Space,
    pub address: Address,
    pub update: Update,
    /// The bytes of an element.
    pub width: u8,
    /// For each element its result, its operand, and what a `cas` swaps in.
    pub elements: Vec<[Reg; 3]>,
    pub strong: Strong,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    /// The mask of the lanes that say yes, or at a barrier the number of threads.
    Tally,
}

/// `bar` or `barrier`.
pub struct Barrier {
    pub id: Reg,
    pub threads: Option<Reg>,
    pub waits: bool,
    /// Whether a warp's lanes must all reach this same instruction.
    pub is_aligned: bool,
    /// A reduction, its result and its predicate.
    pub vote: Option<(Vote, Reg, Reg)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy)]
pub enum Exchange {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny(Type),
    MatchAll(Type),
    Reduce(Arith),
    Elect,
}

/// An instruction at which the lanes of a mask meet.
pub struct Collective {
    pub exchange: Exchange,
    /// The result, and the predicate that may follow it.
    pub to: [Reg; 2],
    pub from: [Reg; 3],
    pub mask: Reg,
}

pub enum Op {
    Arith {
        arith: Arith,
        to: Reg,
        from: [Reg; 4],
    },
    /// `setp` with two results.
    Compare {
        arith: Arith,
        to: [Reg; 2],
        from: [Reg; 4],
    },
    Move {
        to: Reg,
        from: Reg,
    },
    Not {
        to: Reg,
        from: Reg,
    },
    /// Joins `count` values of `bits` bits, the lowest first.
    Pack {
        to: Reg,
        from: [Reg; 4],
        count: u8,
        bits: u8,
    },
    Extract {
        to: Reg,
        from: Reg,
        shift: u8,
        bits: u8,
    },
    /// Moves an address of 32 bits into a window, or with 0 out of one.
    Window {
        to: Reg,
        from: Reg,
        window: u64,
    },
    IsIn {
        to: Reg,
        from: Reg,
        space: Space,
        own_block: bool,
    },
    Clock {
        to: Reg,
        shift: u8,
    },
    /// Taken if the predicate is `when`.
    Branch {
        guard: Reg,
        when: bool,
        target: u32,
    },
    Switch {
        index: Reg,
        table: u32,
    },
    Call(Box<Call>),
    Return,
    Exit,
    Trap,
    Alloca {
        to: Reg,
        bytes: Reg,
        align: Reg,
    },
    StackSave {
        to: Reg,
    },
    StackRestore {
        from: Reg,
    },
    Load(Transfer),
    Store(Transfer),
    Atomic(Box<Atomic>),
    /// `discard`, of a line of 128 bytes.
    Discard(Address),
    Fence(Strong),
    Barrier(Barrier),
    Collective(Box<Collective>),
    ActiveMask {
        to: Reg,
    },
    Tensor(Box<Tensor>),
}

impl Op {
    /// The registers whose values it uses as data. A move only passes one on.
    pub fn reads(&self) -> &[Reg] {
        match self {
            Op::Arith { arith, from, .. } | Op::Compare { arith, from, .. } => &from[..arith.sources().len()],
            Op::Pack { from, count, .. } => &from[..usize::from(*count)],
            Op::Extract { from, .. } => std::slice::from_ref(from),
            Op::Store(store) => &store.regs[..store.count.into()],
            Op::Atomic(atomic) => &atomic.elements[0][1..2],
            Op::Collective(collective) => &collective.from[..1],
            _ => &[],
        }
    }

    /// Whether it neither faults nor costs anything, and so needs no site.
    pub fn is_pure(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Arith { .. } | Compare { .. } | Move { .. } | Not { .. } | Pack { .. } | Extract { .. } | Window { .. }
        )
    }
}
