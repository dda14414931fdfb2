"""A launch made again and again, with only its leading arrays changing."""

import ctypes
from collections.abc import Callable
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


class Prepared:
    """``launch`` with its arguments laid out once, so that a call costs little beyond the driver's.

    The leading arguments are slots. Each call gives a contiguous array for each of them, of any
    shape and type, and must be on the GPU of the first call.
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
        self.where, self.args = (kernel, grid, block), args[len(self.slots) :]
        self.shared, self.together = shared, together
        self.queue: Callable[[tuple[Array, ...]], None] = self._first

    def __call__(self, *arrays: Array) -> None:
        self.queue(arrays)

    def _first(self, arrays: tuple[Array, ...]) -> None:
        args = (*map(Slot.over, self.slots, arrays), *self.args)
        if SIMULATED:
            launching.launch(*self.where, *args, shared=self.shared, together=self.together)
            return
        kernel, grid, block = self.where
        loaded, fields = launching.load(kernel, args, self.shared)
        start = loaded.starter(grid, block, self.shared, self.together)
        parameters, stream = launching.Parameters(fields), xp().cuda.get_current_stream
        parameters.layout.pack_into(parameters.buffer, 0, *fields)
        places = range(DATA_OFFSET, len(self.slots) * ARRAY_BYTES, ARRAY_BYTES)
        addresses = [ctypes.c_int64.from_buffer(parameters.buffer, place) for place in places]

        def queue(arrays: tuple[Array, ...]) -> None:
            with parameters.lock:
                for i, address in enumerate(addresses):
                    address.value = arrays[i].data.ptr
                start(stream().ptr, parameters.table)

        self.queue = queue
        queue(arrays)
