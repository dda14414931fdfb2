"""The wave solver's kernels."""
