"""The solver's kernels. Each reads and writes cells as (E, R) pairs in a flat array."""
