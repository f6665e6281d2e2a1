//! A tensor's values as bytes, in any type and with any strides.

use super::{Tensor, in_chunks};
use crate::Element;

/// How an element is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As a matrix's is.
    Float(Element),
    /// FP8 with three bits of mantissa, one NaN and no infinity.
    E4m3,
    /// FP8 with two bits of mantissa: the upper half of an f16.
    E5m2,
    /// A byte. Any but zero stands for one.
    Bool,
    /// An integer, which a value that is too large saturates.
    I32,
}

impl Format {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::Float(element) => element.size(),
            Self::E4m3 | Self::E5m2 | Self::Bool => 1,
            Self::I32 => 4,
        }
    }

    /// The value that `x` has once stored. FP8 rounds to nearest with ties to even, and saturates.
    pub fn round(self, x: f32) -> f32 {
        let mut bytes = [0; 4];
        self.store(&mut bytes, 1, &[x]);
        self.value(&bytes)
    }

    /// The value at the start of `bytes`.
    pub fn value(self, bytes: &[u8]) -> f32 {
        let mut value = [0.0];
        self.load(bytes, 1, &mut value);
        value[0]
    }

    fn load(self, bytes: &[u8], step: usize, out: &mut [f32]) {
        let mut each = |decode: &dyn Fn(&[u8]) -> f32| {
            out.iter_mut().enumerate().for_each(|(i, x)| *x = decode(&bytes[i * step * self.size()..]));
        };
        match self {
            Self::Float(element) => element.load(bytes, step, out),
            Self::E4m3 => each(&|bytes| E4M3.decode(bytes[0])),
            Self::E5m2 => each(&|bytes| E5M2.decode(bytes[0])),
            Self::Bool => each(&|bytes| f32::from(bytes[0] != 0)),
            Self::I32 => each(&|bytes| i32::from_ne_bytes(bytes.as_chunks().0[0]) as f32),
        }
    }

    fn store(self, bytes: &mut [u8], step: usize, values: &[f32]) {
        let mut each = |encode: &dyn Fn(f32, &mut [u8])| {
            values.iter().enumerate().for_each(|(i, &x)| encode(x, &mut bytes[i * step * self.size()..]));
        };
        match self {
            Self::Float(element) => element.store(bytes, step, values),
            Self::E4m3 => each(&|x, to| to[0] = E4M3.encode(x)),
            Self::E5m2 => each(&|x, to| to[0] = E5M2.encode(x)),
            // Not 1, so that a kernel which tests only the lowest bit fails.
            Self::Bool => each(&|x, to| to[0] = if x == 0.0 { 0 } else { 6 }),
            Self::I32 => each(&|x, to| to[..4].copy_from_slice(&(x as i32).to_ne_bytes())),
        }
    }
}

struct Fp8 {
    mantissa_bits: u32,
    /// The exponent of the least normal number.
    least_exponent: i32,
    /// The code of the largest finite number.
    largest: u8,
}

const E4M3: Fp8 = Fp8 { mantissa_bits: 3, least_exponent: -6, largest: 0x7e };
const E5M2: Fp8 = Fp8 { mantissa_bits: 2, least_exponent: -14, largest: 0x7b };

impl Fp8 {
    /// The distance between neighbours, so many powers of two above the least normal number.
    fn step(&self, octave: i32) -> f32 {
        f32::from_bits(((octave + self.least_exponent - self.mantissa_bits as i32 + 127) as u32) << 23)
    }

    fn decode(&self, code: u8) -> f32 {
        let size = i32::from(code & 0x7f);
        let octave = ((size >> self.mantissa_bits) - 1).max(0);
        let value = match code & 0x7f {
            size if size <= self.largest => {
                (i32::from(size) - (octave << self.mantissa_bits)) as f32 * self.step(octave)
            }
            0x7c => f32::INFINITY,
            _ => f32::NAN,
        };
        if code < 0x80 { value } else { -value }
    }

    fn encode(&self, x: f32) -> u8 {
        let size = x.abs().min(self.decode(self.largest));
        let octave = ((size.to_bits() >> 23) as i32 - 127 - self.least_exponent).max(0);
        let code = (octave << self.mantissa_bits) + (size / self.step(octave)).round_ties_even() as i32;
        if x.is_nan() { 0x7f } else { code as u8 | u8::from(x.is_sign_negative()) << 7 }
    }
}

/// The byte at which the row with this number starts.
fn start_of(row: usize, [_, heads, rows, _]: [usize; 4], strides: [usize; 4], format: Format) -> usize {
    (row / rows / heads * strides[0] + row / rows % heads * strides[1] + row % rows * strides[2]) * format.size()
}

impl Tensor {
    /// Rounds the values and writes them, `strides` elements apart. The bytes between them stay as they are.
    pub fn store(&self, format: Format, strides: [usize; 4], bytes: &mut [u8]) {
        for (row, values) in self.values.chunks(self.extents[3].max(1)).enumerate() {
            format.store(&mut bytes[start_of(row, self.extents, strides, format)..], strides[3], values);
        }
    }

    /// Reads values that lie `strides` elements apart.
    pub fn load(format: Format, extents: [usize; 4], strides: [usize; 4], bytes: &[u8]) -> Self {
        let (mut values, cols) = (vec![0.0; extents.iter().product()], extents[3]);
        in_chunks(&mut values, &|mut index, mut rest| {
            while let Some(run) =
                rest.split_off_mut(..rest.len().min(cols - index % cols)).filter(|run| !run.is_empty())
            {
                let start =
                    start_of(index / cols, extents, strides, format) + index % cols * strides[3] * format.size();
                format.load(&bytes[start..], strides[3], run);
                index += run.len();
            }
        });
        Self { extents, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fp8_has_the_published_values_and_rounds_to_even() {
        assert_eq!(
            [0x01, 0x08, 0x38, 0x7e, 0xb9].map(|code| E4M3.decode(code)),
            [1.0 / 512.0, 1.0 / 64.0, 1.0, 448.0, -1.125]
        );
        for code in 0..=u8::MAX {
            let (value, half) = (E5M2.decode(code), half::f16::from_bits(u16::from(code) << 8).to_f32());
            assert!(value == half || (value.is_nan() && half.is_nan()), "{code:#x}");
        }
        for format in [E4M3, E5M2] {
            for code in 0..format.largest {
                let tie = format.decode(code).midpoint(format.decode(code + 1));
                let codes = [tie.next_down(), tie, tie.next_up()].map(|x| format.encode(x));
                assert_eq!(codes, [code, code + code % 2, code + 1]);
            }
            assert_eq!([f32::INFINITY, f32::NAN].map(|x| format.encode(x)), [format.largest, 0x7f]);
        }
    }

    #[test]
    fn values_come_back_through_any_strides() {
        let (tensor, strides) = (Tensor::integers([2, 3, 130, 101], 3, 1), [1, 2 * 131 * 101, 2, 2 * 131]);
        for format in [Format::Float(Element::Bf16), Format::E4m3, Format::I32] {
            let mut bytes = vec![0; 3 * strides[1] * format.size()];
            tensor.store(format, strides, &mut bytes);
            assert_eq!(Tensor::load(format, tensor.extents, strides, &bytes).values, tensor.values);
        }
    }
}
