//! cudarc owns the memory and the stream, and oxgemm works in both: nothing is copied, and nothing waits.

use std::error::Error;

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut};
use oxgemm::{Handle, MatMut, MatRef, Stream};

const N: usize = 256;

/// A·Aᵀ for a matrix of N×N.
fn gram(a: &[f32]) -> Result<Vec<f32>, Box<dyn Error>> {
    // Both use the card's primary context. Ours is opened first, since it fails gently where there is no driver.
    let handle = Handle::gpu(0)?;
    let theirs = CudaContext::new(0)?.new_stream()?;
    // SAFETY: the stream is of that context, and is dropped after `ours`.
    let ours = unsafe { Stream::from_raw(&handle, theirs.cu_stream().cast()) }?;

    let (a, mut c) = (theirs.clone_htod(a)?, theirs.alloc_zeros::<f32>(N * N)?);
    {
        // When the guards are dropped, cudarc notes the work that has been queued on its buffers.
        let ((a, _reading), (c, _writing)) = (a.device_ptr(&theirs), c.device_ptr_mut(&theirs));
        // SAFETY: each buffer holds N×N floats, and cudarc frees it only after the work on its stream.
        let (a, c) = unsafe {
            (MatRef::<f32>::from_raw_parts(a, (N, N), (N, 1)), MatMut::<f32>::from_raw_parts(c, (N, N), (N, 1)))
        };
        ours.gemm(1.0, a, a.t(), 0.0, c)?;
    }
    Ok(theirs.clone_dtoh(&c)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let a: Vec<f32> = (0..N * N).map(|i| (i % 7) as f32 - 3.0).collect();
    let rows = || a.chunks(N);
    let dot = |x: &[f32], y: &[f32]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
    let expected: Vec<f32> = rows().flat_map(|x| rows().map(move |y| dot(x, y))).collect();
    if gram(&a).map_err(|error| error.to_string())? != expected {
        return Err("the product is wrong".into());
    }
    println!("passed: oxgemm multiplied cudarc's buffers on cudarc's stream");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_product_is_right() {
    main().unwrap();
}
