"""The gridder's kernels. Complex arrays reach them as flat arrays of (real, imaginary) pairs."""
