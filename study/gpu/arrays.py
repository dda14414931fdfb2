"""Moving arrays between the host and the device, and asking whether they will fit."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import psutil

from study.gpu.jit import SIMULATED

Array = Any  # a NumPy or a CuPy array
NEGLIGIBLE_BYTES = 16 << 20  # asking about less costs more than a small job does


@cache
def xp() -> ModuleType:
    """The module that makes device arrays: CuPy, or NumPy under the simulator."""
    if SIMULATED:
        return np
    import cupy

    return cupy


def is_device_array(value: object) -> bool:
    """Whether the value lives on a GPU."""
    return type(value) is not np.ndarray and hasattr(type(value), "__cuda_array_interface__")


def namespace(value: object) -> ModuleType:
    """CuPy for a device array, NumPy for anything else."""
    return xp() if is_device_array(value) else np


def to_device(value: Any, dtype: Any = None) -> Array:
    """A C-contiguous device array. One that already is so is returned as it is, not copied."""
    return xp().asarray(value, dtype=dtype, order="C")


def to_host(value: Any, dtype: Any = None) -> np.ndarray:
    """A C-contiguous NumPy array. One that already is so is returned as it is, not copied."""
    return np.asarray(xp().asnumpy(value) if is_device_array(value) else value, dtype, order="C")


def like(result: Array, given: object) -> Array:
    """The result on the side, host or device, where the caller's input was."""
    return to_device(result) if is_device_array(given) else to_host(result)


def free_memory(backend: str) -> int:
    """Bytes that a job on this back end could still allocate."""
    if backend == "cpu" or SIMULATED:
        return psutil.virtual_memory().available
    return xp().cuda.runtime.memGetInfo()[0] + xp().get_default_memory_pool().free_bytes()


def require_memory(needed: int, backend: str) -> None:
    """Raise MemoryError, before anything is allocated, if the job cannot fit."""
    at_hand = NEGLIGIBLE_BYTES
    if backend == "cuda" and not SIMULATED:  # asking the driver can take over a millisecond
        at_hand += xp().get_default_memory_pool().free_bytes()
    if needed > at_hand and needed > (free := free_memory(backend)):
        where = "host" if backend == "cpu" else "GPU"
        raise MemoryError(f"this job needs {needed:,} bytes of {where} memory; {free:,} are free")
