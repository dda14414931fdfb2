"""A launch that is made again and again, on other arrays of the same size."""

import ctypes
import struct
from typing import Any, NamedTuple

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED, Kernel
from study.gpu.launching import Parameters, _load, flatten

POINTER = struct.Struct("q")
POINTER_FIELD = 4  # where an array's address comes among its flattened fields


class Slot(NamedTuple):
    """Stands for a contiguous array that each call gives, whose bytes are seen in this form."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def over(self, array: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, array)

    def placeholder(self) -> Array:
        anywhere = xp().cuda.UnownedMemory(0, 0, None, xp().cuda.runtime.getDevice())
        return xp().ndarray(self.shape, self.dtype, xp().cuda.MemoryPointer(anywhere, 0))


class Bound:
    """As ``launch``, with the arguments laid out once. It belongs to one thread and one GPU."""

    def __init__(self, kernel: Kernel, blocks: int, threads: int, *args: Any, shared: int = 0):
        self.kernel, self.args, self.shape = kernel, args, (blocks, 1, 1, threads, 1, 1, shared)
        if SIMULATED:
            return
        given = [arg.placeholder() if isinstance(arg, Slot) else arg for arg in args]
        self.loaded, fields = _load(kernel, given, shared)
        self.parameters = parameters = Parameters(fields)
        parameters.layout.pack_into(parameters.buffer, 0, *fields)
        self.table, self.offsets = ctypes.addressof(parameters.pointers), []
        before: list[Any] = []
        for arg, value in zip(args, given, strict=True):
            if isinstance(arg, Slot):
                address = parameters.pointers[len(before) + POINTER_FIELD]
                self.offsets.append(address - ctypes.addressof(parameters.buffer))
            flatten([value], before, [])

    def __call__(self, *arrays: Array) -> None:
        """Queue the kernel on CuPy's current stream, with an array for each slot."""
        if SIMULATED:
            rest = iter(arrays)
            args = [arg.over(next(rest)) if isinstance(arg, Slot) else arg for arg in self.args]
            self.kernel[self.shape[0], self.shape[3], 0, self.shape[6]](*args)
            return
        for offset, array in zip(self.offsets, arrays, strict=True):
            POINTER.pack_into(self.parameters.buffer, offset, array.data.ptr)
        cuda = xp().cuda
        stream = cuda.get_current_stream().ptr
        cuda.driver.launchKernel(self.loaded.handle, *self.shape, stream, self.table, 0)
