"""Converts between the two fields that users hold and the pairs that the kernels step."""

from typing import Any

from numba import cuda

from study.gpu.memory import load2, wide_store
from study.gpu.warp import WARP, warp_max, warp_sum

THREADS = 128


@cuda.jit
def unpack(state: Any, fields: Any, partials: Any) -> None:
    """Each warp leaves its largest E and its sum of E², which is NaN if any value is not finite."""
    cells, thread = len(state) // 2, cuda.grid(1)
    peak, squares = state[0], partials.dtype.type(0)
    for i in range(thread, cells, cuda.gridsize(1)):
        e, r = load2(state, 2 * i)
        fields[i], fields[cells + i] = e, r
        peak, squares = max(peak, e), squares + (e * e + (r - r))
    peak, squares = warp_max(peak), warp_sum(squares)
    if thread % WARP == 0:
        partials[0, thread // WARP], partials[1, thread // WARP] = peak, squares


@cuda.jit
def pack(e: Any, r: Any, state: Any) -> None:
    """Pair up two flat fields."""
    i = cuda.grid(1)
    if i < len(e):
        wide_store(state, 2 * i, (e[i], r[i]))
