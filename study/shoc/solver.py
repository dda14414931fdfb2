"""The public functions: they check their arguments and choose a back end."""

from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.progress import pieces
from study.shoc import cpu, cuda
from study.shoc.kernels.fft import POINTS
from study.shoc.model import LONGEST_KEY, NOT_FOUND, Space, goal_of, heads_of

FFT_VARIANTS = {"cuda": ("radix8",), "cpu": ("scipy",)}
MD5_VARIANTS = ("early", "full")
DIGEST_BYTES = 16


def fft512(x: Any, *, backend: str = "auto", variant: str | None = None) -> Array:
    """The forward Fourier transform along the last axis, whose length must be 512.

    As in ``numpy.fft.fft``, the result is not scaled, and is complex64 for float16, float32 and
    complex64 input, and complex128 otherwise.
    """
    backend, given = gpu.choose_backend(backend), checks.array("x", x, kinds="biufc")
    if variant is not None:
        checks.choice("variant", variant, FFT_VARIANTS[backend])
    if given.shape[-1:] != (POINTS,):
        raise ValueError(
            f"x must have {POINTS} values along its last axis, not shape {given.shape}"
        )
    dtype = np.dtype(np.complex64 if given.dtype.char in "efF" else np.complex128)
    if backend == "cpu":
        as_it_is = given.dtype == dtype and not gpu.is_device_array(given)
        gpu.require_memory((1 if as_it_is else 2) * given.size * dtype.itemsize, "cpu")
        return gpu.like(cpu.transform(gpu.to_host(given, dtype)), given)
    gpu.require_memory(given.size * dtype.itemsize, "cuda")
    return cuda.transform(given, dtype)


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
    space, goal = _space(key_bytes, values_per_byte), goal_of(digest)
    variant = checks.choice("variant", "early" if variant is None else variant, MD5_VARIANTS)
    engine = cuda if gpu.choose_backend(backend) == "cuda" else cpu
    heads, done = heads_of(space).size, 0
    first = gpu.blocks_for(engine.keys_at_once(), heads) * heads
    for keys in pieces(space.size, first, show=progress, unit="key"):
        index = engine.search(variant, goal, space, range(done // heads, (done + keys) // heads))
        if index != NOT_FOUND:
            return index
        done += keys
    return None
