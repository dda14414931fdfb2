"""The log's start, written in one launch."""

from typing import Any

from numba import cuda

from study.stencil.model import start_at

THREADS = 256


@cuda.jit
def begin(e: Any, r: Any, height: int, width: int) -> None:
    i = cuda.grid(1)
    if i < len(e):
        e[i], r[i] = start_at(i // width, i % width, height, width)
