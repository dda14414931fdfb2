"""The mathematics of gridding, shared by the CPU loops and the GPU kernels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu import blocks_for
from study.gpu.maths import fma

INSTRUCTIONS = 4  # FMAs for each point of a stamp

# From the values or the image, the rows, the columns, the stamps and the table to the result. It
# is None if a sample is misplaced.
Solve = Callable[[Sequence[Any]], Any]


class Samples(NamedTuple):
    """Where each sample's stamp has its top-left corner, and which stamp of the table it is."""

    rows: Any
    cols: Any
    stamps: Any


class Sizes(NamedTuple):
    """All that a back end needs to know of a call, to plan it."""

    samples: int
    shape: tuple[int, int]  # of the image
    stamps: int
    size: int  # of a stamp
    dtype: np.dtype[Any]  # of the values, the image and the table
    indices: np.dtype[Any]  # of the samples: int32 or int64

    @property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """Of the five inputs, as a back end takes them."""
        return self.dtype, self.indices, self.indices, self.indices, self.dtype

    @property
    def last(self) -> tuple[int, int, int]:
        """The largest row, column and stamp number that a sample may have."""
        return self.shape[0] - self.size, self.shape[1] - self.size, self.stamps - 1

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def points(self) -> int:
        return self.samples * self.size**2

    def boxes(self, height: int, width: int) -> tuple[int, int]:
        """How many cover the image, down and across."""
        return blocks_for(self.shape[0], height), blocks_for(self.shape[1], width)


@register_jitable
def multiply_add(a: Any, b: Any, total: Any) -> Any:
    """a·b + total, for complex numbers held as (real, imaginary) pairs."""
    return fma(a[0], b[0], fma(-a[1], b[1], total[0])), fma(a[0], b[1], fma(a[1], b[0], total[1]))
