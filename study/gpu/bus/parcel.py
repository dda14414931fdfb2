"""Sends the arrays of one call to the GPU, each in the way that suits its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from study.gpu.arrays import Array, is_device_array, xp
from study.gpu.bus.windows import upload
from study.gpu.jit import SIMULATED

ALIGNMENT = 256  # bytes
SMALL_BYTES = 1 << 18  # a copy of less than this takes longer to start than to make


class Parcel:
    """Carries small host arrays of these shapes to the GPU in one copy, as these types.

    It can be sent again once the GPU has finished with what it carried.
    """

    def __init__(self, arrays: Sequence[np.ndarray], dtypes: Sequence[np.dtype[Any]]):
        starts, cupy = [0], xp()
        for array, dtype in zip(arrays, dtypes, strict=True):
            starts.append(starts[-1] + (array.size * dtype.itemsize // ALIGNMENT + 1) * ALIGNMENT)
        packed, self.memory = np.empty(starts[-1], np.uint8), cupy.cuda.alloc(starts[-1])
        self.extent, self.here, self.there = (packed.ctypes.data, packed.size), [], []
        for array, dtype, start in zip(arrays, dtypes, starts, strict=False):
            self.here.append(np.ndarray(array.shape, dtype, packed, start))
            self.there.append(cupy.ndarray(array.shape, dtype, self.memory + start))

    def send(self, arrays: Sequence[np.ndarray]) -> list[Array]:
        """The copy is from pageable memory, which the driver has read when it returns."""
        for view, array in zip(self.here, arrays, strict=True):
            view[...] = array
        self.memory.copy_from_host_async(*self.extent)
        return self.there


def is_small(array: Array) -> bool:
    """Whether it belongs in a parcel."""
    return not (SIMULATED or is_device_array(array)) and array.nbytes < SMALL_BYTES


def send(arrays: Sequence[Array], dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    """``to_device`` for each of the arrays, with its type."""
    small, sent = {i: array for i, array in enumerate(arrays) if is_small(array)}, {}
    if contents := list(small.values()):
        views = Parcel(contents, [dtypes[i] for i in small]).send(contents)
        sent = dict(zip(small, views, strict=True))
    return [sent[i] if i in sent else upload(array, dtypes[i]) for i, array in enumerate(arrays)]
