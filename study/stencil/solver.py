"""``simulate``: checks the request, then drives a back end from one event to the next."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.gpu.routes import Routes
from study.stencil.model import Clock, Model, Tissue
from study.stencil.results import Result, Stimulus
from study.stencil.run import NONE, Run

_runs = Routes()


def simulate(
    n: int | None = None,
    t_final: float = 1000.0,
    *,
    dtype: Any = None,
    initial: Any = None,
    stimuli: Iterable[Stimulus | tuple[Any, ...]] = NONE,
    snapshots: Iterable[float] = NONE,
    model: Model | Mapping[str, float] | None = None,
    dx: float | None = None,
    dt: float | None = None,
    progress: bool = True,
    backend: str = "auto",
    variant: str | None = None,
) -> Result:
    """Advance the tissue until ``t_final``.

    Args:
        n: cells along each side, 200 by default. Not needed with ``initial``.
        dtype: float64 (the default) or float32.
        initial: a pair of fields (excitation, recovery), or an earlier result to continue, which
            then supplies the defaults of ``dtype``, ``model``, ``dx`` and ``dt``. CuPy fields give
            CuPy results. Without it, a broken wave starts, and curls into a spiral.
        stimuli: each ``Stimulus``, or (time, region[, value]), acts just before the first step
            that starts at or after its time. Those outside this run are passed over.
        snapshots: times at which to keep the excitation.
        model: a ``Model``, or a mapping of the constants to change.
        dx: the cell size. It is 1/n by default, and required for a rectangle.
        dt: the time step. By default, 95% of the stable limit.
        progress: whether a run of over a second shows a bar.
        variant: "resident", "streaming", "tiled" or "single" on a GPU; "threaded" or "serial" on
            the CPU.
    """
    earlier = initial if isinstance(initial, Result) else None
    # A request like an earlier one skips its checks. The types count too, since 8.0 equals 8.
    kinds = type(n), type(t_final), type(dx), type(dt), initial is None, threading.get_ident()
    request = (backend, variant, n, t_final, dtype, model, dx, dt, kinds)
    run: Any = _runs.find(initial, request) if type(initial) is tuple else None
    if run:
        return run(initial, stimuli, snapshots, progress)
    given = _fields((earlier.excitation, earlier.recovery) if earlier else initial)
    if earlier or not (run := _runs.find(given, request)):
        tissue = _tissue(n, given, dtype, model, dx, dt, earlier)
        clock, first = _clock(tissue.dt, earlier), earlier.steps if earlier else 0
        steps = range(first, clock.step_within("t_final", t_final, first))
        side = "cuda" if given and gpu.is_device_array(given[0]) else "cpu"
        run = Run(tissue, clock, steps, side, gpu.choose_backend(backend), variant)
        if not (earlier or isinstance(model, Mapping)):
            _runs.keep(run, given, request)
    return run(given, stimuli, snapshots, progress)


def _fields(initial: Any) -> tuple[Array, ...]:
    if initial is None:
        return ()
    if not hasattr(initial, "__len__") or len(initial) != 2:
        raise TypeError("initial must be a pair of fields (excitation, recovery), or a result")
    e, r = initial
    e = checks.array("each field of initial", e, ndim=2)
    r = checks.array("each field of initial", r, ndim=2)
    if e.shape != r.shape:
        raise ValueError(f"initial has fields of unequal shape: {e.shape} and {r.shape}")
    return e, r


def _tissue(
    n: Any, given: tuple[Array, ...], dtype: Any, model: Any, dx: Any, dt: Any, earlier: Any
) -> Tissue:
    """Fill in what an earlier result supplies, and check the rest only if it is new."""
    if model is None:
        model = earlier.model if earlier else None
    elif isinstance(model, Mapping):
        model = Model(**(vars(earlier.model if earlier else Model()) | dict(model)))
    if earlier:
        dtype = earlier.excitation.dtype if dtype is None else dtype
        dx = earlier.dx if dx is None else checks.real("dx", dx, above=0)
        if dt is None and (earlier.model, earlier.dx) == (model, dx):
            dt = earlier.dt
    request = (n, given[0].shape if given else None, dtype, model, dx, dt)
    try:
        return _checked(*request)
    except TypeError:
        if all(isinstance(each, Hashable) for each in request):
            raise
    return _checked.__wrapped__(*request)  # which names the argument that could not be a key


@lru_cache(64, typed=True)
def _checked(n: Any, shape: Any, dtype: Any, model: Any, dx: Any, dt: Any) -> Tissue:
    side = checks.integer("n", 200 if n is None else n, 2)
    if shape and min(shape) < 2:
        raise ValueError(f"initial must be at least 2 × 2, not {shape}")
    if shape and n is not None and shape != (n, n):
        raise ValueError(f"n is {n}, but initial has shape {shape}")
    shape = shape or (side, side)
    dtype = checks.float_dtype(np.float64 if dtype is None else dtype)
    if model is not None and not isinstance(model, Model):
        raise TypeError(f"model must be a Model or a mapping of its constants, not {model!r}")
    if dx is None and shape[0] != shape[1]:
        raise ValueError(f"dx, the cell size, is required for a rectangular grid of {shape}")
    model, dx = model or Model(), checks.real("dx", 1 / shape[0] if dx is None else dx, above=0)
    dt = checks.real("dt", model.time_step(dx) if dt is None else dt, above=0)
    return Tissue(shape, dtype, model, dx, dt)


def _clock(dt: float, earlier: Result | None) -> Clock:
    if not earlier:
        return Clock(dt)
    return earlier.clock if dt == earlier.dt else Clock(dt, earlier.time, earlier.steps)
