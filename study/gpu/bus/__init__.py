"""Moving arrays and small answers between the host and the GPU, each at the least cost."""
