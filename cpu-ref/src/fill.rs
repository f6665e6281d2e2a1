//! Seeded inputs. A value depends on the seed and its place alone, never on the layout or the number of threads.

use crate::{Element, Matrix};

/// Which matrix of a product is being filled. One seed gives the three unrelated values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The left operand, m×k.
    A,
    /// The right operand, k×n.
    B,
    /// The output's earlier contents, m×n.
    C,
}

/// Kinds of data. In f16, whose range is narrow, the wide ones are narrowed so that inputs and sums stay finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// Uniform in [−1, 1].
    Uniform,
    /// Integers from −3 to 3, whose sums are exact in f32.
    SmallIntegers,
    /// Uniform in [0, 1], so that rounding in one direction adds up.
    Positive,
    /// Standard normal.
    Normal,
    /// Uniform, with each row of A and column of B scaled by its own factor from 10⁻⁶ to 10⁶.
    RowGraded,
    /// The second half of each sum takes back the first, to one part in a thousand.
    Cancelling,
    /// Uniform in one place of a hundred, and zero elsewhere.
    Sparse,
    /// Normal, with one value in a thousand 10⁴ times as large.
    Outliers,
    /// Either sign, with sizes spread evenly over 20 orders of magnitude.
    LogUniform,
}

impl Distribution {
    /// Every distribution.
    pub const ALL: [Self; 9] = [
        Self::Uniform,
        Self::SmallIntegers,
        Self::Positive,
        Self::Normal,
        Self::RowGraded,
        Self::Cancelling,
        Self::Sparse,
        Self::Outliers,
        Self::LogUniform,
    ];

    /// The name on the command line and in result files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::SmallIntegers => "small-integers",
            Self::Positive => "positive",
            Self::Normal => "normal",
            Self::RowGraded => "row-graded",
            Self::Cancelling => "cancelling",
            Self::Sparse => "sparse",
            Self::Outliers => "outliers",
            Self::LogUniform => "log-uniform",
        }
    }
}

impl Matrix {
    /// Fills the elements with seeded values, in parallel. Padding stays as it is.
    pub fn fill(&mut self, distribution: Distribution, role: Role, seed: u64) {
        let stream = |n: u64| Stream(mix(mix(seed).wrapping_add(4 * n + role as u64)));
        let (first, second, third) = (stream(0), stream(1), stream(2));
        let normal = move |i, j| {
            (-2.0 * (1.0 - first.unit(i, j)).ln()).sqrt() * (std::f32::consts::TAU * second.unit(i, j)).cos()
        };
        let is_f16 = self.element() == Element::F16;
        let decades = move |orders: f32| (orders * std::f32::consts::LOG2_10 / if is_f16 { 8.0 } else { 1.0 }).exp2();
        let is_b = role == Role::B;
        let half_k = if is_b { self.layout().rows } else { self.layout().cols }.div_ceil(2);
        match distribution {
            Distribution::Uniform => self.write_each(|i, j| first.signed(i, j)),
            Distribution::SmallIntegers => self.write_each(|i, j| (first.bits(i, j) % 7) as f32 - 3.0),
            Distribution::Positive => self.write_each(|i, j| first.unit(i, j)),
            Distribution::Normal => self.write_each(normal),
            Distribution::RowGraded => {
                self.write_each(|i, j| first.signed(i, j) * decades(6.0 * second.signed(if is_b { j } else { i }, 0)));
            }
            Distribution::Cancelling if is_b => self.write_each(|i, j| {
                first.signed(i % half_k, j) * if i < half_k { 1.0 } else { 1e-3 * second.signed(i, j) - 1.0 }
            }),
            Distribution::Cancelling => self.write_each(|i, j| first.signed(i, j % half_k)),
            Distribution::Sparse => {
                self.write_each(|i, j| if second.unit(i, j) < 0.01 { first.signed(i, j) } else { 0.0 });
            }
            Distribution::Outliers => {
                self.write_each(|i, j| normal(i, j) * if third.unit(i, j) < 1e-3 { decades(4.0) } else { 1.0 });
            }
            Distribution::LogUniform => {
                self.write_each(|i, j| decades(10.0 * first.signed(i, j)).copysign(second.signed(i, j)));
            }
        }
    }
}

/// Random numbers addressed by row and column.
#[derive(Clone, Copy)]
struct Stream(u64);

impl Stream {
    #[inline(always)]
    fn bits(self, row: usize, col: usize) -> u32 {
        (mix(self.0.wrapping_add((row as u64) << 32 | col as u64)) >> 32) as u32
    }

    /// In [0, 1).
    #[inline(always)]
    fn unit(self, row: usize, col: usize) -> f32 {
        (self.bits(row, col) as f32 / 4_294_967_296.0).min(1f32.next_down())
    }

    /// In [−1, 1]. Made from 32 bits, so that small values use all of their precision too.
    #[inline(always)]
    fn signed(self, row: usize, col: usize) -> f32 {
        self.bits(row, col) as i32 as f32 / 2_147_483_648.0
    }
}

/// SplitMix64's output for step `n`.
#[inline(always)]
pub(crate) fn mix(n: u64) -> u64 {
    let z = n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}
