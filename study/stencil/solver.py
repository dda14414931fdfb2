"""``simulate``: checks the request, then drives a back end from one event to the next."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.progress import pieces
from study.stencil import cpu, cuda
from study.stencil.model import Clock, Model, coefficients, start
from study.stencil.results import DivergenceError, Result, Stimulus

Stepper = cpu.Stepper | cuda.Stepper


def simulate(
    n: int | None = None,
    t_final: float = 1000.0,
    *,
    dtype: Any = None,
    initial: Any = None,
    stimuli: Iterable[Stimulus | tuple[Any, ...]] = (),
    snapshots: Iterable[float] = (),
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
        variant: "resident", "streaming" or "single" on a GPU; "threaded" or "serial" on the CPU.
    """
    earlier = initial if isinstance(initial, Result) else None
    given = _fields((earlier.excitation, earlier.recovery) if earlier else initial)
    shape = _shape(n, given)
    if dtype is None:
        dtype = earlier.excitation.dtype if earlier else np.float64
    dtype, model, dx = checks.float_dtype(dtype), _model(model, earlier), _dx(dx, shape, earlier)
    clock, first = _clock(dt, model, dx, earlier), earlier.steps if earlier else 0
    last = _step("t_final", t_final, clock, first)
    moments = [_step("snapshots", t, clock, first, last) for t in _sequence("snapshots", snapshots)]
    shocks = _schedule(stimuli, shape, clock)

    backend = gpu.choose_backend(backend)
    engine = cuda if backend == "cuda" else cpu
    if variant is not None:
        checks.choice(f"variant on backend {backend!r}", variant, engine.VARIANTS)
    home = given[0] if given else None  # results go where this is
    side, field_bytes = (
        "cuda" if gpu.is_device_array(home) else "cpu",
        math.prod(shape) * dtype.itemsize,
    )
    needs = {"cuda": 0, "cpu": 0} | {side: 2 + len(moments)}
    needs[backend] = 4 + len(moments) * (side == backend)
    for where, count in needs.items():
        if count:
            gpu.require_memory(count * field_bytes, where)

    stepper: Stepper = engine.Stepper(shape, coefficients(model, dx, clock.dt, dtype), variant)
    with np.errstate(over="ignore"):  # a value too large for float32 is reported below
        stepper.load(*given) if given else start(*stepper.fields)
    frames, now = gpu.namespace(home).empty((len(moments), *shape), dtype), first
    wanted = defaultdict(list)
    for index, step in enumerate(moments):
        wanted[step].append(index)
    events = sorted({*wanted, *(s for s in shocks if first <= s < last)}, reverse=True)

    def reach(stop: int) -> None:
        nonlocal now
        while events and events[-1] <= stop:
            step = events.pop()
            stepper.advance(step - now)
            now = step
            for index in wanted[step]:
                frames[index] = gpu.like(stepper.report().fields[0], home)
            for shock in shocks[step] if step < last else ():
                _stimulate(stepper.fields[0], shock)
        stepper.advance(stop - now)
        now = stop

    if first in shocks:  # which could hide a NaN from the check below
        _require_finite(given, dtype)
    for count in pieces(last - first, stepper.quantum, show=progress) if last > first else [0]:
        reach(now + count)
        fields, peak, squares = stepper.report()
        if not math.isfinite(squares):  # a NaN never goes away, so one test finds either cause
            _require_finite(given, dtype)
            raise DivergenceError(
                f"the run diverged before t = {clock.time_of(now):g}: "
                "try a smaller dt, or initial fields and stimuli between 0 and 1"
            )

    norm = math.sqrt(squares / math.prod(shape))
    excitation, recovery = gpu.like(fields, home)
    times = np.array([clock.time_of(step) for step in moments])
    return Result(
        excitation, recovery, last, peak, norm, frames, times, model, dx, clock, stepper.variant
    )


def _sequence(name: str, value: Any) -> list[Any]:
    try:
        return value.tolist() if gpu.is_device_array(value) else list(value)
    except TypeError:
        raise TypeError(f"{name} must be a sequence, not {value!r}") from None


def _fields(initial: Any) -> list[Array]:
    if initial is None:
        return []
    if not hasattr(initial, "__len__") or len(initial) != 2:
        raise TypeError("initial must be a pair of fields (excitation, recovery), or a result")
    e, r = (checks.array("each field of initial", each, ndim=2) for each in initial)
    if e.shape != r.shape:
        raise ValueError(f"initial has fields of unequal shape: {e.shape} and {r.shape}")
    if min(e.shape) < 2:
        raise ValueError(f"initial must be at least 2 × 2, not {e.shape}")
    return [e, r]


def _shape(n: int | None, given: list[Array]) -> tuple[int, int]:
    side = checks.integer("n", 200 if n is None else n, 2)
    if given and n is not None and given[0].shape != (n, n):
        raise ValueError(f"n is {n}, but initial has shape {given[0].shape}")
    return given[0].shape if given else (side, side)


def _model(model: Any, earlier: Result | None) -> Model:
    base = earlier.model if earlier else Model()
    if isinstance(model, Mapping):
        return Model(**(vars(base) | dict(model)))
    if model is not None and not isinstance(model, Model):
        raise TypeError(f"model must be a Model or a mapping of its constants, not {model!r}")
    return model or base


def _dx(dx: float | None, shape: tuple[int, int], earlier: Result | None) -> float:
    if dx is not None:
        return checks.real("dx", dx, above=0)
    if not earlier and shape[0] != shape[1]:
        raise ValueError(f"dx, the cell size, is required for a rectangular grid of {shape}")
    return earlier.dx if earlier else 1 / shape[0]


def _clock(dt: float | None, model: Model, dx: float, earlier: Result | None) -> Clock:
    if dt is None:
        unchanged = earlier and (earlier.model, earlier.dx) == (model, dx)
        dt = earlier.dt if earlier and unchanged else model.time_step(dx)
    dt = checks.real("dt", dt, above=0)
    if not earlier:
        return Clock(dt)
    return earlier.clock if dt == earlier.dt else Clock(dt, earlier.time, earlier.steps)


def _step(name: str, t: Any, clock: Clock, first: int, last: float = math.inf) -> int:
    step = clock.step_at(checks.real(name, t, least=0))
    if step < first:
        raise ValueError(f"{name}: {t} is before the run starts, at {clock.time_of(first):g}")
    if step > last:
        raise ValueError(f"{name}: {t} is after t_final")
    return step


def _schedule(stimuli: Any, shape: tuple[int, int], clock: Clock) -> dict[int, list[Stimulus]]:
    """The stimuli, checked, by the step that they follow."""
    shocks = defaultdict(list)
    for each in _sequence("stimuli", stimuli):
        if not isinstance(each, tuple | list) or len(each) not in (2, 3):
            raise TypeError(f"stimuli must each be (time, region[, value]), not {each!r}")
        time, region, value = Stimulus(*each)
        time = checks.real("a time in stimuli", time, least=0)
        shock = Stimulus(time, _region(region, shape), checks.real("a value in stimuli", value))
        shocks[clock.step_at(time)].append(shock)
    return shocks


def _region(region: Any, shape: tuple[int, int]) -> Any:
    parts = region if isinstance(region, tuple) else (region,)
    if all(isinstance(part, slice | int | np.integer) for part in parts):
        try:
            empty = not np.broadcast_to(0, shape)[parts].size
        except (IndexError, TypeError) as error:
            raise ValueError(f"a region in stimuli does not fit the grid: {error}") from None
    else:
        region = checks.array("a region in stimuli", region)
        if region.dtype != bool or region.shape != shape:
            raise ValueError(f"a region in stimuli must be slices or a boolean mask of {shape}")
        empty = not region.any()
    if empty:
        raise ValueError(f"a region in stimuli holds no cell of the {shape} grid")
    return region


def _require_finite(given: list[Array], dtype: Any) -> None:
    with np.errstate(over="ignore"):
        for values in given:
            checks.finite("initial", values.astype(dtype, copy=False))


def _stimulate(excitation: Array, shock: Stimulus) -> None:
    if hasattr(shock.region, "ndim") and shock.region.ndim == 2:
        mask = gpu.like(shock.region, excitation)
        gpu.namespace(excitation).copyto(excitation, shock.value, where=mask)
    else:
        excitation[shock.region] = shock.value
