"""Prepared launches that see the same memory as different types, with no views to make."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED, Kernel
from study.gpu.launching import Parameters
from study.gpu.prepared import ARRAY_BYTES, DATA_OFFSET, Prepared


class Slot(NamedTuple):
    """The start of a contiguous array's memory, seen as a flat array of this size and type."""

    size: int
    dtype: np.dtype[Any]

    def over(self, array: Array) -> Array:
        return xp().ndarray(self.size, self.dtype, array if SIMULATED else array.data)


class Bound(Prepared):
    """Its leading arguments are slots, and each call gives an array of any shape for each.

    It belongs to one thread, so a call takes no lock.
    """

    def __init__(self, kernel: Kernel, grid: int, block: int, *args: Any, shared: int = 0):
        self.slots = [arg for arg in args if isinstance(arg, Slot)]
        super().__init__(kernel, grid, block, *args[len(self.slots) :], shared=shared)

    def _lay_out(self, arrays: tuple[Array, ...]) -> Parameters:
        parameters, cuda = super()._lay_out(arrays), xp().cuda
        first = ctypes.addressof(parameters.buffer) + DATA_OFFSET
        places = range(first, first + len(arrays) * ARRAY_BYTES, ARRAY_BYTES)
        self.addresses = [ctypes.c_int64.from_address(place) for place in places]
        self.launch, self.stream = cuda.driver.launchKernel, cuda.get_current_stream
        self.table = ctypes.addressof(parameters.pointers)
        return parameters

    def __call__(self, *arrays: Array) -> None:
        if self.parameters is None:
            super().__call__(*map(Slot.over, self.slots, arrays))
            return
        for i, address in enumerate(self.addresses):
            address.value = arrays[i].data.ptr
        self.launch(*self.where, self.stream().ptr, self.table, 0)
