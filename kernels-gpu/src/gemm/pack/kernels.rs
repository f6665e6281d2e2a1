//! The copies that only change an operand's layout or type.

use super::realign::realign;
use super::{Pack, needs, straight, turned};
use crate::device::float::{Bf16, Element, F16, Tf32};
use crate::{KernelInfo, kernel};

/// How an element changes on the way.
trait Becomes<U>: Element {
    fn convert(self) -> U;
}

impl Becomes<F16> for F16 {
    fn convert(self) -> F16 {
        self
    }
}

impl<T: Element> Becomes<f32> for T {
    fn convert(self) -> f32 {
        self.to_f32()
    }
}

/// Writes elements as `U`s.
fn converted<T: Becomes<U>, U: Element, const N: usize>(p: &Pack, place: [u32; 2], values: [T; N]) {
    p.put(place, values.map(T::convert));
}

macro_rules! packers {
    ($(#[$doc:meta] $name:ident = $body:expr, $entry:literal, $arch:literal, $is_turned:literal;)*) => {
        $(kernel! {
            #[$doc]
            pub static $name: Kernel<Pack> = $body, $entry, needs($arch, $is_turned)
        })*
        /// All of them.
        pub const KERNELS: &[&KernelInfo] = &[$(&$name.info),*];
    };
}

packers! {
    /// Copies 16-bit elements.
    HALVES = |p| straight::<F16, 2, false>(p, converted::<_, F16, _>), "pack_16", 70, false;
    /// The same, in a launch that overlaps.
    HALVES_SM90 = |p| straight::<F16, 2, true>(p, converted::<_, F16, _>), "pack_16_sm90", 90, false;
    /// The same, and faster, for rows that start and end at multiples of 16 bytes.
    REALIGN = realign, "realign_16", 90, false;
    /// Widens bf16 to f32, for cards whose tensor cores lack it.
    WIDEN = |p| straight::<Bf16, 2, false>(p, converted::<_, f32, _>), "pack_bf16_to_f32", 70, false;
    /// Rounds to tf32.
    TF32 = |p| straight::<Tf32, 1, false>(p, converted::<_, f32, _>), "pack_tf32", 70, false;
    /// The same, in a launch that overlaps.
    TF32_SM90 = |p| straight::<Tf32, 1, true>(p, converted::<_, f32, _>), "pack_tf32_sm90", 90, false;
    /// Rounds to tf32 a matrix whose columns are contiguous.
    TURNED = |p| turned::<Tf32, false>(p, Pack::put), "pack_tf32_turned", 70, true;
    /// The same, in a launch that overlaps.
    TURNED_SM90 = |p| turned::<Tf32, true>(p, Pack::put), "pack_tf32_turned_sm90", 90, true;
}
