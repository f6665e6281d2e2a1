//! Division by a number that the host knows. A GPU has no divider, and takes over a hundred cycles.

/// A divisor with its reciprocal.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Divisor {
    reciprocal: u64,
    value: u64,
}

impl Divisor {
    /// Zero counts as one.
    pub const fn new(value: u32) -> Self {
        let value = if value == 0 { 1 } else { value as u64 };
        Self { reciprocal: u64::MAX / value, value }
    }

    /// The divisor.
    #[inline]
    pub const fn get(self) -> u32 {
        self.value as u32
    }

    /// Quotient and remainder.
    #[inline]
    pub const fn divide(self, number: u32) -> (u32, u32) {
        // The reciprocal is a little short, and the added one makes up for that.
        let quotient = (((number as u64 + 1) as u128 * self.reciprocal as u128) >> 64) as u32;
        (quotient, number - quotient * self.get())
    }
}

#[test]
fn agrees_with_division() {
    for value in [1, 2, 3, 7, 132, 65_535, 1 << 31, u32::MAX] {
        for number in [0, 1, value - 1, value, value.saturating_mul(5) - 1, u32::MAX / value * value, u32::MAX] {
            assert_eq!(Divisor::new(value).divide(number), (number / value, number % value));
        }
    }
}
