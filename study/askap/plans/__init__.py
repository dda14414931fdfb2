"""Which kernels a call runs on the GPU, and in what shapes. Each plan serves many calls."""
