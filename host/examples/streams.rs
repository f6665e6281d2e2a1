//! Two streams each apply one half of a fused f16 weight matrix, and a third combines their results.
//!
//!     cargo run -p host --example streams

use oxgemm::{Handle, f16};

/// Prints one element of the result.
pub fn main() -> oxgemm::Result<()> {
    let (tokens, width) = (16, 32);
    let gpu = Handle::new()?;
    let x = gpu.upload(&vec![f16::ONE; tokens * width], tokens, width)?;
    let weights = gpu.upload(&vec![f16::from_f32(0.25); width * 2 * width], width, 2 * width)?;
    let (mut queries, mut keys) = (gpu.zeros::<f16>(tokens, width)?, gpu.zeros::<f16>(tokens, width)?);
    let mut scores = gpu.zeros::<f32>(tokens, tokens)?;

    let (first, second) = (gpu.new_stream()?, gpu.new_stream()?);
    first.gemm(1.0, x.view(), weights.view().block(0..width, 0..width)?, 0.0, queries.view_mut())?;
    second.gemm(1.0, x.view(), weights.view().block(0..width, width..2 * width)?, 0.0, keys.view_mut())?;
    // No synchronisation is written: this waits for both streams on the card, and `to_vec` waits for this.
    gpu.gemm(0.5, queries.view(), keys.view().t(), 0.0, scores.view_mut())?;

    let scores = scores.to_vec()?;
    assert!(scores.iter().all(|&score| score == 1024.0));
    println!("every score is {}", scores[0]);
    Ok(())
}
