"""The N-body solver's kernels, one idea to a file."""
