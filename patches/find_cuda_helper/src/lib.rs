//! Stands in for the crate with which cust's build looks for a CUDA toolkit.

/// Links nothing: oxgemm loads the driver when it first needs it.
pub fn include_cuda() {}
