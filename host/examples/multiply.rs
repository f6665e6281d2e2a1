//! Multiplies two matrices: on the GPU if there is one, else on the emulator.
//!
//!     cargo run -p host --example multiply

/// Prints the product.
pub fn main() -> oxgemm::Result<()> {
    let gpu = oxgemm::Handle::new()?;
    let a = gpu.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3)?;
    let mut c = gpu.zeros::<f32>(2, 2)?;
    gpu.gemm(1.0, a.view(), a.view().t(), 0.0, c.view_mut())?;
    assert_eq!(c.to_vec()?, [14.0, 32.0, 32.0, 77.0]);
    println!("A·Aᵀ = {:?} on {gpu:?}", c.to_vec()?);
    Ok(())
}
