//! What an epilogue is told, and what it must say.

/// The most operands that an epilogue may declare.
pub const MOST_OPERANDS: usize = 4;

/// What an operand has a value for, in a product of m rows and n columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Span {
    /// Each column, as a bias has: its shape is `[n]`.
    Columns,
    /// Each row: `[m]`.
    Rows,
    /// Each element, as a residual has: `[m, n]`.
    Elements,
}

/// One place in the output, with all that was read for it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Element {
    /// The product's sum over all of k.
    pub sum: f32,
    /// The same with the second weight of a gated pair, or one if there is none.
    pub up: f32,
    /// Its row, as the caller sees the output.
    pub row: u32,
    /// Its column.
    pub col: u32,
    /// The value here of each operand that was declared. The others are zero.
    pub operands: [f32; MOST_OPERANDS],
    /// The numbers that came with the call.
    pub scalars: [f32; 4],
}

/// The last step of a product. The kernels load its operands, and round and store its result.
pub trait Epilogue: 'static {
    /// At most four.
    const OPERANDS: &[Span];

    /// Whether a call may leave operands out, and keep the sum plus the first operand, and the second sum.
    #[doc(hidden)]
    const IS_BUILT_IN: bool = false;

    /// The output's value. It is also asked for places beyond the edges, where it is given anything and is ignored.
    fn apply(element: Element) -> f32;

    /// What [`apply`](Self::apply) is given in place of a thread's sums. An epilogue that has a `setting` looks at it
    /// here, once for all of them. The operands that are matrices may not have arrived yet.
    #[doc(hidden)]
    #[inline]
    fn prepare<const N: usize>(_setting: u32, elements: &[Element; N]) -> [f32; N] {
        core::array::from_fn(|i| elements[i].sum)
    }
}
