"""The public functions: they check their arguments and choose a back end."""

from functools import lru_cache
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import NEGLIGIBLE_BYTES, Array
from study.gpu.routes import Route, Routes
from study.progress import pieces
from study.shoc import cpu, cuda
from study.shoc.kernels.fft import POINTS
from study.shoc.model import LONGEST_KEY, LONGEST_STRIDE, NOT_FOUND, Space, goal_of, heads_of

FFT_VARIANTS = {"cuda": ("radix8",), "cpu": ("radix8", "scipy")}
MD5_VARIANTS = ("early", "full")
DIGEST_BYTES = 16
_routes = Routes()


def _route(like: Array, backend: str, variant: str | None) -> Route:
    """The way from arrays like this one to their transforms."""
    if variant is not None:
        checks.choice("variant", variant, FFT_VARIANTS[backend])
    if like.shape[-1:] != (POINTS,):
        raise ValueError(f"x must have {POINTS} values along its last axis, not shape {like.shape}")
    dtype = np.dtype(np.complex64 if like.dtype.char in "efF" else np.complex128)
    if not like.size:
        return lambda x: gpu.namespace(x).empty(x.shape, dtype)
    on_gpu = backend == "cuda"
    transform = cuda.transformer(like, dtype) if on_gpu else cpu.transformer(like, dtype, variant)
    needed = like.size * dtype.itemsize
    if on_gpu and gpu.is_device_array(like):
        gpu.require_memory(needed, backend)  # later, CuPy raises a MemoryError of its own
        return transform
    if needed <= NEGLIGIBLE_BYTES:
        return transform
    as_it_is = like.dtype == dtype and like.flags.c_contiguous and not gpu.is_device_array(like)

    def if_it_fits(x: Array) -> Array:
        gpu.require_memory(needed if as_it_is else 2 * needed, "cpu")
        return transform(x)

    return if_it_fits


def fft512(x: Any, *, backend: str = "auto", variant: str | None = None) -> Array:
    """The forward Fourier transform along the last axis, whose length must be 512.

    As in ``numpy.fft.fft``, the result is not scaled, and is complex64 for float16, float32 and
    complex64 input, and complex128 otherwise.
    """
    if route := _routes.find((x,), (backend, variant)):
        return route(x)
    given = checks.array("x", x, kinds="biufc")
    route = _route(given, gpu.choose_backend(backend), variant)
    _routes.keep(route, (given,), (backend, variant))
    return route(given)


def _space(key_bytes: Any, values_per_byte: Any) -> Space:
    space = Space(
        checks.integer("key_bytes", key_bytes, 1),
        checks.integer("values_per_byte", values_per_byte, 1),
    )
    if space.key_bytes > LONGEST_KEY:
        raise ValueError(f"key_bytes must be at most {LONGEST_KEY}, not {key_bytes}")
    if space.values_per_byte > 256:
        raise ValueError(f"values_per_byte must be at most 256, not {values_per_byte}")
    if space.size >= NOT_FOUND:
        raise ValueError(
            f"values_per_byte ** key_bytes must be below 2**63, not {space.size:.3g} keys"
        )
    return space


@lru_cache(64)
def _divided(key_bytes: int, values_per_byte: int) -> tuple[Space, int, int]:
    """The space, the keys in each of its groups, and how many groups there are."""
    space = _space(key_bytes, values_per_byte)
    return space, heads_of(space).size, space.size // heads_of(space).size


def md5_search(
    digest: bytes,
    key_bytes: int,
    values_per_byte: int,
    *,
    backend: str = "auto",
    variant: str | None = None,
    progress: bool = True,
) -> int | None:
    """The index of the first key whose MD5 is ``digest``, or None if no key has it.

    Keys have ``key_bytes`` bytes, each from 0 to ``values_per_byte - 1``. Byte j is digit j of the
    index, least significant first.
    """
    if not isinstance(digest, bytes | bytearray | memoryview):
        hint = "; bytes.fromhex converts it" if isinstance(digest, str) else ""
        raise TypeError(f"digest must be {DIGEST_BYTES} bytes, not {type(digest).__name__}{hint}")
    if len(digest := bytes(digest)) != DIGEST_BYTES:
        raise ValueError(f"digest must be {DIGEST_BYTES} bytes long, not {len(digest)}")
    if not (type(key_bytes) is type(values_per_byte) is int):
        key_bytes, values_per_byte = _space(key_bytes, values_per_byte)
    variant = "early" if variant is None else checks.choice("variant", variant, MD5_VARIANTS)
    (space, heads, groups), goal = _divided(key_bytes, values_per_byte), goal_of(digest)
    engine = cuda if gpu.choose_backend(backend) == "cuda" else cpu
    done, first = 0, gpu.blocks_for(engine.keys_at_first(), heads)
    if groups <= first:
        index = engine.search(variant, goal, space, range(groups))
        return None if index == NOT_FOUND else index
    for keys in pieces(space.size, first * heads, show=progress, unit="key"):
        stop, stride = done + keys // heads, LONGEST_STRIDE // heads
        for start in range(done, stop, stride):
            index = engine.search(variant, goal, space, range(start, min(start + stride, stop)))
            if index != NOT_FOUND:
                return index
        done = stop
    return None
