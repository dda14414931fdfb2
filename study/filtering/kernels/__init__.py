"""The filter's kernels, and the device functions that they share."""
