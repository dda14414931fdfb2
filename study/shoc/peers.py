"""The same jobs in CUDA C and in cuFFT, through CuPy, and in SciPy and hashlib."""

import hashlib
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import scipy.fft

from study import gpu
from study.gpu.arrays import Array
from study.shoc import model, opencl
from study.shoc.model import NOT_FOUND, Space, goal_of

BLOCK = 256  # threads, for MD5
LEAST_KEYS = 1 << 22  # in a launch of a search
# With these, NVRTC compiles the plain C of chains.cl and md5.cl as CUDA C.
AS_CUDA_C = """
#define __kernel extern "C" __global__
#define __global
#define __constant __device__ const
#define get_global_id(axis) ((size_t)blockIdx.x * blockDim.x + threadIdx.x)
#define get_global_size(axis) ((size_t)gridDim.x * blockDim.x)
#define rotate(x, bits) __funnelshift_l(x, x, bits)
#define fma fmaf
#define uint unsigned
#define long long long
"""


@cache
def cuda_c(name: str, **macros: Any) -> Any:
    """The kernel of one of the OpenCL programs."""
    import cupy

    return cupy.RawKernel(AS_CUDA_C + opencl.source(name, **macros), name)


def _cufft_plan(like: Array) -> Any:
    from cupy.cuda import cufft

    kind = cufft.CUFFT_C2C if like.dtype == np.complex64 else cufft.CUFFT_Z2Z
    return cufft.Plan1d(like.shape[-1], kind, like.size // like.shape[-1])


def cufft_in_place(data: Array) -> Callable[[], None]:
    """The forward transform of each row, with its plan made beforehand."""
    plan = _cufft_plan(data)
    return lambda: plan.fft(data, data, -1)


def cufft_call(like: Array) -> Callable[[Array], Array]:
    """``fft512`` for complex arrays like this one, with its plan made beforehand."""
    plan, cupy, shape, dtype = _cufft_plan(like), gpu.xp(), like.shape, like.dtype

    def on_device(x: Array) -> Array:
        plan.fft(x, result := cupy.empty(shape, dtype), -1)
        return result

    def from_host(x: Array) -> Array:
        plan.fft(data := cupy.asarray(x), data, -1)
        return data.get()

    return on_device if gpu.is_device_array(like) else from_host


def threaded_fft(x: np.ndarray) -> np.ndarray:
    return scipy.fft.fft(x, workers=numba.get_num_threads())


def md5_macros(space: Space) -> dict[str, Any]:
    """What md5.cl has compiled in."""
    tables = {"SINES": model.SINES, "SHIFTS": model.SHIFTS, "WORDS": model.WORDS}
    listed = {name: ",".join(f"{x}u" for x in table) for name, table in tables.items()}
    return {**listed, "KEY_BYTES": space.key_bytes, "VALUES": f"{space.values_per_byte}u"}


@cache
def _md5(space: Space) -> Any:
    return cuda_c("md5", **md5_macros(space))


def queue_md5(found: Array, goal: Any, space: Space, items: range) -> None:
    """Hash some runs of keys that differ only in their first byte."""
    ends = np.uint32(items.start), np.uint32(items.stop)
    _md5(space)((gpu.blocks_for(len(items), BLOCK),), (BLOCK,), (found, *goal, *ends))


def cuda_c_search(digest: bytes, space: Space) -> int | None:
    """Each launch adds an eighth to the keys tried, so little is hashed beyond the match."""
    found, goal = gpu.xp().full(1, NOT_FOUND), goal_of(digest)
    done, items = 0, space.size // space.values_per_byte
    while done < items:
        stop = min(items, done + max(LEAST_KEYS // space.values_per_byte, done // 8))
        queue_md5(found, goal, space, range(done, stop))
        if (index := found.item()) != NOT_FOUND:
            return index
        done = stop
    return None


def hashlib_search(digest: bytes, space: Space) -> int | None:
    keys = itertools.product(range(space.values_per_byte), repeat=space.key_bytes)
    for index, key in enumerate(keys):
        if hashlib.md5(bytes(key[::-1]), usedforsecurity=False).digest() == digest:
            return index
    return None
