//! An array that a call reads or writes, and the checks that need no other.

use super::overlap::Footprint;
use crate::{Error, Result};

const LARGEST_SIZE: u64 = i32::MAX as u64;

/// No machine has so much memory, and two such spans add up without overflow.
const LARGEST_SPAN: u128 = 1 << 62;

/// What a call does to an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing, as to A when α is 0. Its address may be null.
    Unused,
    /// Reads it.
    Read,
    /// Writes every element, and reads only what it has written.
    Write,
    /// Reads and writes it.
    Update,
}

impl Access {
    /// Whether it changes the operand.
    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }
}

/// One direction through an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The elements along it.
    pub count: u64,
    /// The elements from one to the next. With 0 they are all the same one.
    pub stride: u64,
}

impl Axis {
    const ABSENT: Self = Self { count: 1, stride: 0 };

    /// The elements along it that have a place of their own.
    pub fn stored(self) -> u64 {
        if self.stride == 0 { self.count.min(1) } else { self.count }
    }
}

/// An array of up to [`MOST_AXES`](Self::MOST_AXES) axes in some memory.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// As messages call it.
    pub name: &'static str,
    /// Of its first element.
    pub address: u64,
    /// What the call does to it.
    pub access: Access,
    type_name: &'static str,
    element_bytes: u64,
    axes: [Axis; Self::MOST_AXES],
    rank: usize,
}

impl Operand {
    /// Two of a matrix and two of a batch.
    pub const MOST_AXES: usize = 4;

    /// `element` is its type's name and size, and each axis is a count and a stride in elements.
    #[inline]
    pub fn new<const RANK: usize>(
        name: &'static str,
        address: u64,
        element: (&'static str, usize),
        axes: [(u64, u64); RANK],
        access: Access,
    ) -> Self {
        const { assert!(RANK <= Self::MOST_AXES) };
        Self::with_axes(name, address, element, axes.into_iter(), access)
    }

    #[inline]
    pub(super) fn with_axes(
        name: &'static str,
        address: u64,
        (type_name, element_bytes): (&'static str, usize),
        mut given: impl ExactSizeIterator<Item = (u64, u64)>,
        access: Access,
    ) -> Self {
        let rank = given.len();
        let axes = std::array::from_fn(|_| given.next().map_or(Axis::ABSENT, |(count, stride)| Axis { count, stride }));
        Self { name, address, access, type_name, element_bytes: element_bytes as u64, axes, rank }
    }

    /// Holds the place of an operand that a call may do without.
    #[inline]
    pub fn absent(name: &'static str) -> Self {
        Self::new(name, 0, ("bool", 1), [(0, 0)], Access::Unused)
    }

    /// The name of its elements' type.
    pub fn type_name(&self) -> &'static str {
        self.type_name
    }

    /// Its axes, as they were given.
    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    /// The same, to change.
    pub(crate) fn axes_mut(&mut self) -> &mut [Axis] {
        &mut self.axes[..self.rank]
    }

    /// The size of an element.
    pub fn element_bytes(&self) -> u64 {
        self.element_bytes
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.count == 0)
    }

    /// Whether the call touches its memory.
    #[inline]
    pub fn is_used(&self) -> bool {
        self.access != Access::Unused && !self.is_empty()
    }

    /// Whether what it holds before the call matters.
    pub fn is_read(&self) -> bool {
        matches!(self.access, Access::Read | Access::Update) && !self.is_empty()
    }

    /// Whether the call changes it.
    #[inline]
    pub fn is_written(&self) -> bool {
        self.access.writes() && !self.is_empty()
    }

    /// Bytes from its address to the end of its last element.
    #[inline]
    pub fn span(&self) -> u128 {
        if self.is_empty() {
            return 0;
        }
        let reach = |axis: &Axis| u128::from(axis.count - 1) * u128::from(axis.stride);
        self.axes().iter().map(reach).fold(1, u128::saturating_add).saturating_mul(self.element_bytes.into())
    }

    /// The bytes that its elements take, without padding or repeats.
    pub fn stored_bytes(&self) -> u64 {
        self.axes.iter().map(|axis| axis.stored()).fold(self.element_bytes, u64::saturating_mul)
    }

    /// `None` without elements. Its span must have been checked.
    #[inline]
    fn footprint(&self) -> Option<Footprint> {
        let in_bytes = |Axis { count, stride }| (count, if count > 1 { stride * self.element_bytes } else { 0 });
        let footprint =
            || Footprint { start: self.address, axes: self.axes.map(in_bytes), element_bytes: self.element_bytes };
        (!self.is_empty()).then(footprint)
    }

    /// Whether the two share a byte. Their spans must have been checked.
    #[inline]
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.footprint().zip(other.footprint()).is_some_and(|(ours, theirs)| ours.overlaps(&theirs))
    }

    /// Refuses an output in which two elements are in one place. Its span must have been checked.
    pub fn require_distinct_elements(&self) -> Result<()> {
        if self.footprint().is_some_and(|footprint| footprint.overlaps_itself()) {
            let (name, sizes, strides) = (self.name, self.sizes(), self.strides());
            return Err(Error::input(format!(
                "{name} overlaps itself: strides of {strides} put two of its {sizes} elements in one place"
            )));
        }
        Ok(())
    }

    /// Refuses `bytes` bytes of workspace at `address` if they overflow or share memory with one of the `operands`.
    pub(crate) fn require_apart(operands: &[Self], address: u64, bytes: u64) -> Result<()> {
        if u128::from(bytes) > LARGEST_SPAN || address.checked_add(bytes).is_none() {
            return Err(Error::input(format!("a workspace of {bytes} bytes overflows the address space")));
        }
        let workspace = Self::new("the workspace", address, ("byte", 1), [(bytes, 1)], Access::Write);
        match operands.iter().find(|operand| operand.is_used() && operand.overlaps(&workspace)) {
            Some(operand) => Err(Error::input(format!("the workspace overlaps {}", operand.name))),
            None => Ok(()),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Self { name, address, type_name, .. }, span) = (*self, self.span());
        if self.axes.iter().any(|axis| axis.count > LARGEST_SIZE) {
            return Err(Error::input(format!("{name} is {}, but no size may exceed {LARGEST_SIZE}", self.sizes())));
        }
        if span > LARGEST_SPAN || address.checked_add(span as u64).is_none() {
            let (sizes, strides) = (self.sizes(), self.strides());
            return Err(Error::input(format!("{name}, {sizes} with strides {strides}, overflows the address space")));
        }
        // An element's size is a power of two.
        if span > 0 && address & (self.element_bytes - 1) != 0 {
            return Err(Error::input(format!("{name} at {address:#x} is not aligned to its {type_name} elements")));
        }
        Ok(())
    }

    fn sizes(&self) -> String {
        self.axes().iter().map(|axis| axis.count.to_string()).collect::<Vec<_>>().join("×")
    }

    fn strides(&self) -> String {
        self.axes().iter().map(|axis| axis.stride.to_string()).collect::<Vec<_>>().join(" and ")
    }
}
