//! Tensor maps, in the driver's opaque form.

use crate::{Error, Result, sys};

/// The elements of a tensor map. The numbers are the driver's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MapType {
    U8 = 0,
    F16 = 6,
    F32 = 7,
    Bf16 = 9,
    /// f32 in memory, which loads round to tf32.
    Tf32 = 11,
}

/// A tensor of up to five dimensions as TMA sees it, the contiguous one first. It reads as zeros out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMapSpec {
    /// A multiple of 16.
    pub address: u64,
    /// Its elements' type.
    pub element: MapType,
    /// How many dimensions count.
    pub rank: usize,
    /// Elements along each.
    pub size: [u64; 5],
    /// Bytes from one index to the next in each but the first: multiples of 16, below 2⁴⁰.
    pub stride_bytes: [u64; 4],
    /// The elements that one copy takes along each.
    pub box_size: [u32; 5],
    /// The width of the swizzle in shared memory: 32, 64 or 128 bytes, or 0 for none.
    pub swizzle: u32,
}

impl TensorMapSpec {
    /// A map with the 128-byte swizzle. There is one stride fewer than there are dimensions.
    #[inline]
    pub fn new<const RANK: usize>(
        address: u64,
        element: MapType,
        size: [u64; RANK],
        stride_bytes: &[u64],
        box_size: [u32; RANK],
    ) -> Self {
        let mut spec =
            Self { address, element, rank: RANK, size: [1; 5], stride_bytes: [0; 4], box_size: [1; 5], swizzle: 128 };
        spec.size[..RANK].copy_from_slice(&size);
        spec.stride_bytes[..RANK - 1].copy_from_slice(stride_bytes);
        spec.box_size[..RANK].copy_from_slice(&box_size);
        spec
    }
}

/// Encodes a map in the current context.
pub fn encode_tensor_map(spec: &TensorMapSpec) -> Result<[u64; 16]> {
    const NO_INTERLEAVE: u32 = 0;
    // With 256, products that stream their weights take up to a tenth longer.
    const PROMOTE_TO_128_BYTES: u32 = 2;
    const ZEROS_OUT_OF_BOUNDS: u32 = 0;
    /// The driver writes only to such an address.
    #[repr(align(64))]
    struct Aligned([u64; 16]);

    let swizzle = [0, 32, 64, 128].iter().position(|&bytes| bytes == spec.swizzle).filter(|_| spec.rank <= 5);
    let swizzle = swizzle.ok_or_else(|| Error::input(format!("TMA has no such tensor map: {spec:?}")))?;
    let (mut map, steps) = (Aligned([0; 16]), [1; 5]);
    // SAFETY: the arrays have the lengths that five dimensions ask for.
    let status = unsafe {
        sys::cuTensorMapEncodeTiled(
            (&raw mut map.0).cast(),
            spec.element as u32,
            spec.rank as u32,
            spec.address,
            spec.size.as_ptr(),
            spec.stride_bytes.as_ptr(),
            spec.box_size.as_ptr(),
            steps.as_ptr(),
            NO_INTERLEAVE,
            swizzle as u32,
            PROMOTE_TO_128_BYTES,
            ZEROS_OUT_OF_BOUNDS,
        )
    };
    status.check().map(|()| map.0)
}
