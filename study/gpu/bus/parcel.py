"""Sends the arrays of one call to the GPU, each in the way that suits its size."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from study.gpu.arrays import Array, is_device_array, xp
from study.gpu.bus.mapped import mapped
from study.gpu.bus.transfer import current_queue
from study.gpu.bus.windows import room, upload
from study.gpu.jit import SIMULATED

SMALL_BYTES = 1 << 18  # a copy of less than this takes longer to start than to make
PINNED_BYTES = 1 << 16  # the driver takes less than this along with its command

Types = Sequence[np.dtype[Any]]


def is_small(array: Array) -> bool:
    """Whether it shares a copy with others."""
    return not (SIMULATED or is_device_array(array)) and array.nbytes < SMALL_BYTES


class Parcel:
    """Carries arrays like these to the GPU, as these types. The small ones go in one copy.

    It can be sent again once the GPU has finished with what it carried. One that is ``kept`` until
    then may use pinned memory, which the GPU reads later.
    """

    def __init__(self, arrays: Sequence[Array], dtypes: Types, *, kept: bool = False):
        self.apart, starts, size = [], {}, 0
        for i, (array, dtype) in enumerate(zip(arrays, dtypes, strict=True)):
            if is_small(array):
                starts[i], size = size, size + room(array.size * dtype.itemsize + 1)
            else:
                self.apart.append((i, dtype))
        self.here: list[tuple[int, np.ndarray]] = []
        self.there: list[Array] = [None] * len(arrays)
        if not starts:
            return
        pinned, cupy = kept and size > PINNED_BYTES, xp()
        packed = mapped((size,), np.uint8).host if pinned else np.empty(size, np.uint8)
        self.memory, self.extent = cupy.cuda.alloc(size), (packed.ctypes.data, size)
        for i, start in starts.items():
            self.here.append((i, np.ndarray(arrays[i].shape, dtypes[i], packed, start)))
            self.there[i] = cupy.ndarray(arrays[i].shape, dtypes[i], self.memory + start)

    def send(self, arrays: Sequence[Array]) -> list[Array]:
        sent = self.there.copy()
        if self.here:
            for i, view in self.here:
                view[...] = arrays[i]
            self.memory.copy_from_host_async(*self.extent)
        for i, dtype in self.apart:
            sent[i] = upload(arrays[i], dtype)
        return sent


def send(arrays: Sequence[Array], dtypes: Types) -> list[Array]:
    """``to_device`` for each of the arrays, with its type."""
    return Parcel(arrays, dtypes).send(arrays)


class Courier(threading.local):
    """``send`` with no setting up, if the arrays are like this thread's last.

    The small ones arrive where the last did, so the GPU must have finished with those.
    """

    kinds: Any = None

    def send(self, arrays: Sequence[Array], dtypes: Types) -> list[Array]:
        kinds: list[Any] = [current_queue(), dtypes]
        for each in arrays:
            kinds += type(each), each.shape, each.dtype
        if kinds != self.kinds:
            self.parcel, self.kinds = Parcel(arrays, dtypes, kept=True), kinds
        return self.parcel.send(arrays)
