"""The leapfrog's updates: as kernels of their own, and as one launch for a small system's run."""

from functools import cache
from typing import Any

from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import WARP
from study.nbody.kernels.bodies import Form, store_checked
from study.nbody.kernels.direct import THREADS, summing
from study.nbody.model import kick, kick_and_drift


@cuda.jit
def before_forces(x: Any, v: Any, a: Any, half_dt: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        x[i], v[i] = kick_and_drift(x[i], v[i], a[i], half_dt)


@cuda.jit
def after_forces(v: Any, a: Any, half_dt: Any) -> None:
    i = cuda.grid(1)
    if i < v.size:
        v[i] = kick(v[i], a[i], half_dt)


@cache
def resident(form: Form, held: int) -> Kernel:
    """Many steps in one launch. A lane keeps one coordinate of one body in its registers."""
    total = summing(form, held)

    @gpu.kernel(launch_bounds=(THREADS, 4))
    def run(
        state: Any,
        spare: Any,
        weights: Any,
        frame: Any,
        gain: float,
        half_dt: Any,
        steps: int,
        fault: Any,
    ) -> None:
        x, v, a = state
        first, n = held * (cuda.grid(1) // WARP), x.size // 3
        at = min(3 * first + cuda.laneid, x.size - 1)
        owns = cuda.laneid < 3 * held and 3 * first + cuda.laneid < x.size
        position, velocity, pull = x[at], v[at], a[at]
        for step in range(steps):
            # Two buffers take turns, so one barrier a step is enough. The last step uses x.
            shown = x if (steps - step) % 2 else spare
            position, velocity = kick_and_drift(position, velocity, pull, half_dt)
            if owns:
                shown[at] = position
            cuda.cg.this_grid().sync()
            pull = x.dtype.type(gain * total(shown, weights, frame, first, 0, n))
            velocity = kick(velocity, pull, half_dt)
        if owns:
            v[at] = velocity
            store_checked(a, at, pull, fault)

    return run
