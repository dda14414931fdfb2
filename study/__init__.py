"""Five published GPU experiments, re-run with Numba CUDA, and the solvers that came of it."""

__version__ = "0.5.0"
