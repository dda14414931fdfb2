"""The mistakes behind the log's results, made on purpose."""

from typing import Any

import numba
import numpy as np

from study.gpu.maths import FLUSH_DENORMALS, swap_float_mode
from study.stencil.model import Clock, Coefficients, Model, coefficients, diffuse, start, update

# Which edges have their ghost cells filled, whether cells react, and whether the last row and
# column are updated.
FAULTS = {
    "none": ("top bottom left right", True, True),
    "no reaction": ("top bottom left right", False, True),
    "three edges left at zero": ("bottom", True, True),
    "last row and column skipped": ("bottom left right", True, False),
}
GHOSTS: dict[str, Any] = {
    "top": (np.s_[0, :], np.s_[2, :]),
    "bottom": (np.s_[-1, :], np.s_[-3, :]),
    "left": (np.s_[:, 0], np.s_[:, 2]),
    "right": (np.s_[:, -1], np.s_[:, -3]),
}


@numba.njit(parallel=True)
def _step(e: Any, out: Any, r: Any, rows: int, columns: int, reacts: bool, numbers: Any) -> None:
    for y in numba.prange(rows):
        mode = swap_float_mode(FLUSH_DENORMALS)  # a wave's leading edge is full of them
        c, north, south = Coefficients(*numbers), e[y, 1:], e[y + 2, 1:]
        west, here, east = e[y + 1], e[y + 1, 1:], e[y + 1, 2:]
        new, spent = out[y + 1, 1:], r[y + 1, 1:]
        for x in range(columns):
            around = (north[x], south[x], west[x], east[x])
            if reacts:
                new[x], spent[x] = update(here[x], spent[x], *around, c)
            else:
                new[x] = diffuse(here[x], *around, c)
        swap_float_mode(mode)


def run(n: int, t_final: float, fault: str = "none") -> np.ndarray:
    """Excitation and recovery by the plainest loop, in two buffers with ghost cells."""
    edges, reacts, whole = FAULTS[fault]
    clock = Clock(Model().time_step(1 / n))
    numbers = tuple(coefficients(Model(), 1 / n, clock.dt, np.float64))
    e, r, out = padded = np.zeros((3, n + 2, n + 2))
    start(*padded[:2, 1:-1, 1:-1])
    # With no reaction every row is alike, so one will do.
    rows, columns = (n - (not whole) if reacts else 1), n - (not whole)
    for _ in range(clock.step_at(t_final)):
        if not reacts:
            e[2] = e[1]
        for edge in edges.split():
            ghost, image = GHOSTS[edge]
            e[ghost] = e[image]
        _step(e, out, r, rows, columns, reacts, numbers)
        e, out = out, e
    return np.array([e if reacts else np.broadcast_to(e[1], e.shape), r])[:, 1:-1, 1:-1]
