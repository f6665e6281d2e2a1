//! Everything that runs on the GPU: the device layer and the kernels.
