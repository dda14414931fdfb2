"""Moves the arrays of one call across the bus, each in the way that suits its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from study.gpu.arrays import Array, is_device_array, to_device, to_host, xp
from study.gpu.jit import SIMULATED
from study.gpu.transfer import LEAST_PIECE_BYTES, download, upload

ALIGNMENT = 256  # bytes
SMALL_BYTES = 1 << 18  # a copy of less than this takes longer to start than to make


def _together(arrays: Sequence[np.ndarray], dtypes: Sequence[Any]) -> list[Array]:
    """One copy for all. It is from pageable memory, which the driver has read when it returns."""
    starts = [0]
    for array, dtype in zip(arrays, dtypes, strict=True):
        starts.append(starts[-1] + (array.size * dtype.itemsize // ALIGNMENT + 1) * ALIGNMENT)
    cupy, parcel, views = xp(), np.empty(starts[-1], np.uint8), []
    memory = cupy.cuda.alloc(parcel.size)
    for array, dtype, start in zip(arrays, dtypes, starts, strict=False):
        np.ndarray(array.shape, dtype, parcel, start)[...] = array
        views.append(cupy.ndarray(array.shape, dtype, memory + start))
    memory.copy_from_host_async(parcel.ctypes.data, parcel.size)
    return views


def _alone(array: Array, dtype: Any) -> Array:
    if SIMULATED or is_device_array(array) or array.nbytes <= 2 * LEAST_PIECE_BYTES:
        return to_device(array, dtype)
    return to_device(upload(array), dtype)


def send(arrays: Sequence[Array], dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    """``to_device`` for each of the arrays, with its type."""
    small = [i for i, a in enumerate(arrays) if not is_device_array(a) and a.nbytes < SMALL_BYTES]
    sent = {}
    if small and not SIMULATED:
        views = _together([arrays[i] for i in small], [dtypes[i] for i in small])
        sent = dict(zip(small, views, strict=True))
    return [sent[i] if i in sent else _alone(array, dtypes[i]) for i, array in enumerate(arrays)]


def receive(array: Array) -> np.ndarray:
    """``to_host`` for a device array."""
    if SIMULATED or array.nbytes <= 2 * LEAST_PIECE_BYTES:
        return to_host(array)
    return download(array)
