"""The leapfrog's updates: in a kernel of their own, or in the one that sums the forces."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import WARP
from study.nbody import model
from study.nbody.kernels.bands import Band, gathering
from study.nbody.kernels.bodies import Form, store_checked
from study.nbody.kernels.direct import MOST_WARPS, Team, assignment, summing


@cuda.jit
def start(x: Any, v: Any, state: Any, fault: Any, origin: Any) -> None:
    """Until there are accelerations, their place holds the positions too, for ``stepping``."""
    i = cuda.grid(1)
    if i < x.size:
        state[i] = state[2 * x.size + i] = x[i] - model.along(origin, i)
        store_checked(state, x.size + i, v[i], fault)


@cuda.jit
def turn(
    state: Any, frames: Any, row: int, closes: int, opens: int, to: int, half_dt: Any, origin: Any
) -> None:
    """The positions go ``to`` this element of the state."""
    i, size = cuda.grid(1), state.size // 3
    if i < size:
        body = state[i], state[size + i], state[2 * size + i]
        x, v = model.turn(body, i, size, frames, row, closes, opens, half_dt, origin)
        state[to + i], state[size + i] = x, v


@cache
def stepping(form: Form, held: int) -> Kernel:
    """``gather`` and ``turn`` in one launch, for a system of one band. So many steps are ``left``.

    Other blocks still read the positions, so the new ones go elsewhere. While an odd number of
    steps is left, they lie where the accelerations will.
    """
    total = gathering(form, held)

    @cuda.jit
    def run(
        state: Any,
        frames: Any,
        weights: Any,
        sums: Any,
        fault: Any,
        row: int,
        closes: int,
        left: int,
        frame: Any,
        band: Band,
        gain: float,
        half_dt: Any,
        origin: Any,
    ) -> None:
        size = 3 * band.n
        here = 2 * size * (left & 1)
        i, pull, owns = total(state[here : here + size], weights, sums, frame, band)
        if owns:
            body = state[here + i], state[size + i], state.dtype.type(gain * pull)
            x, v = model.turn(body, i, size, frames, row, closes, left, half_dt, origin)
            state[size + i] = v
            store_checked(state, 2 * size - here + i, x if left else body[2], fault)

    return run


@cache
def resident(form: Form, held: int) -> Kernel:
    """Many steps in one launch. A lane keeps one coordinate of one body in its registers.

    Unless the run has ``begun``, a step of length zero comes first, and finds the first forces.
    """
    total, zero = summing(form, held), (np.float64 if form.two_part else form.real)(0)

    @gpu.kernel(launch_bounds=MOST_WARPS * WARP)
    def run(
        state: Any,
        frames: Any,
        weights: Any,
        fault: Any,
        begun: int,
        steps: int,
        due: int,
        every: int,
        row: int,
        team: Team,
        frame: Any,
        gain: float,
        half_dt: Any,
        origin: Any,
    ) -> None:
        size = state.size // 3
        own, at, owns = assignment(team, held, size)
        x, v, a = state[at], state[size + at], state[2 * size + at] if begun else zero
        shift = model.along(origin, at)
        for step in range(begun, steps + 1):
            half = half_dt if step else zero
            # The new positions go where the old ones were or, on alternate steps, where the
            # velocities were. So one barrier a step is enough.
            start = size * ((steps - step) & 1)
            shown = state[start : start + size]
            x, v = model.kick_and_drift(x, v, a, half)
            if owns:
                shown[at] = x
            if cuda.gridDim.x == 1:
                cuda.syncthreads()
            else:
                cuda.cg.this_grid().sync()
            a = state.dtype.type(gain * total(shown, weights, frame, team, own, 0, size // 3))
            v = model.kick(v, a, half)
            if step == due:
                if owns:
                    model.keep(frames, row, size, at, x + shift, v)
                due, row = due + every, row + 1
        if owns:
            state[size + at] = v
            store_checked(state, 2 * size + at, a, fault)

    return run
