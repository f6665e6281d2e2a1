//! The problem as one kernel sees it, with its operands in the caller's memory or in scratch.

use driver::{MapType, TensorMapSpec};
use kernels_gpu::attention::{self as kernels, Gradients, Heads, Integers, Mask, MaskKind, Order, Side, Tiles, hopper};
use kernels_gpu::device::Global;
use kernels_gpu::layout::Divisor;

use crate::DType;
use crate::op::Kind;
use crate::ops::attention::Problem;
use crate::ops::attention::name::Name;
use crate::plan::{Arguments, Plan};

#[derive(Clone, Copy, Debug)]
enum Base {
    Absent,
    Operand(Name),
    Scratch(u64),
}

/// An array whose address comes with the call.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    base: Base,
    /// With the alignment for an address.
    heads: Heads,
}

impl Place {
    pub const ABSENT: Self = Self { base: Base::Absent, heads: Heads::NONE };

    /// A dense array in scratch memory.
    pub fn reserve(plan: &mut Plan, dtype: DType, extents: [u32; 4]) -> Self {
        let (mut strides, mut bytes) = ([0; 4], dtype.size() as u64);
        for axis in (0..4).rev() {
            (strides[axis], bytes) = (bytes, bytes.saturating_mul(extents[axis].into()));
        }
        Self { base: Base::Scratch(plan.reserve(bytes)), heads: Heads { address: 0, strides, dtype } }
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.base, Base::Absent)
    }

    /// In bytes.
    pub fn strides(&self) -> [u64; 4] {
        self.heads.strides
    }

    /// Whether its rows are contiguous and start at multiples of 16 bytes, with strides that TMA can take.
    pub fn is_aligned(&self) -> bool {
        let Heads { address, strides: [outer @ .., by_col], dtype } = self.heads;
        by_col == dtype.size() as u64 && address == 0 && outer.iter().all(|&step| step % 16 == 0 && step < 1 << 40)
    }

    pub fn bind(&self, arguments: &Arguments) -> Heads {
        let address = match self.base {
            Base::Absent => 0,
            Base::Operand(name) => arguments.address(name as usize),
            Base::Scratch(offset) => arguments.scratch + offset,
        };
        Heads { address, ..self.heads }
    }

    pub fn global<T: kernels_gpu::device::Plain>(&self, arguments: &Arguments) -> Global<T> {
        Global::new(self.bind(arguments).address)
    }

    pub fn integers(&self, arguments: &Arguments) -> Integers {
        Integers { address: self.bind(arguments).address, stride: self.heads.strides[2] }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    places: [Place; Name::ALL.len()],
    /// The offsets, once they are in order.
    pub starts: Place,
    pub mask: MaskKind,
    pub dtype: DType,
    pub batch: u32,
    /// With the two that hold the rows outside packed sequences.
    pub sequences: u32,
    pub heads: [u32; 2],
    pub rows: [u32; 2],
    pub size: u32,
    pub window: [u32; 2],
    recent: u32,
}

impl std::ops::Index<Name> for Job {
    type Output = Place;

    fn index(&self, name: Name) -> &Place {
        &self.places[name as usize]
    }
}

impl std::ops::IndexMut<Name> for Job {
    fn index_mut(&mut self, name: Name) -> &mut Place {
        &mut self.places[name as usize]
    }
}

impl Job {
    pub fn of(problem: &Problem) -> Self {
        let place = |name: Name| {
            let Some(tensor) = problem.tensor(name) else { return Place::ABSENT };
            let dtype = if let Kind::Float(dtype) = tensor.kind { dtype } else { DType::F32 };
            // Only an empty array's strides can overflow, and they are never used.
            let strides = name.layout(&tensor, problem.is_packed())[1]
                .map(|stride| stride.checked_mul(tensor.kind.size() as u64).unwrap_or(0));
            Place { base: Base::Operand(name), heads: Heads { address: tensor.address, strides, dtype } }
        };
        let mask = problem.tensor(Name::Mask).map(|mask| mask.kind == Kind::Bool);
        let mask = mask.map_or(MaskKind::None, |boolean| if boolean { MaskKind::Boolean } else { MaskKind::Added });
        let sequences = problem.sequences() + if problem.is_packed() { 2 } else { 0 };
        let Problem { dtype, batch, heads, rows, size, window, .. } = *problem;
        let (places, recent) = (Name::ALL.map(place), kernels::Problem::NO_LIMIT);
        Self { places, starts: Place::ABSENT, mask, dtype, batch, sequences, heads, rows, size, window, recent }
    }

    /// The same keys as one sequence in each batch, with no query to see them.
    pub fn without_queries(mut self) -> Self {
        (self[Name::QueryOffsets], self.sequences, self.rows[0]) = (Place::ABSENT, self.batch, 0);
        self
    }

    pub fn is_packed(&self) -> bool {
        self[Name::QueryOffsets].is_present()
    }

    /// Whether only the device knows the sequences' lengths.
    pub fn is_ragged(&self) -> bool {
        self.is_packed() || self[Name::KeyLengths].is_present()
    }

    /// Whether there are several caches, each partly filled.
    pub fn has_several_lengths(&self) -> bool {
        self[Name::KeyLengths].is_present() && self.batch > 1
    }

    /// Whether some tiles may take more steps than others.
    pub fn is_uneven(&self) -> bool {
        self.is_ragged() || self.window != [kernels::Problem::NO_LIMIT; 2]
    }

    /// The sequences that share a batch's rows.
    pub fn sharers(&self) -> u32 {
        if self.is_packed() { (self.sequences - 2).max(1) } else { 1 }
    }

    pub fn group(&self) -> u32 {
        self.heads[0] / self.heads[1].max(1)
    }

    /// The most keys of a sequence that any query sees.
    pub fn seen_keys(&self) -> u32 {
        self.rows[1].min(self.rows[0] + self.window[0]).min(self.recent)
    }

    /// The extents of Q or of K.
    pub fn extents(&self, side: Side) -> [u32; 4] {
        [self.batch, side.of(self.heads), side.of(self.rows), self.size]
    }

    /// For decoding. With one query, the heads that share keys can be the rows of one head, which reads them once.
    pub fn fold_heads(&mut self) {
        if self.rows[0] != 1 || self.is_packed() || self.group() > kernels::Problem::MOST_ROWS {
            return;
        }
        let group = self.group();
        for name in [Name::Q, Name::Out, Name::Lse, Name::Mask] {
            let [_, by_head, by_row, _] = &mut self[name].heads.strides;
            (*by_head, *by_row) = (*by_head * u64::from(group), *by_head);
        }
        (self.recent, self.window) = (self.seen_keys(), [kernels::Problem::NO_LIMIT; 2]);
        (self.heads[0], self.rows[0]) = (self.heads[1], group);
    }

    /// The places that a head has for tiles of so many rows.
    pub fn slots(&self, side: Side, rows: u32) -> u32 {
        if self.is_packed() { side.of(self.rows) / rows + self.sequences } else { side.of(self.rows).div_ceil(rows) }
    }

    /// None if there are too many tiles.
    pub fn order(&self, side: Side, rows: u32, parts: u32, team: u32) -> Option<Order> {
        Order::new([self.batch, side.of(self.heads), parts], self.slots(side, rows), team)
    }

    pub fn bind(&self, arguments: &Arguments) -> kernels::Problem {
        let [q, k, v, out, mut lse, mask] =
            [Name::Q, Name::K, Name::V, Name::Out, Name::Lse, Name::Mask].map(|name| self[name].bind(arguments));
        // Only the parts of divided keys have a second column.
        if matches!(self[Name::Lse].base, Base::Operand(_)) {
            lse.strides[3] = 0;
        }
        kernels::Problem {
            q,
            k,
            v,
            out,
            lse,
            mask: Mask { values: mask, kind: self.mask },
            key_lengths: self[Name::KeyLengths].integers(arguments),
            starts: self.starts.global(arguments),
            group: Divisor::new(self.group()),
            sequences: self.sequences,
            heads: self.heads[0],
            rows: self.rows,
            size: self.size,
            window: self.window,
            recent: self.recent,
            scale: arguments.scalars[0],
        }
    }

    pub fn tiles(&self, order: Order, arguments: &Arguments) -> Tiles {
        Tiles { problem: self.bind(arguments), order }
    }

    pub fn gradients(&self, arguments: &Arguments) -> Gradients {
        let [out, q, k, v] = [Name::DOut, Name::DQ, Name::DK, Name::DV].map(|name| self[name].bind(arguments));
        Gradients { out, q, k, v }
    }

    /// A map that stops at the end of any sequence, as `hopper::Hopper::maps` describes it.
    pub fn map(&self, name: Name, box_rows: u32, arguments: &Arguments) -> TensorMapSpec {
        let side = if matches!(name, Name::K | Name::V) { Side::Keys } else { Side::Queries };
        let Heads { address, strides: [_, by_head, by_row, _], .. } = self[name].bind(arguments);
        let ([_, heads, rows, size], ([fine, coarse], places)) = (self.extents(side).map(u64::from), hopper::SHIFTS);
        let element = if self.dtype == DType::F16 { MapType::F16 } else { MapType::Bf16 };
        let (extents, strides) = ([size, rows, heads, places, places], [by_row, by_head, fine, coarse]);
        TensorMapSpec::new(address, element, extents, &strides, [64, box_rows, 1, 1, 1])
    }
}
