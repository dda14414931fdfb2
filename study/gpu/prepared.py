"""A launch made again and again, with only its leading arguments changing."""

import ctypes
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from study.gpu import launching
from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED, Kernel

ARRAY_BYTES, DATA_OFFSET = 56, 32  # of a one-dimensional array among a kernel's flattened arguments


class Slot(NamedTuple):
    """The start of a contiguous array's memory, seen as a flat array of this size and type."""

    size: int
    dtype: np.dtype[Any]

    def over(self, array: Array) -> Array:
        return xp().ndarray(self.size, self.dtype, array if SIMULATED else array.data)


class Count:
    """Stands for a whole number that each call gives. The kernel sees an int64."""


class Prepared:
    """``launch`` with its arguments laid out once, so that a call costs little beyond the driver's.

    The leading arguments are slots, and then any ``Count``. A call gives a contiguous array of any
    shape and type for each slot, and a number for each count. It must be on the first call's GPU.
    """

    def __init__(
        self,
        kernel: Kernel,
        grid: launching.Shape,
        block: launching.Shape,
        *args: Any,
        shared: int = 0,
        together: bool = False,
    ):
        self.slots = [arg for arg in args if isinstance(arg, Slot)]
        self.counts = sum(arg is Count for arg in args)
        self.where, self.args = (kernel, grid, block), args[len(self.slots) + self.counts :]
        self.shared, self.together = shared, together
        self.ready: tuple[Any, ...] = ()

    def __call__(self, *given: Any) -> None:
        if not (self.ready or self._prepare(given)):
            return
        parameters, addresses, counts, start, stream, rest = self.ready
        with parameters.lock:
            for i, address in addresses:
                address.value = given[i].data.ptr
            for i, count in counts:
                count.value = given[i]
            start(stream().ptr, *rest)

    def _prepare(self, given: tuple[Any, ...]) -> bool:
        """Whether there is a launch to make: the simulator makes it here, every time."""
        first_count = len(self.slots)
        args = (*map(Slot.over, self.slots, given), *map(int, given[first_count:]), *self.args)
        if SIMULATED:
            launching.launch(*self.where, *args, shared=self.shared, together=self.together)
            return False
        kernel, grid, block = self.where
        loaded, fields = launching.load(kernel, args, self.shared)
        parameters, stream = launching.Parameters(fields), xp().cuda.get_current_stream
        start, rest = loaded.starter(grid, block, self.shared, self.together, parameters)
        parameters.layout.pack_into(parameters.buffer, 0, *fields)
        word = partial(ctypes.c_int64.from_buffer, parameters.buffer)
        end = first_count * ARRAY_BYTES
        addresses = list(enumerate(map(word, range(DATA_OFFSET, end, ARRAY_BYTES))))
        counts = [(first_count + k, word(end + 8 * k)) for k in range(self.counts)]
        self.ready = parameters, addresses, counts, start, stream, rest
        return True
