"""The check-then-time harness, and the records that it leaves."""

from study.bench.cases import Case, Trial, Unavailable, Variant, jax_on
from study.bench.checking import CheckError
from study.bench.run import Run

__all__ = ["Case", "CheckError", "Run", "Trial", "Unavailable", "Variant", "jax_on"]
