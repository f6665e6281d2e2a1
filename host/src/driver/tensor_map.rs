//! Tensor maps, in the driver's opaque form.

use kernels_gpu::device::tma::TensorMap;

use super::sys;
use crate::plan::TensorSpec;
use crate::{DType, Error, Result};

/// Encodes a map in the current context.
pub fn encode_tensor_map(spec: &TensorSpec) -> Result<TensorMap> {
    const NO_INTERLEAVE: u32 = 0;
    const SWIZZLE_128_BYTES: u32 = 3;
    const PROMOTE_TO_128_BYTES: u32 = 2;
    const PROMOTE_TO_256_BYTES: u32 = 3;
    const ZEROS_OUT_OF_BOUNDS: u32 = 0;
    /// The driver writes only to such an address.
    #[repr(align(64))]
    struct Aligned(TensorMap);

    // Fetching the next step's line along with this one's pays only if rows start on a line.
    let on_lines = (spec.address | spec.row_bytes).is_multiple_of(128);
    let promotion = if on_lines { PROMOTE_TO_256_BYTES } else { PROMOTE_TO_128_BYTES };
    let element = match spec.dtype {
        DType::F16 => 6,
        DType::F32 => 7,
        DType::Bf16 => 9,
        DType::Tf32 => 11,
        other => return Err(Error::input(format!("a tensor map can't hold {other}"))),
    };
    let (mut map, size, steps) = (Aligned(TensorMap::default()), spec.size.map(u64::from), [1; 2]);
    // SAFETY: the arrays have the lengths that two dimensions ask for.
    let status = unsafe {
        sys::cuTensorMapEncodeTiled(
            (&raw mut map.0).cast(),
            element,
            2,
            spec.address,
            size.as_ptr(),
            &spec.row_bytes,
            spec.box_size.as_ptr(),
            steps.as_ptr(),
            NO_INTERLEAVE,
            SWIZZLE_128_BYTES,
            promotion,
            ZEROS_OUT_OF_BOUNDS,
        )
    };
    status.check().map(|()| map.0)
}
