"""Prepared launches that see the same memory as different types, with no views to make."""

from typing import Any, NamedTuple

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED, Kernel
from study.gpu.prepared import Prepared


class Slot(NamedTuple):
    """The start of a contiguous array's memory, seen as a flat array of this size and type."""

    size: int
    dtype: np.dtype[Any]

    def over(self, array: Array) -> Array:
        return xp().ndarray(self.size, self.dtype, array if SIMULATED else array.data)


class Bound(Prepared):
    """Its leading arguments are slots, and each call gives an array of any shape for each."""

    def __init__(self, kernel: Kernel, grid: int, block: int, *args: Any, shared: int = 0):
        self.slots = [arg for arg in args if isinstance(arg, Slot)]
        super().__init__(kernel, grid, block, *args[len(self.slots) :], shared=shared)

    def __call__(self, *arrays: Array) -> None:
        if self.parameters is None:  # later calls read only the addresses
            arrays = tuple(map(Slot.over, self.slots, arrays))
        Prepared.__call__(self, *arrays)
