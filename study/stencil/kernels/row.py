"""A row of cells held across a warp's registers, a few adjacent columns a lane."""

from typing import Any

from numba import cuda

from study import gpu
from study.gpu.warp import ALL_LANES
from study.stencil.model import Coefficients, update


@gpu.inlined
def advance_row(north: Any, e: Any, r: Any, south: Any, out: Any, c: Coefficients) -> None:
    """Step a lane's cells: the new excitation goes to ``out``, and ``r`` is updated in place.

    The warp's two outermost cells have no neighbour to ask and go wrong, as does one more
    column with each step. Callers overlap their rows by that much.
    """
    last = len(e) - 1
    from_west = cuda.shfl_up_sync(ALL_LANES, e[last], 1)
    from_east = cuda.shfl_down_sync(ALL_LANES, e[0], 1)
    for j in range(len(e)):
        west = e[j - 1] if j > 0 else from_west
        east = e[j + 1] if j < last else from_east
        out[j], r[j] = update(e[j], r[j], north[j], south[j], west, east, c)


@gpu.inlined
def assign(target: Any, source: Any) -> None:
    """Copy a lane's cells. Between registers, the compiler only renames them."""
    for j in range(len(target)):
        target[j] = source[j]
