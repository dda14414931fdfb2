"""The GPU back end: a system's forces and energy, and its steps from ``running``."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.windows import download
from study.gpu.routes import Route, in_two_steps
from study.nbody import launches
from study.nbody.desk import as_given, place, surveyed
from study.nbody.launches import Launches
from study.nbody.problem import Problem, explain_fault
from study.nbody.running import Leapfrog

__all__ = ["VARIANTS", "Leapfrog", "accelerations", "energy", "namespace"]

VARIANTS = launches.VARIANTS
namespace = gpu.xp


def _route(
    p: Problem, variant: str | None, like: Sequence[Array], attempt: Callable[..., Any]
) -> Route:
    """Tries ``attempt(plan, x, weights, v)`` in the caller's units, and then in better ones.

    The route takes arrays ``like`` these: the problem's, and then any velocities.
    """
    (card, desk), count = place(), len(p.arrays)
    first, problem_of = as_given(card, p, variant), p.pattern()
    ready = first and all(gpu.is_device_array(a) and a.flags.c_contiguous for a in like)

    def run(arrays: Sequence[Array]) -> Any:
        for each in arrays:
            if not ready or each.data.device_id != card[0]:
                arrays = desk.send(arrays)
                break
        x, masses, v, desk.fault.host[0] = arrays[0], arrays[count - 1], arrays[-1], 0
        if first and (found := attempt(first, x, masses, v)) is not None:
            return found
        p = problem_of(arrays)
        plan, weights, _ = surveyed(p, x, masses, variant)
        if (found := attempt(plan, x, weights, v)) is None:
            explain_fault(p, *arrays[count:])
        return found

    return run


def accelerations(p: Problem, variant: str | None) -> Route:
    """Gives them for any arrays that are like the problem's."""
    desk, shape, real = place()[1], p.positions.shape, p.real
    (reserve, wrap), on_host = in_two_steps(shape, real), not gpu.is_device_array(p.positions)

    def attempt(plan: Launches, x: Array, weights: Array, _: Array) -> Array | None:
        desk.pull(plan, x, weights, memory := reserve())
        out = download(wrap(memory)) if on_host else wrap(memory)
        return None if desk.faulty() else out

    def straight_home(plan: Launches, x: Array, weights: Array, _: Array) -> Array | None:
        desk.pull(plan, x, weights, desk.parts.device)
        return None if desk.faulty() else np.ndarray(shape, real, desk.parts.host).copy()

    fits = on_host and math.prod(shape) * real().itemsize <= desk.parts.host.nbytes
    return _route(p, variant, p.arrays, straight_home if fits else attempt)


def energy(p: Problem, velocities: Array) -> Route:
    """Gives it for any arrays that are like the problem's, followed by velocities like these."""
    desk = place()[1]

    def attempt(plan: Launches, x: Array, weights: Array, v: Array) -> float | None:
        (launch, count), parts = launches.auditing(plan, v.dtype), desk.parts
        launch(x, weights, v, parts.device, desk.fault.device, 0)
        return None if desk.faulty() else plan.mass * float(np.add.reduce(parts.host[:count]))

    return _route(p, None, (*p.arrays, velocities), attempt)
