"""The mathematics of gridding, shared by the CPU loops and the GPU kernels."""

from typing import Any, NamedTuple

from numba.extending import register_jitable

from study.gpu.maths import fma

INSTRUCTIONS = 4  # FMAs for each point of a stamp


class Samples(NamedTuple):
    """Where each sample's stamp has its top-left corner, and which stamp of the table it is."""

    rows: Any
    cols: Any
    stamps: Any


@register_jitable
def multiply_add(a: Any, b: Any, total: Any) -> Any:
    """a·b + total, for complex numbers held as (real, imaginary) pairs."""
    return fma(a[0], b[0], fma(-a[1], b[1], total[0])), fma(a[0], b[1], fma(a[1], b[0], total[1]))
