"""The kernels of `fft512` and `md5_search`."""
