"""The solver's kernels, one idea to a file."""
