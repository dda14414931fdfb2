"""The solver's kernels. Each takes the excitation and the recovery as flat arrays."""
