"""``minimize``: checks the request, compiles the objective, and drives a back end."""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from study import checks, gpu
from study.progress import pieces
from study.pso import cpu, cuda, space
from study.pso.history import History
from study.pso.model import FIRST, START, WALLS
from study.pso.objective import BuiltIn, CompileError, Custom
from study.pso.swarm import Swarm

TOPOLOGIES = ("ring", "global")
ENGINES: dict[str, Any] = {"cuda": cuda, "cpu": cpu}
MOST = 2**29  # iterations, particles or dimensions; the kernel counts in 32 bits
# A result's status is an index into these.
MESSAGES = (
    "Completed maxiter iterations.",
    "The best value improved by no more than tol in the last {patience} iterations.",
    "Reached maxiter before tol.",
    "Stopped by the callback.",
    "The objective has no finite best value: it gave only NaN and inf, or it gave -inf.",
)
COMPLETED, CONVERGED, EXHAUSTED, STOPPED, NOT_FINITE = range(5)


class CpuFallbackWarning(UserWarning):
    """There is a GPU, but it cannot compile the objective."""


def minimize(
    func: str | Callable[..., float],
    bounds: Any,
    *,
    particles: int | None = None,
    maxiter: int = 1000,
    topology: str | None = None,
    seed: Any = None,
    dtype: Any = None,
    args: Any = (),
    tol: float | None = None,
    patience: int = 200,
    x0: Any = None,
    init_bounds: Any = None,
    callback: Callable[..., Any] | None = None,
    resume: OptimizeResult | None = None,
    progress: bool = True,
    backend: str = "auto",
    variant: str | None = None,
) -> OptimizeResult:
    """Search a box for the lowest value of ``func``.

    Args:
        func: "sphere", "rastrigin", "rosenbrock", "ackley", "griewank", "schwefel12", or a
            function ``f(x, *args)`` of one point that Numba can compile.
        bounds: a finite (low, high) pair for each dimension, or a ``scipy.optimize.Bounds``.
        particles: 50 by default.
        maxiter: how many iterations this call runs, unless ``tol`` or ``callback`` stops it.
        topology: "ring" (the default) explores more, and "global" converges sooner.
        seed: an integer or a NumPy generator. A sequence runs one swarm for each seed, and gives
            ``x``, ``fun`` and ``history`` a leading axis.
        dtype: float64 (the default) or float32.
        tol: stop once ``patience`` iterations improve the best value by no more than this.
        x0: where the first particle starts.
        init_bounds: where particles start, if not anywhere within ``bounds``.
        callback: called after each iteration, as ``callback(xk)`` or
            ``callback(intermediate_result)``. Returning True or raising StopIteration ends the run.
        resume: an earlier result to continue. It supplies ``particles``, ``topology``, ``seed``
            and ``dtype``, and the outcome is that of one long run.
        progress: whether a run of over a second shows a bar.
        variant: "resident", "streaming", "teams" or "solo" on a GPU; "threaded" or "serial" on
            the CPU.
    """
    objective = BuiltIn(func, args) if isinstance(func, str) else Custom(func, args)
    where = gpu.choose_backend(backend)
    if resume is None:
        wanted = _new_swarm(bounds, init_bounds, x0, particles, seed, dtype, where)
    else:
        wanted = _same_swarm(resume, bounds, init_bounds, x0, particles, seed, dtype)
        objective.require_same(resume)
    if topology is not None:
        wanted.topology = checks.choice("topology", topology, TOPOLOGIES)
    last = max(wanted.iteration, 0) + checks.integer("maxiter", maxiter, 0)
    if last > MOST:
        raise ValueError(f"maxiter must be at most {MOST:,} in all, not {last:,}")
    tol = tol if tol is None else checks.real("tol", tol, least=0)
    patience, notify = checks.integer("patience", patience, 1), _notifier(callback)
    objective.try_in(wanted.box, wanted.shape[2])

    engine, where, remark = _engine(objective, wanted, where, variant, backend == "auto")
    swarm, history = engine.swarm, History(wanted)
    on_device = gpu.is_device_array(bounds) or gpu.is_device_array(x0)

    def report(fun: np.ndarray, values: np.ndarray) -> OptimizeResult:
        points = engine.points_on_device() if on_device else engine.points()
        return OptimizeResult(
            x=points if swarm.several else points[0],
            fun=fun if swarm.several else float(fun[0]),
            nit=swarm.iteration,
            nfev=swarm.shape[1] * (swarm.iteration + 1),
            history=values if swarm.several else values[0],
            seed=swarm.seeds.tolist() if swarm.several else int(swarm.seeds[0]),
            backend=where,
            variant=engine.variant,
            swarm=swarm,
        )

    def advance(count: int) -> None:
        history.extend(engine.advance(swarm.iteration + 1, count))
        swarm.iteration += count
        if isinstance(objective, Custom) and -math.inf in (latest := history.latest):
            for point in engine.points()[latest == -math.inf]:
                objective.value_at(point, -math.inf)  # if it raised, it does so again in Python

    def fly() -> int:
        every = 1 if notify else MOST if tol is None else patience
        if swarm.iteration == last:
            advance(0)  # which still reports the best points
        for count in pieces(last - swarm.iteration, engine.quantum, show=progress, unit="it"):
            stop = swarm.iteration + count
            while swarm.iteration < stop:
                checkpoint = (max(swarm.iteration, 0) // every + 1) * every
                advance(min(stop, checkpoint) - swarm.iteration)
                if notify and swarm.iteration and notify(report(history.latest, history.values)):
                    return STOPPED
                if tol is not None and history.stalled(tol, patience):
                    return CONVERGED
        return COMPLETED if tol is None else EXHAUSTED

    status = fly()
    swarm.history, swarm.objective = history.so_far, objective.name
    fun = objective.values_at(engine.points, history.latest)
    result = report(fun, history.ending_in(fun))
    result["status"] = status = status if all(map(math.isfinite, fun.tolist())) else NOT_FINITE
    result["success"] = status in (COMPLETED, CONVERGED)
    result["message"] = MESSAGES[status].format(patience=patience) + remark
    return result


def _new_swarm(
    bounds: Any, start: Any, x0: Any, particles: Any, seed: Any, dtype: Any, where: str
) -> Swarm:
    real = checks.float_dtype(float if dtype is None else dtype)
    box, size = space.box(bounds, start, x0, real, where)
    seeds, several = space.seeds(seed)
    shape = (
        len(seeds),
        checks.integer("particles", 50 if particles is None else particles, 2),
        size,
    )
    return Swarm(shape, TOPOLOGIES[0], seeds, box, several)


def _same_swarm(
    resume: Any, bounds: Any, start: Any, x0: Any, particles: Any, seed: Any, dtype: Any
) -> Swarm:
    """The earlier run's swarm, if no argument contradicts it."""
    if not isinstance(earlier := getattr(resume, "swarm", None), Swarm) or "status" not in resume:
        raise TypeError("resume must be a result that pso.minimize returned")
    asked = _new_swarm(bounds, start, x0, particles, seed, earlier.box.dtype, "cpu")
    boxes = asked.box, gpu.to_host(earlier.box)

    def same_pair(pair: int) -> bool:
        return np.array_equal(*(box.take(pair, 0, mode="clip") for box in boxes))

    agrees = {
        "dtype": dtype is None or checks.float_dtype(dtype) == earlier.box.dtype,
        "bounds": asked.shape[2] == earlier.shape[2] and same_pair(WALLS),
        "init_bounds": start is None or same_pair(START),
        "x0": x0 is None or same_pair(FIRST),
        "particles": particles is None or particles == earlier.shape[1],
        "seed": seed is None or np.array_equal(asked.seeds, earlier.seeds),
    }
    for name, same in agrees.items():
        if not same:
            raise ValueError(f"{name} must be that of the run being resumed")
    return replace(earlier)


def _notifier(callback: Any) -> Callable[[OptimizeResult], bool] | None:
    """Calls the callback as SciPy would, and returns whether to stop."""
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r}")
    try:
        whole = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-in functions have no signature
        whole = False

    def notify(result: OptimizeResult) -> bool:
        try:
            answer = callback(intermediate_result=result) if whole else callback(result.x)
        except StopIteration:
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)

    return notify


def _engine(
    objective: Any, wanted: Swarm, where: str, variant: Any, is_auto: bool
) -> tuple[Any, str, str]:
    """An engine that is ready to run, its back end, and why that is not the GPU."""
    if variant is not None:
        checks.choice(f"variant on backend {where!r}", variant, ENGINES[where].VARIANTS)
    try:
        return _start(objective, wanted, where, variant), where, ""
    except CompileError as error:
        if where == "cpu" or not is_auto or variant is not None:
            raise
        remark = f"Ran on the CPU, because {error}"
    engine = _start(objective, wanted, "cpu", None)
    warnings.warn(remark, CpuFallbackWarning, stacklevel=3)
    return engine, "cpu", f" {remark}"


def _start(objective: Any, wanted: Swarm, where: str, variant: str | None) -> Any:
    gpu.require_memory(wanted.edges[-1], where)
    if max(wanted.shape[0] * wanted.shape[1], 4 * wanted.shape[2]) > MOST:
        raise ValueError(f"the limit is {MOST:,} particles in all, and {MOST // 4:,} bounds")
    engine = ENGINES[where].Engine(wanted.on(where), objective, variant)
    if wanted.iteration < 0:
        engine.scatter()
    return engine
